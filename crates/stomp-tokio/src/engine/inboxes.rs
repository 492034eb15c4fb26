//! The messages that have arrived for each subscription.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use foldhash::HashMap;
use stomp_proto::client::{Message, Unreadable};
use stomp_proto::{AckMode, Client, Connection, Options, SubscriptionId};
use tokio::time::Instant;

use super::{State, remember};
use crate::{Disposition, Error, ErrorKind};

const DEFAULT_LIMIT: usize = 128 << 20;

/// A message keeps its whole read buffer alive, so beyond this many in line, a small one is copied out of it.
const MAX_SHARING: usize = 128;
const SMALL: usize = 32 << 10;

pub(crate) type UnreadableHook = dyn Fn(&Unreadable) -> Disposition + Send + Sync;
pub(super) type Inboxes = HashMap<SubscriptionId, Inbox>;

pub(crate) struct Inbox {
    destination: String,
    mode: AckMode,
    /// The caller's limit in bytes.
    own_limit: Option<usize>,
    /// How many messages fit whatever their size.
    min_capacity: usize,
    /// The stream owns the hook, so that it is never dropped under the lock.
    hook: Option<Weak<UnreadableHook>>,
    /// Each with the attempt that it came in.
    queue: VecDeque<(Message, u64)>,
    /// The messages that have not been handed out, and their weight. Without a reader they are only counted.
    unread: usize,
    bytes: usize,
    latest_attempt: Option<u64>,
    highest_delivery_count: u64,
    waker: Option<Waker>,
    /// Messages that were handed out and are still due.
    unsettled: usize,
    has_reader: bool,
    has_ended: bool,
    /// The stream's last item.
    error: Option<Error>,
}

impl Inbox {
    pub(crate) fn new(
        destination: String,
        mode: AckMode,
        own_limit: Option<usize>,
        hook: Option<Weak<UnreadableHook>>,
    ) -> Self {
        Self {
            destination,
            mode,
            own_limit,
            min_capacity: 1,
            hook,
            queue: VecDeque::new(),
            unread: 0,
            bytes: 0,
            latest_attempt: None,
            highest_delivery_count: 0,
            waker: None,
            unsettled: 0,
            has_reader: true,
            has_ended: false,
            error: None,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.own_limit.unwrap_or(DEFAULT_LIMIT)
    }

    fn is_full(&self) -> bool {
        self.bytes > self.limit() && self.unread > self.min_capacity
    }

    /// Whether its reader may be waiting for input.
    pub(super) fn is_starved(&self) -> bool {
        self.has_reader && !self.has_ended && self.queue.is_empty()
    }

    /// Takes note of a session's first message.
    #[cold]
    fn start_session(&mut self, connection: &Connection<Client>, id: SubscriptionId, first: &Message, attempt: u64) {
        // Room for the prefetch of this session, and for that of the one before.
        let prefetch = connection.prefetch_of(&id).filter(|_| self.own_limit.is_none());
        self.min_capacity = prefetch.map_or(1, |count| (count as usize).saturating_mul(2));
        // Ahead of their own redeliveries they could use up every session. Those of earlier sessions that are still
        // here were not delivered again when they could have been.
        let previous = self.latest_attempt.replace(attempt);
        self.queue.retain(|(message, came_in)| {
            let comes_again = Some(*came_in) == previous && connection.delivers_again(message, first);
            if comes_again {
                (self.unread, self.bytes) = (self.unread - 1, self.bytes - weight(message));
            }
            !comes_again
        });
    }

    fn watch_delivery_count(&mut self, connection: &Connection<Client>, message: &Message) {
        let count = connection.broker().and_then(|broker| broker.climbing_delivery_count(message));
        if let Some(count) = count.filter(|&count| count > self.highest_delivery_count) {
            self.highest_delivery_count = count;
            tracing::warn!(
                destination = self.destination,
                "a message was delivered {count} times before, and the broker drops it at its delivery limit: \
                 each nack counts, and so does each end of a subscription that had prefetched it"
            );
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
        options: &Options<'_>,
    ) -> Result<SubscriptionId, Error> {
        self.check_running()?;
        let id = match id {
            Some(id) => self.connection.subscribe_as(id, &inbox.destination, inbox.mode, options)?,
            None => self.connection.subscribe_with(&inbox.destination, inbox.mode, options)?,
        };
        self.inboxes.insert(id, inbox);
        self.notify_task();
        Ok(id)
    }

    pub(super) fn deliver(&mut self, id: SubscriptionId, message: Message, now: Instant) {
        let Some(inbox) = self.inboxes.get_mut(&id).filter(|inbox| !inbox.has_ended) else {
            return tracing::debug!(destination = %message.destination(), "a message came after its stream had ended");
        };
        if inbox.latest_attempt != Some(self.attempt) {
            inbox.start_session(&self.connection, id, &message, self.attempt);
        }
        inbox.watch_delivery_count(&self.connection, &message);
        let weight = weight(&message);
        (inbox.unread, inbox.bytes) = (inbox.unread + 1, inbox.bytes + weight);
        if !inbox.has_reader {
            // The message stays with the broker, but the connection keeps its id, and that must have a limit too.
            if inbox.is_full() {
                self.end_inbox(id, &Error::new(ErrorKind::Overflow, "it was dropped, and the broker keeps sending"));
            }
            return;
        }
        let message = if inbox.queue.len() >= MAX_SHARING && weight < SMALL { message.compact() } else { message };
        inbox.queue.push_back((message, self.attempt));
        self.to_wake.extend(inbox.waker.take());
        if inbox.is_full() {
            self.pause_for(id, now);
        }
    }

    /// The stream's next item. A message comes with the attempt that it arrived in.
    pub(crate) fn poll_inbox(
        &mut self,
        id: SubscriptionId,
        waker: Option<&Waker>,
    ) -> Poll<Option<Result<(Message, u64), Error>>> {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Poll::Ready(None) };
        let Some(entry) = inbox.queue.pop_front() else {
            if inbox.has_ended {
                return Poll::Ready(inbox.error.take().map(Err));
            }
            inbox.queue.shrink_to(8 * MAX_SHARING);
            waker.inspect(|waker| remember(&mut inbox.waker, waker));
            return Poll::Pending;
        };
        (inbox.unread, inbox.bytes) = (inbox.unread - 1, inbox.bytes - weight(&entry.0));
        inbox.unsettled += usize::from(inbox.mode != AckMode::Auto);
        self.counts.messages += 1;
        let is_drained = inbox.queue.is_empty();
        if !inbox.is_full() {
            self.resume_after(id);
        }
        // Its next message may stand behind those of a full one.
        if is_drained && self.is_paused() {
            self.notify_task();
        }
        Poll::Ready(Some(Ok(entry)))
    }

    /// Whether an ack for a message of that subscription and attempt would come to nothing.
    pub(crate) fn has_expired(&self, id: SubscriptionId, attempt: u64) -> bool {
        attempt != self.attempt || self.inboxes.get(&id).is_none_or(|inbox| inbox.has_ended)
    }

    pub(crate) fn destination_of(&self, id: SubscriptionId) -> &str {
        self.inboxes.get(&id).map_or("", |inbox| &inbox.destination)
    }

    /// A message that was handed out is settled or gone.
    pub(crate) fn release(&mut self, id: SubscriptionId) {
        if let Some(inbox) = self.inboxes.get_mut(&id) {
            inbox.unsettled -= 1;
            if inbox.unsettled == 0 && !inbox.has_reader {
                self.remove_inbox(id);
            }
        }
    }

    /// The stream is gone. The subscription stays as long as its messages may still be acked.
    pub(crate) fn abandon(&mut self, id: SubscriptionId) {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return };
        let unread = std::mem::take(&mut inbox.queue).len();
        if unread > 0 && inbox.mode == AckMode::Auto {
            tracing::warn!(destination = inbox.destination, unread, "a subscription was dropped with unread messages");
        }
        (inbox.has_reader, inbox.unread, inbox.bytes, inbox.waker) = (false, 0, 0, None);
        if inbox.unsettled == 0 {
            self.remove_inbox(id);
        }
        self.resume_after(id);
    }

