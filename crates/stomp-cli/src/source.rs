//! What `listen` and `move` share: subscribing, unreadable messages, and telling when a source is idle.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use indicatif::ProgressBar;
use stomp_tokio::{Client, Disposition, Message, Subscribe};
use tokio::time::timeout;

use crate::args::SourceArgs;
use crate::failure::{Code, Failure, messages_were};
use crate::terminal;

/// More than heart-beats bring, apart from one for each second.
const HEART_BEAT_BYTES: u64 = 1024;

/// Counts the messages that could not be read, and were left with the broker.
#[derive(Default)]
pub struct Unreadable(Arc<AtomicU64>);

impl Unreadable {
    pub fn check(&self) -> Result<(), Failure> {
        match self.0.load(Relaxed) {
            0 => Ok(()),
            count => Err(Failure::new(Code::Local, format_args!("{} unreadable", messages_were(count)))),
        }
    }
}

/// Warns once of a message that is nearing its queue's delivery limit.
#[derive(Default)]
pub struct DeliveryWatch {
    has_warned: bool,
}

impl DeliveryWatch {
    pub fn check(&mut self, client: &Client, messages: &[Message], progress: &ProgressBar) {
        let Some(broker) = client.broker().filter(|_| !self.has_warned) else { return };
        if let Some(count) = messages.iter().filter_map(|message| broker.climbing_delivery_count(message)).max() {
            let warning = format!("a message was delivered {count} times before; the broker drops it at its limit");
            progress.suspend(|| terminal::report(&warning));
            self.has_warned = true;
        }
    }
}

pub fn subscribe(
    client: &Client,
    destination: &str,
    args: &SourceArgs,
    unreadable: &Unreadable,
    progress: &ProgressBar,
) -> Subscribe {
    let (count, progress) = (unreadable.0.clone(), progress.downgrade());
    let subscribe = client.subscribe(destination).on_unreadable(move |message| {
        count.fetch_add(1, Relaxed);
        let warning = format!("an unreadable message is left with the broker: {}", message.cause());
        progress.upgrade().unwrap_or_else(ProgressBar::hidden).suspend(|| terminal::report(&warning));
        Disposition::Leave
    });
    let subscribe = args.durable.iter().fold(subscribe, Subscribe::durable);
    let subscribe = args.selector.iter().fold(subscribe, Subscribe::selector);
    args.headers.iter().fold(subscribe, |subscribe, (name, value)| subscribe.header(name, value))
}

/// What `next` gives, or `None` once the broker has been silent for `idle`.
pub async fn unless_idle<T>(
    client: &Client,
    idle: Option<Duration>,
    next: impl Future<Output = Option<T>>,
) -> Option<T> {
    let Some(idle) = idle else { return next.await };
    let mut next = std::pin::pin!(next);
    loop {
        let before = client.stats();
        if let Ok(item) = timeout(idle, &mut next).await {
            return item;
        }
        // Neither an outage nor a large message that is still on its way is silence.
        let after = client.stats();
        let is_quiet = after.bytes_received - before.bytes_received <= HEART_BEAT_BYTES.saturating_add(idle.as_secs());
        if is_quiet && after.reconnects == before.reconnects && client.connected().is_some() {
            return None;
        }
    }
}
