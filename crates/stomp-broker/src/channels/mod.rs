//! Which subscription gets which message.

mod census;
mod consumer;
mod durables;
mod loans;
mod log;
mod queues;
mod topics;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use slab::Slab;
use stomp_proto::{SubscriptionId, Timestamp};

pub use self::census::DestinationStats;
use self::consumer::Source;
pub(crate) use self::consumer::{Consumer, ConsumerKey, Consumers, Line, Terms};
pub(crate) use self::durables::DurableName;
use self::durables::Durables;
use self::loans::Loan;
use self::queues::{Role, SharedQueue};
use self::topics::Topic;
pub(crate) use self::topics::{Listening, Topics};
use crate::memory::Memory;
use crate::patterns::{NODE_SIZE, Patterns, literal_start};
use crate::queue::{Entry, Stored};
use crate::session::Sessions;

/// What a subscription takes in the broker's tables, which grow by doubling.
const SUBSCRIPTION_SIZE: usize = 2 * size_of::<Consumer>() + 96;
/// The same for a destination that it may be alone in keeping open.
const DESTINATION_SIZE: usize = 2 * size_of::<Topic>() + 256;

/// What a SEND or COMMIT can have to wait for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// A subscriber of this topic has yet to have its turn on the CPU.
    Lag(usize),
    FullQueue(usize),
    /// Queues as a whole are full, or the sender's share of them is.
    Storage,
}

pub(crate) struct Channels {
    pub(crate) sessions: Sessions,
    pub(crate) consumers: Consumers,
    pub(crate) memory: Memory,
    /// The latest time that the router was told.
    pub(crate) now: Timestamp,
    /// The obstacles that may have gone.
    pub(crate) cleared: Vec<Obstacle>,
    /// The clients that are too far behind on their topics, and have to go.
    pub(crate) too_slow: Vec<usize>,
    /// The clients that have to go because their durable subscription has stopped, and why.
    pub(crate) dismissed: Vec<(usize, String)>,
    durables: Durables,
    /// The queues that hold messages that can expire, by the earliest of them.
    expiries: BTreeSet<(Timestamp, usize)>,
    queues: Slab<SharedQueue>,
    queue_keys: HashMap<Arc<str>, usize>,
    topics: Slab<Topic>,
    topic_keys: HashMap<Arc<str>, usize>,
    /// The topics whose names are patterns.
    patterns: Patterns,
    /// The names of the users' queues in which messages wait.
    private_queues: BTreeSet<Arc<str>>,
    /// By the id of the message.
    loans: HashMap<u64, Loan>,
    /// The consumers that any topic waits for.
    laggards: usize,
    /// A topic has stopped lagging since the host last asked.
    pub(crate) has_caught_up: bool,
    last_id: u64,
}

impl Channels {
    pub(crate) fn new(queue_limit: usize) -> Self {
        Self {
            sessions: Sessions::default(),
            consumers: Consumers::default(),
            memory: Memory::new(queue_limit),
            now: Timestamp::default(),
            cleared: Vec::new(),
            too_slow: Vec::new(),
            dismissed: Vec::new(),
            durables: Durables::default(),
            expiries: BTreeSet::new(),
            queues: Slab::new(),
            queue_keys: HashMap::new(),
            topics: Slab::new(),
            topic_keys: HashMap::new(),
            patterns: Patterns::default(),
            private_queues: BTreeSet::new(),
            loans: HashMap::new(),
            laggards: 0,
            has_caught_up: false,
            last_id: 0,
        }
    }

