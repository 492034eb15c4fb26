//! What the destinations hold, for the host.

use std::collections::BTreeSet;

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
        for queue in self.queues_behind(name).map(|key| &self.queues[key]) {
            stats.waiting += queue.messages.len();
            stats.waiting_bytes += queue.messages.bytes();
            stats.unacked += queue.unsettled;
            stats.subscribers += queue.subscriptions;
        }
        if let Some(topic) = self.find_topic(name).map(|key| &self.topics[key]) {
            stats.waiting_bytes += topic.log.bytes();
            stats.subscribers += topic.consumers.len();
            for &key in &topic.consumers {
                if let Source::Topic(reader) = &self.consumers[key].source {
                    stats.waiting += (topic.log.end() - reader.cursor) as usize + reader.returned.len();
                    let copies = &self.sessions.all[self.consumers[key].client].copies;
                    stats.unacked += reader.unsettled + copies.pending_of(&reader.copies);
                }
            }
        }
        stats
    }

    /// By name. Reply queues are left out, since they have no name outside their connection.
    pub(crate) fn all_stats(&self) -> Vec<DestinationStats> {
        let names = self.queue_keys.keys().chain(self.topic_keys.keys()).chain(self.durables.topics());
        let names: BTreeSet<_> = names.filter(|name| name.starts_with('/')).collect();
        names.into_iter().map(|name| self.stats(name)).collect()
    }

    pub(crate) fn purge(&mut self, name: &str) -> usize {
        let queues = Vec::from_iter(self.queues_behind(name));
        let queued: usize = queues.into_iter().map(|queue| self.purge_queue(queue)).sum();
        queued + self.find_topic(name).map_or(0, |topic| self.purge_topic(topic))
    }

    /// A queue itself, or the backlogs of a topic's durable subscriptions.
    fn queues_behind(&self, name: &str) -> impl Iterator<Item = usize> {
        self.find_queue(name).into_iter().chain(self.durables.queues_of(name))
    }
}
