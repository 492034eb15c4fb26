//! The calls that mean the same on every broker.

use stomp_tokio::ErrorKind::{Ended, Invalid, NoReply, NotSent, Unknown, Unsupported};
use stomp_tokio::proto::Command;
use stomp_tokio::{AckMode, Client};
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_durable_subscription_keeps_messages_until_it_is_removed() {
    let (broker, publisher) = stomp_broker::Broker::with_client().await.unwrap();
    let client = Client::with_connector(move || std::future::ready(Ok(broker.stream())));
    let client = client.client_id("billing").connect_lazily().unwrap();
    let resume = || client.subscribe("/topic/orders").durable("audit");
    resume().await.unwrap().unsubscribe().await.unwrap();
    publisher.send("/topic/orders", "kept").await.unwrap();

    let mut orders = resume().await.unwrap();
    let kept = next(&mut orders).await;
    assert_eq!(text(&kept), "kept");
    client.remove_durable("/topic/orders", "audit").await.unwrap();
    assert_fails(orders.next().await.unwrap(), Ended, "removed");
    publisher.send("/topic/orders", "dropped").await.unwrap();
    client.remove_durable("/topic/orders", "audit").await.unwrap();

    let mut orders = resume().await.unwrap();
    publisher.send("/topic/orders", "new").await.unwrap();
    assert_eq!(text(&*next(&mut orders).await), "new");
    assert_fails(publisher.subscribe("/topic/orders").durable("audit").await, Invalid, "client id");
}

