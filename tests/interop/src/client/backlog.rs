//! Readers that are slow, or leave early.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use stomp_tokio::{Client, ErrorKind};
use tokio::time::{sleep, timeout};

use super::calls::{connect, next};
use crate::peer::{Peer, new_name, new_queue};
use crate::session::expect_stored;

async fn fill(peer: Peer, destination: &str, count: usize, size: usize) -> Result<()> {
    let client = connect(peer).await?;
    let body = |number: usize| format!("{number:08}{}", "x".repeat(size));
    for first in (0..count).step_by(if size == 0 { count } else { 10 }) {
        let batch = first..count.min(if size == 0 { count } else { first + 10 });
        try_join_all(batch.map(|number| client.send(destination, body(number)).into_future())).await?;
    }
    Ok(client.shutdown().await?)
}

/// Reads on a new connection until it has had `count` messages beside those `seen`.
async fn expect_rest(peer: Peer, queue: &str, mut seen: BTreeSet<Vec<u8>>, count: usize) -> Result<()> {
    let other = connect(peer).await?;
    let mut rest = other.subscribe(queue).await?;
    while seen.len() < count {
        let message = timeout(Duration::from_secs(15), next(&mut rest)).await;
        let message = message.with_context(|| format!("{} are held for no consumer", count - seen.len()))??;
        ensure!(seen.insert(message.body().into()), "one came twice");
        message.ack().await?;
    }
    Ok(other.shutdown().await?)
}

pub async fn take_one_and_leave(peer: Peer) -> Result<()> {
    const COUNT: usize = 2000;
    let (client, queue, mut seen) = (connect(peer).await?, new_queue(), BTreeSet::new());
    fill(peer, &queue, COUNT, 0).await?;
    for _ in 0..45 {
        let message = next(&mut client.subscribe(&queue).await?).await?;
        seen.insert(message.body().to_vec());
        message.ack().await?;
    }
    expect_rest(peer, &queue, seen, COUNT).await?;
    end_unbroken(&client).await
}

/// The id goes back and forth between a full queue and an empty one.
pub async fn reused_id(peer: Peer) -> Result<()> {
    const COUNT: usize = 1000;
    let (client, full, empty, mut seen) = (connect(peer).await?, new_queue(), new_queue(), BTreeSet::new());
    fill(peer, &full, COUNT, 0).await?;
    for _ in 0..10 {
        let message = next(&mut client.subscribe(&full).id("reused").await?).await?;
        seen.insert(message.body().to_vec());
        message.ack().await?;
        let mut messages = client.subscribe(&empty).id("reused").await?;
        let stray = timeout(Duration::from_millis(100), messages.next()).await;
        ensure!(stray.is_err(), "the empty queue gave {stray:?}");
    }
    expect_rest(peer, &full, seen, COUNT).await?;
    end_unbroken(&client).await
}

/// The stream is still there at the shutdown, right behind a burst of acks.
pub async fn last_acks_of_a_quorum_queue(peer: Peer) -> Result<()> {
    for _ in 0..3 {
        let (client, queue) = (connect(peer).await?, new_queue());
        let send = |_| client.send(&queue, "x").header("x-queue-type", "quorum").into_future();
        try_join_all((0..1000).map(send)).await?;
        let (existing, mut held) = (format!("/amq{queue}"), Vec::new());
        let mut messages = client.subscribe(&existing).prefetch(1000).await?;
        for _ in 0..1000 {
            held.push(next(&mut messages).await?);
        }
        try_join_all(held.iter().map(|message| message.ack())).await?;
        end_unbroken(&client).await?;
        let mut rest = connect(peer).await?.subscribe(&existing).await?;
        ensure!(timeout(Duration::from_secs(1), rest.next()).await.is_err(), "an acked message came again");
    }
    Ok(())
}

async fn end_unbroken(client: &Client) -> Result<()> {
    client.shutdown().await?;
    ensure!(client.stats().reconnects == 0, "{:?}", client.stats());
    Ok(())
}

/// ActiveMQ keeps 1,000 messages beyond a prefetch, as the one that sets its own shows.
pub async fn slow_subscriber(peer: Peer) -> Result<()> {
    let (client, topic) = (connect(peer).await?, format!("/topic/{}", new_name()));
    let streams = [(client.subscribe(&topic).await?, 3000), (client.subscribe(&topic).prefetch(100).await?, 1100)];
    fill(peer, &topic, 3000, 0).await?;
    for (mut stream, expected) in streams {
        let mut count = 0;
        while let Ok(message) =
            timeout(Duration::from_secs(if count < expected { 30 } else { 1 }), next(&mut stream)).await
        {
            message?.ack().await?;
            count += 1;
        }
        ensure!(count == expected, "{count} came, and not {expected}");
    }
    end_unbroken(&client).await
}

/// The caller's own limit stops the reading, and RabbitMQ drops the connection with the topic's backlog.
pub async fn reset_when_not_read(peer: Peer) -> Result<()> {
    let (client, topic) = (connect(peer).await?, format!("/topic/{}", new_name()));
    let mut news = client.subscribe(&topic).buffer_limit(1 << 20).await?;
    fill(peer, &topic, 40, 1 << 20).await?;
    while client.stats().reconnects == 0 {
        sleep(Duration::from_millis(200)).await;
    }
    let last = std::iter::from_fn(|| news.try_recv()).last().context("nothing came")?;
    ensure!(last.as_ref().is_err_and(|error| error.kind() == ErrorKind::Overflow), "the stream goes on: {last:?}");
    Ok(())
}

/// The README's worker, with messages of 2 MiB and 1.5 s for each.
pub async fn long_jobs(peer: Peer, kind: &str, count: usize) -> Result<()> {
    let (client, destination) = (connect(peer).await?, format!("/{kind}/{}", new_name()));
    let (mut jobs, mut seen) = (client.subscribe(&destination).await?, BTreeSet::new());
    let work = async {
        while seen.len() < count {
            let job = next(&mut jobs).await?;
            ensure!(seen.insert(job.body()[..8].to_vec()), "one came twice");
            sleep(Duration::from_millis(1500)).await;
            job.ack().await?;
        }
        Ok(())
    };
    tokio::try_join!(fill(peer, &destination, count, 2 << 20), work)?;
    end_unbroken(&client).await?;
    if kind == "queue" { expect_stored(peer, &destination, &[]).await } else { Ok(()) }
}

/// Far more than the default prefetch, with no ack to make room.
pub async fn without_acks(peer: Peer) -> Result<()> {
    let (client, queue) = (connect(peer).await?, new_queue());
    let mut messages = client.subscribe(&queue).mode(stomp_tokio::AckMode::Auto).await?;
    for _ in 0..300 {
        client.send(&queue, vec![b'x'; 2000]).unconfirmed().await?;
    }
    for _ in 0..300 {
        next(&mut messages).await?;
    }
    Ok(client.shutdown().await?)
}
