use std::time::{Duration, UNIX_EPOCH};

use stomp_broker::Broker;

use crate::harness::{check_secret, enter};

#[tokio::test]
async fn text_gets_a_content_type_and_mistakes_are_named() {
    let broker = Broker::builder().queue_limit(1000).login(check_secret);
    let mut alice = enter(&broker, "alice").await;
    alice.subscribe("/topic/a").await;
    broker.publish("/topic/a", "x").await.unwrap();
    broker.publish("/topic/a", "x").header("content-type", "application/json").await.unwrap();
    broker.publish("/topic/a", b"x").header("note", "a\nb:c").await.unwrap();
    for expected in [Some("text/plain;charset=UTF-8"), Some("application/json"), None] {
        let content_type = alice.expect_message("x").await.header("content-type").map(|text| text.to_string());
        assert_eq!(content_type.as_deref(), expected);
    }
    broker.publish("/queue/full", vec![0; 1000]).await.unwrap();
    for (publish, cause) in [
        (broker.publish("/queue/full", ""), "is full"),
        (broker.publish("/topic/a", "").header("reply-to", "/temp-queue/a"), "needs a connection"),
        (broker.publish("news", ""), "unknown destination"),
        (broker.publish("/topic/a", "").header("message-id", "1"), "the broker's own"),
        (broker.publish("/topic/a", "").header("from ", "1"), "white space"),
        (broker.publish("/topic/a", vec![0; 17 << 20]), "over the limit"),
    ] {
        let error = publish.await.unwrap_err();
        assert!(error.to_string().contains(cause) && !error.may_have_arrived(), "{error}");
    }
    alice.request("UNSUBSCRIBE\nid:/topic/a", "").await;
}

#[tokio::test]
async fn a_tight_loop_outruns_no_reader_and_waits_for_no_stalled_one() {
    let broker = Broker::builder().queue_limit(1 << 20).login(check_secret);
    let (mut reader, mut stalled) = (enter(&broker, "alice").await, enter(&broker, "bob").await);
    reader.subscribe("/topic/*").await;
    stalled.subscribe("/topic/a").await;
    let reading = tokio::spawn(async move {
        for _ in 0..500 {
            reader.expect("MESSAGE").await;
        }
    });
    for _ in 0..500 {
        broker.publish("/topic/a", vec![0; 20_000]).await.unwrap();
    }
    reading.await.unwrap();
    assert_eq!(broker.subscribers("/topic/a"), 0);
}

#[tokio::test(start_paused = true)]
async fn the_broker_supplies_the_time_for_expiry() {
    let (broker, client) = Broker::with_client().await.unwrap();
    let in_a_minute = (UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(60)).as_millis().to_string();
    client.send("/queue/a", "").header("expires", in_a_minute).await.unwrap();
    broker.publish("/queue/a", "").header("expiration", "20000").await.unwrap();
    for depth in [2, 1, 0] {
        assert_eq!(broker.depth("/queue/a"), depth);
        tokio::time::sleep(Duration::from_secs(40)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_topics_depth_is_zero_only_once_its_messages_have_left() {
    let broker = Broker::anonymous();
    let (near, far) = tokio::io::duplex(256);
    tokio::spawn(broker.serve_websocket(far));
    let mut peer = crate::harness::Peer::new(near).log_in("reader").await;
    for topic in ["/topic/busy", "/topic/calm"] {
        peer.subscribe(topic).await;
    }
    let settle = || tokio::time::sleep(std::time::Duration::from_millis(10));
    // It reads along at first, so that its connection comes to rest.
    for topic in ["/topic/calm", "/topic/busy"].repeat(50) {
        broker.publish(topic, "early").await.unwrap();
        assert_eq!(broker.depth(topic), 1);
        peer.expect_message("early").await;
        settle().await;
        assert_eq!(broker.depth(topic), 0);
    }
    for _ in 0..4 {
        broker.publish("/topic/busy", "late").await.unwrap();
    }
    settle().await;
    assert!(broker.depth("/topic/busy") > 0 && broker.depth("/topic/calm") == 0);
    for _ in 0..4 {
        peer.expect_message("late").await;
    }
    settle().await;
    assert_eq!(broker.depth("/topic/busy"), 0);
}
