//! Messages that wait for a slow reader.

use stomp_tokio::proto::Command;
use stomp_tokio::{AckMode, ErrorKind, Subscription};
use tokio::time::{sleep, timeout};

use crate::support::*;

fn unread(messages: &mut Subscription) -> Vec<String> {
    std::iter::from_fn(|| messages.try_recv()).map(|message| message.unwrap().id().to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_whole_prefetch_of_large_messages_is_read_and_holds_up_no_send() {
    let (client, mut wire, _server) = connected_to(RABBITMQ).await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/topic/a")).await;
    let body = "x".repeat(2 << 20);
    for number in 0..100 {
        timeout(SECOND, wire.deliver(&id, &number.to_string(), &body)).await.expect("the client has stopped reading");
    }
    tokio::join!(client.send("/queue/b", "1"), wire.confirm_next(Command::Send)).0.unwrap();
    assert_eq!(unread(&mut messages).len(), 100);
}

#[tokio::test(start_paused = true)]
async fn reading_goes_on_as_soon_as_there_is_room() {
    let (client, mut wire, _server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a").buffer_limit(2_000_000)).await;
    tokio::spawn(async move {
        for number in 0..100 {
            wire.deliver(&id, &number.to_string(), &"x".repeat(200_000)).await;
        }
    });
    for _ in 0..5 {
        sleep(SECOND).await;
        let before = client.stats().bytes_received;
        next(&mut messages).await;
        sleep(SECOND).await;
        assert!(client.stats().bytes_received - before >= 100_000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_ends_while_it_is_not_read_ends_the_stream() {
    // The reader either stands still, or takes a message now and then.
    for takes in [0, 20] {
        let (client, mut wire, mut server) = connected_to("server:test\nheart-beat:10000,10000").await;
        let (mut messages, id) = wire.subscribe(client.subscribe("/topic/a").buffer_limit(100_000)).await;
        tokio::spawn(timeout(30 * SECOND, async move {
            for number in 0..1000 {
                wire.deliver(&id, &number.to_string(), &"x".repeat(10_000)).await;
            }
        }));
        for _ in 0..takes {
            sleep(SECOND * 3 / 2).await;
            next(&mut messages).await;
        }
        server.accept().await.expect_silence().await;
        let last = std::iter::from_fn(|| messages.try_recv()).last().unwrap();
        assert_fails(last, ErrorKind::Overflow, "while it was not read");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_has_caught_up_is_not_blamed_for_a_cut() {
    let (client, mut wire, mut server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/topic/a").buffer_limit(100_000)).await;
    let flood = async {
        for number in 0..100 {
            wire.deliver(&id, &number.to_string(), &"x".repeat(10_000)).await;
        }
    };
    let read = async {
        for _ in 0..100 {
            sleep(SECOND / 2).await;
            next(&mut messages).await;
        }
    };
    tokio::join!(flood, read);
    drop(wire);
    let mut wire = server.accept().await;
    wire.confirm_next(Command::Subscribe).await;
    wire.deliver(&id, "later", "").await;
    assert_eq!(next(&mut messages).await.id(), "later");
}

#[tokio::test(start_paused = true)]
async fn a_topic_on_activemq_has_a_prefetch_only_if_the_caller_sets_one() {
    let (client, mut wire, _server) = connected_to(ACTIVEMQ).await;
    let mut kept = Vec::new();
    for (subscribe, expected) in [
        (client.subscribe("/topic/a"), None),
        (client.subscribe("/topic/a").prefetch(5), Some("5")),
        (client.subscribe("/queue/a"), Some("100")),
    ] {
        let (subscription, frame) = tokio::join!(subscribe, wire.confirm_next(Command::Subscribe));
        assert_eq!(frame.header("activemq.prefetchSize").map(|size| size.to_string()).as_deref(), expected);
        kept.push(subscription.unwrap());
    }
}

/// What is unread after sessions that each deliver these messages, given as an id and headers.
async fn unread_after(mode: AckMode, sessions: &[&[(&str, &str)]]) -> Vec<String> {
    let (client, mut wire, mut server) = connected_to(RABBITMQ).await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a").mode(mode)).await;
    for session in sessions {
        for (name, headers) in *session {
            wire.deliver_with(&id, name, headers, "").await;
        }
        drop(wire);
        wire = server.accept_with(RABBITMQ).await;
        wire.confirm_next(Command::Subscribe).await;
    }
    unread(&mut messages)
}

#[tokio::test(start_paused = true)]
async fn unread_messages_make_way_for_their_redeliveries_and_for_nothing_else() {
    const AGAIN: &str = "redelivered:true\n";
    const NEW: &str = "redelivered:false\n";
    let (each, first) = (AckMode::ClientIndividual, &[("a", NEW), ("b", NEW)][..]);
    assert_eq!(unread_after(each, &[first, &[], &[("a2", AGAIN)]]).await, ["a2"]);
    assert_eq!(unread_after(each, &[first, &[("c", NEW), ("d", AGAIN)]]).await, ["a", "b", "c", "d"]);
    assert_eq!(unread_after(AckMode::Auto, &[first, &[("c", AGAIN)]]).await, ["a", "b", "c"]);
    // The queue that held the first two is gone, so the redelivery says nothing about them.
    assert_eq!(unread_after(each, &[first, &[("c", NEW)], &[("c2", AGAIN)]]).await, ["a", "b", "c2"]);
}

#[tokio::test(start_paused = true)]
async fn unread_messages_of_a_stream_make_way_from_the_offset_at_which_it_resumes() {
    let (each, at_5, at_6) = (AckMode::ClientIndividual, "x-stream-offset:5\n", "x-stream-offset:6\n");
    let first = &[("5", at_5), ("6", at_6)][..];
    assert_eq!(unread_after(each, &[first, &[("5 again", at_5)]]).await, ["5 again"]);
    assert_eq!(unread_after(each, &[first, &[("6 again", at_6)]]).await, ["5", "6 again"]);
}

#[tokio::test(start_paused = true)]
async fn a_climbing_delivery_count_is_logged_once_for_each_height() {
    let log = Log::capture();
    let (client, mut wire, _server) = connected_to(RABBITMQ).await;
    let (_messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    for (number, count) in [1, 4, 5, 5, 19].into_iter().enumerate() {
        wire.deliver_with(&id, &number.to_string(), &format!("x-delivery-count:{count}\n"), "").await;
    }
    sleep(SECOND).await;
    let text = log.text();
    let warnings = Vec::from_iter(text.lines().filter(|line| line.contains("WARN")));
    assert!(
        matches!(warnings[..], [one, two] if one.contains(" 5 times") && two.contains(" 19 times")),
        "{warnings:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_publishers_redelivered_mark_drops_nothing_of_a_topic_on_activemq() {
    for (destination, durable, expected) in [
        ("/topic/a", "other", &["a", "b"][..]),
        ("/topic/a", "activemq.subscriptionName", &["b"]),
        ("/queue/a", "other", &["b"]),
    ] {
        let (client, mut wire, mut server) = connected_with(|builder| builder.client_id("me"), ACTIVEMQ).await;
        let (mut messages, id) = wire.subscribe(client.subscribe(destination).header(durable, "x")).await;
        wire.deliver(&id, "a", "").await;
        drop(wire);
        let mut wire = server.accept_with(ACTIVEMQ).await;
        wire.confirm_next(Command::Subscribe).await;
        wire.deliver_with(&id, "b", "redelivered:true\n", "").await;
        sleep(SECOND).await;
        assert_eq!(unread(&mut messages), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_that_comes_just_behind_the_backlog_ends_the_stream_too() {
    let (client, mut wire, mut server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/topic/a").buffer_limit(100_000)).await;
    tokio::spawn(async move {
        for number in 0..100 {
            wire.deliver(&id, &number.to_string(), &"x".repeat(10_000)).await;
        }
        sleep(SECOND / 10).await;
    });
    sleep(40 * SECOND).await;
    for _ in 0..100 {
        next(&mut messages).await;
    }
    server.accept().await.expect_silence().await;
    assert_fails(messages.try_recv().unwrap(), ErrorKind::Overflow, "while it was not read");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_runs_dry_behind_a_full_subscription_is_served() {
    let (client, mut wire, _server) = connected().await;
    let (mut quick, quick_id) = wire.subscribe(client.subscribe("/queue/a")).await;
    let (_full, full_id) = wire.subscribe(client.subscribe("/topic/a").buffer_limit(100)).await;
    for (id, name) in [(&quick_id, "first"), (&full_id, "1"), (&full_id, "2"), (&full_id, "3"), (&quick_id, "second")] {
        wire.deliver(id, name, "").await;
    }
    sleep(100 * SECOND).await;
    let started = tokio::time::Instant::now();
    assert_eq!([next(&mut quick).await.id(), next(&mut quick).await.id()], ["first", "second"]);
    assert!(started.elapsed() < SECOND);
}
