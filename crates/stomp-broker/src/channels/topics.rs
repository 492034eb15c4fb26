//! Topics, whose consumers each get every message.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use super::consumer::{Consumer, ConsumerKey, Reader, Source};
use super::log::Log;
use super::{Channels, Obstacle};
use crate::memory::Charge;
use crate::patterns::{PatternKey, inner_wildcards};
use crate::queue::{Entry, Queue, Reach};

/// The topics that get one message.
pub(crate) type Topics = SmallVec<[usize; 4]>;

pub(super) struct Topic {
    pub(super) name: Arc<str>,
    pub(super) log: Log,
    pub(super) consumers: SmallVec<[ConsumerKey; 1]>,
    /// With the charge for its wildcards.
    pattern: Option<(PatternKey, Charge)>,
    /// No user's queue before this name has messages waiting for it. `None` if none has.
    pub(super) first_backlog: Option<Arc<str>>,
    /// The consumers whose client needs a turn before the topic may bring more. A turn never waits
    /// for the client itself.
    lagging: usize,
    /// For the log's own memory.
    charge: Charge,
}

/// What a subscription to a topic listens to.
pub(crate) struct Listening<'a> {
    pub(crate) name: &'a str,
    /// The name as a home and a pattern, if it is one.
    pub(crate) pattern: Option<(&'a str, &'a str)>,
    /// Whether it stands for a user's queues.
    pub(crate) is_queue: bool,
}

impl<'a> Listening<'a> {
    pub(crate) fn to(name: &'a str) -> Self {
        Self { name, pattern: None, is_queue: false }
    }
}

impl Channels {
    /// A topic exists only while it has a subscription.
    pub(crate) fn find_topic(&self, name: &str) -> Option<usize> {
        self.topic_keys.get(name).copied()
    }

    /// The topic of this very name, and the patterns that match it.
    pub(crate) fn topics_for(&self, name: &str) -> Topics {
        let exact = self.find_topic(name).filter(|&topic| self.topics[topic].pattern.is_none());
        exact.into_iter().chain(self.patterns.matches(name)).collect()
    }

    /// The name to keep with a message, which it shares with its topic if it can.
    pub(crate) fn shared_name(&self, name: &str, topics: &[usize]) -> Arc<str> {
        let first = topics.first().map(|&topic| &self.topics[topic].name);
        first.filter(|first| ***first == *name).map_or_else(|| name.into(), Arc::clone)
    }

    pub(crate) fn readers_of(&self, topics: &[usize]) -> impl Iterator<Item = ConsumerKey> {
        topics.iter().flat_map(|&topic| &self.topics[topic].consumers).copied()
    }

    /// The topic of a subscription that is open, unless it is a queue's.
    pub(crate) fn topic_of(&self, key: ConsumerKey) -> Option<usize> {
        match &self.consumers.get(key)?.source {
            Source::Topic(reader) => Some(reader.topic),
            Source::Queue(_) => None,
        }
    }

    pub(crate) fn is_lagging(&self, topic: usize) -> bool {
        self.topics[topic].lagging != 0
    }

    /// If none does, a publisher need not look its topics up to know that.
    pub(crate) fn does_any_topic_lag(&self) -> bool {
        self.laggards != 0
    }

    pub(crate) fn audience(&self, topic: usize) -> usize {
        self.topics[topic].consumers.len()
    }

    /// Takes time for each message and for each subscription, but not for each pair of them: one
    /// message is dealt at once, and several are left for each client to take in its own turn.
    pub(crate) fn publish(&mut self, key: usize, entries: impl IntoIterator<Item = Entry>) {
        let (log, mut last_id) = (&mut self.topics[key].log, 0);
        let start = log.end();
        for entry in entries {
            last_id = entry.id;
            log.push(entry);
        }
        let (bytes, is_single, mut suspects) = (log.bytes_from(start), log.end() == start + 1, Vec::new());
        for position in 0..self.topics[key].consumers.len() {
            let next = self.topics[key].consumers[position];
            let consumer = &mut self.consumers[next];
            let (client, reader) = (consumer.client, consumer.reader());
            let has_backlog = reader.cursor != start || !reader.returned.is_empty();
            if self.count_for(next, bytes, last_id) && has_backlog {
                suspects.push(client);
            }
            if is_single {
                self.feed(next);
            } else {
                self.sessions.all[client].miss(next, &mut self.consumers[next]);
                self.sessions.all[client].needs_turn = true;
            }
            self.sessions.wake(client);
        }
        self.recharge(key);
        suspects.sort_unstable();
        suspects.dedup();
        suspects.into_iter().for_each(|client| self.check_behind(client, bytes));
    }

