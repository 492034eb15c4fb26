use std::time::Duration;

use stomp_broker::Broker;
use stomp_tokio::proto::Command;
use stomp_tokio::{Bytes, Config, ErrorKind};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_send_gets_the_answer_to_its_own_receipt() {
    let (client, mut wire, _server) = connected().await;
    let sent_before = client.stats().frames_sent;
    let (first, second) = (start(client.send("/queue/a", "1")).await, start(client.send("/queue/b", "2")).await);
    let frames = [wire.expect_send("1").await, wire.expect_send("2").await];
    assert_eq!(client.stats().open_confirmations, 2);
    wire.confirm(&frames[1]).await;
    second.await.unwrap();
    wire.refuse(&frames[0], "no such queue").await;
    let error = assert_fails(first.await, ErrorKind::Refused, "no such queue");
    assert_eq!(header(error.frame().unwrap(), "message"), "no such queue");
    let stats = client.stats();
    assert_eq!((stats.frames_sent - sent_before, stats.frames_received), (2, 3));
    assert_eq!((stats.open_confirmations, stats.open_calls), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_body_and_any_header_text_arrives() {
    let (_broker, client) = Broker::with_client().await.unwrap();
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    client.send("/queue/a", "x").header("note", "a:b\nreceipt:c").await.unwrap();
    client.send(String::from("/queue/a"), String::from("x")).await.unwrap();
    client.send("/queue/a", b"x").await.unwrap();
    client.send("/queue/a", &b"x"[..]).await.unwrap();
    client.send("/queue/a", vec![b'x']).await.unwrap();
    client.send("/queue/a", Bytes::from("x")).without_content_length().await.unwrap();
    let first = next(&mut messages).await;
    client.send("/queue/a", first.body()).forward(&first).unconfirmed().await.unwrap();
    for _ in 0..5 {
        assert_eq!(text(&*next(&mut messages).await), "x");
    }
    assert_eq!(header(&*next(&mut messages).await, "note"), "a:b\nreceipt:c");
    assert_fails(client.send("/queue/a", "x").header("receipt", "1").await, ErrorKind::Invalid, "reserved");
    assert_fails(client.send("/queue/a", "x").header("receipt", "1").pipeline().await, ErrorKind::Invalid, "reserved");
    assert_eq!(client.stats().open_calls, 0);
}

#[tokio::test(start_paused = true)]
async fn a_send_of_unknown_fate_is_not_repeated_unasked() {
    let (client, mut wire, mut server) = connected().await;
    let send = start(client.send("/queue/a", "1")).await;
    wire.expect_send("1").await;
    drop(wire);
    assert_fails(send.await, ErrorKind::Unknown, "the connection ended");
    server.accept().await.expect_silence().await;
    assert_eq!(client.stats().reconnects, 1);
}

#[tokio::test(start_paused = true)]
async fn what_never_left_goes_out_after_the_reconnect_in_order() {
    let (client, wire, mut server) = connected().await;
    // It fills the pipe, so that those behind it stay in the connection.
    let plug = start(client.send("/queue/a", vec![0; 8000])).await;
    let first = start(client.send("/queue/a", "1")).await;
    client.send("/queue/a", "2").unconfirmed().await.unwrap();
    drop(client.send("/queue/a", "3").pipeline().await.unwrap());
    drop(wire);
    outage(&client).await;
    let last = start(client.send("/queue/a", "4")).await;

    let mut wire = server.accept().await;
    for body in ["1", "2", "3", "4"] {
        let frame = wire.expect_send(body).await;
        if body != "2" {
            wire.confirm(&frame).await;
        }
    }
    assert_fails(plug.await, ErrorKind::Unknown, "");
    first.await.and(last.await).unwrap();
    assert_eq!(client.stats().open_calls, 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_makes_the_broker_close_uses_up_only_its_own_attempts() {
    let (client, mut wire, mut server) = connected().await;
    let before = start(client.send("/queue/a", "before").retry(1)).await;
    let poison = start(client.send("/queue/a", "poison").retry(2)).await;
    let after = start(client.send("/queue/a", "after").retry(1)).await;
    for body in ["before", "poison", "after"] {
        wire.expect_send(body).await;
    }
    for (body, closes) in [("before", false), ("poison", true), ("poison", true), ("after", false)] {
        if body == "before" {
            drop(wire);
            wire = server.accept().await;
        }
        let frame = wire.expect_send(body).await;
        wire.expect_silence().await;
        if closes {
            // As RabbitMQ does, it closes a moment after an ERROR that names nothing.
            wire.write("ERROR\nmessage:no exchange\n\n\0").await;
            assert_eq!(wire.frame_within(Duration::from_millis(50)).await, None);
            drop(wire);
            wire = server.accept().await;
        } else {
            wire.confirm(&frame).await;
        }
    }
    before.await.and(after.await).unwrap();
    assert_fails(poison.await, ErrorKind::Unknown, "no exchange");
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_cannot_go_out_is_still_unknown() {
    let (client, mut wire, server) = connected().await;
    let send = start(client.send("/queue/a", "1").retry(3)).await;
    wire.expect_send("1").await;
    drop((wire, server));
    assert_fails(send.await, ErrorKind::Unknown, "the time ran out");
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_the_broker_always_cuts_off_is_given_up() {
    let (client, mut wire, mut server) = connected().await;
    let large = start(client.send("/queue/a", vec![0; 1 << 20])).await;
    let small = start(client.send("/queue/a", "behind")).await;
    for _ in 0..3 {
        wire.stream.read_exact(&mut vec![0; 200_000]).await.unwrap();
        drop(wire);
        wire = server.accept().await;
    }
    assert_fails(large.await, ErrorKind::NotSent, "too large");
    assert_eq!(text(&wire.confirm_next(Command::Send).await), "behind");
    small.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn every_call_has_a_deadline_in_an_outage() {
    let (client, wire, server) = connected().await;
    drop((wire, server));
    outage(&client).await;
    let started = Instant::now();
    assert_fails(client.send("/queue/a", "1").timeout(2 * SECOND).await, ErrorKind::NotSent, "connection refused");
    assert_eq!(started.elapsed().as_secs(), 2);
    let results = tokio::join!(
        client.send("/queue/a", "1").retry(9),
        client.send("/queue/a", "1").unconfirmed(),
        async { client.request("/queue/a", "1").await.map(drop) },
        async { client.subscribe("/queue/a").await.map(drop) },
        async { client.begin().await.map(drop) },
    );
    for result in <[_; 5]>::from(results) {
        assert_fails(result, ErrorKind::NotSent, "connection refused");
    }
    assert_eq!(started.elapsed().as_secs(), 62);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_was_reported_as_not_sent_never_goes_out() {
    let (client, wire, mut server) = connected().await;
    drop(wire);
    outage(&client).await;
    assert_fails(client.send("/queue/a", "1").timeout(SECOND).await, ErrorKind::NotSent, "");
    server.accept().await.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_confirms_nothing_is_answered_with_the_remedy() {
    let (client, mut wire, _server) = connected_with(|builder| builder, "heart-beat:0,0").await;
    let started = Instant::now();
    client.subscribe("/topic/a").await.unwrap();
    client.send("/topic/a", "1").unconfirmed().await.unwrap();
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert_fails(client.send("/topic/a", "2").retry(3).await, ErrorKind::Unknown, "unconfirmed()");
    assert_eq!(started.elapsed().as_secs(), 5);

    let shutdown = start(async move { client.shutdown().await }).await;
    for command in [Command::Subscribe, Command::Unsubscribe, Command::Send, Command::Send] {
        wire.expect(command).await;
    }
    wire.confirm_next(Command::Disconnect).await;
    shutdown.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn pipelined_sends_keep_their_order_and_their_window() {
    let (client, mut wire, _server) = connected_with(|builder| builder.max_unconfirmed(2), "server:test").await;
    let sends = start(async move {
        let mut confirmations = Vec::new();
        for body in ["1", "2", "3"] {
            confirmations.push(client.send("/queue/a", body).pipeline().await?);
        }
        futures_util::future::try_join_all(confirmations).await
    })
    .await;
    let frames = [wire.expect_send("1").await, wire.expect_send("2").await];
    wire.expect_silence().await;
    wire.confirm(&frames[1]).await;
    assert_eq!(text(&wire.confirm_next(Command::Send).await), "3");
    wire.confirm(&frames[0]).await;
    sends.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn unconfirmed_sends_wait_for_room() {
    let small_output = |builder: stomp_tokio::ClientBuilder| builder.config(Config::new().output_mark(100_000));
    let (client, _wire, _server) = connected_with(small_output, "server:test").await;
    for count in 0.. {
        if let Err(error) = client.send("/queue/a", vec![0; 1000]).unconfirmed().await {
            return assert!(error.kind() == ErrorKind::NotSent && count > 90, "{count}: {error:?}");
        }
        assert!(count < 300, "nothing holds the sender back");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_link_is_waited_for_and_a_stopped_one_is_not() {
    const SIZE: usize = 16 << 20;
    let (client, mut wire, _server) = connected().await;
    let large = start(client.send("/queue/a", vec![b'x'; SIZE])).await;
    let started = Instant::now();
    let mut received = Vec::new();
    while received.last() != Some(&0) {
        // 128 kbit/s.
        sleep(SECOND / 4).await;
        (&mut wire.stream).take(4096).read_buf(&mut received).await.unwrap();
        received.reserve(4096);
    }
    let receipt = str::from_utf8(&received[..100]).unwrap().lines().find_map(|line| line.strip_prefix("receipt:"));
    wire.write(format!("RECEIPT\nreceipt-id:{}\n\n\0", receipt.unwrap())).await;
    large.await.unwrap();
    assert!(started.elapsed() > 1000 * SECOND);

    let started = Instant::now();
    assert_fails(client.send("/queue/a", vec![b'x'; SIZE]).await, ErrorKind::Unknown, "the time ran out");
    assert!(started.elapsed() <= 121 * SECOND);
}
