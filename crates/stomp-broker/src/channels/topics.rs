//! Topics, whose consumers each get every message.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use stomp_proto::Timestamp;

use super::consumer::{Consumer, ConsumerKey, Reader, Source};
use super::log::Log;
use super::{Channels, Obstacle};
use crate::memory::Charge;
use crate::queue::{Queue, Stored};
use crate::session::Session;

pub(super) struct Topic {
    pub(super) name: Arc<str>,
    pub(super) log: Log,
    pub(super) consumers: Vec<ConsumerKey>,
    /// The consumers whose client needs a turn before the topic may bring more. A turn never waits
    /// for the client itself.
    lagging: usize,
    /// For the log's own memory.
    charge: Charge,
}

impl Channels {
    /// A topic exists only while it has a subscription.
    pub(crate) fn find_topic(&self, name: &str) -> Option<usize> {
        self.topic_keys.get(name).copied()
    }

    pub(crate) fn topic_name(&self, topic: usize) -> Arc<str> {
        self.topics[topic].name.clone()
    }

    pub(crate) fn is_lagging(&self, topic: usize) -> bool {
        self.topics[topic].lagging != 0
    }

    pub(crate) fn audience(&self, topic: usize) -> usize {
        self.topics[topic].consumers.len()
    }

    /// Takes time for each message and for each subscription, but not for each pair of them: one
    /// message is dealt at once, and several are left for each client to take in its own turn.
    pub(crate) fn publish(&mut self, key: usize, messages: impl IntoIterator<Item = Stored>) {
        let start = self.topics[key].log.end();
        for message in messages {
            let entry = self.numbered(message);
            self.topics[key].log.push(entry);
        }
        let (Topic { log, consumers, lagging, charge, .. }, limit) = (&mut self.topics[key], self.memory.queue_limit);
        let (bytes, is_single) = (log.bytes_from(start), log.end() == start + 1);
        let mut suspects = Vec::new();
        for &next in &*consumers {
            let consumer = &mut self.consumers[next];
            let client = consumer.client;
            let (session, reader) = (&mut self.sessions.all[client], consumer.reader());
            let must_catch_up = session.add_topic_bytes(bytes, self.last_id, self.now);
            if session.behind >= limit + bytes && (reader.cursor != start || !reader.returned.is_empty()) {
                suspects.push(client);
            }
            if must_catch_up && !mem::replace(&mut reader.is_lagging, true) {
                *lagging += 1;
                session.laggards.push(next);
                session.needs_turn = true;
            }
            if is_single {
                feed(next, consumer, log, session, (limit, self.now));
            } else {
                session.miss(next, consumer);
                session.needs_turn = true;
            }
            self.sessions.wake(client);
        }
        charge.set(log.allocated());
        suspects.sort_unstable();
        suspects.dedup();
        for client in suspects {
            let behind = self.count_behind(client);
            if behind >= limit + bytes {
                self.too_slow.push(client);
            }
            // The margin keeps a client that stays just under the limit from being counted for each message.
            self.sessions.all[client].behind = behind.min(limit - limit / 16);
        }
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
            .filter(|(topic, entry)| self.topics[*topic].log.id_at(rearmost[topic]).is_none_or(|next| entry.id < next))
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
        if self.topics[topic].lagging == 0 {
            self.cleared.push(Obstacle::Lag(topic));
        }
    }

    pub(super) fn offer_topic(&mut self, key: ConsumerKey) {
        let consumer = &mut self.consumers[key];
        let (client, topic) = (consumer.client, &mut self.topics[consumer.reader().topic]);
        feed(key, consumer, &mut topic.log, &mut self.sessions.all[client], (self.memory.queue_limit, self.now));
        topic.charge.set(topic.log.allocated());
        self.sessions.wake(client);
    }

    /// The caller lists the new consumer in the topic.
    pub(super) fn join_topic(&mut self, name: &str) -> Reader {
        let topic = self.find_topic(name).unwrap_or_else(|| {
            let (name, charge) = (Arc::<str>::from(name), self.memory.topics.charge(0));
            let topic = Topic { name: name.clone(), log: Log::default(), consumers: Vec::new(), lagging: 0, charge };
            let key = self.topics.insert(topic);
            self.topic_keys.insert(name, key);
            key
        });
        let Topic { log, consumers, .. } = &mut self.topics[topic];
        let (position, cursor) = (consumers.len(), log.join());
        Reader { topic, position, cursor, returned: Queue::default(), unsettled: 0, is_lagging: false }
    }

    pub(super) fn leave_topic(&mut self, client: usize, reader: &Reader) {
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
            self.topic_keys.remove(&self.topics.remove(reader.topic).name);
        }
    }

    pub(super) fn purge_topic(&mut self, key: usize) -> usize {
        let (Topic { log, consumers, charge, .. }, mut count) = (&mut self.topics[key], 0);
        for &next in &*consumers {
            let consumer = &mut self.consumers[next];
            let (session, reader) = (&mut self.sessions.all[consumer.client], consumer.reader());
            let returned = mem::take(&mut reader.returned);
            count += (log.end() - reader.cursor) as usize + returned.len();
            session.topic_bytes -= log.bytes_from(reader.cursor) + returned.bytes();
            let end = log.join();
            log.leave(mem::replace(&mut reader.cursor, end));
        }
        charge.set(0);
        count
    }
}

/// Deals a consumer its messages, as far as it and its client have room.
fn feed(
    key: ConsumerKey,
    consumer: &mut Consumer,
    log: &mut Log,
    session: &mut Session,
    (limit, now): (usize, Timestamp),
) {
    loop {
        let reader = consumer.reader();
        while let Some(expired) = reader
            .returned
            .pop_expired(now)
            .or_else(|| log.has_expired_at(reader.cursor, now).then(|| log.take(&mut reader.cursor)))
        {
            session.topic_bytes -= expired.message.size;
        }
        if reader.cursor == log.end() && reader.returned.is_empty() || consumer.credit == 0 {
            return;
        }
        if !session.has_room_for(consumer, limit) {
            return session.miss(key, consumer);
        }
        let reader = consumer.reader();
        let entry = if reader.returned.is_empty() { None } else { reader.returned.pop() };
        let entry = entry.unwrap_or_else(|| log.take(&mut reader.cursor));
        reader.unsettled += 1;
        session.deal(key, consumer, None, entry);
    }
}
