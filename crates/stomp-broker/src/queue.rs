//! Messages in order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use stomp_proto::Timestamp;
use stomp_proto::server::{Message, Prepared};

use crate::memory::{Charge, Meter};

/// The reference counts, and what the allocator adds to each of a message's allocations.
const ALLOCATION_OVERHEAD: usize = 64;
/// A queue keeps room for this many entries however empty it is.
const MIN_CAPACITY: usize = 64;
/// A connection's output may share a body of this size, and so keep it beyond its delivery.
const SHARED_BODY: usize = 16 << 10;

/// A SEND that the broker has taken.
pub(crate) struct Stored {
    /// As its subscribers see it.
    pub(crate) destination: Arc<str>,
    pub(crate) content: Prepared,
    pub(crate) size: usize,
    pub(crate) expires_at: Option<Timestamp>,
    /// `None` once `content` holds it.
    charge: Option<Charge>,
}

/// The headers and the body that a SEND's subscribers get. A `reply_to` takes the place of the sender's.
pub(crate) fn content_of(send: &Message, reply_to: Option<&str>) -> Prepared {
    let changes = [("redelivered", None), ("reply-to", reply_to)];
    send.prepare(&changes[..1 + usize::from(reply_to.is_some())])
}

/// The same before the router has said that there is room. A large message is left, since nothing would count its copy.
#[cfg(feature = "tokio")]
pub(crate) fn content_ahead(send: &Message) -> Option<Prepared> {
    (send.as_wire().len() <= crate::memory::SMALL_BODY).then(|| content_of(send, None))
}

impl Stored {
    pub(crate) fn new(content: Prepared, destination: Arc<str>, meter: Meter) -> Self {
        let size = content.size() + destination.len() + size_of::<Self>() + size_of::<Entry>() + ALLOCATION_OVERHEAD;
        Self { destination, content, size, expires_at: None, charge: Some(meter.into_charge(size)) }
    }

    pub(crate) fn expiring(self, expires_at: Option<Timestamp>) -> Self {
        Self { expires_at, ..self }
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    /// It shares the bytes, and counts them in full, since it may be the last to hold them.
    pub(crate) fn copy(&self, meter: &Meter) -> Self {
        let (destination, content) = (self.destination.clone(), self.content.clone());
        Self { destination, content, charge: Some(meter.charge(self.size)), ..*self }
    }

    /// Readies a transaction's message for a topic.
    pub(crate) fn moved_to(self, destination: Arc<str>, meter: &Meter) -> Self {
        Self { destination, charge: Some(meter.charge(self.size)), ..self }
    }
}

/// A published message. Ids rise in the order of publishing.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: u64,
    pub(crate) message: Arc<Stored>,
    /// Whether a client may have seen it.
    pub(crate) was_delivered: bool,
    pub(crate) reach: Reach,
}

/// How a message comes to its subscriptions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Through a queue or a topic's log.
    Shared,
    /// It is handed to one subscription.
    Direct,
    /// The same, from a user's queue, which gets it back unless one of the copies is consumed.
    Lent,
}

impl Entry {
    pub(crate) fn new(id: u64, mut message: Stored) -> Self {
        if message.content.body().len() >= SHARED_BODY {
            message.content = message.content.with_guard(message.charge.take());
        }
        Self { id, message: Arc::new(message), was_delivered: false, reach: Reach::Shared }
    }
}

/// Messages that wait for a consumer, in the order of their ids. So those that came back go first.
#[derive(Default)]
pub(crate) struct Queue {
    /// Those that came back or can expire, and so enter or leave in the middle.
    sorted: BTreeMap<u64, Entry>,
    expiries: BTreeSet<(Timestamp, u64)>,
    fresh: VecDeque<Entry>,
    bytes: usize,
}

impl Queue {
    /// Adds the newest message.
    pub(crate) fn push(&mut self, entry: Entry) {
        if entry.message.expires_at.is_some() {
            return self.insert(entry);
        }
        self.bytes += entry.message.size;
        self.fresh.push_back(entry);
    }

    /// Adds a message in the place that its id gives it.
    pub(crate) fn insert(&mut self, entry: Entry) {
        self.bytes += entry.message.size;
        self.expiries.extend(entry.message.expires_at.map(|time| (time, entry.id)));
        self.sorted.insert(entry.id, entry);
    }

    pub(crate) fn pop(&mut self) -> Option<Entry> {
        if let Some((&id, _)) = self.sorted.first_key_value()
            && self.fresh.front().is_none_or(|fresh| id < fresh.id)
        {
            return self.remove(id);
        }
        let entry = self.fresh.pop_front()?;
        self.bytes -= entry.message.size;
        shrink(&mut self.fresh);
        Some(entry)
    }

    pub(crate) fn next_id(&self) -> Option<u64> {
        self.sorted.keys().next().copied().into_iter().chain(self.fresh.front().map(|entry| entry.id)).min()
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|&(time, _)| time)
    }

    pub(crate) fn pop_expired(&mut self, now: Timestamp) -> Option<Entry> {
        let &(_, id) = self.expiries.first().filter(|(time, _)| *time <= now)?;
        self.remove(id)
    }

    fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.sorted.remove(&id)?;
        self.bytes -= entry.message.size;
        if let Some(time) = entry.message.expires_at {
            self.expiries.remove(&(time, id));
        }
        Some(entry)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.sorted.values().chain(&self.fresh)
    }

    pub(crate) fn len(&self) -> usize {
        self.sorted.len() + self.fresh.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The sizes of the messages together.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The queue's own allocations. A tree's nodes may be half empty.
    pub(crate) fn allocated(&self) -> usize {
        let trees = self.sorted.len() * size_of::<(u64, Entry)>() + self.expiries.len() * size_of::<(Timestamp, u64)>();
        self.fresh.capacity() * size_of::<Entry>() + 2 * trees
    }
}

/// Gives back the room that a burst took.
pub(crate) fn shrink<T>(items: &mut VecDeque<T>) {
    if items.is_empty() && items.capacity() > MIN_CAPACITY {
        *items = VecDeque::new();
    } else if items.capacity() > MIN_CAPACITY.max(4 * items.len()) {
        items.shrink_to(MIN_CAPACITY.max(2 * items.len()));
    }
}
