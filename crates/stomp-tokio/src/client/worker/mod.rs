//! A consumer with retries, order by key and a dead-letter queue.

mod dead_letters;
mod run;
mod schedule;

use std::hash::{BuildHasher, Hash};
use std::time::Duration;
use std::{fmt, future};

use foldhash::quality::RandomState;

use crate::{Error, Message, Subscription};

/// It gives the hash of a key. Two keys that share one only take turns.
type KeyOf = dyn FnMut(&Message) -> Option<u64> + Send;

/// Runs a handler on each message of a subscription. Start with [`Subscription::worker`].
///
/// It acks a message when its handler has returned `Ok`. An `Err` or a panic is a failed attempt, and after the last
/// one the message goes to a dead-letter queue. A message can come twice, so the work must be safe to repeat.
///
/// ```no_run
/// # async fn bill(order: &[u8]) -> std::io::Result<()> { Ok(()) }
/// # async fn run(client: stomp_tokio::Client) -> Result<(), stomp_tokio::Error> {
/// let worker = client.subscribe("/queue/orders").await?.worker().concurrency(16).order_by_header("customer");
/// worker.run_until(tokio::signal::ctrl_c(), |order| async move { bill(order.body()).await }).await
/// # }
/// ```
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    subscription: Subscription,
    concurrency: usize,
    attempts: u32,
    delays: (Duration, Duration),
    dead_letter: Option<String>,
    key_of: Option<Box<KeyOf>>,
}

impl Worker {
    pub(super) fn new(subscription: Subscription) -> Self {
        let delays = (Duration::from_secs(1), Duration::from_secs(60));
        Self { subscription, concurrency: 1, attempts: 5, delays, dead_letter: None, key_of: None }
    }

    /// How many handlers run at once, as far as the subscription's prefetch allows. 1 by default.
    ///
    /// They share the worker's task, so a handler that computes or blocks for long should use `spawn_blocking`.
    pub fn concurrency(self, count: usize) -> Self {
        Self { concurrency: count.max(1), ..self }
    }

    /// Runs the messages that have the same value in this header one at a time, in order of arrival.
    /// Those that lack it keep no order.
    pub fn order_by_header(self, name: impl Into<String>) -> Self {
        let (name, hasher) = (name.into(), RandomState::default());
        let key_of = move |message: &Message| Some(hasher.hash_one(message.header(&name)?.to_bytes()));
        Self { key_of: Some(Box::new(key_of)), ..self }
    }

    /// Runs the messages that have the same key one at a time, in order of arrival. With `|_| ()` all keep their order.
    /// A message for which `key_of` panics keeps none.
    pub fn order_by<K: Hash>(self, mut key_of: impl FnMut(&Message) -> K + Send + 'static) -> Self {
        let hasher = RandomState::default();
        Self { key_of: Some(Box::new(move |message| Some(hasher.hash_one(key_of(message))))), ..self }
    }

    /// How often a message is tried before it goes to the dead-letter queue. 5 by default.
    pub fn attempts(self, count: u32) -> Self {
        Self { attempts: count.max(1), ..self }
    }

    /// The wait after the first failed attempt, which then doubles up to `max`. 1 s and 60 s by default.
    pub fn retry_delay(self, first: Duration, max: Duration) -> Self {
        Self { delays: (first, max), ..self }
    }

    /// The queue for the messages whose last attempt has failed.
    ///
    /// By default it is `/queue/NAME.failed`, where `NAME` is that of a plain queue or of the durable subscription.
    /// Any other source needs this call. A target that may drop a message, such as a topic, is refused.
    pub fn dead_letter(self, queue: impl Into<String>) -> Self {
        Self { dead_letter: Some(queue.into()), ..self }
    }

    /// Works until the client is shut down or the subscription fails.
    pub async fn run<F, T, E>(self, handler: impl FnMut(Message) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<T, E>>,
        E: fmt::Display,
    {
        self.run_until(future::pending::<()>(), handler).await
    }

    /// Works until `stop` completes. It then starts nothing new, lets the running handlers finish, unsubscribes, and
    /// returns once the broker has their acks.
    ///
    /// It stops in the same way, and fails, if a dead letter cannot be stored. That message stays with the broker.
    pub async fn run_until<F, T, E>(self, stop: impl Future, handler: impl FnMut(Message) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<T, E>>,
        E: fmt::Display,
    {
        run::run(self, stop, handler).await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subscription, concurrency, attempts, dead_letter, .. } = self;
        f.debug_struct("Worker")
            .field("subscription", subscription)
            .field("concurrency", concurrency)
            .field("attempts", attempts)
            .field("dead_letter", dead_letter)
            .finish_non_exhaustive()
    }
}
