//! Which subscription gets which message.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use slab::Slab;
use stomp_proto::{AckMode, SubscriptionId};

use crate::destination::{Destination, Kind, User};
use crate::memory::{Charge, Memory};
use crate::queue::{Entry, Queue, Stored};
use crate::session::{Sessions, Subscription};

/// A queue and the consumers that take turns at it. A `/queue/` has one for all its subscriptions,
/// and a topic has one for each.
struct Channel {
    destination: Arc<str>,
    /// The one client of a topic's channel.
    subscriber: Option<usize>,
    queue: Queue,
    /// The subscriptions that may have room, whoever is next first. One that has none leaves the
    /// line until it has, so that it costs nothing meanwhile.
    ready: VecDeque<(usize, SubscriptionId)>,
    subscriptions: usize,
    /// The deliveries that may yet come back.
    unsettled: usize,
    /// For the channel's own memory, while messages wait in it.
    charge: Charge,
}

impl Channel {
    /// Deals messages out in turn, and says whether the queue has stopped being full.
    fn dispatch(&mut self, sessions: &mut Sessions, limit: usize) -> bool {
        let was_full = self.queue.bytes() >= limit;
        while !self.queue.is_empty()
            && let Some((client, subscription)) = self.ready.pop_front()
        {
            let next = || self.queue.pop().expect("the queue is not empty");
            let Some(has_credit) = sessions.all[client].deal(subscription, limit, next) else { continue };
            self.unsettled += 1;
            sessions.wake(client);
            if has_credit {
                self.ready.push_back((client, subscription));
            }
        }
        // Twice the size, since the tables that hold a channel grow by doubling.
        let own = 2 * (size_of::<Self>() + size_of::<(Arc<str>, usize)>()) + self.destination.len();
        self.charge.set(if self.queue.is_empty() { 0 } else { own + self.queue.allocated() });
        was_full && self.queue.bytes() < limit
    }
}

/// What a destination holds.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) waiting: usize,
    pub(crate) unsettled: usize,
    pub(crate) subscriptions: usize,
}

#[derive(Default)]
pub(crate) struct Channels {
    pub(crate) sessions: Sessions,
    pub(crate) memory: Memory,
    /// Set when a destination stops being full.
    pub(crate) has_made_room: bool,
    /// The clients that a topic's message was not kept for, and which have to go.
    pub(crate) too_slow: Vec<usize>,
    all: Slab<Channel>,
    queues: HashMap<Arc<str>, usize>,
    topics: HashMap<Arc<str>, BTreeSet<usize>>,
    last_id: u64,
    limit: usize,
}

impl Channels {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// A topic is full only until its subscribers have had a turn, since a slow one must not hold up the others.
    pub(crate) fn is_full(&self, destination: &str) -> bool {
        self.sessions.are_lagging() && self.topics.contains_key(destination)
            || self.memory.queues.bytes() >= self.limit
                && self.queues.get(destination).is_some_and(|&key| self.all[key].queue.bytes() >= self.limit)
    }

    pub(crate) fn catch_up(&mut self, client: usize) {
        self.has_made_room |= self.sessions.catch_up(client);
    }

    pub(crate) fn counts(&self, destination: &str) -> Counts {
        let keys = self.queues.get(destination).into_iter().chain(self.topics.get(destination).into_iter().flatten());
        keys.map(|&key| &self.all[key]).fold(Counts::default(), |sum, channel| Counts {
            waiting: sum.waiting + channel.queue.len(),
            unsettled: sum.unsettled + channel.unsettled,
            subscriptions: sum.subscriptions + channel.subscriptions,
        })
    }

    /// The user of one of a topic's subscriptions.
    pub(crate) fn first_subscriber(&self, destination: &str) -> Option<&User> {
        let key = *self.topics.get(destination)?.first()?;
        Some(&self.sessions.all[self.all[key].subscriber?].user)
    }

    /// `store` is called only if someone is there to get the message.
    pub(crate) fn publish(&mut self, destination: &Destination<'_>, store: impl FnOnce(&Memory) -> Stored) {
        self.last_id += 1;
        let id = self.last_id;
        let entry = |message| Entry { id, message: Arc::new(message), was_delivered: false };
        if destination.kind == Kind::Queue {
            let key = self.open_queue(destination.name);
            self.all[key].queue.push(entry(store(&self.memory)));
            return self.dispatch(key);
        }
        let Some(keys) = self.topics.get(destination.name) else { return };
        let mut message = store(&self.memory);
        message.charge = self.memory.topics.charge(message.size());
        let entry = entry(message);
        for &key in keys {
            let channel = &mut self.all[key];
            let client = channel.subscriber.expect("a topic's channel has a subscriber");
            if self.sessions.all[client].topic_bytes >= self.limit && !channel.queue.is_empty() {
                self.too_slow.push(client);
                continue;
            }
            self.sessions.add_topic_bytes(client, entry.message.size());
            channel.queue.push(entry.clone());
            channel.dispatch(&mut self.sessions, self.limit);
        }
    }

