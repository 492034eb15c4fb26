//! What the destinations hold, for the host.

use super::Channels;
use super::consumer::Source;

/// What a queue or a topic holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DestinationStats {
    /// The destination.
    pub name: String,
    /// The messages that no subscription has been dealt. A topic counts one for each subscription that is to get it.
    pub waiting: usize,
    /// The memory that the waiting messages take.
    pub waiting_bytes: usize,
    /// The messages that were dealt to a subscription and may yet come back.
    pub unacked: usize,
    /// The subscriptions.
    pub subscribers: usize,
}

impl Channels {
    pub(crate) fn stats(&self, name: &str) -> DestinationStats {
        let mut stats = DestinationStats { name: name.into(), ..DestinationStats::default() };
        if let Some(queue) = self.find_queue(name).map(|key| &self.queues[key]) {
            (stats.waiting, stats.waiting_bytes) = (queue.messages.len(), queue.messages.bytes());
            (stats.unacked, stats.subscribers) = (queue.unsettled, queue.subscriptions);
        } else if let Some(topic) = self.find_topic(name).map(|key| &self.topics[key]) {
            (stats.waiting_bytes, stats.subscribers) = (topic.log.bytes(), topic.consumers.len());
            for &key in &topic.consumers {
                if let Source::Topic(reader) = &self.consumers[key].source {
                    stats.waiting += (topic.log.end() - reader.cursor) as usize + reader.returned.len();
                    stats.unacked += reader.unsettled;
                }
            }
        }
        stats
    }

    /// By name. Reply queues are left out, since they have no name outside their connection.
    pub(crate) fn all_stats(&self) -> Vec<DestinationStats> {
        let names = self.queue_keys.keys().chain(self.topic_keys.keys()).filter(|name| name.starts_with('/'));
        let mut all: Vec<_> = names.map(|name| self.stats(name)).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    pub(crate) fn purge(&mut self, name: &str) -> usize {
        match (self.find_queue(name), self.find_topic(name)) {
            (Some(queue), _) => self.purge_queue(queue),
            (_, Some(topic)) => self.purge_topic(topic),
            (None, None) => 0,
        }
    }
}
