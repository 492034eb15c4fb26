//! A cluster of three RabbitMQ 4 nodes, of which the connected one is killed in mid-flow.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use stomp_tokio::{Client, Status};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::peer::{new_name, port};

const COUNT: usize = 20_000;

pub async fn run() -> Result<()> {
    let result = async { brokers(&["start", "node1", "node2", "node3"]).await.map(|()| fail_over())?.await }.await;
    result.and(brokers(&["stop", "node3", "node2", "node1"]).await)
}

async fn brokers(arguments: &[&str]) -> Result<()> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/brokers");
    let status = Command::new(script).args(arguments).stdout(std::io::stderr()).status().await?;
    ensure!(status.success(), "brokers {arguments:?}: {status}");
    Ok(())
}

async fn fail_over() -> Result<()> {
    let urls = [1, 2, 3].map(|node| format!("tcp://127.0.0.1:{}", port(node)));
    let (client, name) = (Client::builder(&urls).credentials("guest", "guest").connect().await?, new_name());
    // Subscribing declares the queue, and `/amq/queue/` then uses it as it is.
    client.subscribe(format!("/queue/{name}")).header("x-queue-type", "quorum").await?.unsubscribe().await?;
    let queue = format!("/amq/queue/{name}");
    let mut messages = client.subscribe(&queue).await?;

    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let send = async || {
        while let number @ ..COUNT = next.fetch_add(1, Ordering::Relaxed) {
            client.send(&queue, number.to_string()).retry(5).await?;
        }
        anyhow::Ok(())
    };
    let kill = async {
        while next.load(Ordering::Relaxed) < COUNT / 4 {
            sleep(Duration::from_millis(5)).await;
        }
        brokers(&["kill", "node1"]).await?;
        ensure!(next.load(Ordering::Relaxed) < COUNT, "all was sent before the kill");
        Ok(())
    };
    let consume = async {
        let (mut seen, mut deliveries) = (HashSet::new(), 0);
        while seen.len() < COUNT {
            let message = timeout(Duration::from_secs(90), messages.next()).await;
            let message = message.ok().flatten().with_context(|| format!("{} were lost", COUNT - seen.len()))??;
            seen.insert(message.body().to_vec());
            deliveries += 1;
            message.ack().await?;
        }
        anyhow::Ok(deliveries)
    };
    let (_, (), deliveries) = tokio::try_join!(try_join_all((0..64).map(|_| send())), kill, consume)?;
    let status = client.status().borrow().clone();
    ensure!(matches!(&status, Status::Connected { address, .. } if *address != urls[0]), "{status:?}");
    eprintln!(
        "cluster: {:.0?}, {} duplicates, {status:?}, {:?}",
        started.elapsed(),
        deliveries - COUNT,
        client.stats()
    );
    Ok(client.shutdown().await?)
}
