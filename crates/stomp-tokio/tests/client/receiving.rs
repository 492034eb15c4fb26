use stomp_broker::Broker;
use stomp_tokio::proto::{Command, Limits};
use stomp_tokio::{AckMode, ClientBuilder, Config, Disposition, ErrorKind, Settled};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_default_is_one_ack_each_under_a_prefetch_of_100() {
    let (broker, client) = Broker::with_client().await.unwrap();
    for number in 0..150 {
        client.send("/queue/a", number.to_string()).await.unwrap();
    }
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(broker.unacked("/queue/a"), 100);
    let [_held, acked, nacked, discarded] = [(); 4].map(|()| messages.try_recv().unwrap().unwrap());
    assert_eq!(acked.ack().await.unwrap(), Settled::Queued);
    assert_eq!(acked.clone().ack().await.unwrap(), Settled::NotNeeded);
    nacked.nack().await.and(discarded.discard().await).unwrap();
    sleep(SECOND).await;
    assert_eq!(broker.depth("/queue/a"), 148);
    assert!(std::iter::from_fn(|| messages.try_recv()).any(|message| text(&message.unwrap()) == "2"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_subscription_fails_and_spares_the_others() {
    let (_broker, client) = Broker::with_client().await.unwrap();
    let mut healthy = client.subscribe("/queue/a").await.unwrap();
    assert_fails(client.subscribe("/nowhere").await, ErrorKind::Refused, "unknown destination");
    client.send("/queue/a", "1").retry(1).await.unwrap();
    assert_eq!(text(&*next(&mut healthy).await), "1");
}

#[tokio::test(start_paused = true)]
async fn in_a_crowd_of_subscriptions_an_answer_need_not_wait_for_those_before_it() {
    let (client, mut wire, _server) = connected().await;
    let (mut calls, mut frames) = (Vec::new(), Vec::new());
    for number in 0..200 {
        calls.push(start(client.subscribe(format!("/queue/{number}"))).await);
        frames.push(wire.expect(Command::Subscribe).await);
    }
    for (number, patience) in [(150, SECOND), (0, SECOND / 1000)] {
        wire.confirm(&frames[number]).await;
        tokio::time::timeout(patience, calls.remove(number)).await.expect("it still waits").unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_comes_after_the_messages_and_ends_the_stream() {
    let (client, mut wire, _server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.deliver(&id, "m1", "1").await;
    wire.write(format!("ERROR\nsubscription:{id}\nmessage:queue deleted\n\n\0")).await;
    sleep(SECOND).await;
    assert_eq!(text(&*next(&mut messages).await), "1");
    assert_fails(messages.next().await.unwrap(), ErrorKind::Refused, "queue deleted");
    assert!(messages.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_message_that_arrived_is_handed_on_after_a_reconnect() {
    let (broker, client) = Broker::with_client().await.unwrap();
    let mut news = client.subscribe("/topic/news").await.unwrap();
    client.send("/topic/news", "old").await.unwrap();
    sleep(SECOND).await;
    broker.cut_all();
    outage(&client).await;
    client.send("/topic/news", "new").await.unwrap();
    for (body, settled) in [("old", Settled::Expired), ("new", Settled::Queued)] {
        let message = next(&mut news).await;
        assert_eq!((text(&message), message.is_expired()), (body, settled == Settled::Expired));
        assert_eq!(message.ack().await.unwrap(), settled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_stream_unsubscribes_once_its_messages_are_settled_or_dropped() {
    let log = Log::capture();
    let (client, mut wire, _server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    for name in ["m1", "m2", "m3"] {
        wire.deliver(&id, name, "").await;
    }
    let (acked, dropped) = (next(&mut messages).await, next(&mut messages).await);
    drop((messages, dropped));
    wire.expect_silence().await;
    assert_eq!(log.text().matches("dropped without ack").count(), 1);
    assert_eq!(acked.ack().await.unwrap(), Settled::Queued);
    assert_eq!(header(&wire.expect(Command::Ack).await, "id"), "m1");
    assert_eq!(header(&wire.expect(Command::Unsubscribe).await, "id"), id);
}

#[tokio::test(start_paused = true)]
async fn a_flood_does_not_go_on_for_the_sake_of_one_unsettled_message() {
    let (client, mut wire, _server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a").buffer_limit(10_000)).await;
    wire.deliver(&id, "held", "").await;
    let held = next(&mut messages).await;
    drop(messages);
    for number in 0..100 {
        wire.deliver(&id, &number.to_string(), "").await;
    }
    wire.expect(Command::Unsubscribe).await;
    assert_eq!(held.ack().await.unwrap(), Settled::Expired);
}

#[tokio::test(start_paused = true)]
async fn a_durable_subscription_has_its_id_and_headers_at_both_ends() {
    let (client, mut wire, _server) = connected().await;
    let subscribe = client.subscribe("/topic/a").id("mine").header("durable", "true").mode(AckMode::Client).prefetch(7);
    let (subscription, frame) = tokio::join!(subscribe, wire.confirm_next(Command::Subscribe));
    assert_eq!(
        ["id", "durable", "ack", "prefetch-count"].map(|name| header(&frame, name)),
        ["mine", "true", "client", "7"]
    );
    let unsubscribe = subscription.unwrap().unsubscribe().header("durable", "true");
    let (result, frame) = tokio::join!(unsubscribe, wire.confirm_next(Command::Unsubscribe));
    result.unwrap();
    assert_eq!(["id", "durable"].map(|name| header(&frame, name)), ["mine", "true"]);
    wire.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn unsubscribing_during_an_outage_waits_for_no_session() {
    let (client, mut wire, mut server) = connected().await;
    let (mut subscription, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.deliver(&id, "1", "held").await;
    let _unsettled = next(&mut subscription).await;
    drop(wire);
    outage(&client).await;
    let started = tokio::time::Instant::now();
    subscription.unsubscribe().await.unwrap();
    assert!(started.elapsed().is_zero());
    server.accept().await.expect_silence().await;
}

fn tiny_bodies(builder: ClientBuilder) -> ClientBuilder {
    builder.config(Config::new().limits(Limits { max_body: 10, ..Limits::default() }))
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_message_is_logged_and_left_and_the_stream_goes_on() {
    let log = Log::capture();
    let (client, mut wire, _server) = connected_with(tiny_bodies, "server:test").await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.deliver(&id, "m1", "far too large for it").await;
    wire.deliver(&id, "m2", "small").await;
    assert_eq!(text(&*next(&mut messages).await), "small");
    wire.expect_silence().await;
    assert!(log.text().lines().any(|line| line.contains("WARN") && line.contains("\"m1\" cannot be read")));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_would_end_every_session_ends_its_subscription_unless_the_hook_discards_it() {
    let (client, mut wire, mut server) = connected().await;
    let damaged = |id| format!("MESSAGE\nsubscription:{id}\nmessage-id:m1\nack:m1\ncontent-length:1\n\nlonger\0");
    let (mut careless, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.write(damaged(id)).await;
    let error = assert_fails(careless.next().await.unwrap(), ErrorKind::Unreadable, "on_unreadable");
    assert!(error.to_string().contains("m1"));

    let mut wire = server.accept().await;
    let (mut careful, id) = wire.subscribe(client.subscribe("/queue/b").on_unreadable(|_| Disposition::Discard)).await;
    wire.write(damaged(id.clone())).await;
    assert_eq!(header(&wire.expect(Command::Ack).await, "id"), "m1");
    let mut wire = server.accept().await;
    assert_eq!(header(&wire.confirm_next(Command::Subscribe).await, "destination"), "/queue/b");
    wire.deliver(&id, "m2", "next").await;
    assert_eq!(text(&*next(&mut careful).await), "next");
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_alone_slows_the_broker_down_and_loses_nothing() {
    let (client, mut wire, _server) = connected_with(|builder| builder, "server:test\nheart-beat:1000,1000").await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a").buffer_limit(100_000)).await;
    let broker = tokio::spawn(async move {
        for number in 0..1000 {
            wire.deliver(&id, &number.to_string(), &"x".repeat(1000)).await;
        }
        wire
    });
    let sent_before = client.stats().bytes_sent;
    sleep(600 * SECOND).await;
    let stats = client.stats();
    assert!(stats.bytes_received < 300_000 && !broker.is_finished(), "{stats:?}");
    assert!(stats.bytes_sent - sent_before >= 60, "the heart-beats have stopped: {stats:?}");
    for number in 0..1000 {
        assert_eq!(next(&mut messages).await.id().to_string(), number.to_string());
    }
    assert_eq!(client.stats().reconnects, 0);
}

#[tokio::test(start_paused = true)]
async fn a_flooded_subscription_that_nobody_reads_ends_and_holds_up_nothing_else() {
    for waits_for_a_send in [false, true] {
        let (client, mut wire, _server) = connected().await;
        let (mut unread, id) = wire.subscribe(client.subscribe("/queue/a").buffer_limit(100_000)).await;
        let other = match waits_for_a_send {
            false => Some(wire.subscribe(client.subscribe("/queue/b")).await),
            true => None,
        };
        let send = start(client.send("/queue/c", "1")).await;
        let frame = wire.expect_send("1").await;
        if !waits_for_a_send {
            wire.confirm(&frame).await;
        }
        for number in 0..5000 {
            wire.deliver(&id, &number.to_string(), &"x".repeat(1000)).await;
        }
        match other {
            Some((mut other, id)) => {
                wire.deliver(&id, "b1", "for the other").await;
                assert_eq!(text(&*next(&mut other).await), "for the other");
            }
            None => wire.confirm(&frame).await,
        }
        send.await.unwrap();
        assert_eq!(header(&wire.expect(Command::Unsubscribe).await, "id"), id);

        let mut items = Vec::from_iter(std::iter::from_fn(|| unread.try_recv()));
        assert_fails(items.pop().unwrap(), ErrorKind::Overflow, "buffer_limit");
        assert!((50..=100).contains(&items.len()) && items.iter().all(Result::is_ok), "{} were kept", items.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_subscription_does_not_stop_a_reconnect() {
    let (client, mut wire, mut server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a").buffer_limit(1)).await;
    for name in ["m1", "m2", "m3"] {
        wire.deliver(&id, name, name).await;
    }
    drop(wire);
    let mut wire = server.accept().await;
    wire.confirm_next(Command::Subscribe).await;
    wire.deliver(&id, "m4", "m4").await;
    sleep(60 * SECOND).await;
    for name in ["m1", "m2", "m3", "m4"] {
        assert_eq!(text(&*next(&mut messages).await), name);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_outlives_a_slow_handler() {
    let (broker, client) = Broker::with_client().await.unwrap();
    let mut jobs = client.subscribe("/queue/a").await.unwrap();
    client.send("/queue/a", "1").await.unwrap();
    let job = next(&mut jobs).await;
    sleep(3600 * SECOND).await;
    assert_eq!(job.ack().await.unwrap(), Settled::Queued);
    eventually("the queue is empty", || broker.depth("/queue/a") == 0).await;
}

#[tokio::test(start_paused = true)]
async fn bodies_in_pieces_are_refused_rather_than_lost() {
    let in_pieces = |builder: ClientBuilder| builder.config(Config::new().bodies_in_pieces_above(4));
    let (client, mut wire, _server) = connected_with(in_pieces, "server:test").await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.deliver(&id, "m1", "in pieces").await;
    assert_fails(messages.next().await.unwrap(), ErrorKind::Invalid, "bodies_in_pieces_above");
}