    /// Gives a message to one of a topic's consumers, in its place among the topic's own.
    pub(crate) fn hand_to(&mut self, key: ConsumerKey, entry: Entry) {
        let (client, bytes) = (self.consumers[key].client, entry.message.size);
        let may_be_too_slow = self.count_for(key, bytes, entry.id);
        self.consumers[key].reader().returned.insert(entry);
        self.feed(key);
        self.sessions.wake(client);
        if may_be_too_slow && !self.consumers[key].reader().returned.is_empty() {
            self.check_behind(client, bytes);
        }
    }

    /// Counts messages that are kept for a consumer, and says whether its client may be too far behind.
    fn count_for(&mut self, key: ConsumerKey, bytes: usize, last_id: u64) -> bool {
        let consumer = &mut self.consumers[key];
        let (session, reader) = (&mut self.sessions.all[consumer.client], consumer.reader());
        if session.add_topic_bytes(bytes, last_id, self.now) && !mem::replace(&mut reader.is_lagging, true) {
            self.topics[reader.topic].lagging += 1;
            self.laggards += 1;
            session.laggards.push(key);
            session.needs_turn = true;
        }
        session.behind >= self.memory.queue_limit + bytes
    }

    fn check_behind(&mut self, client: usize, newest_bytes: usize) {
        let (behind, limit) = (self.count_behind(client), self.memory.queue_limit);
        if behind >= limit + newest_bytes {
            self.too_slow.push(client);
        }
        // The margin keeps a client that stays just under the limit from being counted for each message.
        self.sessions.all[client].behind = behind.min(limit - limit / 16);
    }

    /// The sizes of the topic messages that are kept for a client, each once, however many subscriptions get it.
    fn count_behind(&self, client: usize) -> usize {
        let session = &self.sessions.all[client];
        let reader_of = |key| match &self.consumers.get(key)?.source {
            Source::Topic(reader) => Some(reader),
            Source::Queue(_) => None,
        };
        let readers = || session.subscriptions.values().filter_map(|&(key, _)| reader_of(key));
        let mut rearmost = HashMap::new();
        for reader in readers() {
            let cursor = rearmost.entry(reader.topic).or_insert(reader.cursor);
            *cursor = reader.cursor.min(*cursor);
        }
        let dealt = session.deliveries.iter().filter(|(_, delivery)| delivery.queue.is_none());
        let dealt = dealt.filter_map(|(_, delivery)| Some((reader_of(delivery.consumer)?.topic, &delivery.entry)));
        let returned = readers().flat_map(|reader| reader.returned.iter().map(|entry| (reader.topic, entry)));
        let taken_by_all: HashMap<_, _> = dealt
            .chain(returned)
            .filter(|(topic, entry)| {
                let next = self.topics[*topic].log.id_at(rearmost[topic]);
                entry.reach != Reach::Shared || next.is_none_or(|next| entry.id < next)
            })
            .map(|(_, entry)| (entry.id, entry.message.size))
            .collect();
        let waiting = rearmost.iter().map(|(&topic, &cursor)| self.topics[topic].log.bytes_from(cursor));
        waiting.chain(taken_by_all.into_values()).sum()
    }

    /// Notes that a client has had its turn, so that its topics may bring more.
    pub(crate) fn catch_up(&mut self, client: usize) {
        for key in self.sessions.all[client].take_laggards() {
            if let Some(reader) = self.consumers.get_mut(key).map(Consumer::reader) {
                reader.is_lagging = false;
                let topic = reader.topic;
                self.end_lag(topic);
            }
        }
    }

    fn end_lag(&mut self, topic: usize) {
        self.topics[topic].lagging -= 1;
        self.laggards -= 1;
        if self.topics[topic].lagging == 0 {
            self.cleared.push(Obstacle::Lag(topic));
            self.has_caught_up = true;
        }
    }

    pub(super) fn offer_topic(&mut self, key: ConsumerKey) {
        let (client, topic) = (self.consumers[key].client, self.consumers[key].reader().topic);
        self.feed(key);
        self.borrow(key);
        self.recharge(topic);
        self.sessions.wake(client);
    }