#[tokio::test(start_paused = true)]
async fn what_the_broker_would_ignore_fails_also_if_it_was_asked_before_the_broker_was_known() {
    let (builder, mut server) = scripted();
    let client = builder.client_id("billing").connect_lazily().unwrap();
    let selector = start(client.subscribe("/queue/a").selector("a = 1")).await;
    let durable = start(client.subscribe("/topic/a").durable("audit")).await;
    let ttl = start(client.send("/queue/a", "x").ttl(60 * SECOND)).await;
    let mut wire = server.accept().await;
    assert_fails(selector.await, Unsupported, "selectors");
    assert_fails(durable.await, Unsupported, "durable");
    assert_fails(ttl.await, Unsupported, "expire");
    assert_fails(client.remove_durable("/topic/a", "audit").await, Unsupported, "durable");
    wire.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_time_to_live_runs_from_the_call() {
    let (builder, mut server) = scripted();
    let client = builder.connect_lazily().unwrap();
    let stale = start(client.send("/queue/a", "stale").ttl(2 * SECOND)).await;
    let fresh = start(client.send("/queue/a", "fresh").ttl(30 * SECOND)).await;
    sleep(5 * SECOND).await;
    let mut wire = server.accept_with(RABBITMQ).await;
    assert_fails(stale.await, NotSent, "time to live");
    let frame = wire.confirm_next(Command::Send).await;
    assert_eq!((text(&frame), &*header(&frame, "expiration")), ("fresh", "24999"));
    fresh.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_repeat_whose_time_to_live_has_run_out_is_still_unknown() {
    let (client, mut wire, mut server) = connected_to(RABBITMQ).await;
    let send = start(client.send("/queue/a", "x").ttl(2 * SECOND).retry(1)).await;
    wire.expect_send("x").await;
    drop(wire);
    sleep(5 * SECOND).await;
    let _wire = server.accept_with(RABBITMQ).await;
    assert_fails(send.await, Unknown, "time to live");
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_ack_is_ok_only_after_its_receipt() {
    let (client, mut wire, mut server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    let mut held = Vec::new();
    for name in ["confirmed", "nacked", "cut", "expired"] {
        wire.deliver(&id, name, "").await;
        held.push(next(&mut messages).await);
    }
    let ack = |index: usize| {
        let message = held[index].clone();
        start(async move { message.ack_confirmed().await })
    };
    let confirmed = ack(0).await;
    assert_eq!(header(&wire.confirm_next(Command::Ack).await, "id"), "confirmed");
    confirmed.await.unwrap();
    held[1].nack().await.unwrap();
    wire.expect(Command::Nack).await;
    assert_fails(ack(1).await.await, NotSent, "settled before");

    let cut = ack(2).await;
    wire.expect(Command::Ack).await;
    drop(wire);
    assert_fails(cut.await, Unknown, "connection ended");
    assert_fails(ack(3).await.await, NotSent, "expired");
    let mut wire = server.accept().await;
    wire.confirm_next(Command::Subscribe).await;
    assert_fails(ack(3).await.await, NotSent, "expired");

    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/b").mode(AckMode::Auto)).await;
    wire.deliver(&id, "auto", "").await;
    next(&mut messages).await.ack_confirmed().await.unwrap();
    wire.expect_silence().await;
    let stats = client.stats();
    assert_eq!((stats.messages, stats.acks, stats.open_confirmations), (5, 2, 0));
}

fn flush(client: &Client) -> impl Future<Output = Result<(), stomp_tokio::Error>> + use<> {
    let client = client.clone();
    async move { client.flush().await }
}

#[tokio::test(start_paused = true)]
async fn a_flush_reports_what_an_earlier_connection_may_have_lost() {
    let (client, mut wire, mut server) = connected().await;
    client.send("/queue/a", "lost").unconfirmed().await.unwrap();
    wire.expect_send("lost").await;
    drop(wire);
    let mut wire = server.accept().await;
    assert_fails(client.flush().await, Unknown, "may be lost");

    client.send("/queue/a", "lost too").unconfirmed().await.unwrap();
    let flushed = start(flush(&client)).await;
    wire.expect_send("lost too").await;
    drop(wire);
    assert_fails(flushed.await, Unknown, "may be lost");

    // A cut with nothing under it fails no flush.
    let (flushed, mut wire) = (start(flush(&client)).await, server.accept().await);
    wire.expect(Command::Begin).await;
    drop(wire);
    let mut wire = server.accept().await;
    wire.expect(Command::Begin).await;
    wire.confirm_next(Command::Abort).await;
    flushed.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_service_reads_connected_and_drops_its_connection() {
    let (client, mut wire, mut server) = connected_to("server:test\nsession:one").await;
    assert_eq!(header(&client.connected().unwrap(), "session"), "one");
    let _messages = wire.subscribe(client.subscribe("/queue/a")).await;
    client.reconnect();
    outage(&client).await;
    assert!(client.connected().is_none() && wire.frame_within(SECOND).await.is_none());
    server.accept_with("server:test\nsession:two").await.expect(Command::Subscribe).await;
    assert_eq!(client.stats().reconnects, 1);
}

#[tokio::test(start_paused = true)]
async fn a_close_names_a_send_above_the_brokers_known_limit() {
    for (server, size, is_named) in [(RABBITMQ, 5, true), (RABBITMQ, 3, false), ("server:RabbitMQ/3.10.8", 5, false)] {
        let (client, mut wire, _server) = connected_to(server).await;
        let send = start(client.send("/queue/a", vec![b'x'; size << 20])).await;
        wire.expect(Command::Send).await;
        drop(wire);
        let error = assert_fails(send.await, Unknown, "").to_string();
        outage(&client).await;
        for text in [error, format!("{client:?}")] {
            assert_eq!(text.contains("above the 4194304") && text.contains("max_frame_size"), is_named, "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_no_correlation_id_is_reported_or_taken_on_request() {
    let (client, mut wire, _server) = connected_to(RABBITMQ).await;
    for takes_it in [false, true] {
        let request = client.request("/queue/a", "ping").timeout(SECOND);
        let request = start(if takes_it { request.allow_uncorrelated() } else { request }).await;
        let reply_to = header(&wire.confirm_next(Command::Send).await, "reply-to");
        wire.deliver(&reply_to, "reply", "pong").await;
        match request.await {
            reply if takes_it => assert_eq!(text(&reply.unwrap()), "pong"),
            failure => _ = assert_fails(failure, NoReply, "no correlation-id"),
        }
    }
}
