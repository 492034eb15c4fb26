//! A message's way from being dealt to a client until it is settled.

use std::mem;

use stomp_proto::{Connection, Error, Options, Server, State, Timestamp};

use super::Session;
use crate::channels::{Consumer, ConsumerKey, Consumers};
use crate::destination::own_spelling;
use crate::queue::Entry;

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

    pub(crate) fn deal(&mut self, key: ConsumerKey, consumer: &mut Consumer, queue: Option<usize>, entry: Entry) {
        self.batch_bytes += entry.message.size;
        if consumer.needs_ack {
            self.unacked_count += 1;
            self.unacked_bytes += entry.message.size;
            consumer.credit -= 1;
        }
        let tag = self.deliveries.insert(Delivery { entry, consumer: key, queue, needs_ack: consumer.needs_ack });
        self.outbox.push_back(tag as u64);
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

    /// Gives the connection what was dealt, as far as it takes it, and says whether there was any.
    /// It stops at a message that has expired.
    pub(crate) fn write_deliveries(
        &mut self,
        consumers: &Consumers,
        connection: &mut Connection<Server>,
        now: Timestamp,
    ) -> bool {
        let waiting = self.outbox.len();
        while let Some(&tag) = self.outbox.front()
            && connection.state() == State::Open
        {
            let Delivery { entry, consumer, needs_ack, .. } = &mut self.deliveries[tag as usize];
            let Some(consumer) = consumers.get(*consumer).filter(|_| !entry.message.has_expired(now)) else { break };
            match write_delivery(connection, consumer, entry, tag) {
                Ok(()) => {}
                // The event for an ended subscription is yet to be handled.
                Err(error) if error.is_retryable() || error == Error::SubscriptionEnded => break,
                Err(error) => {
                    connection.fail(&error.to_string());
                    return true;
                }
            }
            entry.was_delivered = true;
            if !*needs_ack {
                self.unsent.push(tag);
            }
            self.outbox.pop_front();
        }
        self.outbox.len() < waiting
    }

    /// Takes the next delivery out of the outbox, if it has expired there.
    pub(crate) fn pop_expired(&mut self, now: Timestamp) -> Option<u64> {
        let tag = *self.outbox.front()?;
        self.deliveries[tag as usize].entry.message.has_expired(now).then(|| self.outbox.pop_front())?
    }

    /// Gives back the room that a burst took.
    pub(crate) fn trim(&mut self) {
        if self.deliveries.is_empty() && self.deliveries.capacity() > IDLE_CAPACITY {
            (self.deliveries, self.outbox, self.unsent) = Default::default();
        }
    }

    /// The memory of its subscriptions and of its deliveries' records.
    pub(crate) fn table_bytes(&self) -> usize {
        self.subscription_bytes + self.deliveries.capacity() * (size_of::<Delivery>() + RECORD_SIZE)
    }
}

fn write_delivery(connection: &mut Connection<Server>, to: &Consumer, entry: &Entry, tag: u64) -> Result<(), Error> {
    let options = Options::new().header("redelivered", if entry.was_delivered { "true" } else { "false" });
    let mut digits = itoa::Buffer::new();
    let (destination, content, id) = (&entry.message.destination, &entry.message.content, digits.format(entry.id));
    match &to.id {
        Some(subscription) if to.omits_user => {
            connection.deliver_prepared(subscription, &own_spelling(destination), id, content, tag, &options)
        }
        Some(subscription) => connection.deliver_prepared(subscription, destination, id, content, tag, &options),
        None => connection.deliver_reply(destination, id, content, tag, &options),
    }
}
