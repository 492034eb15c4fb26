//! Messages in order, and the memory that they take.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use stomp_proto::server::Message;

/// A frame this large fills most of the buffer that it was read into, so a copy would free little.
const LARGE: usize = 64 << 10;

/// The bytes of all stored messages, wherever they are held.
pub type Usage = Rc<Cell<usize>>;

/// A SEND that the broker has taken. It counts toward the usage until it is dropped.
pub struct Stored {
    pub frame: Message,
    pub size: usize,
    usage: Usage,
}

impl Stored {
    pub fn new(frame: &Message, usage: &Usage) -> Rc<Self> {
        let size = size_of::<Self>() + size_of::<Entry>() + frame.as_wire().len();
        usage.set(usage.get() + size);
        let frame = if size < LARGE { frame.compact() } else { frame.clone() };
        Rc::new(Self { frame, size, usage: usage.clone() })
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.usage.set(self.usage.get() - self.size);
    }
}

/// A published message. Ids rise in the order of publishing.
#[derive(Clone)]
pub struct Entry {
    pub id: u64,
    pub message: Rc<Stored>,
}

/// Messages that wait for a consumer. Those that came back go first, in their first order.
#[derive(Default)]
pub struct Queue {
    returned: BTreeMap<u64, Entry>,
    fresh: VecDeque<Entry>,
    bytes: usize,
}

impl Queue {
    pub fn push(&mut self, entry: Entry) {
        self.bytes += entry.message.size;
        self.fresh.push_back(entry);
    }

    pub fn put_back(&mut self, entry: Entry) {
        self.bytes += entry.message.size;
        self.returned.insert(entry.id, entry);
    }

    /// The next message, and whether it is a redelivery.
    pub fn pop(&mut self) -> Option<(Entry, bool)> {
        let (entry, is_redelivery) = match self.returned.pop_first() {
            Some((_, entry)) => (entry, true),
            None => (self.fresh.pop_front()?, false),
        };
        self.bytes -= entry.message.size;
        Some((entry, is_redelivery))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }
}
