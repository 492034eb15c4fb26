//! `stomp move`, judged by what is left in both queues.

use anyhow::{Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;

use super::calls::{connect, next};
use super::command::{expect_output, run, stomp};
use super::portable::expect;
use super::relay::Relay;
use super::url_at;
use crate::peer::{Broker, Peer, new_name, new_queue, number};
use crate::session::expect_stored;

/// About what a message adds to the traffic of either connection.
const BYTES_PER_MESSAGE: usize = 150;

pub async fn within_a_broker(peer: Peer) -> Result<()> {
    let (client, url, [queue, target]) =
        (connect(peer).await?, &url_at(peer, peer.port()), [(); 2].map(|()| new_queue()));
    for number in 0..5 {
        client.send(&queue, number.to_string()).header("colour", "red").await?;
    }
    expect_output(url, &format!("move {queue} /topic/typo --idle 1s"), 2, "--force").await?;
    expect_output(url, &format!("move {queue} {queue} --idle 1s"), 2, "itself").await?;
    expect_output(url, &format!("move {queue} {target} --count 2"), 0, "2 messages were moved\n").await?;
    let topic = format!("/topic/{}", new_name());
    let mut forced = client.subscribe(&topic).await?;
    run(url, &format!("move {queue} {topic} --count 1 --force"), 0).await?;
    expect(&mut forced, "2").await?.ack().await?;
    expect_output(url, &format!("move {queue} {target} --idle 5s"), 0, "2 messages were moved\n").await?;

    let mut copies = client.subscribe(&target).await?;
    for body in ["0", "1", "3", "4"] {
        ensure!(expect(&mut copies, body).await?.header("colour").is_some(), "a header was lost");
    }
    expect_stored(peer, &queue, &[]).await
}

pub async fn queues_with_arguments(peer: Peer) -> Result<()> {
    let (client, url, [queue, target]) =
        (connect(peer).await?, &url_at(peer, peer.port()), [(); 2].map(|()| new_queue()));
    client.send(&queue, "moved").header("x-queue-type", "quorum").await?;
    client.send(&target, "earlier").header("x-max-length", "1000").await?;
    expect_output(url, &format!("move {queue} /amq{} --idle 1s", new_queue()), 2, "no such queue").await?;
    expect_output(url, &format!("move {} {target} --idle 1s", new_queue()), 4, "NOT_FOUND").await?;
    expect_output(url, &format!("move {queue} {target} --count 1"), 0, "1 message was moved\n").await?;
    expect_stored(peer, &format!("/amq{queue}"), &[]).await?;
    expect_stored(peer, &format!("/amq{target}"), &["earlier", "moved"]).await
}

/// Each run but the last is cut on one side or killed, at a seeded count of bytes.
pub async fn through_faults(from: Peer, to: Peer) -> Result<()> {
    const FAULTS: usize = 24;
    let (count, mut random) = (number("MOVE_COUNT", 3000)? as usize, Rng::with_seed(number("FAULT_SEED", 1)?));
    let (publisher, queue, target) = (connect(from).await?, new_queue(), new_queue());
    for numbers in Vec::from_iter(0..count).chunks(if from.broker == Broker::ActiveMq { 1 } else { 500 }) {
        try_join_all(numbers.iter().map(|number| publisher.send(&queue, number.to_string()).into_future())).await?;
    }

    let relays = [Relay::start(from).await?, Relay::start(to).await?];
    let (url, line) =
        (url_at(from, relays[0].port), format!("move {queue} {target} --to-url {}", url_at(to, relays[1].port)));
    for fault in 0..FAULTS {
        let (mut child, relay) = (stomp(&url, &format!("{line} --idle 3s")).spawn()?, &relays[fault % 2]);
        // Artemis sets a message aside after ten deliveries, so most runs have to get past the first prefetch.
        let least = if fault % 8 < 2 { 1 } else { 60 * BYTES_PER_MESSAGE };
        let bytes = random.usize(least..least + count * BYTES_PER_MESSAGE / FAULTS);
        let relay_to_watch = if fault % 8 < 2 { relay } else { &relays[1] };
        tokio::select! {
            () = relay_to_watch.carry(bytes) => {}
            status = child.wait() => anyhow::bail!("run {fault} has ended before its fault: {}", status?),
        }
        if fault % 3 == 2 {
            child.start_kill()?
        } else {
            relay.cut()
        }
        // A cut that hits no batch may go unnoticed, and that run is then killed a little later.
        tokio::select! {
            () = relays[1].carry(count * BYTES_PER_MESSAGE / FAULTS / 4) => child.start_kill()?,
            _ = child.wait() => {}
        }
        child.wait().await?;
    }
    run(&url, &format!("{line} --idle 5s"), 0).await?;
    expect_stored(from, &queue, &[]).await?;

    let consumer = connect(to).await?;
    consumer.send(&target, "marker").await?;
    let (mut copies, mut arrivals) = (consumer.subscribe(&target).prefetch(1000).await?, vec![0; count]);
    while let copy = next(&mut copies).await?
        && copy.ack().await.is_ok()
        && let Ok(number) = str::from_utf8(copy.body())?.parse::<usize>()
    {
        arrivals[number] += 1;
    }
    let (lost, duplicates) =
        (arrivals.iter().filter(|&&times| times == 0).count(), arrivals.iter().sum::<usize>().saturating_sub(count));
    eprintln!("{} to {}: {lost} of {count} lost, {duplicates} duplicates", from.name, to.name);
    ensure!(lost == 0, "{lost} of {count} are lost");
    Ok(consumer.shutdown().await?)
}

/// Headers that mean nothing on the source, and that the target would refuse or act on.
pub async fn foreign_headers(from: Peer, to: Peer) -> Result<()> {
    let (client, queue, target) = (connect(from).await?, new_queue(), new_queue());
    let headers: &[_] = match from.broker {
        Broker::ActiveMq => &[("reply-to", "/temp-queue/x"), ("reply-to", "/topic/a/b"), ("reply-to", "/queue/a")],
        _ => &[("JMSExpiration", "1"), ("JMSDeliveryMode", "NON_PERSISTENT")],
    };
    for &(name, value) in headers {
        client.send(&queue, value).header(name, value).await?;
    }
    let line = format!("move {queue} {target} -n {} --to-url {}", headers.len(), url_at(to, to.port()));
    run(&url_at(from, from.port()), &line, 0).await?;
    let mut copies = connect(to).await?.subscribe(&target).await?;
    for &(name, value) in headers {
        let copy = expect(&mut copies, value).await?;
        let is_persistent = copy.header("persistent").is_some_and(|value| value == "true");
        ensure!(is_persistent && copy.header(name).is_some() == (value == "/queue/a"), "{copy:?}");
    }
    Ok(())
}
