//! Copies the messages whose last attempt has failed to their queue, and only then acks them.

use std::borrow::Borrow;
use std::slice;
use std::time::Duration;

use stomp_proto::client::Broker;
use tokio::time::{Instant, sleep};

use super::schedule::Job;
use crate::{Client, Error, ErrorKind, Message, Publish, QueueWriter, Subscription};

/// ActiveMQ closes on a long header.
const MAX_NOTE: usize = 256;
/// RabbitMQ closes on a longer `content-type`.
const MAX_CONTENT_TYPE: usize = 255;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);
const WAITS_FOR_WHOLE_COPY: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

pub(super) struct DeadLetter {
    pub(super) job: Job,
    pub(super) error: String,
}

impl Borrow<Message> for DeadLetter {
    fn borrow(&self) -> &Message {
        &self.job.message
    }
}

pub(super) struct DeadLetters {
    client: Client,
    pub(super) broker: Broker,
    writer: QueueWriter,
    source: String,
    pub(super) queue: String,
}

type MakeCopy = fn(&Client, &str, &str, &DeadLetter) -> Publish;

impl DeadLetters {
    pub(super) async fn open(subscription: &Subscription, queue: Option<String>) -> Result<Self, Error> {
        let client = subscription.client.clone();
        let source = client.lock().destination_of(subscription.id).to_owned();
        let broker = client.session_broker().await?;
        let queue = queue.or_else(|| broker.dead_letter_queue(&source, subscription.durable.as_deref()));
        let queue = queue.ok_or_else(|| {
            Error::invalid(format_args!("a worker on {source} needs `dead_letter`, a queue for the messages that fail"))
        })?;
        if is_same_queue(broker, &source, &queue) {
            return Err(Error::invalid(format_args!("{source} cannot be its own dead-letter queue")));
        }
        let mut writer = client.queue_writer(&queue);
        // Any other failure is an outage, and each write checks again.
        if let Some(refusal) = writer.check().await.err().filter(|error| error.kind() == ErrorKind::Unsupported) {
            return Err(Error::new(refusal.kind(), format_args!("this is no queue for dead letters: {refusal}")));
        }
        Ok(Self { client, broker, writer, source, queue })
    }

    /// Stops at the first that cannot be stored, which stays unacked with those behind it.
    pub(super) async fn store(&mut self, letters: &[DeadLetter]) -> Result<(), Error> {
        let outcomes = self.write(letters, whole_copy).await?;
        for (letter, _) in letters.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_err()) {
            self.store_alone(letter).await.map_err(|error| {
                let (id, source, queue) = (letter.job.message.id(), &self.source, &self.queue);
                let text = format_args!(
                    "message {id} stays in {source}, since {queue} does not take its copy (is it full?): {error}"
                );
                Error::with_frame(error.kind(), text, error.frame())
            })?;
        }
        Ok(())
    }

    /// The first failure may have been that of another copy in the batch, or of a queue that was full for a moment.
    async fn store_alone(&mut self, letter: &DeadLetter) -> Result<(), Error> {
        let (message, queue) = (&letter.job.message, self.queue.clone());
        loop {
            for wait in WAITS_FOR_WHOLE_COPY {
                sleep(wait).await;
                if self.write_one(letter, whole_copy).await?.is_ok() {
                    return Ok(());
                }
            }
            let Err(error) = self.write_one(letter, bare_copy).await? else {
                tracing::warn!(queue, id = %message.id(), "a dead letter was taken only without its headers");
                return Ok(());
            };
            // Each restart of the service would count against all that is prefetched, until the broker drops it.
            if self.broker.climbing_delivery_count(message).is_none() {
                return Err(error);
            }
            tracing::warn!(queue, id = %message.id(), "a dead letter is not taken, and is held for another try: {error}");
            sleep(MAX_DELAY).await;
        }
    }

    /// A failure counts only if the worker's own connection has held meanwhile, since a cut says nothing of the copy.
    async fn write_one(&mut self, letter: &DeadLetter, copy: MakeCopy) -> Result<Result<(), Error>, Error> {
        loop {
            let session = self.session();
            let outcome = self.write(slice::from_ref(letter), copy).await?.remove(0);
            if outcome.is_ok() || session.is_some() && session == self.session() {
                return Ok(outcome);
            }
            sleep(FIRST_DELAY).await;
        }
    }

    /// Waits out an outage. It gives up if only the worker's own connection can reach the broker.
    async fn write(&mut self, letters: &[DeadLetter], copy: MakeCopy) -> Result<Vec<Result<(), Error>>, Error> {
        let (mut delay, mut since) = (FIRST_DELAY, (self.session(), Instant::now()));
        loop {
            let source = &self.source;
            let error = match self
                .writer
                .transfer(letters, |client, queue, letter| copy(client, queue, source, letter))
                .await
            {
                Ok(outcomes) => {
                    self.client.lock().counts.dead_letters += outcomes.iter().flatten().count() as u64;
                    return Ok(outcomes);
                }
                Err(error) => error,
            };
            if since.0.is_none() || since.0 != self.session() {
                since = (self.session(), Instant::now());
            }
            let text = format!("cannot store a dead letter in {}: {error}", self.queue);
            let (patience, is_running) = {
                let state = self.client.lock();
                (state.settings.timeout, state.check_running().is_ok())
            };
            if error.kind() == ErrorKind::Unsupported || since.1.elapsed() > patience || !is_running {
                return Err(Error::with_frame(error.kind(), text, error.frame()));
            }
            tracing::warn!("{text}; trying again");
            sleep(delay).await;
            delay = MAX_DELAY.min(2 * delay);
        }
    }

    fn session(&self) -> Option<u64> {
        let state = self.client.lock();
        state.is_open().then_some(state.attempt)
    }
}

fn is_same_queue(broker: Broker, one: &str, other: &str) -> bool {
    let name = |queue: &str| broker.existing_queue(queue).unwrap_or_else(|| queue.into());
    name(one) == name(other)
}

fn whole_copy(client: &Client, queue: &str, source: &str, letter: &DeadLetter) -> Publish {
    let message = &letter.job.message;
    // A subscription with a wildcard has many origins.
    let origin = message.header("destination").map_or_else(|| source.into(), |origin| origin.to_string());
    client
        .send_body_of(queue, message)
        .forward(message)
        .header("dead-letter-origin", note(&origin))
        .header("dead-letter-error", note(&letter.error))
        .header("dead-letter-attempts", letter.job.attempts.to_string())
}

fn bare_copy(client: &Client, queue: &str, _: &str, letter: &DeadLetter) -> Publish {
    let (message, copy) = (&letter.job.message, client.send_body_of(queue, &letter.job.message));
    match message.header("content-type").map(|kind| note(&kind.to_string())) {
        Some(kind) if kind.len() <= MAX_CONTENT_TYPE => copy.header("content-type", kind),
        _ => copy,
    }
}

/// Any text as a short header that every version can carry.
fn note(text: &str) -> String {
    let end = (0..=text.len().min(MAX_NOTE)).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    text[..end].replace(char::is_control, " ")
}
