//! Messages in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use stomp_proto::server::Message;

use crate::memory::{Charge, Meter};

/// The reference counts, and what the allocator adds to each of a message's allocations.
const ALLOCATION_OVERHEAD: usize = 64;
/// A queue keeps room for this many entries however empty it is.
const MIN_CAPACITY: usize = 64;

/// A SEND that the broker has taken.
pub(crate) struct Stored {
    pub(crate) frame: Message,
    pub(crate) charge: Charge,
}

impl Stored {
    pub(crate) fn new(frame: &Message, meter: &Meter) -> Self {
        let size = frame.as_wire().len() + size_of::<Self>() + size_of::<Entry>() + ALLOCATION_OVERHEAD;
        // Always a copy: even a large frame can share a much larger buffer, which no limit would see.
        Self { frame: frame.compact(), charge: meter.charge(size) }
    }

    pub(crate) fn size(&self) -> usize {
        self.charge.bytes()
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

/// Messages that wait for a consumer. Those that came back go first, in their first order.
#[derive(Default)]
pub(crate) struct Queue {
    returned: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
    bytes: usize,
}

impl Queue {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.bytes += entry.message.size();
        self.fresh.push_back(entry);
    }

    pub(crate) fn put_back(&mut self, entry: Entry) {
        self.bytes += entry.message.size();
        self.returned.insert(entry.id, entry);
    }

    pub(crate) fn pop(&mut self) -> Option<Entry> {
        let entry = self.returned.pop_first().map(|(_, entry)| entry).or_else(|| self.fresh.pop_front())?;
        self.bytes -= entry.message.size();
        if self.fresh.capacity() > MIN_CAPACITY.max(4 * self.fresh.len()) {
            self.fresh.shrink_to(MIN_CAPACITY.max(2 * self.fresh.len()));
        }
        Some(entry)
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
