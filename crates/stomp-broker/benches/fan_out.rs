//! Times a topic with 1,000 subscribers on axum's WebSocket route. The broker has a process of its own.
//!
//!     cargo bench -p stomp-broker

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use axum::serve::ListenerExt;
use stomp_broker::Broker;
use stomp_proto::{AckMode, Options, client};
use stomp_tokio::{Client, Driver, Endpoint};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

const TOPIC: &str = "/topic/news";
const BROWSERS: usize = 1000;
/// How many messages are published at once, and how many times.
const PHASES: [(usize, usize); 2] = [(1, 200), (10_000, 1)];

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Serves until its standard input ends.
async fn serve() -> Result {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("ws://{}/ws", listener.local_addr()?);
    let app = axum::Router::new().route("/ws", Broker::anonymous().websocket());
    tokio::spawn(axum::serve(listener.tap_io(|socket| _ = stomp_tokio::configure_socket(socket)), app).into_future());
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

/// Reports once it has subscribed, and again after each burst.
async fn browser(url: String, report: &mpsc::UnboundedSender<Result>) -> Result {
    let endpoint = Endpoint::new(&url)?;
    let mut driver = Driver::new(endpoint.connection(client::Config::new())?, endpoint.dial().await?);
    driver.connection.subscribe_with(TOPIC, AckMode::Auto, &Options::new().receipt(0))?;
    for burst in [1].into_iter().chain(PHASES.into_iter().flat_map(|(burst, times)| vec![burst; times])) {
        let mut received = 0;
        while received < burst {
            match driver.next().await {
                Some(client::Event::Message(_) | client::Event::Receipt { .. }) => received += 1,
                Some(client::Event::Connected(_)) => {}
                other => return Err(format!("a subscriber got {other:?}").into()),
            }
        }
        report.send(Ok(()))?;
    }
    Ok(())
}

/// The CPU time of all its threads, and its peak resident KiB. Only Linux tells.
fn usage(process: u32) -> Option<(Duration, u64)> {
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<u64>().ok();
    let threads = fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
    let nanos = threads.map(|thread| first_number(&fs::read_to_string(thread.path().join("schedstat")).ok()?));
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some((Duration::from_nanos(nanos.sum::<Option<u64>>()?), first_number(status.split_once("VmHWM:")?.1)?))
}

async fn measure(url: &str, broker: u32) -> Result {
    let (report, mut reports) = mpsc::unbounded_channel();
    let mut wait_for = async |count| -> Result {
        for _ in 0..count {
            timeout(Duration::from_secs(120), reports.recv()).await?.ok_or("the subscribers have gone")??;
        }
        Ok(())
    };
    for _ in 0..BROWSERS {
        let (url, report) = (url.to_owned(), report.clone());
        tokio::spawn(async move { browser(url, &report).await.or_else(|error| report.send(Err(error))) });
        wait_for(1).await?;
    }
    let publisher = Client::connect(url).await?;
    println!("{BROWSERS} subscribers, bodies of 64 bytes");
    for (burst, times) in PHASES {
        let (start, before, deliveries) = (Instant::now(), usage(broker), (burst * times * BROWSERS) as u32);
        for _ in 0..times {
            for _ in 0..burst {
                publisher.send(TOPIC, [b'x'; 64]).unconfirmed().await?;
            }
            wait_for(BROWSERS).await?;
        }
        let (elapsed, rate) = (start.elapsed(), f64::from(deliveries) / start.elapsed().as_secs_f64());
        println!("{burst} at once: {:.1?} until all have them, {rate:.0} deliveries a second", elapsed / times as u32);
        if let Some(((before, _), (after, kib))) = before.zip(usage(broker)) {
            println!(
                "  the broker: {:?} of CPU for each, {} MiB resident at most",
                (after - before) / deliveries,
                kib >> 10
            );
        }
    }
    Ok(publisher.shutdown().await?)
}

#[tokio::main]
async fn main() -> Result {
    rlimit::increase_nofile_limit(u64::MAX)?;
    if env::args().any(|argument| argument == "serve") {
        return serve().await;
    }
    let mut broker =
        Command::new(env::current_exe()?).arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let url = BufReader::new(broker.stdout.take().expect("it is piped")).lines().next();
    let result = measure(&url.ok_or("the broker did not start")??, broker.id()).await;
    broker.wait()?;
    result
}
