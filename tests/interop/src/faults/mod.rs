//! The example consumer and producer, behind a proxy that cuts, stalls and splits.

mod audit;
mod proxy;

use std::env;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stomp_proto::client::Message;
use stomp_proto::{Decoder, Frame, Limits, bytes::Bytes};
use stomp_tokio::{Consumer, Endpoint, Producer, Reconnecting};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use crate::peer::{Peer, guest, new_queue};
use proxy::Proxy;

const COUNT: usize = 100_000;
const MIN_CUTS: u32 = 100;
const WINDOW: usize = 100;
/// Without a new message for this long, the rest is lost or the programs hang.
const STUCK: Duration = Duration::from_secs(45);

pub async fn run(peer: Peer) -> Result<()> {
    let seed = env::var("FAULT_SEED").map_or(Ok(1), |seed| seed.parse::<u64>())?;
    let (queue, start) = (new_queue(), Instant::now());
    // Each cut comes within this many bytes, which for either program makes about 150 cuts.
    let (outward, inward) = (Proxy::start(peer, seed, 160_000).await?, Proxy::start(peer, !seed, 400_000).await?);
    let client = |proxy: &Proxy| {
        // Quick to notice a dead link. The broker's patience stays as it is, so that it has no reason to close.
        let config = guest().heart_beat(Duration::from_secs(10), Duration::from_secs(1));
        let config = config.handshake_timeout(Duration::from_secs(3));
        let config = config.reconnect_delay(Duration::from_millis(2), Duration::from_millis(20));
        Reconnecting::new(Endpoint::new(&peer.url_at(proxy.port))?, config)
    };

    let (numbers, bodies) = mpsc::channel(WINDOW);
    let feed = async move {
        for number in 0..COUNT {
            numbers.send(Bytes::from(number.to_string())).await?;
        }
        Ok(())
    };
    let producer = Producer { destination: queue.clone(), window: WINDOW };

    let (seen, all_seen) = (Mutex::new(vec![0_u32; COUNT]), Notify::new());
    let missing = || seen.lock().unwrap().iter().filter(|&&times| times == 0).count();
    let handle = |message: Message| {
        let number = number_of(&message);
        if let Ok(number) = number {
            seen.lock().unwrap()[number] += 1;
        }
        async move {
            // Slow work is what is still running at a reconnect, and would make a stale ACK.
            if number?.is_multiple_of(50) {
                sleep(Duration::from_millis(30)).await;
            }
            Ok(())
        }
    };
    let watch = async {
        let (mut left, mut since) = (COUNT, Instant::now());
        while left > 0 {
            sleep(Duration::from_millis(200)).await;
            if missing() < left {
                (left, since) = (missing(), Instant::now());
            }
            ensure!(since.elapsed() < STUCK, "{left} messages never came (seed {seed})");
        }
        all_seen.notify_one();
        Ok(())
    };
    let consumer = Consumer { destination: queue.clone(), workers: 32, prefetch: WINDOW };
    let consume = consumer.run(client(&inward)?, handle, all_seen.notified());
    let (produced, ..) = tokio::try_join!(producer.run(client(&outward)?, bodies), feed, consume, watch)?;

    let duplicates = seen.lock().unwrap().iter().sum::<u32>() as usize - COUNT;
    let (outward, inward) = (outward.report(), inward.report());
    eprintln!(
        "{}: seed {seed}, {:.0?}, {duplicates} duplicates, {} sends retried; producer {outward}; consumer {inward}",
        peer.name,
        start.elapsed(),
        produced.retried,
    );
    ensure!(produced.confirmed == COUNT as u64, "{} were confirmed", produced.confirmed);
    ensure!(inward.acks > COUNT as u64 / 2, "the proxy saw only {} acks", inward.acks);
    for report in [outward, inward] {
        ensure!(
            report.complaints.is_empty(),
            "seed {seed}: {:?}",
            &report.complaints[..report.complaints.len().min(3)]
        );
        ensure!(report.cuts >= MIN_CUTS, "only {} cuts", report.cuts);
    }
    Ok(())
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
