//! Two instances, with a third broker in the place of the real one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use stomp_broker::Broker;
use stomp_proto::{Decoder, Limits};
use stomp_tokio::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, copy, duplex, split};
use tokio::time::{Instant, sleep};

use crate::harness::{Peer, check_secret, enter};

const TOPIC: &str = "/topic/gateway";

/// While `is_dropping` is set, the messages for this instance vanish, as ActiveMQ's do for a slow subscriber.
fn lossy_link(hub: &Broker, is_dropping: Arc<AtomicBool>) -> DuplexStream {
    let (near, far) = duplex(1 << 16);
    let ((mut from_hub, mut to_hub), (mut from_client, mut to_client)) = (split(hub.stream()), split(far));
    let downstream = async move {
        let (mut decoder, mut buffer) = (Decoder::new(Limits::default()), vec![0; 1 << 16]);
        while let Ok(count @ 1..) = from_hub.read(&mut buffer).await {
            decoder.feed(&buffer[..count]);
            while let Some(frame) = decoder.next_frame().unwrap() {
                let is_dropped = is_dropping.load(Relaxed) && frame.header("subscription").is_some();
                _ = to_client.write_all(if is_dropped { b"\n" } else { frame.as_wire() }).await;
            }
        }
    };
    tokio::spawn(async move {
        tokio::select! { () = downstream => {}, _ = copy(&mut from_client, &mut to_hub) => {} }
    });
    near
}

fn instance(hub: &Broker) -> (Broker, Arc<AtomicBool>) {
    let (hub, is_dropping) = (hub.clone(), Arc::<AtomicBool>::default());
    let switch = is_dropping.clone();
    let client = Client::with_connector(move || std::future::ready(Ok(lossy_link(&hub, switch.clone()))));
    (Broker::builder().relay(client.connect_lazily().unwrap(), TOPIC).login(check_secret), is_dropping)
}

async fn listener(broker: &Broker, destination: &str) -> Peer {
    let mut peer = enter(broker, "a/ż").await;
    peer.subscribe(destination).await;
    peer
}

