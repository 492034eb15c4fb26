//! Subscriptions, and lines of them.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use slab::Slab;
use stomp_proto::SubscriptionId;

use super::log::Cursor;
use crate::queue::{Queue, shrink};
use crate::session::Share;

/// Names one consumer for good. Slots are used again, and serials are not.
#[derive(Clone, Copy)]
pub(crate) struct ConsumerKey {
    slot: usize,
    serial: u64,
}

/// A subscription, or the place where a client gets the replies that it has not subscribed to.
pub(crate) struct Consumer {
    serial: u64,
    pub(crate) client: usize,
    pub(crate) id: Option<SubscriptionId>,
    pub(super) source: Source,
    pub(crate) needs_ack: bool,
    pub(crate) omits_user: bool,
    /// How many more deliveries its prefetch allows.
    pub(crate) credit: usize,
    /// Whether it is in its client's line of those that were passed over.
    pub(crate) is_missed: bool,
}

pub(super) enum Source {
    Queue(usize),
    Topic(Reader),
}

/// A consumer's place in a topic.
pub(super) struct Reader {
    pub(super) topic: usize,
    /// Where it is in the topic's list.
    pub(super) position: usize,
    pub(super) cursor: Cursor,
    /// What it has nacked, and what was handed to it alone.
    pub(super) returned: Queue,
    pub(super) unsettled: usize,
    pub(super) copies: Share,
    /// Whether the topic's publishers wait for its client's turn.
    pub(super) is_lagging: bool,
}

impl Consumer {
    pub(super) fn reader(&mut self) -> &mut Reader {
        match &mut self.source {
            Source::Topic(reader) => reader,
            Source::Queue(_) => unreachable!("a topic lists only its own consumers"),
        }
    }
}

/// How a subscription takes its messages.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) needs_ack: bool,
    pub(crate) prefetch: usize,
    /// Whether it has spelled its destination as `/user/queue/NAME`, as its messages then have to.
    pub(crate) omits_user: bool,
}

#[derive(Default)]
pub(crate) struct Consumers {
    all: Slab<Consumer>,
    last_serial: u64,
}

impl Consumers {
    pub(super) fn add(
        &mut self,
        client: usize,
        id: Option<SubscriptionId>,
        source: Source,
        terms: Terms,
    ) -> ConsumerKey {
        self.last_serial += 1;
        let (serial, Terms { needs_ack, prefetch: credit, omits_user }) = (self.last_serial, terms);
        let slot =
            self.all.insert(Consumer { serial, client, id, source, needs_ack, omits_user, credit, is_missed: false });
        ConsumerKey { slot, serial }
    }

    pub(super) fn remove(&mut self, key: ConsumerKey) -> Consumer {
        self.all.remove(key.slot)
    }

    /// `None` once it has ended.
    pub(crate) fn get(&self, key: ConsumerKey) -> Option<&Consumer> {
        self.all.get(key.slot).filter(|consumer| consumer.serial == key.serial)
    }

    pub(super) fn get_mut(&mut self, key: ConsumerKey) -> Option<&mut Consumer> {
        self.all.get_mut(key.slot).filter(|consumer| consumer.serial == key.serial)
    }
}

impl Index<ConsumerKey> for Consumers {
    type Output = Consumer;

    fn index(&self, key: ConsumerKey) -> &Consumer {
        &self.all[key.slot]
    }
}

impl IndexMut<ConsumerKey> for Consumers {
    fn index_mut(&mut self, key: ConsumerKey) -> &mut Consumer {
        &mut self.all[key.slot]
    }
}

/// Consumers that take turns. One that ends stays in line until it comes up or the line is
/// tidied, since finding it would take a search.
#[derive(Default)]
pub(crate) struct Line(VecDeque<ConsumerKey>);

impl Line {
    pub(crate) fn push(&mut self, key: ConsumerKey) {
        self.0.push_back(key);
    }

    pub(super) fn pop(&mut self, consumers: &Consumers) -> Option<ConsumerKey> {
        std::iter::from_fn(|| self.0.pop_front()).find(|&key| consumers.get(key).is_some())
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Drops the consumers that have ended, once they outnumber the `open` ones that could be here.
    pub(super) fn tidy(&mut self, open: usize, consumers: &Consumers) {
        if self.0.len() > 2 * open {
            self.0.retain(|&key| consumers.get(key).is_some());
            shrink(&mut self.0);
        }
    }
}
