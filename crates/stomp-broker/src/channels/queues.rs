//! Queues, whose consumers take turns.

use std::sync::Arc;

use stomp_proto::Timestamp;

use super::consumer::{ConsumerKey, Line};
use super::{Channels, Obstacle};
use crate::destination::Destination;
use crate::memory::Charge;
use crate::queue::{Queue, Stored};

pub(super) struct SharedQueue {
    pub(super) name: Arc<str>,
    pub(super) messages: Queue,
    /// The consumers that may have room, whoever is next first. One that has none leaves the line
    /// until it has, so that it costs nothing meanwhile.
    pub(super) ready: Line,
    pub(super) subscriptions: usize,
    /// The deliveries that may yet come back.
    pub(super) unsettled: usize,
    pub(super) role: Role,
    /// Its place among the queues that hold messages that can expire.
    next_expiry: Option<Timestamp>,
    /// For the queue's own memory, while messages wait in it.
    charge: Charge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It has its name for as long as something needs it.
    Named,
    /// The same for a user's queue. It has no consumers of its own, and lends its messages to a topic's.
    Private,
    /// The backlog of a durable subscription, which stays when it is empty.
    Durable,
    /// What was such a backlog. It keeps nothing, and ends with its last consumer.
    Removed,
}

impl Channels {
    pub(crate) fn find_queue(&self, name: &str) -> Option<usize> {
        self.queue_keys.get(name).copied()
    }

    pub(crate) fn waiting_bytes(&self, queue: usize) -> usize {
        self.queues[queue].messages.bytes()
    }

    /// Whether it has a consumer and no backlog, so that a message is likely to pass straight through.
    pub(crate) fn is_flowing(&self, queue: usize) -> bool {
        self.queues[queue].subscriptions != 0 && self.queues[queue].messages.is_empty()
    }

    /// The same for a queue that need not be open.
    pub(crate) fn passes_through(&self, destination: &Destination<'_>) -> bool {
        match self.find_queue(&destination.name) {
            Some(queue) => self.is_flowing(queue),
            None => destination.is_private() && !self.topics_for(&destination.name).is_empty(),
        }
    }

    /// `store` is given the name to keep.
    pub(crate) fn enqueue(&mut self, destination: &Destination<'_>, store: impl FnOnce(Arc<str>) -> Stored) {
        let key =
            self.open_queue(&destination.name, if destination.is_private() { Role::Private } else { Role::Named });
        self.push_to_queue(key, store(self.queues[key].name.clone()));
    }

    pub(super) fn push_to_queue(&mut self, key: usize, message: Stored) {
        let entry = self.numbered(message);
        self.queues[key].messages.push(entry);
        self.dispatch(key);
    }

    pub(super) fn offer_queue(&mut self, queue: usize, consumer: ConsumerKey) {
        self.queues[queue].ready.push(consumer);
        self.dispatch(queue);
    }

    /// Deals messages out in turn, and forgets a queue that nothing needs any more.
    pub(super) fn dispatch(&mut self, key: usize) {
        let (queue, limit) = (&mut self.queues[key], self.memory.queue_limit);
        let (was_full, bytes) = (queue.messages.bytes() >= limit, queue.messages.bytes());
        while queue.messages.pop_expired(self.now).is_some() {}
        if queue.role == Role::Removed {
            queue.messages = Queue::default();
        }
        if queue.messages.bytes() < bytes {
            self.cleared.push(Obstacle::Storage);
        }
        if queue.role == Role::Private {
            self.lend(key);
        }
        let queue = &mut self.queues[key];
        while !queue.messages.is_empty()
            && let Some(next) = queue.ready.pop(&self.consumers)
        {
            let consumer = &mut self.consumers[next];
            let session = &mut self.sessions.all[consumer.client];
            if !session.has_room_for(consumer, limit) {
                session.miss(next, consumer);
                continue;
            }
            session.deal(next, consumer, Some(key), queue.messages.pop().expect("the queue is not empty"));
            queue.unsettled += 1;
            self.sessions.wake(consumer.client);
            if consumer.credit != 0 {
                queue.ready.push(next);
            }
        }
        // Twice the size, since the tables that hold a queue grow by doubling.
        let own = 2 * (size_of::<SharedQueue>() + size_of::<(Arc<str>, usize)>()) + queue.name.len();
        queue.charge.set(if queue.messages.is_empty() { 0 } else { own + queue.messages.allocated() });
        if was_full && queue.messages.bytes() < limit {
            self.cleared.push(Obstacle::FullQueue(key));
        }
        let next_expiry = queue.messages.next_expiry();
        if next_expiry != queue.next_expiry {
            if let Some(time) = std::mem::replace(&mut queue.next_expiry, next_expiry) {
                self.expiries.remove(&(time, key));
            }
            self.expiries.extend(next_expiry.map(|time| (time, key)));
        }
        let is_unused = queue.subscriptions == 0 && queue.unsettled == 0 && queue.messages.is_empty();
        if is_unused && queue.role != Role::Durable {
            let queue = self.queues.remove(key);
            if queue.role != Role::Removed {
                self.queue_keys.remove(&queue.name);
                self.private_queues.remove(&queue.name);
            }
        }
    }

    pub(super) fn purge_queue(&mut self, key: usize) -> usize {
        let count = std::mem::take(&mut self.queues[key].messages).len();
        self.cleared.extend([Obstacle::FullQueue(key), Obstacle::Storage]);
        self.dispatch(key);
        count
    }

    pub(super) fn open_queue(&mut self, name: &str, role: Role) -> usize {
        self.find_queue(name).unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            let key = self.add_queue(name.clone(), role);
            if role == Role::Private {
                self.private_queues.insert(name.clone());
            }
            self.queue_keys.insert(name, key);
            key
        })
    }

    pub(super) fn add_queue(&mut self, name: Arc<str>, role: Role) -> usize {
        let ((messages, ready, subscriptions, unsettled), charge) = (Default::default(), self.memory.queues.charge(0));
        self.queues.insert(SharedQueue {
            name,
            messages,
            ready,
            subscriptions,
            unsettled,
            role,
            next_expiry: None,
            charge,
        })
    }
}
