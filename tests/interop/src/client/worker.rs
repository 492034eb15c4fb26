//! The example worker, and the dead letters that a broker would refuse or drop.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use stomp_tokio::{Client, Error, ErrorKind, Message};
use tokio::time::sleep;

use super::calls::{connect, next};
use super::guards::{delete, expect_failure};
use super::portable::expect;
use super::running::Running;
use super::url_at;
use crate::cases::programs::example;
use crate::peer::{Peer, new_name, new_queue};
use crate::session::expect_stored;

pub async fn example_through_sigterm(peer: Peer) -> Result<()> {
    let (client, url) = (connect(peer).await?, url_at(peer, peer.port()));
    let mut service = Running::start(example("examples/worker").arg(&url))?;
    service.wait_for_log("subscribed").await?;
    service.terminate().await?;
    for number in 0..300 {
        let body = if number == 100 { "no number".into() } else { number.to_string() };
        client.send("/topic/orders", body).header("customer", (number % 7).to_string()).await?;
    }

    let (mut service, mut billed) = (Running::start(example("examples/worker").arg(&url))?, Vec::new());
    for _ in 0..299 {
        billed.push(service.line().await?.split_once(" owes ").context("no bill")?.1.parse::<u32>()?);
    }
    for customer in 0..7 {
        let own = Vec::from_iter(billed.iter().filter(|&number| number % 7 == customer));
        ensure!(own.is_sorted_by(|one, other| one < other), "{own:?}");
    }
    let failed = expect(&mut client.subscribe("/queue/invoices.failed").await?, "no number").await?;
    for (name, value) in [("origin", "/topic/orders"), ("attempts", "3"), ("error", "invalid digit found in string")] {
        ensure!(failed.header(&format!("dead-letter-{name}")).is_some_and(|found| found == value), "{failed:?}");
    }
    failed.ack_confirmed().await?;
    let warnings = Vec::from_iter(service.terminate().await?.into_iter().filter(|line| line.contains("WARN")));
    ensure!(warnings.len() == 3, "there are warnings beside those of the three attempts: {warnings:?}");

    client.send("/topic/orders", "1000").header("customer", "last").await?;
    let mut service = Running::start(example("examples/worker").arg(&url))?;
    let first = service.line().await?;
    ensure!(first == "last owes 1000", "the stop has left a duplicate: {first}");
    service.terminate().await?;
    Ok(Client::builder([url]).client_id("billing").connect().await?.remove_durable("/topic/orders", "invoices").await?)
}

/// Runs a worker whose handler fails, with a long error, until `stop` has ended.
async fn fail_all(client: &Client, queue: &str, target: &str, stop: impl Future<Output = Result<()>>) -> Result<()> {
    let (worker, mut stopped) = (client.subscribe(queue).await?.worker().attempts(1).dead_letter(target), Ok(()));
    let fail = |_: Message| async { Err::<(), _>("a long\nstory: ".repeat(2000)) };
    worker.run_until(async { stopped = stop.await }, fail).await?;
    ensure!(client.stats().reconnects == 0, "a copy has cost the worker's connection");
    stopped
}

async fn until_dead_letters(client: &Client, count: u64) -> Result<()> {
    while client.stats().dead_letters < count {
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

pub async fn long_error(peer: Peer) -> Result<()> {
    let (client, queue, target) = (connect(peer).await?, new_queue(), new_queue());
    client.send(&queue, "text").without_content_length().header("colour", "red").ttl(Duration::from_secs(100)).await?;
    fail_all(&client, &queue, &target, until_dead_letters(&client, 1)).await?;
    let copy = expect(&mut client.subscribe(&target).await?, "text").await?;
    let expiry = copy.header("expires").or(copy.header("expiration"));
    ensure!(copy.header("colour").is_some() && expiry.is_none_or(|time| time == "0"), "{copy:?}");
    expect_stored(peer, &queue, &[]).await
}

pub async fn near_the_size_limit(peer: Peer) -> Result<()> {
    let (client, queue, target) = (connect(peer).await?, new_queue(), new_queue());
    let large = "x".repeat((4 << 20) - 200);
    for body in ["before", &large, "after"] {
        client.send(&queue, body).header("content-type", "text/plain").await?;
    }
    fail_all(&client, &queue, &target, until_dead_letters(&client, 3)).await?;
    let (mut copies, mut missing) = (client.subscribe(&target).await?, vec!["before", &large, "after"]);
    while !missing.is_empty() {
        let copy = next(&mut copies).await?;
        missing.retain(|body| body.as_bytes() != copy.body());
        let has_all = copy.header("dead-letter-error").is_some();
        ensure!(copy.header("content-type").is_some() && has_all == (copy.body().len() < 10), "{:?}", copy.id());
    }
    expect_stored(peer, &queue, &[]).await
}

pub async fn deleted_target(peer: Peer) -> Result<()> {
    let (client, queue, name) = (connect(peer).await?, new_queue(), new_name());
    let target = format!("/queue/{name}");
    let stop = async {
        client.send(&queue, "deleted with its queue").await?;
        until_dead_letters(&client, 1).await?;
        delete(peer, &name).await?;
        client.send(&queue, "kept").await?;
        until_dead_letters(&client, 2).await
    };
    fail_all(&client, &queue, &target, stop).await?;
    expect_stored(peer, &target, &["kept"]).await?;

    // Under this name nothing makes the queue again.
    let stop = async {
        sleep(Duration::from_secs(2)).await;
        delete(peer, &name).await?;
        client.send(&queue, "stays").await?;
        std::future::pending().await
    };
    let end = fail_all(&client, &queue, &format!("/amq{target}"), stop).await;
    expect_failure::<()>(Err(end.err().context("it has stopped")?.downcast::<Error>()?), ErrorKind::Unsupported)?;
    expect_stored(peer, &queue, &["stays"]).await
}

pub async fn target_with_arguments(peer: Peer) -> Result<()> {
    let (client, queue, target) = (connect(peer).await?, new_queue(), new_queue());
    connect(peer).await?.send(&target, "earlier").header("x-max-length", "1000").await?;
    client.send(&queue, "failed").await?;
    fail_all(&client, &queue, &target, until_dead_letters(&client, 1)).await?;
    expect_stored(peer, &format!("/amq{target}"), &["earlier", "failed"]).await
}

/// A quorum queue counts each stop against all that is prefetched, and drops a message after 21.
pub async fn many_quick_stops(peer: Peer) -> Result<()> {
    let (client, queue, handled) = (connect(peer).await?, new_queue(), AtomicUsize::new(0));
    for number in 0..60 {
        client.send(&queue, number.to_string()).header("x-queue-type", "quorum").await?;
    }
    for _ in 0..24 {
        let worker = client.subscribe(format!("/amq{queue}")).await?.worker();
        let work = async |_| {
            sleep(Duration::from_millis(600)).await;
            Ok::<_, Error>(handled.fetch_add(1, Ordering::Relaxed))
        };
        worker.run_until(sleep(Duration::from_millis(500)), work).await?;
    }
    let (mut copies, handled) = (client.subscribe(format!("{queue}.failed")).await?, handled.into_inner());
    ensure!(handled < 30, "the stops were not quick");
    for _ in handled..60 {
        next(&mut copies).await?.ack().await?;
    }
    Ok(client.shutdown().await?)
}
