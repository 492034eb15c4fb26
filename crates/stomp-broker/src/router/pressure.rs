//! What happens when there is no room: a queue's producers wait, and a topic's slow subscribers go.

use std::mem;

use stomp_proto::Timestamp;
use stomp_proto::server::{Event, Message};

use super::Router;
use crate::destination::name_in;
use crate::session::Answer;

/// How long a producer waits for room. It has to end: the queue may have no consumer, or the acks
/// that would make room may be stuck behind the very frame that waits.
const PATIENCE_MS: u64 = 10_000;
/// All messages together may take the room of this many queues.
const QUEUES_IN_MEMORY: usize = 8;
/// Topics that hold the room of this many queues are to blame when the memory is full.
const QUEUES_FOR_TOPICS: usize = 2;

#[derive(Default)]
pub(super) struct Pressure {
    /// The clients with a parked frame, longest wait first.
    waiting: Vec<usize>,
    was_memory_full: bool,
    /// The subscriber that was dropped to free memory, until it has closed and so given all of it back.
    evicted: Option<usize>,
    /// Counts the times that room was made.
    round: usize,
}

impl Pressure {
    pub(super) fn forget(&mut self, client: usize) {
        self.evicted.take_if(|evicted| *evicted == client);
    }
}

impl Router {
    /// Why this event cannot be applied yet.
    pub(super) fn obstacle(&self, client: usize, event: &Event) -> Option<String> {
        if self.memory() < self.limit && !self.channels.sessions.are_lagging() {
            return None;
        }
        let full_queue = |message: &Message| {
            let destination = name_in(message);
            self.channels.is_full(&destination).then(|| format!("{destination} is full"))
        };
        match event {
            Event::Send { .. } if self.is_memory_full() => Some("the broker's memory is full".into()),
            Event::Send { message, transaction: None, .. } => full_queue(message),
            Event::Commit { transaction, .. } => {
                self.channels.sessions.all[client].held(transaction).iter().find_map(|held| full_queue(&held.frame))
            }
            _ => None,
        }
    }

    pub(super) fn park(&mut self, client: usize, event: Event, now: Timestamp) {
        let deadline = Timestamp::from_millis(now.as_millis().saturating_add(PATIENCE_MS));
        self.session(client).parked = Some(Box::new((event, deadline)));
        self.pressure.waiting.push(client);
    }

    pub(super) fn unpark(&mut self, client: usize) -> Option<Event> {
        let (event, _) = *self.session(client).parked.take()?;
        self.pressure.waiting.retain(|&other| other != client);
        Some(event)
    }

    pub(super) fn give_up_waiting(&mut self, client: usize, now: Timestamp) {
        if self.deadline(client).is_some_and(|deadline| deadline <= now) {
            self.retry(client, true);
        }
    }

    /// Acts on the room that the last call has made or used up.
    pub(super) fn relieve(&mut self) {
        loop {
            self.evict_if_topics_fill_memory();
            let is_memory_full = self.is_memory_full();
            let has_freed_memory = mem::replace(&mut self.pressure.was_memory_full, is_memory_full) && !is_memory_full;
            if !(mem::take(&mut self.channels.has_made_room) || has_freed_memory) || self.pressure.waiting.is_empty() {
                return;
            }
            // The parked frames are applied here and now, or a producer that has not waited would take the room.
            let mut served = self.pressure.waiting.clone();
            served.retain(|&client| self.retry(client, false));
            // Whoever wakes first takes the rest of the room, so that is another one each time.
            self.pressure.round += 1;
            let first = self.pressure.round % served.len().max(1);
            served.rotate_left(first);
            served.into_iter().for_each(|client| self.channels.sessions.wake(client));
        }
    }

    /// Applies a parked frame if there is room, and says whether the client now has its answer.
    fn retry(&mut self, client: usize, is_last_try: bool) -> bool {
        let session = &self.channels.sessions.all[client];
        let obstacle = session.parked.as_ref().and_then(|parked| self.obstacle(client, &parked.0));
        if obstacle.is_some() && !is_last_try {
            return false;
        }
        let Some(event) = self.unpark(client) else { return false };
        let outcome = obstacle.map_or_else(|| self.apply(client, &event), Err);
        self.session(client).answer.get_or_insert(Answer { receipt: event.receipt(), outcome });
        true
    }

    fn is_memory_full(&self) -> bool {
        self.memory() >= self.limit.saturating_mul(QUEUES_IN_MEMORY)
    }

    /// Subscribers that are each within their limit can still fill the memory together, and would stall everyone.
    fn evict_if_topics_fill_memory(&mut self) {
        if self.is_memory_full()
            && self.channels.memory.topics.bytes() >= self.limit.saturating_mul(QUEUES_FOR_TOPICS)
            && self.pressure.evicted.is_none()
            && let Some((client, _)) = self.channels.sessions.all.iter().max_by_key(|(_, session)| session.topic_bytes)
        {
            self.pressure.evicted = Some(client);
            self.fail(client, "too slow; the furthest behind when the broker's memory was full".into());
        }
    }

    pub(super) fn drop_too_slow(&mut self) {
        while let Some(client) = self.channels.too_slow.pop() {
            self.fail(client, format!("too slow; over {} bytes behind on its topics", self.limit));
        }
    }

    fn fail(&mut self, client: usize, message: String) {
        self.stop(client);
        self.session(client).answer = Some(Answer { receipt: None, outcome: Err(message) });
        self.channels.sessions.wake(client);
    }
}
