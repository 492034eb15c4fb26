//! `stomp bench`: one connection sends with confirmations, and another receives and acks.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use hdrhistogram::Histogram;
use stomp_tokio::{Bytes, Client, Confirmation, Subscription};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::args::{BenchArgs, BrokerArgs};
use crate::connect::connect;
use crate::failure::{Code, Failure, messages_were};
use crate::terminal;

/// Its value names the run, and says when the message was sent.
const HEADER: &str = "stomp-bench";
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn bench(broker: &BrokerArgs, args: BenchArgs) -> Result<(), Failure> {
    let (producer, consumer) = (connect(broker).await?, connect(broker).await?);
    let messages = consumer.subscribe(&args.destination).prefetch(args.in_flight.get()).await?;
    let run = Run {
        name: format!("{}-", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()),
        window: Semaphore::new(args.in_flight.get() as usize),
        start: Instant::now(),
        args,
    };
    let result = tokio::try_join!(run.produce(&producer), run.consume(messages, !broker.trace));
    let elapsed = run.start.elapsed();
    let shutdown = tokio::try_join!(producer.shutdown(), consumer.shutdown());
    let ((), latencies) = result?;
    shutdown?;
    io::stdout().write_all(run.report(elapsed, &latencies).as_bytes()).map_err(Failure::output)
}

struct Run {
    args: BenchArgs,
    name: String,
    /// A permit for each message that may be on its way.
    window: Semaphore,
    start: Instant,
}

impl Run {
    async fn produce(&self, client: &Client) -> Result<(), Failure> {
        let body = Bytes::from(vec![b'x'; self.args.size as usize]);
        let mut open = VecDeque::<Confirmation>::new();
        for _ in 0..self.args.count.get() {
            if open.len() >= self.args.in_flight.get() as usize
                && let Some(oldest) = open.pop_front()
            {
                oldest.await?;
            }
            self.window.acquire().await.expect("it is never closed").forget();
            let stamp = format!("{}{}", self.name, self.start.elapsed().as_nanos());
            open.push_back(client.send(&self.args.destination, &body).header(HEADER, stamp).pipeline().await?);
        }
        for confirmation in open {
            confirmation.await?;
        }
        Ok(())
    }

    /// Returns the latencies, in nanoseconds.
    async fn consume(&self, mut messages: Subscription, shows_progress: bool) -> Result<Histogram<u64>, Failure> {
        let mut latencies = Histogram::new(3).expect("three digits are allowed");
        let (progress, destination) = (terminal::progress("received", shows_progress), &self.args.destination);
        while latencies.len() < self.args.count.get() {
            let Ok(Some(message)) = timeout(PATIENCE, messages.next()).await else {
                let failure =
                    format!("nothing came for {PATIENCE:?}: does another program consume from {destination}?");
                return Err(Failure::new(Code::Unknown, failure).after(messages_were(latencies.len()) + " received"));
            };
            let message = message?;
            let Some(stamp) = message.header(HEADER).map(|stamp| stamp.to_string()) else {
                let failure = format!("{destination} holds other messages, which were left there: name an empty one");
                return Err(Failure::new(Code::Usage, failure));
            };
            message.ack().await?;
            // The others are left from a run that was interrupted.
            if let Some(sent) = stamp.strip_prefix(&self.name).and_then(|nanos| nanos.parse().ok()) {
                latencies += (self.start.elapsed().as_nanos() as u64).saturating_sub(sent);
                self.window.add_permits(1);
                progress.inc(1);
            }
        }
        Ok(latencies)
    }

    fn report(&self, elapsed: Duration, latencies: &Histogram<u64>) -> String {
        let BenchArgs { count, size, in_flight, .. } = self.args;
        let rate = count.get() as f64 / elapsed.as_secs_f64();
        let percentiles =
            [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)].map(|(name, quantile)| {
                format!("{name} {:.1?}", Duration::from_nanos(latencies.value_at_quantile(quantile)))
            });
        format!(
            "{count} messages of {size} bytes in {elapsed:.2?}, at most {in_flight} in flight\n\
             {rate:.0} messages a second\nlatency from send to receive: {}\n",
            percentiles.join(", ")
        )
    }
}
