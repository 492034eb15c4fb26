use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use stomp_proto::client::{self, AckToken, Settled};
use stomp_proto::{AckMode, SubscriptionId};
use tokio::task::yield_now;
use tokio::time::Instant;

use super::Call;
use crate::engine::{Action, State};
use crate::{Client, Error, IntoBody, Publish};

/// A received message. It dereferences to the core's, for `body()`, `header(name)`, `destination()` and `id()`.
///
/// Settle it with [`ack`](Self::ack), [`nack`](Self::nack) or [`discard`](Self::discard), from any task. One that is
/// dropped unsettled stays with the broker and uses up prefetch until its subscription or connection ends.
/// Clones share its bytes, and settling one settles all.
#[derive(Clone)]
pub struct Message {
    inner: client::Message,
    pub(super) delivery: Arc<Delivery>,
}

/// Keeps the subscription alive until the message is settled or gone.
pub(super) struct Delivery {
    client: Client,
    /// `None` for a reply.
    origin: Option<Origin>,
    is_due: AtomicBool,
}

#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) subscription: SubscriptionId,
    pub(super) mode: AckMode,
    pub(super) attempt: u64,
    /// A worker leaves messages unsettled on purpose.
    pub(super) is_for_worker: bool,
}

impl Message {
    pub(super) fn new(client: Client, inner: client::Message, origin: Option<Origin>) -> Self {
        let is_due = origin.is_some_and(|origin| origin.mode != AckMode::Auto).into();
        Self { inner, delivery: Arc::new(Delivery { client, origin, is_due }) }
    }

    /// Tells the broker that the message is dealt with. It returns once that is queued.
    ///
    /// After a reconnect it is `Ok(Settled::Expired)`, and a queue delivers the message again.
    pub async fn ack(&self) -> Result<Settled, Error> {
        self.settle(|state, token| {
            let settled = state.connection.ack(token)?;
            state.counts.acks += u64::from(settled == Settled::Queued);
            Ok(settled)
        })
        .await
    }

    /// Acks, and waits until the broker has confirmed that, so `Ok` means that the message does not come again.
    ///
    /// It fails with [`NotSent`](crate::ErrorKind::NotSent) if the message has expired or was settled before.
    pub async fn ack_confirmed(&self) -> Result<(), Error> {
        let Delivery { client, origin, .. } = &*self.delivery;
        if origin.is_none_or(|origin| origin.mode == AckMode::Auto) {
            return Ok(());
        }
        let serial = {
            let mut state = client.lock();
            let serial = state.submit(Action::Ack(self.token()), None, Instant::now())?;
            if !state.has_failed(serial) {
                self.delivery.release(&mut state);
            }
            serial
        };
        Call::started(client.clone(), serial).await.map(drop)
    }

    /// Asks the broker to deliver the message again. It is refused on a broker that would drop the message.
    pub async fn nack(&self) -> Result<Settled, Error> {
        self.settle(|state, token| state.connection.nack(token)).await
    }

    /// Tells the broker to drop the message, or to move it to its dead-letter queue.
    pub async fn discard(&self) -> Result<Settled, Error> {
        self.settle(|state, token| state.connection.discard(token)).await
    }

    /// Answers a request: it sends to the message's `reply-to`, with its `correlation-id`. It does not ack.
    pub fn reply(&self, body: impl IntoBody) -> Publish {
        let address = self.header("reply-to").map(|address| address.to_string());
        let mistake = address.is_none().then(|| Error::invalid("the message has no reply-to header to answer to"));
        let mut reply = self.delivery.client.send(address.unwrap_or_default(), body);
        reply.mistake = mistake;
        match self.header("correlation-id") {
            Some(id) => reply.header("correlation-id", id.to_string()),
            None => reply,
        }
    }

    /// Whether it is too late to settle the message, because its connection or subscription has ended.
    ///
    /// A queue will deliver it again, so a worker can skip it to save the duplicate work. A topic will not.
    pub fn is_expired(&self) -> bool {
        let Delivery { client, origin, .. } = &*self.delivery;
        origin.is_some_and(|origin| {
            origin.mode != AckMode::Auto && client.lock().has_expired(origin.subscription, origin.attempt)
        })
    }

    /// For work that is done, and that a refused ack cannot undo.
    pub(super) async fn ack_or_warn(&self) {
        if let Err(error) = self.ack().await {
            tracing::warn!("a message cannot be acked, and will come again: {error}");
        }
    }

    /// The attempt to connect that it came in, if it came for a subscription.
    pub(super) fn attempt(&self) -> Option<u64> {
        self.delivery.origin.map(|origin| origin.attempt)
    }

    async fn settle(
        &self,
        verdict: impl FnOnce(&mut State, AckToken) -> Result<Settled, stomp_proto::Error>,
    ) -> Result<Settled, Error> {
        let now = Instant::now();
        let (settled, should_yield) = {
            let mut state = self.delivery.client.lock();
            let settled = verdict(&mut state, self.token())?;
            self.delivery.release(&mut state);
            state.notify_task();
            (settled, state.is_task_behind(now))
        };
        if should_yield {
            yield_now().await;
        }
        Ok(settled)
    }
}

impl Delivery {
    pub(super) fn release(&self, state: &mut State) {
        // The lock orders these, so they need not be one atomic step.
        if let Some(origin) = self.origin.filter(|_| self.is_due.load(Ordering::Relaxed)) {
            self.is_due.store(false, Ordering::Relaxed);
            state.release(origin.subscription);
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let Some(origin) = self.origin.filter(|_| *self.is_due.get_mut()) else { return };
        let mut state = self.client.lock();
        // In `Client` mode a later ack covers it.
        let is_mistake = origin.mode == AckMode::ClientIndividual && !origin.is_for_worker;
        if is_mistake && !state.has_expired(origin.subscription, origin.attempt) {
            tracing::warn!(
                destination = state.destination_of(origin.subscription),
                "a message was dropped without ack, nack or discard, and stays unacked"
            );
        }
        self.release(&mut state);
    }
}

impl Deref for Message {
    type Target = client::Message;

    fn deref(&self) -> &client::Message {
        &self.inner
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&*self.inner).finish()
    }
}