    fn remove_inbox(&mut self, id: SubscriptionId) {
        self.inboxes.remove(&id);
        // It is refused if it has ended by itself.
        _ = self.connection.unsubscribe(&id);
        self.notify_task();
    }

    /// Ends a subscription. Its stream hands on what it holds, and then the error.
    pub(super) fn end_inbox(&mut self, id: SubscriptionId, cause: &Error) {
        let Some(inbox) = self.inboxes.get_mut(&id).filter(|inbox| !inbox.has_ended) else { return };
        let text = format_args!("the subscription to {} has ended: {cause}", inbox.destination);
        let error = Error::with_frame(cause.kind(), text, cause.frame());
        // The application has asked for that kind of end.
        if cause.kind() != ErrorKind::Ended && !self.settings.is_sibling {
            tracing::warn!("{error}");
        }
        (inbox.has_ended, inbox.error) = (true, Some(error));
        self.to_wake.extend(inbox.waker.take());
        _ = self.connection.unsubscribe(&id);
        self.resume_after(id);
    }

    pub(super) fn end_inboxes(&mut self, error: Option<&Error>) {
        for inbox in self.inboxes.values_mut().filter(|inbox| !inbox.has_ended) {
            (inbox.has_ended, inbox.error) = (true, error.cloned());
            self.to_wake.extend(inbox.waker.take());
        }
    }

    pub(super) fn inbox_error(&self, id: &SubscriptionId) -> Option<Error> {
        self.inboxes.get(id)?.error.clone()
    }

    pub(super) fn hook_for(&self, unreadable: &Unreadable) -> Option<Arc<UnreadableHook>> {
        self.inboxes.get(&unreadable.subscription()?)?.hook.as_ref()?.upgrade()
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
        let comes_again = |id: &SubscriptionId| self.inboxes.get(id).is_some_and(|inbox| inbox.mode != AckMode::Auto);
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
