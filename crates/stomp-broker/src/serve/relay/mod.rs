//! Several instances that share one topic on a real broker.
//!
//! An instance delivers its own messages only when they come back, so all instances see one order.

mod envelope;
mod listener;
mod numbering;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

use stomp_proto::server::Message;
use stomp_tokio::{Client, Confirmation, ErrorKind};
use tokio::sync::{Mutex as AsyncMutex, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use self::envelope::Envelope;
pub(super) use self::listener::spawn;
use self::numbering::{SILENCE, Stamp};
use super::PublishError;
use crate::Audience;

pub(super) const RELAY_IS_DOWN: &str = "this instance has lost its relay to the others; try again";

pub(super) struct Relay {
    client: Client,
    topic: String,
    instance: u64,
    /// The last one that was sent. It is held until a message is queued, so that the numbers go out in order.
    stamp: AsyncMutex<Stamp>,
    /// Those who wait for their message to come back, by its number. They get the sessions that it has reached.
    senders: Mutex<BTreeMap<u64, oneshot::Sender<usize>>>,
    /// Whether this instance hears the topic.
    is_up: watch::Sender<bool>,
}

impl Relay {
    pub(super) fn new(client: Client, topic: String) -> Self {
        let instance = RandomState::new().hash_one(std::process::id());
        let stamp = AsyncMutex::new(Stamp { instance, session: 0, earlier: 0, number: 0 });
        Self { client, topic, instance, stamp, senders: Mutex::default(), is_up: watch::Sender::new(false) }
    }

    pub(super) fn is_up(&self) -> bool {
        *self.is_up.borrow()
    }

    /// Gives a relay that is starting or reconnecting a moment.
    pub(super) async fn await_up(&self) -> bool {
        timeout(SILENCE / 2, self.is_up.subscribe().wait_for(|&is_up| is_up)).await.is_ok()
    }

    /// Sends a message to all instances, and gives the sessions that it has reached on this one.
    pub(super) async fn send(&self, audience: &Audience, message: &Message) -> Result<usize, PublishError> {
        let envelope = Envelope::seal(audience, message).map_err(PublishError::refused)?;
        if !self.await_up().await {
            return Err(PublishError::refused(format!("the relay is down: {:?}", *self.client.status().borrow())));
        }
        let (deadline, (sender, came_back)) = (Instant::now() + SILENCE, oneshot::channel());
        let failure = |error: stomp_tokio::Error| {
            let make = if error.kind() == ErrorKind::Unknown { PublishError::in_doubt } else { PublishError::refused };
            make(format!("the relay has failed: {error}"))
        };
        let late = || format!("the relay's broker has not confirmed the message within {SILENCE:?}");
        let queued = timeout_at(deadline, self.queue(envelope, Some(sender))).await;
        let confirmation = queued.map_err(|_| PublishError::in_doubt(late()))?.map_err(failure)?;
        timeout_at(deadline, confirmation).await.map_err(|_| PublishError::in_doubt(late()))?.map_err(failure)?;
        // If it never comes back, this instance's clients are told that they may have missed it.
        Ok(timeout_at(deadline, came_back).await.ok().and_then(Result::ok).unwrap_or(0))
    }

    /// Without a sender it is a beat, which takes no number.
    async fn queue(
        &self,
        envelope: Envelope,
        sender: Option<oneshot::Sender<usize>>,
    ) -> Result<Confirmation, stomp_tokio::Error> {
        let (mut last, session) = (self.stamp.lock().await, self.session());
        let earlier = if session == last.session { last.earlier } else { last.number };
        let stamp = Stamp { session, earlier, number: last.number + u64::from(sender.is_some()), ..*last };
        self.senders().extend(sender.map(|sender| (stamp.number, sender)));
        let Envelope { headers, body } = envelope.stamped(&stamp);
        let send = self.client.send(&self.topic, body);
        let confirmation =
            headers.into_iter().fold(send, |send, (name, value)| send.header(name, value)).pipeline().await?;
        // Only now is the number used up, so a message that was never queued leaves no gap.
        *last = stamp;
        Ok(confirmation)
    }

    /// Tells a message's sender that it is back, and releases those of the ones before it, which were lost.
    fn note_return(&self, number: u64, reached: Option<usize>) {
        let mut senders = self.senders();
        while let Some(first) = senders.first_entry().filter(|first| *first.key() <= number) {
            let reached = reached.filter(|_| *first.key() == number);
            _ = first.remove().send(reached.unwrap_or(0));
        }
    }

    fn session(&self) -> u64 {
        self.client.stats().reconnects
    }

    fn senders(&self) -> MutexGuard<'_, BTreeMap<u64, oneshot::Sender<usize>>> {
        self.senders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
