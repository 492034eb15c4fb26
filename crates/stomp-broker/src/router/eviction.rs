//! Which clients have to go. Topics and buffers cannot wait for room, since that would stall everyone.

use std::cmp::Reverse;

use stomp_proto::Timestamp;

use super::Router;
use crate::session::Session;

/// A client that has not logged in has no honest use for more.
const HANDSHAKE_BYTES: usize = 4 << 10;

impl Router {
    pub(super) fn drop_too_slow(&mut self) {
        while let Some((client, reason)) = self.channels.dismissed.pop() {
            if !self.session(client).is_ending {
                self.fail(client, reason);
            }
        }
        while let Some(client) = self.channels.too_slow.pop() {
            if !self.session(client).is_ending {
                let limit = self.channels.memory.queue_limit;
                self.fail(client, format!("too slow; over {limit} bytes behind on its topics"));
            }
        }
    }

    /// Clients that are each within their limits can still fill the memory together.
    pub(super) fn evict_if_memory_is_full(&mut self) {
        let (memory, now) = (&self.channels.memory, self.channels.now);
        // It is read once, since connections free messages without the router.
        let shortfall = memory.excess().saturating_sub(self.owed_bytes);
        if shortfall == 0 {
            return;
        }
        let blames_topics = memory.topics.bytes() >= memory.counted_buffers();
        let rank = |session: &Session| match blames_topics {
            // One that is closing has nothing more to lose.
            _ if session.is_ending => (true, (session.buffers.charge.bytes() + session.batch_bytes) as u64),
            true => {
                (false, weigh(session.bytes_behind() + session.outbox.copy_bytes(), Some(session.topics_moved_at), now))
            }
            false => {
                let bytes = session.buffers.charge.bytes() + session.bytes_without_turn();
                let is_stranger = session.user.is_none() && bytes > HANDSHAKE_BYTES;
                (is_stranger, if session.is_host() { 0 } else { weigh(bytes, session.buffers.stuck_since, now) })
            }
        };
        let open = self.channels.sessions.all.iter().filter(|(_, session)| session.owed_bytes == 0);
        let mut ranked: Vec<_> = open.map(|(client, session)| (Reverse(rank(session)), client)).collect();
        ranked.retain(|(Reverse((_, weight)), _)| *weight != 0);
        ranked.sort_unstable();
        // Making a little more room than is needed keeps the ranking rare.
        let (wanted, mut made) = (shortfall + memory.queue_limit / 16, 0);
        let message = match blames_topics {
            true => "too slow; the furthest behind when the broker's memory was full",
            false => "the broker's memory was full, and this connection held up the most of it",
        };
        for (_, client) in ranked {
            let (before, counted) = (self.channels.memory.topics.bytes(), self.channels.memory.counted_buffers());
            // It may have been refused for a reason of its own, and not been told yet.
            let refusal = self.session(client).answer.take().filter(|_| self.session(client).is_ending);
            self.fail(client, message.into());
            let session = self.session(client);
            session.answer = refusal.or(session.answer.take());
            // Its output may be the last to hold a large message.
            session.owed_bytes = 1 + session.buffers.charge.bytes().min(counted) + session.batch_bytes;
            let owed = session.owed_bytes;
            self.owed_bytes += owed;
            let memory = &self.channels.memory;
            made += owed + (before + counted).saturating_sub(memory.topics.bytes() + memory.counted_buffers());
            if made >= wanted {
                break;
            }
        }
    }

    /// When a client that may have vanished has to give back what it holds.
    pub(super) fn silence_deadline(&self, session: &Session) -> Option<Timestamp> {
        session.silent_since?.as_millis().checked_add(self.silence_limit_ms?).map(Timestamp::from_millis)
    }

    pub(super) fn drop_if_silent(&mut self, client: usize) {
        let session = &self.channels.sessions.all[client];
        if self.silence_deadline(session).is_some_and(|deadline| deadline <= self.channels.now) && !session.is_ending {
            self.session(client).silent_since = None;
            let seconds = self.silence_limit_ms.unwrap_or_default() / 1000;
            self.fail(client, format!("silent for {seconds} s with messages unacked or uncommitted; use heart-beats"));
        }
    }
}

/// Bytes that have stood still count for more, up to fifty times after five seconds. So a client that
/// is busy with one large message outlasts those that have stopped.
fn weigh(bytes: usize, still_since: Option<Timestamp>, now: Timestamp) -> u64 {
    let millis = still_since.map_or(0, |since| now.as_millis().saturating_sub(since.as_millis()));
    (bytes as u64).saturating_mul(1 + millis.min(5000) / 100)
}
