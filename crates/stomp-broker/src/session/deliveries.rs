//! A message's way from being dealt to a client until it is settled.

use std::mem;

use stomp_proto::Timestamp;

use super::{Dealt, Session};
use crate::channels::{Consumer, ConsumerKey};
use crate::queue::{Entry, Reach};

/// What is dealt to a client before its output has to drain. It is enough for a full write, and
/// leaves the rest of a queue to consumers that read faster.
pub(crate) const FULL_BATCH: usize = 128 << 10;
/// The same while many clients hold buffers.
pub(crate) const SMALL_BATCH: usize = 4 << 10;
/// An idle client keeps room for this many deliveries.
const IDLE_CAPACITY: usize = 32;
const MAX_UNACKED: usize = 8192;
/// What the connection and the lists of tags keep about a delivery.
const RECORD_SIZE: usize = 160;
/// A connection's output holds a copy of a smaller message, and so does not keep it alive.
const COPIED_SIZE: usize = 4 << 10;

pub(crate) struct Delivery {
    pub(crate) entry: Entry,
    pub(crate) consumer: ConsumerKey,
    /// `None` for a topic's.
    pub(crate) queue: Option<usize>,
    pub(crate) needs_ack: bool,
}

impl Session {
    pub(crate) fn is_batch_full(&self) -> bool {
        self.batch_bytes >= self.batch_limit
    }

    pub(crate) fn has_room_for(&self, consumer: &Consumer, limit: usize) -> bool {
        let has_most_unacked = self.unacked_bytes >= limit || self.unacked_count >= MAX_UNACKED;
        !(self.is_batch_full() || consumer.needs_ack && has_most_unacked)
    }

    /// Notes that a consumer is to be offered its messages in the client's next turn.
    pub(crate) fn miss(&mut self, key: ConsumerKey, consumer: &mut Consumer) {
        if !mem::replace(&mut consumer.is_missed, true) {
            self.missed.push(key);
        }
    }

    /// Says whether the delivery has a record, and so has to be settled. A topic's small message needs none if it
    /// gets no ack, since it ends with its subscription anyway.
    pub(crate) fn deal(&mut self, key: ConsumerKey, to: &mut Consumer, queue: Option<usize>, entry: Entry) -> bool {
        let (size, needs_ack) = (entry.message.size, to.needs_ack);
        self.batch_bytes += size;
        if needs_ack {
            self.unacked_count += 1;
            self.unacked_bytes += size;
            to.credit -= 1;
        }
        let has_record = needs_ack || queue.is_some() || entry.reach == Reach::Lent || size >= COPIED_SIZE;
        let record = || Delivery { entry: entry.clone(), consumer: key, queue, needs_ack };
        let tag = has_record.then(|| self.deliveries.insert(record()) as u64);
        self.outbox.push(Dealt { entry, to: to.id, omits_user: to.omits_user, tag });
        has_record
    }

    pub(crate) fn settle(&mut self, tag: u64, now: Timestamp) -> Delivery {
        let delivery = self.deliveries.remove(tag as usize);
        if delivery.needs_ack {
            self.unacked_count -= 1;
            self.unacked_bytes -= delivery.entry.message.size;
        }
        if delivery.queue.is_none() {
            self.topics_moved_at = now;
        }
        delivery
    }

    /// Notes that a delivery is in the connection's output.
    pub(crate) fn note_written(&mut self, tag: u64) {
        let delivery = &mut self.deliveries[tag as usize];
        delivery.entry.was_delivered = true;
        if !delivery.needs_ack {
            self.unsent.push(tag);
        }
    }

    /// Gives back the room that a burst took.
    pub(crate) fn trim(&mut self) {
        if self.deliveries.is_empty() && self.deliveries.capacity() > IDLE_CAPACITY {
            (self.deliveries, self.unsent) = Default::default();
        }
    }

    /// The memory of its subscriptions and of its deliveries' records.
    pub(crate) fn table_bytes(&self) -> usize {
        self.subscription_bytes + self.deliveries.capacity() * (size_of::<Delivery>() + RECORD_SIZE)
    }
}
