//! One client with 64 tasks that send and 64 that consume, behind a proxy that cuts, stalls and splits.

mod audit;
mod proxy;

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stomp_proto::{Decoder, Frame, Limits};
use stomp_tokio::{Client, Config, Message, Subscription};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::url_at;
use crate::peer::{Peer, new_queue};
use proxy::Proxy;

const COUNT: usize = 100_000;
const TASKS: usize = 64;
const MIN_CUTS: u32 = 100;
/// Without a new message for this long, the rest is lost or the client hangs.
const STUCK: Duration = Duration::from_secs(45);

pub async fn run(peer: Peer) -> Result<()> {
    let seed = env::var("FAULT_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    let (queue, start) = (new_queue(), Instant::now());
    // Each cut comes within this many bytes, which makes about 200 cuts.
    let proxy = Proxy::start(peer, seed, 600_000).await?;
    // Quick to notice a dead link. The broker's patience stays as it is, so that it has no reason to close.
    let config = Config::new().heart_beat(Duration::from_secs(10), Duration::from_secs(1));
    let config = config.handshake_timeout(Duration::from_secs(3));
    let config = config.reconnect_delay(Duration::from_millis(2), Duration::from_millis(20));
    let client = Client::builder([url_at(peer, proxy.port)]).config(config).connect_lazily()?;

    let (next, mut senders) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    for _ in 0..TASKS {
        let (client, queue, next) = (client.clone(), queue.clone(), next.clone());
        senders.spawn(async move {
            while let number @ ..COUNT = next.fetch_add(1, Ordering::Relaxed) {
                client.send(&queue, number.to_string()).retry(20).await?;
            }
            anyhow::Ok(())
        });
    }
    let send = async {
        while let Some(result) = senders.join_next().await {
            result??;
        }
        Ok(())
    };
    let messages = client.subscribe(&queue).await?;
    let (duplicates, ()) = tokio::try_join!(consume(messages), send).with_context(|| format!("seed {seed}"))?;
    let stats = client.stats();
    ensure!(stats.open_calls == 0 && stats.open_confirmations == 0, "{stats:?}");
    // A cut may fall in the shutdown too, which it then reports.
    _ = client.shutdown().await;

    let report = proxy.report();
    eprintln!("{}: seed {seed}, {:.0?}, {duplicates} duplicates, {report}", peer.name, start.elapsed());
    ensure!(report.acks > COUNT as u64 / 2, "the proxy saw only {} acks", report.acks);
    ensure!(report.complaints.is_empty(), "seed {seed}: {:?}", &report.complaints[..report.complaints.len().min(3)]);
    ensure!(report.cuts >= MIN_CUTS, "only {} cuts", report.cuts);
    Ok(())
}

/// Returns the number of duplicates, once every message has come.
async fn consume(mut messages: Subscription) -> Result<usize> {
    let (mut is_seen, mut missing, mut duplicates) = (vec![false; COUNT], COUNT, 0);
    let (mut workers, mut last_news) = (JoinSet::new(), Instant::now());
    while missing > 0 {
        let message = timeout(STUCK.saturating_sub(last_news.elapsed()), messages.next()).await;
        let message = message.ok().flatten().with_context(|| format!("{missing} messages never came"))??;
        let number = number_of(&message)?;
        if std::mem::replace(&mut is_seen[number], true) {
            duplicates += 1;
        } else {
            (missing, last_news) = (missing - 1, Instant::now());
        }
        workers.spawn(async move {
            // Slow work is what is still running at a reconnect, and would make a stale ACK.
            if number.is_multiple_of(50) {
                sleep(Duration::from_millis(30)).await;
            }
            message.ack().await
        });
        while workers.len() >= if missing > 0 { TASKS } else { 1 } {
            workers.join_next().await.context("no worker")???;
        }
    }
    Ok(duplicates)
}

fn number_of(message: &Message) -> Result<usize> {
    let number = str::from_utf8(message.body()).ok().and_then(|text| text.parse().ok());
    number.filter(|&number| number < COUNT).context("a body was damaged")
}

/// A clean report means something only if a stale ACK would show in it, so here is one, written by hand.
pub async fn control(peer: Peer) -> Result<()> {
    let (proxy, queue) = (Proxy::start(peer, 0, u64::MAX).await?, new_queue());
    let (mut socket, mut decoder) =
        (TcpStream::connect(("127.0.0.1", proxy.port)).await?, Decoder::new(Limits::default()));
    let mut ask = async |frames: String| -> Result<Frame> {
        socket.write_all(frames.as_bytes()).await?;
        loop {
            if let Some(frame) = decoder.next_frame()? {
                return Ok(frame);
            }
            decoder.feed(&[socket.read_u8().await?]);
        }
    };
    ask("CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\n\n\0".into()).await?;
    let subscribe = format!("SUBSCRIBE\nid:1\nack:client-individual\ndestination:{queue}\n\n\0");
    let message = ask(format!("{subscribe}SEND\ndestination:{queue}\n\n\0")).await?;
    let id = str::from_utf8(message.header("ack").context("no ack header")?.as_wire())?;
    socket.write_all(format!("ACK\nid:{id}\n\n\0").repeat(2).as_bytes()).await?;
    _ = timeout(Duration::from_secs(3), socket.read_to_end(&mut Vec::new())).await;

    let complaints = proxy.report().complaints;
    let count = |words| complaints.iter().filter(|complaint| complaint.starts_with(words)).count();
    ensure!(count("a stale ACK") == 1 && count("the broker") >= 1, "{complaints:?}");
    Ok(())
}