    /// Moves the time on, and drops the queues' messages that have expired by then.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        while let Some(&(_, queue)) = self.expiries.first().filter(|(time, _)| *time <= self.now) {
            self.dispatch(queue);
        }
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        self.expiries.first().map(|&(time, _)| time)
    }

    pub(crate) fn subscribe_to_queue(&mut self, name: &str, client: usize, id: SubscriptionId, terms: Terms) {
        let queue = self.open_queue(name, Role::Named);
        self.join_queue(queue, client, id, terms);
    }

    fn join_queue(&mut self, queue: usize, client: usize, id: SubscriptionId, terms: Terms) -> ConsumerKey {
        self.queues[queue].subscriptions += 1;
        let size = subscription_size(&self.queues[queue].name, self.queues[queue].subscriptions == 1);
        let key = self.consumers.add(client, Some(id), Source::Queue(queue), terms);
        self.sessions.all[client].add_subscription(Some(id), key, size);
        self.offer_queue(queue, key);
        self.cleared.push(Obstacle::Storage);
        key
    }

    /// Returns the topic.
    pub(crate) fn subscribe_to_topic(
        &mut self,
        listening: Listening<'_>,
        client: usize,
        id: Option<SubscriptionId>,
        terms: Terms,
    ) -> usize {
        let (name, reader) = (listening.name, self.join_topic(client, &listening));
        let (topic, is_first) = (reader.topic, reader.position == 0);
        let key = self.consumers.add(client, id, Source::Topic(reader), terms);
        self.topics[topic].consumers.push(key);
        let nodes = if listening.pattern.is_some() { name.len() * NODE_SIZE } else { 0 };
        self.sessions.all[client].add_subscription(id, key, subscription_size(name, is_first) + nodes);
        if listening.is_queue {
            self.topics[topic].first_backlog = Some(literal_start(name).into());
            self.offer_topic(key);
            self.note_cleared(Obstacle::Storage);
        }
        topic
    }

    /// The subscription's deliveries stay until they are consumed or requeued.
    pub(crate) fn unsubscribe(&mut self, client: usize, id: Option<SubscriptionId>) {
        let session = &mut self.sessions.all[client];
        let Some(key) = session.remove_subscription(id) else { return };
        let source = self.consumers.remove(key).source;
        session.missed.tidy(session.subscriptions.len(), &self.consumers);
        match source {
            Source::Topic(reader) => self.leave_topic(client, reader),
            Source::Queue(key) => {
                let queue = &mut self.queues[key];
                queue.subscriptions -= 1;
                queue.ready.tidy(queue.subscriptions, &self.consumers);
                self.dispatch(key);
            }
        }
    }

    /// Ends a delivery for good.
    pub(crate) fn consume(&mut self, client: usize, tag: u64) {
        match self.settle(client, tag, false) {
            Due::Queue(queue) => {
                self.dispatch(queue);
                self.note_cleared(Obstacle::Storage);
            }
            Due::Reader(key) => self.offer_topic(key),
            Due::Nothing => {}
        }
    }

    /// Puts deliveries back where they came from, all before any goes out again, to keep the order.
    pub(crate) fn requeue(&mut self, client: usize, tags: &[u64]) {
        let (mut queues, mut readers) = (BTreeSet::new(), Vec::new());
        for &tag in tags {
            match self.settle(client, tag, true) {
                Due::Queue(queue) => _ = queues.insert(queue),
                Due::Reader(key) => readers.push(key),
                Due::Nothing => {}
            }
        }
        queues.into_iter().for_each(|queue| self.dispatch(queue));
        readers.into_iter().for_each(|key| self.offer_topic(key));
    }

    /// Offers a client what it had no room for. Those served go to the back, so that none is starved.
    pub(crate) fn refill(&mut self, client: usize) {
        for _ in 0..self.sessions.all[client].missed.len() {
            let session = &mut self.sessions.all[client];
            if session.is_batch_full() {
                break;
            }
            let Some(key) = session.missed.pop(&self.consumers) else { break };
            self.consumers[key].is_missed = false;
            match self.consumers[key].source {
                Source::Queue(queue) => self.offer_queue(queue, key),
                Source::Topic(_) => self.offer_topic(key),
            }
        }
    }

    fn settle(&mut self, client: usize, tag: u64, comes_back: bool) -> Due {
        let session = &mut self.sessions.all[client];
        let delivery = session.settle(tag, self.now);
        let mut consumer = self.consumers.get_mut(delivery.consumer);
        let has_new_credit = consumer.as_mut().filter(|_| delivery.needs_ack).is_some_and(|consumer| {
            consumer.credit += 1;
            consumer.credit == 1
        });
        if let Some(key) = delivery.queue {
            let queue = &mut self.queues[key];
            queue.unsettled -= 1;
            if has_new_credit {
                queue.ready.push(delivery.consumer);
            }
            if comes_back {
                queue.messages.insert(delivery.entry);
            }
            return Due::Queue(key);
        }
        // A topic's copy ends with its subscription.
        if let Some(reader) = consumer.map(Consumer::reader) {
            reader.unsettled -= 1;
            if comes_back {
                reader.returned.insert(delivery.entry);
                return Due::Reader(delivery.consumer);
            }
        }
        session.topic_bytes -= delivery.entry.message.size;
        if comes_back {
            return self.take_back(delivery.entry).map_or(Due::Nothing, Due::Queue);
        }
        self.end_loan(&delivery.entry);
        if has_new_credit { Due::Reader(delivery.consumer) } else { Due::Nothing }
    }

    fn note_cleared(&mut self, obstacle: Obstacle) {
        if self.cleared.last() != Some(&obstacle) {
            self.cleared.push(obstacle);
        }
    }

    pub(crate) fn numbered(&mut self, message: Stored) -> Entry {
        self.last_id += 1;
        Entry::new(self.last_id, message)
    }
}

/// Where messages may be due once a delivery is settled.
enum Due {
    Queue(usize),
    Reader(ConsumerKey),
    Nothing,
}

/// Each pays for the name, since any of them may turn out to be the last.
fn subscription_size(name: &str, is_first: bool) -> usize {
    SUBSCRIPTION_SIZE + name.len() + if is_first { DESTINATION_SIZE } else { 0 }
}
