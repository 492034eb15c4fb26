//! The messages that have arrived for each subscription, and what happens when nobody takes them.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use stomp_proto::client::{Message, Unreadable};
use stomp_proto::{AckMode, SubscriptionId};
use tokio::time::Instant;

use super::actions::{Headers, options_with};
use super::{Phase, State, remember};
use crate::{Disposition, Error, ErrorKind};

/// How long a full subscription may hold up the rest of the connection.
const GRACE: Duration = Duration::from_secs(1);

/// A message keeps its whole read buffer alive, so beyond this many in line, a small one is copied out of it.
const MAX_SHARING: usize = 128;
const SMALL: usize = 32 << 10;

pub(crate) type UnreadableHook = dyn Fn(&Unreadable) -> Disposition + Send + Sync;

#[derive(Default)]
pub(super) struct Inboxes {
    table: HashMap<SubscriptionId, Inbox>,
    /// The subscription for whose reader the connection waits, and since when.
    full: Option<(SubscriptionId, Instant)>,
}

pub(crate) struct Inbox {
    destination: String,
    mode: AckMode,
    limit: usize,
    /// The stream owns the hook, so that it is never dropped under the lock.
    hook: Option<Weak<UnreadableHook>>,
    /// Each with the attempt that it came in.
    queue: VecDeque<(Message, u64)>,
    bytes: usize,
    waker: Option<Waker>,
    /// Messages that were handed out and are still due.
    unsettled: usize,
    has_reader: bool,
    has_ended: bool,
    /// The stream's last item.
    error: Option<Error>,
}

impl Inbox {
    pub(crate) fn new(destination: String, mode: AckMode, limit: usize, hook: Option<Weak<UnreadableHook>>) -> Self {
        let (queue, waker, error) = Default::default();
        Self {
            destination,
            mode,
            limit,
            hook,
            queue,
            bytes: 0,
            waker,
            unsettled: 0,
            has_reader: true,
            has_ended: false,
            error,
        }
    }
}

fn weight(message: &Message) -> usize {
    message.as_wire().len() + 2 * size_of::<(Message, u64)>()
}

impl State {
    pub(crate) fn subscribe(
        &mut self,
        inbox: Inbox,
        id: Option<&str>,
        prefetch: u32,
        headers: &Headers,
    ) -> Result<SubscriptionId, Error> {
        self.check_running()?;
        let options = options_with(headers).prefetch(prefetch);
        let id = match id {
            Some(id) => self.connection.subscribe_as(id, &inbox.destination, inbox.mode, &options)?,
            None => self.connection.subscribe_with(&inbox.destination, inbox.mode, &options)?,
        };
        self.inboxes.table.insert(id, inbox);
        self.notify_task();
        Ok(id)
    }

    pub(super) fn deliver(&mut self, id: SubscriptionId, message: Message, now: Instant) {
        let Some(inbox) = self.inboxes.table.get_mut(&id).filter(|inbox| !inbox.has_ended) else {
            return tracing::debug!(destination = %message.destination(), "a message came after its stream had ended");
        };
        let weight = weight(&message);
        inbox.bytes += weight;
        if !inbox.has_reader {
            // The message stays with the broker, but the connection keeps its id, and that must have a limit too.
            if inbox.bytes > inbox.limit {
                self.end_inbox(id, &Error::new(ErrorKind::Overflow, "it was dropped, and the broker keeps sending"));
            }
            return;
        }
        let message = if inbox.queue.len() >= MAX_SHARING && weight < SMALL { message.compact() } else { message };
        inbox.queue.push_back((message, self.attempt));
        self.to_wake.extend(inbox.waker.take());
        // One message always fits.
        if inbox.bytes > inbox.limit && inbox.queue.len() > 1 {
            self.inboxes.full.get_or_insert((id, now));
        }
    }

    /// The stream's next item. A message comes with the attempt that it arrived in.
    pub(crate) fn poll_inbox(
        &mut self,
        id: SubscriptionId,
        waker: Option<&Waker>,
    ) -> Poll<Option<Result<(Message, u64), Error>>> {
        let Some(inbox) = self.inboxes.table.get_mut(&id) else { return Poll::Ready(None) };
        let Some(entry) = inbox.queue.pop_front() else {
            if inbox.has_ended {
                return Poll::Ready(inbox.error.take().map(Err));
            }
            inbox.queue.shrink_to(8 * MAX_SHARING);
            waker.inspect(|waker| remember(&mut inbox.waker, waker));
            return Poll::Pending;
        };
        inbox.bytes -= weight(&entry.0);
        inbox.unsettled += usize::from(inbox.mode != AckMode::Auto);
        if inbox.bytes <= inbox.limit / 2 {
            self.resume_after(id);
        }
        Poll::Ready(Some(Ok(entry)))
    }

    /// Whether an ack for a message of that subscription and attempt would come to nothing.
    pub(crate) fn has_expired(&self, id: SubscriptionId, attempt: u64) -> bool {
        attempt != self.attempt || self.inboxes.table.get(&id).is_none_or(|inbox| inbox.has_ended)
    }

    pub(crate) fn destination_of(&self, id: SubscriptionId) -> &str {
        self.inboxes.table.get(&id).map_or("", |inbox| &inbox.destination)
    }

