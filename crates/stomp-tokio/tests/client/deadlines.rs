//! Each call has one deadline, and neither a slow broker nor a stall of our own ends anything before it.

use std::time::Duration;

use stomp_tokio::proto::Command;
use stomp_tokio::{ClientBuilder, ErrorKind};
use tokio::task::yield_now;
use tokio::time::{Instant, advance, sleep, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_call_waits_as_long_as_it_was_told_and_is_not_repeated_for_a_slow_broker() {
    let (client, mut wire, _server) = connected_to(RABBITMQ).await;
    let send = start(client.send("/queue/a", "1").retry(5).timeout(300 * SECOND)).await;
    let frame = wire.expect_send("1").await;
    assert_eq!(wire.frame_within(290 * SECOND).await, None);
    wire.confirm(&frame).await;
    send.await.unwrap();

    let started = Instant::now();
    assert_fails(client.send("/queue/a", "2").retry(5).await, ErrorKind::Unknown, "the time ran out");
    assert_eq!(started.elapsed().as_secs(), 60);
    wire.expect_send("2").await;
    wire.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_commit_waits_until_its_deadline_and_is_then_aborted() {
    let (client, mut wire, _server) = connected_to(ACTIVEMQ).await;
    let (started, transaction) = (Instant::now(), client.begin().await.unwrap());
    transaction.send("/queue/a", "1").await.unwrap();
    assert_fails(transaction.commit().await, ErrorKind::Unknown, "the time ran out");
    assert_eq!(started.elapsed().as_secs(), 60);
    for command in [Command::Begin, Command::Send, Command::Abort] {
        wire.expect(command).await;
    }
    assert_eq!(client.stats().open_confirmations, 0);
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_subscribe_ends_while_other_sends_flow() {
    let (client, mut wire, _server) = connected().await;
    tokio::spawn(async move { while wire.frame_within(Duration::MAX).await.is_some() {} });
    let other = client.clone();
    tokio::spawn(async move {
        while other.send("/queue/b", [0; 5000]).unconfirmed().await.is_ok() {
            sleep(SECOND).await;
        }
    });
    let answer = timeout(61 * SECOND, client.subscribe("/queue/a")).await.expect("it is past its deadline");
    assert_fails(answer, ErrorKind::NotSent, "has not accepted");
}

#[tokio::test(start_paused = true)]
async fn sends_behind_a_broker_that_has_stopped_all_end_at_their_deadline() {
    let (client, mut wire, _server) = connected_with(|builder| builder.max_unconfirmed(2), RABBITMQ).await;
    tokio::spawn(async move { while wire.frame_within(Duration::MAX).await.is_some() {} });
    let started = Instant::now();
    let sends = (0..6).map(|_| client.send("/queue/a", [0; 5000]).into_future());
    let kinds = futures_util::future::join_all(sends).await.into_iter().map(|sent| sent.unwrap_err().kind());
    assert_eq!((kinds.filter(|kind| *kind == ErrorKind::NotSent).count(), started.elapsed().as_secs()), (4, 60));
}

#[tokio::test(start_paused = true)]
async fn a_receipt_that_never_comes_gives_its_place_back_at_the_deadline() {
    let narrow = |builder: ClientBuilder| builder.max_unconfirmed(2).timeout(5 * SECOND);
    let (client, _wire, _server) = connected_with(narrow, "server:test").await;
    assert!(timeout(SECOND, client.send("/queue/a", "cancelled")).await.is_err());
    assert_fails(client.send("/queue/a", "timed out").await, ErrorKind::Unknown, "");
    sleep(SECOND).await;
    assert_eq!(client.stats().open_confirmations, 0);
}

#[tokio::test(start_paused = true)]
async fn heart_beats_that_came_during_our_own_stall_keep_the_session() {
    for stall in [Duration::from_millis(30_500), 35 * SECOND] {
        let (client, mut wire, _server) = connected_to("server:test\nheart-beat:10000,10000").await;
        sleep(Duration::from_millis(200)).await;
        advance(stall).await;
        // The client's task runs several times before it sees the socket.
        for _ in 0..10 {
            yield_now().await;
        }
        wire.write("\n").await;
        tokio::join!(client.send("/queue/a", "1"), wire.confirm_next(Command::Send)).0.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn waits_that_are_set_in_the_config_are_kept() {
    let config = stomp_tokio::Config::new().receipt_timeout(2 * SECOND).close_timeout(SECOND);
    let (client, _wire, _server) = connected_with(|builder| builder.config(config), "server:test").await;
    let started = tokio::time::Instant::now();
    assert_fails(client.send("/queue/a", "1").await, ErrorKind::Unknown, "unknown");
    assert_eq!(started.elapsed().as_secs(), 2);
    client.shutdown().await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 3);
}
