use std::time::Duration;

use stomp_broker::Broker;
use stomp_tokio::proto::Command;
use stomp_tokio::{Client, ErrorKind, Settled, Status};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_confirmations_and_then_disconnects() {
    let (client, mut wire, _server) = connected_with(|builder| builder.max_unconfirmed(1), "server:test").await;
    let sends = [start(client.send("/queue/a", "1")).await, start(client.send("/queue/a", "2")).await];
    let other = client.clone();
    let shutdown = start(async move { other.shutdown().await }).await;
    assert_fails(client.send("/queue/a", "late").await, ErrorKind::NotSent, "shut down");
    for send in sends {
        let frame = wire.expect(Command::Send).await;
        wire.expect_silence().await;
        wire.confirm(&frame).await;
        send.await.unwrap();
    }
    wire.confirm_next(Command::Disconnect).await;
    shutdown.await.and(client.shutdown().await).unwrap();
    assert!(matches!(*client.status().borrow(), Status::Closed));
}

#[tokio::test(start_paused = true)]
async fn streams_hand_on_what_they_hold_and_then_end() {
    let (broker, client) = Broker::with_client().await.unwrap();
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    client.send("/queue/a", "1").await.and(client.send("/queue/a", "2").await).unwrap();
    next(&mut messages).await.ack().await.unwrap();
    sleep(SECOND).await;
    client.shutdown().await.unwrap();
    assert_eq!(next(&mut messages).await.ack().await.unwrap(), Settled::Expired);
    assert!(messages.next().await.is_none());
    eventually("the unacked one is back", || (broker.depth("/queue/a"), broker.unacked("/queue/a")) == (1, 0)).await;
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_it_ends_at_once_unless_sends_wait() {
    for has_send in [false, true] {
        let (client, wire, server) = connected().await;
        drop((wire, server));
        outage(&client).await;
        let subscribe = start(client.subscribe("/queue/a")).await;
        let send = if has_send { Some(start(client.send("/queue/a", "1")).await) } else { None };
        let started = Instant::now();
        let result = client.shutdown().await;
        assert_fails(subscribe.await, ErrorKind::NotSent, "shut down");
        match send {
            None => assert!(result.is_ok() && started.elapsed().is_zero(), "{result:?}"),
            Some(send) => {
                assert_eq!(started.elapsed().as_secs(), 10);
                assert_fails(result, ErrorKind::Unknown, "1 messages");
                assert_fails(send.await, ErrorKind::NotSent, "shut down");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_reconnects_to_flush() {
    let (client, wire, mut server) = connected().await;
    drop(wire);
    outage(&client).await;
    let send = start(client.send("/queue/a", "1")).await;
    let shutdown = start(async move { client.shutdown().await }).await;
    let mut wire = server.accept().await;
    wire.confirm_next(Command::Send).await;
    wire.confirm_next(Command::Disconnect).await;
    send.await.and(shutdown.await).unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_ends_in_a_handshake_and_in_a_hook_that_hangs() {
    let (builder, _server) = scripted();
    let (other, _other_server) = scripted();
    for builder in [builder, other.before_connect(|_| std::future::pending())] {
        let client = builder.connect_lazily().unwrap();
        sleep(SECOND).await;
        let started = Instant::now();
        client.shutdown().await.unwrap();
        assert_eq!(started.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_broker_costs_only_the_deadline() {
    for has_send in [false, true] {
        let (client, _wire, _server) =
            connected_with(|builder| builder.shutdown_timeout(2 * SECOND), "server:test").await;
        let send = if has_send { Some(start(client.send("/queue/a", "1")).await) } else { None };
        let started = Instant::now();
        assert_fails(
            client.shutdown().await,
            ErrorKind::Unknown,
            if has_send { "unconfirmed" } else { "not confirmed" },
        );
        assert_eq!(started.elapsed().as_secs(), if has_send { 2 } else { 1 });
        if let Some(send) = send {
            assert_fails(send.await, ErrorKind::Unknown, "");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_flushes_and_disconnects() {
    let (client, mut wire, _server) = connected().await;
    let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    wire.deliver(&id, "m1", "").await;
    let message = next(&mut messages).await;
    client.send("/queue/a", "last words").unconfirmed().await.unwrap();
    drop((client, messages));
    wire.expect_send("last words").await;
    wire.expect_silence().await;
    message.ack().await.unwrap();
    drop(message);
    for command in [Command::Ack, Command::Unsubscribe, Command::Disconnect] {
        wire.expect(command).await;
    }
}

#[test]
fn calls_get_an_answer_when_the_clients_runtime_is_gone() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (first, (builder, _server)) = (runtime(), scripted());
    let client: Client = builder.spawn_on(first.handle().clone()).connect_lazily().unwrap();
    runtime().block_on(async {
        let send = start(client.send("/queue/a", "1")).await;
        first.shutdown_background();
        assert_fails(send.await, ErrorKind::NotSent, "runtime has stopped");
        assert_fails(client.shutdown().await, ErrorKind::Connect, "runtime has stopped");
    });
}

#[tokio::test(start_paused = true)]
async fn a_reset_in_place_of_the_last_receipt_is_an_error_unless_all_was_confirmed() {
    for is_confirmed in [false, true] {
        let (client, mut wire, _server) = connected().await;
        client.send("/queue/a", "1").unconfirmed().await.unwrap();
        wire.expect_send("1").await;
        if is_confirmed {
            tokio::join!(client.send("/queue/a", "2"), wire.confirm_next(Command::Send)).0.unwrap();
        }
        let shutdown = start(async move { client.shutdown().await }).await;
        wire.expect(Command::Disconnect).await;
        drop(wire);
        match shutdown.await {
            result if is_confirmed => result.unwrap(),
            result => drop(assert_fails(result, ErrorKind::Unknown, "may be lost")),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn acks_that_the_last_session_may_have_lost_fail_a_shutdown_in_the_outage() {
    // A send that waits brings one more session, which does not make up for them.
    for has_send in [false, true] {
        let (client, mut wire, mut server) = connected().await;
        let (mut messages, id) = wire.subscribe(client.subscribe("/queue/a")).await;
        wire.deliver(&id, "m1", "").await;
        next(&mut messages).await.ack().await.unwrap();
        drop((wire, messages));
        outage(&client).await;
        let send = if has_send { Some(start(client.send("/queue/a", "1")).await) } else { None };
        let shutdown = start(async move { client.shutdown().await }).await;
        if let Some(send) = send {
            let mut wire = server.accept().await;
            wire.confirm_next(Command::Send).await;
            wire.confirm_next(Command::Disconnect).await;
            send.await.unwrap();
        }
        assert_fails(shutdown.await, ErrorKind::Unknown, "may be lost");
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_reports_an_unconfirmed_send_that_was_given_up() {
    let (client, mut wire, mut server) = connected().await;
    client.send("/queue/a", vec![b'x'; 1 << 20]).unconfirmed().await.unwrap();
    for _ in 0..3 {
        sleep(SECOND).await;
        drop(wire);
        wire = server.accept().await;
    }
    sleep(SECOND).await;
    let (result, _) = tokio::join!(client.shutdown(), wire.confirm_next(Command::Disconnect));
    assert_fails(result, ErrorKind::Unknown, "too large");
}
