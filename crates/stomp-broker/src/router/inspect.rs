//! What the host can ask about the destinations, and do to them.

use super::Router;
use crate::DestinationStats;

impl Router {
    /// How many of a destination's messages have not been consumed: those that wait, and the
    /// [`unacked`](Self::unacked) ones. A topic counts a message once for each subscription.
    pub fn depth(&self, destination: &str) -> usize {
        let stats = self.channels.stats(destination);
        stats.waiting + stats.unacked
    }

    /// How many of a destination's messages were dealt to a subscription and may yet come back.
    pub fn unacked(&self, destination: &str) -> usize {
        self.channels.stats(destination).unacked
    }

    /// How many subscriptions a destination has.
    pub fn subscribers(&self, destination: &str) -> usize {
        self.channels.stats(destination).subscribers
    }

    /// The queues and topics that have a message or a subscription, by name.
    pub fn destinations(&self) -> Vec<DestinationStats> {
        self.channels.all_stats()
    }

    /// Drops a destination's waiting messages, and says how many. The unacked ones stay with their consumers.
    pub fn purge(&mut self, destination: &str) -> usize {
        let count = self.channels.purge(destination);
        self.relieve();
        count
    }

    /// The bytes that all messages take, with their headers and bookkeeping.
    pub fn memory(&self) -> usize {
        self.channels.memory.messages()
    }

    /// The bytes that the connections hold besides: frames that are arriving, buffers and subscriptions.
    pub fn connection_memory(&self) -> usize {
        self.channels.memory.large_frames.bytes() + self.channels.memory.buffers.bytes()
    }
}
