//! `stomp listen`.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::iter;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use indicatif::ProgressBar;
use stomp_tokio::{AckMode, Client, Config, Error, Message, Subscription};

use crate::args::{BrokerArgs, ListenArgs};
use crate::connect::{connect, connect_with};
use crate::failure::{Code, Failure, messages_were};
use crate::interrupt::Interrupt;
use crate::output::Output;
use crate::source::{self, DeliveryWatch, Unreadable};
use crate::{gaps, look, terminal};

/// Enough to hide the round trips, and few enough to leave work for other consumers.
const PREFETCH: u64 = 256;
/// Without acks every message that was shown stays in flight, and brokers limit those.
const MAX_LOOK: u64 = 5000;
/// Shorter than a service's, since each second of delay widens the gap.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(2);

pub async fn listen(broker: &BrokerArgs, args: ListenArgs, interrupt: &Interrupt) -> Result<(), Failure> {
    let output = Output::new(args.json, !args.no_ack)?;
    if args.source.durable.is_some() && args.destinations.len() > 1 {
        return Err(Failure::new(Code::Usage, "a durable name stands for one topic, so --durable takes only one"));
    }
    let client = match args.reconnect {
        true => interrupt.or(connect_with(broker, Config::new().reconnect_delay(FIRST_DELAY, MAX_DELAY))).await?,
        false => interrupt.or(connect(broker)).await?,
    };
    if let Some(kind) = client.broker().filter(|_| args.no_ack && !args.force) {
        interrupt.or(look::check(broker, kind, &args)).await?;
    }
    let browse_header = client.broker().and_then(|broker| broker.browse_header()).filter(|_| args.no_ack);
    let is_look_limited =
        args.no_ack && browse_header.is_none() && args.source.count.is_none_or(|count| count.get() > MAX_LOOK);
    let mut listener = Listener {
        wanted: if is_look_limited { MAX_LOOK } else { args.source.count.map_or(u64::MAX, u64::from) },
        progress: terminal::progress("written", output.is_file && !broker.trace),
        subscriptions: Vec::new(),
        unreadable: Unreadable::default(),
        to_ack: VecDeque::new(),
        written: 0,
        watch: DeliveryWatch::default(),
        client,
        args,
        browse_header,
        output,
    };
    if listener.args.reconnect {
        gaps::report(&listener.client, &listener.progress);
    }
    let stop = interrupt.or(listener.run()).await;
    let acked = listener.ack_written().await;
    // Those that were not printed go back to their queues, which counts as a delivery too.
    let unread = listener.subscriptions.iter_mut().flat_map(|messages| iter::from_fn(|| messages.try_recv()?.ok()));
    let unread = Vec::from_iter(unread);
    listener.watch.check(&listener.client, &unread, &listener.progress);
    drop(unread);
    let Listener { client, args, subscriptions, unreadable, written, progress, .. } = listener;
    drop((subscriptions, progress));
    let shutdown = client.shutdown().await.map_err(Failure::from);
    // Ctrl-C is the usual way to stop listening.
    let stop = stop.or_else(|failure| if failure.code == Code::Interrupted { Ok(()) } else { Err(failure) });
    if is_look_limited && written == MAX_LOOK {
        terminal::report(&format!("--no-ack shows at most {MAX_LOOK} messages on this broker"));
    }
    let result = stop.and(acked).and(if args.no_ack { Ok(()) } else { shutdown }).and(unreadable.check());
    result.map_err(|failure| if written == 0 { failure } else { failure.after(messages_were(written) + " written") })
}

struct Listener {
    client: Client,
    args: ListenArgs,
    /// Set if the subscriptions are the broker's browsers.
    browse_header: Option<(&'static str, &'static str)>,
    /// Whichever was served last is last.
    subscriptions: Vec<Subscription>,
    output: Output,
    /// Written, and not yet acked.
    to_ack: VecDeque<Message>,
    wanted: u64,
    written: u64,
    watch: DeliveryWatch,
    unreadable: Unreadable,
    progress: ProgressBar,
}

impl Listener {
    /// An ack may yield, so after cancelling this, call `ack_written`.
    async fn run(&mut self) -> Result<(), Failure> {
        for destination in &self.args.destinations {
            let subscription = self.subscribe(destination).await?;
            self.subscriptions.push(subscription);
        }
        let mut batch = Vec::new();
        while self.written < self.wanted
            && let Some(first) = self.next_unless_idle().await
        {
            let gathered = self.gather(first, &mut batch);
            self.watch.check(&self.client, &batch, &self.progress);
            let (whole, flushed) = self.output.flush();
            self.written += whole as u64;
            self.progress.inc(whole as u64);
            self.to_ack.extend(batch.drain(..).take(whole).filter(|_| !self.args.no_ack));
            self.ack_written().await?;
            match flushed {
                // Whoever reads the pipe has had enough, as `head` does.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                flushed => flushed.map_err(Failure::output).and(gathered)?,
            }
        }
        Ok(())
    }

    async fn ack_written(&mut self) -> Result<(), Failure> {
        while let Some(message) = self.to_ack.front() {
            message.ack().await?;
            self.to_ack.pop_front();
        }
        Ok(())
    }

    async fn subscribe(&self, destination: &str) -> Result<Subscription, Error> {
        let subscribe =
            source::subscribe(&self.client, destination, &self.args.source, &self.unreadable, &self.progress);
        let most = if self.args.no_ack && self.browse_header.is_none() { MAX_LOOK } else { PREFETCH };
        let mut subscribe = subscribe.prefetch_hint(self.wanted.min(most) as u32);
        if let Some((name, value)) = self.browse_header {
            // A browser consumes nothing, but stops at its prefetch unless the messages count as acked.
            subscribe = subscribe.header(name, value).mode(AckMode::Auto);
        }
        subscribe.await
    }

    /// Takes `first` and what has arrived behind it, so that they share a write.
    fn gather(&mut self, first: Result<Message, Error>, batch: &mut Vec<Message>) -> Result<(), Failure> {
        let mut next = Some(first);
        while let Some(message) = next.transpose()? {
            if self.browse_header.is_some() && self.client.broker().is_some_and(|broker| broker.ends_browse(&message)) {
                self.subscriptions.pop();
                break;
            }
            self.output.push(&message);
            batch.push(message);
            let wants_more = !self.output.is_full() && self.written + (batch.len() as u64) < self.wanted;
            next = self.subscriptions.last_mut().filter(|_| wants_more).and_then(Subscription::try_recv);
        }
        Ok(())
    }

    async fn next_unless_idle(&mut self) -> Option<Result<Message, Error>> {
        source::unless_idle(&self.client.clone(), self.args.source.idle, self.next()).await
    }

    /// The next item of any subscription, taking them in turn. `None` once all have ended.
    async fn next(&mut self) -> Option<Result<Message, Error>> {
        poll_fn(|cx| {
            for _ in 0..self.subscriptions.len() {
                self.subscriptions.rotate_left(1);
                let last = self.subscriptions.last_mut().expect("the loop is over them");
                if let ready @ Poll::Ready(_) = pin!(last.next()).poll(cx) {
                    return ready;
                }
            }
            if self.subscriptions.is_empty() { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }
}
