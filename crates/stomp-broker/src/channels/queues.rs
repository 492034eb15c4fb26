//! Queues, whose consumers take turns.

use std::sync::Arc;

use super::consumer::{ConsumerKey, Line};
use super::{Channels, Obstacle};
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
    /// For the queue's own memory, while messages wait in it.
    charge: Charge,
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

    /// `store` is given the name to keep.
    pub(crate) fn enqueue(&mut self, name: &str, store: impl FnOnce(Arc<str>) -> Stored) {
        let key = self.open_queue(name);
        let entry = self.numbered(store(self.queues[key].name.clone()));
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
        let was_full = queue.messages.bytes() >= limit;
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
        if queue.subscriptions == 0 && queue.unsettled == 0 && queue.messages.is_empty() {
            self.queue_keys.remove(&self.queues.remove(key).name);
        }
    }

    pub(super) fn purge_queue(&mut self, key: usize) -> usize {
        let count = std::mem::take(&mut self.queues[key].messages).len();
        self.cleared.extend([Obstacle::FullQueue(key), Obstacle::Storage]);
        self.dispatch(key);
        count
    }

    pub(super) fn open_queue(&mut self, name: &str) -> usize {
        self.find_queue(name).unwrap_or_else(|| {
            let (name, charge) = (Arc::<str>::from(name), self.memory.queues.charge(0));
            let (messages, ready) = Default::default();
            let queue = SharedQueue { name: name.clone(), messages, ready, subscriptions: 0, unsettled: 0, charge };
            let key = self.queues.insert(queue);
            self.queue_keys.insert(name, key);
            key
        })
    }
}