#[tokio::test(start_paused = true)]
async fn topics_and_users_reach_across_instances_with_their_headers() {
    let hub = Broker::anonymous();
    let (first, second) = (instance(&hub).0, instance(&hub).0);
    let (mut near, mut far) = (listener(&first, "/user/queue/x").await, listener(&second, "/user/queue/x").await);
    far.subscribe("/topic/**").await;
    assert_eq!(first.send_to_user("a/ż", "/queue/x", "private").await.unwrap(), 1);
    near.expect_message("private").await;
    assert!(far.expect_message("private").await.header("content-type").is_some());

    near.request("SEND\ndestination:/topic/50% ż\ngateway_user:bob\nodd\\c:a\\nb", "public").await;
    let message = far.expect_message("public").await;
    assert!(message.header("destination").unwrap() == "/topic/50% ż" && message.header("odd:").unwrap() == "a\nb");
    assert!(message.header("receipt").is_none() && message.header("gateway_stamp").is_none());

    let service = hub.client().await.unwrap();
    service.send(TOPIC, "has no destination").await.unwrap();
    service
        .send(TOPIC, "plain")
        .header("gateway_destination", "/queue/x")
        .header("gateway_user", "a/%C5%BC")
        .await
        .unwrap();
    near.expect_message("plain").await;
    // Beats alone show no gap.
    sleep(Duration::from_secs(60)).await;
    near.request("BEGIN\ntransaction:t", "").await;
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_relayed_is_refused_with_the_reason() {
    let broker = instance(&Broker::anonymous()).0;
    let large = "x".repeat(1 << 20);
    for (head, body, cause) in [
        ("SEND\ndestination:/queue/a", "", "nothing can wait"),
        ("SEND\ndestination:/user/bob/queue/a", "", "nothing can wait"),
        ("SUBSCRIBE\nid:1\ndestination:/queue/a", "", "nothing can wait"),
        ("SEND\ndestination:/topic/a\nreply-to:/temp-queue/a", "", "one instance"),
        ("SEND\ndestination:/topic/a", &large, "the relay's limit"),
    ] {
        let mut alice = enter(&broker, "alice").await;
        alice.write(head, body).await;
        alice.expect_refusal(cause).await;
    }
    assert!(broker.publish("/queue/a", "").await.unwrap_err().to_string().contains("nothing can wait"));
    assert!(broker.send_to_user("", "/topic/a", "").await.unwrap_err().to_string().contains("a user's name"));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_last_message_closes_that_instances_clients_alone() {
    let hub = Broker::anonymous();
    let ((first, _), (second, is_dropping)) = (instance(&hub), instance(&hub));
    let (mut near, mut far) = (listener(&first, "/topic/a").await, listener(&second, "/topic/a").await);
    sleep(Duration::from_millis(2500)).await;
    is_dropping.store(true, Relaxed);
    first.publish("/topic/a", "lost").await.unwrap();
    sleep(Duration::from_millis(10)).await;
    is_dropping.store(false, Relaxed);
    let began = Instant::now();
    far.expect_refusal("has missed messages").await;
    assert!(began.elapsed() <= Duration::from_secs(2));

    let mut far = listener(&second, "/topic/a").await;
    first.publish("/topic/a", "next").await.unwrap();
    far.expect_message("next").await;
    near.expect_message("lost").await;
    near.expect_message("next").await;
}

#[tokio::test(start_paused = true)]
async fn a_cut_or_a_silence_closes_the_clients_and_none_enters_until_it_is_over() {
    let hub = Broker::anonymous();
    let (broker, is_dropping) = instance(&hub);
    let mut alice = listener(&broker, "/topic/a").await;
    hub.cut_all();
    alice.expect_refusal("lost its relay").await;

    let mut alice = listener(&broker, "/topic/a").await;
    is_dropping.store(true, Relaxed);
    alice.expect_refusal("lost its relay").await;
    let mut early = Peer::new(broker.stream());
    early.ask_to_enter("alice", "secret").await;
    early.expect_refusal("lost its relay").await;
    assert!(!broker.publish("/topic/a", "").await.unwrap_err().may_have_arrived());

    is_dropping.store(false, Relaxed);
    let mut alice = listener(&broker, "/topic/a").await;
    broker.publish("/topic/a", "again").await.unwrap();
    alice.expect_message("again").await;

    drop((alice, early, broker));
    sleep(Duration::from_secs(30)).await;
    assert_eq!(hub.subscribers(TOPIC), 0);
}

#[tokio::test(start_paused = true)]
async fn a_head_that_grows_by_escaping_is_still_delivered() {
    let hub = Broker::anonymous();
    let broker = instance(&hub).0;
    let (mut sender, mut reader) = (enter(&broker, "alice").await, broker.stream());
    reader.write_all(b"CONNECT\nlogin:bob\npasscode:secret\n\n\0SUBSCRIBE\ndestination:/topic/a\n\n\0").await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let colons = ":".repeat(60_000);
    sender.request(&format!("SEND\ndestination:/topic/a\nlong:{colons}"), "hello").await;
    let mut heard = Vec::new();
    _ = tokio::time::timeout(Duration::from_secs(1), reader.read_to_end(&mut heard)).await;
    assert!(String::from_utf8(heard).unwrap().contains(&colons));
}

#[tokio::test(start_paused = true)]
async fn a_send_that_waits_for_the_relay_is_charged_for_its_copies() {
    let (broker, is_dropping) = instance(&Broker::anonymous());
    let (mut sender, body) = (enter(&broker, "alice").await, "x".repeat(500_000));
    is_dropping.store(true, Relaxed);
    sender.write("SEND\ndestination:/topic/a", &body).await;
    sleep(Duration::from_secs(1)).await;
    assert!(broker.memory() >= 4 * body.len(), "{}", broker.memory());
}