    /// A message that was handed out is settled or gone.
    pub(crate) fn release(&mut self, id: SubscriptionId) {
        if let Some(inbox) = self.inboxes.table.get_mut(&id) {
            inbox.unsettled -= 1;
            if inbox.unsettled == 0 && !inbox.has_reader {
                self.remove_inbox(id);
            }
        }
    }

    /// The stream is gone. The subscription stays as long as its messages may still be acked.
    pub(crate) fn abandon(&mut self, id: SubscriptionId) {
        let Some(inbox) = self.inboxes.table.get_mut(&id) else { return };
        let unread = std::mem::take(&mut inbox.queue).len();
        if unread > 0 && inbox.mode == AckMode::Auto {
            tracing::warn!(destination = inbox.destination, unread, "a subscription was dropped with unread messages");
        }
        (inbox.has_reader, inbox.bytes, inbox.waker) = (false, 0, None);
        if inbox.unsettled == 0 {
            self.remove_inbox(id);
        }
        self.resume_after(id);
    }

    fn remove_inbox(&mut self, id: SubscriptionId) {
        self.inboxes.table.remove(&id);
        // It is refused if it has ended by itself.
        _ = self.connection.unsubscribe(&id);
        self.notify_task();
    }

    /// Ends a subscription. Its stream hands on what it holds, and then the error.
    pub(super) fn end_inbox(&mut self, id: SubscriptionId, cause: &Error) {
        let Some(inbox) = self.inboxes.table.get_mut(&id).filter(|inbox| !inbox.has_ended) else { return };
        let text = format_args!("the subscription to {} has ended: {cause}", inbox.destination);
        let error = Error::with_frame(cause.kind(), text, cause.frame());
        tracing::warn!("{error}");
        (inbox.has_ended, inbox.error) = (true, Some(error));
        self.to_wake.extend(inbox.waker.take());
        _ = self.connection.unsubscribe(&id);
        self.resume_after(id);
    }

    pub(super) fn end_inboxes(&mut self, error: Option<&Error>) {
        for inbox in self.inboxes.table.values_mut().filter(|inbox| !inbox.has_ended) {
            (inbox.has_ended, inbox.error) = (true, error.cloned());
            self.to_wake.extend(inbox.waker.take());
        }
    }

    pub(super) fn inbox_error(&self, id: &SubscriptionId) -> Option<Error> {
        self.inboxes.table.get(id)?.error.clone()
    }

    /// Whether the connection waits for a reader, which through TCP makes the broker wait.
    pub(super) fn is_paused(&self) -> bool {
        use stomp_proto::State::{Disconnecting, Draining, Open};
        // A handshake and a close bring few messages, and must not wait.
        self.inboxes.full.is_some() && matches!(self.connection.state(), Open | Draining | Disconnecting)
    }

    fn resume_after(&mut self, id: SubscriptionId) {
        if self.inboxes.full.take_if(|(full, _)| *full == id).is_some() {
            self.notify_task();
        }
    }

    /// Ends a full subscription if something else needs the input that stands behind its messages.
    pub(super) fn end_overflow(&mut self, now: Instant) {
        let Some((id, _)) = self.inboxes.full.filter(|(_, since)| now >= *since + GRACE && self.is_paused()) else {
            return;
        };
        let is_starved = |inbox: &Inbox| inbox.has_reader && !inbox.has_ended && inbox.queue.is_empty();
        if self.calls.awaits_input()
            || !matches!(self.phase, Phase::Running)
            || self.inboxes.table.values().any(is_starved)
        {
            let limit = self.inboxes.table[&id].limit;
            let why = format_args!(
                "its unread messages passed {limit} bytes and held up the connection, so later ones were not taken: \
                 read faster, lower `prefetch` or raise `buffer_limit`"
            );
            self.end_inbox(id, &Error::new(ErrorKind::Overflow, why));
        }
    }

    pub(super) fn hook_for(&self, unreadable: &Unreadable) -> Option<Arc<UnreadableHook>> {
        self.inboxes.table.get(&unreadable.subscription()?)?.hook.as_ref()?.upgrade()
    }

    pub(super) fn dispose(&mut self, unreadable: &Unreadable, disposition: Disposition) {
        let what = unreadable.to_string();
        if let Some(serial) = self.request_answered_by(unreadable.head()) {
            return self.finish(serial, Err(Error::new(ErrorKind::Unreadable, what)));
        }
        let destination = unreadable.head().header("destination").unwrap_or_default();
        if disposition == Disposition::Discard {
            match self.connection.discard(unreadable) {
                Ok(_) => return tracing::warn!(%destination, "{what}; it was discarded"),
                Err(refusal) => tracing::warn!(%destination, "an unreadable message cannot be discarded: {refusal}"),
            }
        }
        let comes_again =
            |id: &SubscriptionId| self.inboxes.table.get(id).is_some_and(|inbox| inbox.mode != AckMode::Auto);
        match unreadable.subscription().filter(comes_again) {
            Some(id) if unreadable.ends_session() => {
                let why = format_args!("{what}; it would end every connection, so discard it with `on_unreadable`");
                self.end_inbox(id, &Error::new(ErrorKind::Unreadable, why));
            }
            Some(_) => tracing::warn!(%destination, "{what}; it is left with the broker: see `on_unreadable`"),
            None => tracing::warn!(%destination, "{what}"),
        }
    }
}