    /// Deals a consumer its messages, as far as it and its client have room, and drops those that have expired.
    fn feed(&mut self, key: ConsumerKey) {
        loop {
            let consumer = &mut self.consumers[key];
            let (session, reader) = (&mut self.sessions.all[consumer.client], consumer.reader());
            let log = &mut self.topics[reader.topic].log;
            let expired = reader.returned.pop_expired(self.now);
            let is_next_expired = expired.is_none() && log.has_expired_at(reader.cursor, self.now);
            if let Some(entry) = expired.or_else(|| is_next_expired.then(|| log.take(&mut reader.cursor))) {
                session.topic_bytes -= entry.message.size;
                self.end_loan(&entry);
                continue;
            }
            if reader.cursor == log.end() && reader.returned.is_empty() || consumer.credit == 0 {
                return;
            }
            if !session.has_room_for(consumer, self.memory.queue_limit) {
                return session.miss(key, consumer);
            }
            let reader = consumer.reader();
            let is_own_next = !reader.returned.is_empty()
                && log.id_at(reader.cursor).is_none_or(|next| reader.returned.next_id() < Some(next));
            let entry = if is_own_next { reader.returned.pop() } else { None };
            let entry = entry.unwrap_or_else(|| log.take(&mut reader.cursor));
            let size = entry.message.size;
            if session.deal(key, consumer, None, entry) {
                consumer.reader().unsettled += 1;
            } else {
                session.topic_bytes -= size;
                session.topics_moved_at = self.now;
                session.copies.add(&mut consumer.reader().copies);
            }
        }
    }

    fn recharge(&mut self, topic: usize) {
        let Topic { log, charge, .. } = &mut self.topics[topic];
        charge.set(log.allocated());
    }

    /// The caller lists the new consumer in the topic.
    pub(super) fn join_topic(&mut self, client: usize, listening: &Listening<'_>) -> Reader {
        let topic = self.find_topic(listening.name).unwrap_or_else(|| {
            let (name, charge) = (Arc::<str>::from(listening.name), self.memory.topics.charge(0));
            let key = self.topics.vacant_key();
            let pattern = listening.pattern.map(|(home, pattern)| {
                let wildcards = self.sessions.all[client].account.wildcards.charge(inner_wildcards(pattern));
                (self.patterns.insert(home, pattern, key), wildcards)
            });
            let (log, consumers, first_backlog, lagging) = Default::default();
            self.topic_keys.insert(name.clone(), key);
            self.topics.insert(Topic { name, log, consumers, pattern, first_backlog, lagging, charge })
        });
        let Topic { log, consumers, .. } = &mut self.topics[topic];
        let (position, cursor) = (consumers.len(), log.join());
        Reader {
            topic,
            position,
            cursor,
            returned: Queue::default(),
            unsettled: 0,
            copies: Default::default(),
            is_lagging: false,
        }
    }

    pub(super) fn leave_topic(&mut self, client: usize, mut reader: Reader) {
        if reader.is_lagging {
            self.end_lag(reader.topic);
        }
        let topic = &mut self.topics[reader.topic];
        self.sessions.all[client].topic_bytes -= topic.log.bytes_from(reader.cursor) + reader.returned.bytes();
        topic.log.leave(reader.cursor);
        topic.charge.set(topic.log.allocated());
        topic.consumers.swap_remove(reader.position);
        if let Some(&moved) = topic.consumers.get(reader.position) {
            self.consumers[moved].reader().position = reader.position;
        } else if topic.consumers.is_empty() {
            let Topic { name, pattern, .. } = self.topics.remove(reader.topic);
            self.topic_keys.remove(&name);
            pattern.into_iter().for_each(|(pattern, _)| self.patterns.remove(pattern));
        }
        let copies = std::iter::from_fn(|| reader.returned.pop());
        let queues: BTreeSet<usize> = copies.filter_map(|copy| self.take_back(copy)).collect();
        queues.into_iter().for_each(|queue| self.dispatch(queue));
    }

    pub(super) fn purge_topic(&mut self, key: usize) -> usize {
        let mut count = 0;
        for next in self.topics[key].consumers.clone() {
            let (consumer, log) = (&mut self.consumers[next], &mut self.topics[key].log);
            let (session, reader) = (&mut self.sessions.all[consumer.client], consumer.reader());
            let returned = mem::take(&mut reader.returned);
            count += (log.end() - reader.cursor) as usize + returned.len();
            session.topic_bytes -= log.bytes_from(reader.cursor) + returned.bytes();
            let end = log.join();
            log.leave(mem::replace(&mut reader.cursor, end));
            returned.iter().for_each(|copy| self.end_loan(copy));
        }
        self.recharge(key);
        count
    }
}
