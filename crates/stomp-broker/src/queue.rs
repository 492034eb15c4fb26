//! Messages in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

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
    /// `None` once `content` holds it.
    charge: Option<Charge>,
}

impl Stored {
    pub(crate) fn new(frame: &Message, destination: Arc<str>, reply_to: Option<&str>, meter: Meter) -> Self {
        let changes = [("redelivered", None), ("reply-to", reply_to)];
        let content = frame.prepare(&changes[..1 + usize::from(reply_to.is_some())]);
        let size = content.size() + destination.len() + size_of::<Self>() + size_of::<Entry>() + ALLOCATION_OVERHEAD;
        Self { destination, content, size, charge: Some(meter.into_charge(size)) }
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
}

impl Entry {
    pub(crate) fn new(id: u64, mut message: Stored) -> Self {
        if message.content.body().len() >= SHARED_BODY {
            message.content = message.content.with_guard(message.charge.take());
        }
        Self { id, message: Arc::new(message), was_delivered: false }
    }
}

/// Messages that wait for a consumer. Those that came back go first, in their first order.
#[derive(Default)]
pub(crate) struct Queue {
    returned: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
    bytes: usize,
}

impl Queue {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.bytes += entry.message.size;
        self.fresh.push_back(entry);
    }

    pub(crate) fn put_back(&mut self, entry: Entry) {
        self.bytes += entry.message.size;
        self.returned.insert(entry.id, entry);
    }

    pub(crate) fn pop(&mut self) -> Option<Entry> {
        let entry = self.returned.pop_first().map(|(_, entry)| entry).or_else(|| self.fresh.pop_front())?;
        self.bytes -= entry.message.size;
        shrink(&mut self.fresh);
        Some(entry)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.returned.values().chain(&self.fresh)
    }

    pub(crate) fn len(&self) -> usize {
        self.returned.len() + self.fresh.len()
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
        self.fresh.capacity() * size_of::<Entry>() + 2 * self.returned.len() * size_of::<(u64, Entry)>()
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
