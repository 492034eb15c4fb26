//! Tasks on several threads parse and encode beside each other.

use stomp_broker::Broker;
use tokio::task::JoinSet;

use crate::harness::enter;

const PUBLISHERS: usize = 4;
const SENDS: usize = 3000;

/// With a small output, a connection takes only a part of each batch.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_subscriber_gets_each_publishers_messages_once_and_in_order() {
    for output_mark in [600, 8 << 20] {
        let broker = Broker::builder().config(|config| config.output_mark(output_mark)).anonymous();
        let (mut readers, mut publishers) = (JoinSet::new(), JoinSet::new());
        for reader in 0..3 {
            let mut peer = enter(&broker, "reader").await;
            peer.subscribe("/topic/a").await;
            peer.subscribe(&format!("/queue/{reader}")).await;
            readers.spawn(async move {
                let mut next = [[0; PUBLISHERS]; 2];
                for _ in 0..2 * PUBLISHERS * SENDS {
                    let message = peer.expect("MESSAGE").await;
                    let number = |name| message.header(name).unwrap().to_string().parse::<usize>().unwrap();
                    let is_topic = message.header("destination").unwrap() == "/topic/a";
                    let next = &mut next[usize::from(is_topic)][number("publisher")];
                    assert_eq!(number("number"), *next);
                    *next += 1;
                }
                peer.request("DISCONNECT", "").await;
            });
        }
        for publisher in 0..PUBLISHERS {
            let mut peer = enter(&broker, "publisher").await;
            publishers.spawn(async move {
                for number in 0..SENDS {
                    // Now and then one is too large to go as a mere copy.
                    let body = "x".repeat(if number % 50 == 0 { 5000 } else { number % 50 });
                    for to in ["/topic/a", "/queue/0", "/queue/1", "/queue/2"] {
                        peer.write(&format!("SEND\ndestination:{to}\npublisher:{publisher}\nnumber:{number}"), &body)
                            .await;
                    }
                }
                peer.request("DISCONNECT", "").await;
            });
        }
        tokio::join!(readers.join_all(), publishers.join_all());
        broker.shutdown().await;
        assert_eq!((broker.memory(), broker.connection_memory()), (0, 0));
    }
}
