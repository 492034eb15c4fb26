//! A topic's messages, kept once for all of its subscriptions.

use std::collections::VecDeque;

use stomp_proto::Timestamp;

use crate::queue::{Entry, shrink};

/// How many messages the topic had before a reader's next one.
pub(super) type Cursor = u64;

/// The messages that some reader has yet to take. A message costs the same for any number of readers.
#[derive(Default)]
pub(super) struct Log {
    places: VecDeque<Place>,
    first: Cursor,
    /// The sizes of all messages ever pushed.
    total_bytes: u64,
    readers_at_end: usize,
}

struct Place {
    entry: Entry,
    bytes_before: u64,
    /// The readers whose next message this is.
    readers: usize,
}

impl Log {
    pub(super) fn end(&self) -> Cursor {
        self.first + self.places.len() as u64
    }

    /// A new reader, which gets what is pushed from now on.
    pub(super) fn join(&mut self) -> Cursor {
        self.readers_at_end += 1;
        self.end()
    }

    pub(super) fn leave(&mut self, cursor: Cursor) {
        *self.readers_at(cursor) -= 1;
        self.trim();
    }

    pub(super) fn push(&mut self, entry: Entry) {
        let (bytes_before, readers) = (self.total_bytes, std::mem::take(&mut self.readers_at_end));
        self.total_bytes += entry.message.size as u64;
        self.places.push_back(Place { entry, bytes_before, readers });
    }

    /// The next message of a reader that is not at the end.
    pub(super) fn take(&mut self, cursor: &mut Cursor) -> Entry {
        let place = &mut self.places[(*cursor - self.first) as usize];
        place.readers -= 1;
        let entry = place.entry.clone();
        *cursor += 1;
        *self.readers_at(*cursor) += 1;
        self.trim();
        entry
    }

    /// The sizes of the messages from `cursor` on.
    pub(super) fn bytes_from(&self, cursor: Cursor) -> usize {
        let place = self.places.get((cursor - self.first) as usize);
        place.map_or(0, |place| (self.total_bytes - place.bytes_before) as usize)
    }

    /// The id of a reader's next message, unless it is at the end.
    pub(super) fn id_at(&self, cursor: Cursor) -> Option<u64> {
        self.places.get((cursor - self.first) as usize).map(|place| place.entry.id)
    }

    pub(super) fn has_expired_at(&self, cursor: Cursor, now: Timestamp) -> bool {
        self.places.get((cursor - self.first) as usize).is_some_and(|place| place.entry.message.has_expired(now))
    }

    /// The sizes of all that are kept.
    pub(super) fn bytes(&self) -> usize {
        self.bytes_from(self.first)
    }

    /// The log's own allocation, while it has messages.
    pub(super) fn allocated(&self) -> usize {
        if self.places.is_empty() { 0 } else { self.places.capacity() * size_of::<Place>() }
    }

    fn readers_at(&mut self, cursor: Cursor) -> &mut usize {
        self.places.get_mut((cursor - self.first) as usize).map_or(&mut self.readers_at_end, |place| &mut place.readers)
    }

    fn trim(&mut self) {
        while self.places.front().is_some_and(|place| place.readers == 0) {
            self.places.pop_front();
            self.first += 1;
            shrink(&mut self.places);
        }
    }
}