    pub(crate) fn subscribe(
        &mut self,
        to: &Destination<'_>,
        client: usize,
        id: SubscriptionId,
        terms: (AckMode, usize),
    ) {
        let key = match to.kind {
            Kind::Queue => self.open_queue(to.name),
            Kind::Topic | Kind::Reply => {
                let (name, key) = self.open(to.name, Some(client));
                self.topics.entry(name).or_default().insert(key);
                key
            }
        };
        let (mode, credit) = terms;
        self.all[key].subscriptions += 1;
        self.sessions.all[client].subscriptions.insert(id, Subscription { channel: key, mode, credit });
        self.offer(key, client, id);
    }

    /// The subscription's deliveries stay until they are consumed or requeued.
    pub(crate) fn unsubscribe(&mut self, client: usize, id: SubscriptionId) {
        let session = &mut self.sessions.all[client];
        let Some(Subscription { channel: key, .. }) = session.subscriptions.remove(&id) else { return };
        session.missed.retain(|&other| other != id);
        let channel = &mut self.all[key];
        channel.ready.retain(|&(_, other)| other != id);
        channel.subscriptions -= 1;
        if channel.subscriber.is_some() {
            session.topic_bytes -= std::mem::take(&mut channel.queue).bytes();
            channel.charge.set(0);
            if self.topics.get_mut(&channel.destination).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.topics.remove(&channel.destination);
            }
        }
        self.close_if_unused(key);
    }

    /// Ends a delivery for good.
    pub(crate) fn consume(&mut self, client: usize, tag: u64) {
        let key = self.settle(client, tag, false);
        self.dispatch(key);
        self.close_if_unused(key);
    }

    /// Puts deliveries back where they came from, all before any goes out again, to keep the order.
    pub(crate) fn requeue(&mut self, client: usize, tags: &[u64]) {
        let keys: BTreeSet<usize> = tags.iter().map(|&tag| self.settle(client, tag, true)).collect();
        for key in keys {
            self.dispatch(key);
            self.close_if_unused(key);
        }
    }

    /// Offers a client what it had no room for. Those served go to the back, so that none is starved.
    pub(crate) fn refill(&mut self, client: usize) {
        for _ in 0..self.sessions.all[client].missed.len() {
            let session = &mut self.sessions.all[client];
            if session.is_batch_full() {
                break;
            }
            let Some(id) = session.missed.pop_front() else { break };
            let key = session.subscriptions[&id].channel;
            self.offer(key, client, id);
        }
    }

    /// Returns the delivery's channel.
    fn settle(&mut self, client: usize, tag: u64, comes_back: bool) -> usize {
        let session = &mut self.sessions.all[client];
        let (delivery, has_new_credit) = session.settle(tag);
        let channel = &mut self.all[delivery.channel];
        channel.unsettled -= 1;
        if has_new_credit {
            channel.ready.push_back((client, delivery.subscription));
        }
        let is_topic = channel.subscriber.is_some();
        // A topic's copy ends with its subscription.
        if comes_back && (!is_topic || channel.subscriptions != 0) {
            channel.queue.put_back(delivery.entry);
        } else if is_topic {
            session.topic_bytes -= delivery.entry.message.size();
        }
        delivery.channel
    }

    fn offer(&mut self, key: usize, client: usize, id: SubscriptionId) {
        self.all[key].ready.push_back((client, id));
        self.dispatch(key);
    }

    fn dispatch(&mut self, key: usize) {
        self.has_made_room |= self.all[key].dispatch(&mut self.sessions, self.limit);
    }

    fn open_queue(&mut self, destination: &str) -> usize {
        self.queues.get(destination).copied().unwrap_or_else(|| {
            let (name, key) = self.open(destination, None);
            self.queues.insert(name, key);
            key
        })
    }

    fn open(&mut self, destination: &str, subscriber: Option<usize>) -> (Arc<str>, usize) {
        let name = Arc::<str>::from(destination);
        let meter = if subscriber.is_some() { &self.memory.topics } else { &self.memory.queues };
        let channel = Channel {
            destination: name.clone(),
            subscriber,
            queue: Queue::default(),
            ready: VecDeque::new(),
            subscriptions: 0,
            unsettled: 0,
            charge: meter.charge(0),
        };
        (name, self.all.insert(channel))
    }

    fn close_if_unused(&mut self, key: usize) {
        let channel = &self.all[key];
        if channel.subscriptions == 0 && channel.unsettled == 0 && channel.queue.is_empty() {
            let channel = self.all.remove(key);
            if channel.subscriber.is_none() {
                self.queues.remove(&channel.destination);
            }
        }
    }
}
