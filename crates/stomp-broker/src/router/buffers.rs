//! Counts what each connection holds.

use std::mem;

use stomp_proto::{Connection, Server};

use super::Router;
use crate::session::{FULL_BATCH, SMALL_BATCH};

/// What TLS or a WebSocket is taken to hold once it accepts no more.
const TRANSPORT_BUFFER: usize = 32 << 10;

impl Router {
    /// `is_stuck` says that the transport has left output waiting.
    pub(super) fn measure(&mut self, client: usize, connection: &mut Connection<Server>, is_stuck: bool) {
        let (now, memory) = (self.channels.now, &self.channels.memory);
        let (stats, unparsed) = (connection.stats(), connection.unparsed_input());
        if memory.are_buffers_scarce() || memory.are_large_frames_short(true) {
            connection.release_buffers();
        }
        let has_news = stats.bytes_received != self.session(client).buffers.seen.bytes_received;
        self.pace_large_frame(client, connection);

        let counted = self.channels.memory.counted_buffers();
        let session = self.session(client);
        let arriving = session.large_frame.as_ref().map_or(0, |frame| frame.charge.bytes());
        let transport = if is_stuck { TRANSPORT_BUFFER } else { 0 };
        session.buffers.charge.set(connection.memory().saturating_sub(arriving) + session.table_bytes() + transport);
        let seen = mem::replace(&mut session.buffers.seen, stats);
        let is_waiting = session.is_busy() || arriving != 0;
        let is_input_stuck = unparsed != 0 && stats.frames_received == seen.frames_received && !is_waiting;
        let is_output_stuck = connection.queued_output() != 0 && stats.bytes_sent == seen.bytes_sent;
        let since = session.buffers.stuck_since.unwrap_or(now);
        session.buffers.stuck_since = (is_input_stuck || is_output_stuck).then_some(since);

        let is_awaited = (session.unacked_count != 0 || session.transactions.bytes() != 0) && !session.is_host();
        session.silent_since = is_awaited.then(|| session.silent_since.filter(|_| !has_news).unwrap_or(now));

        if session.owed_bytes != 0 && !session.must_cut {
            let owed = 1 + session.buffers.charge.bytes().min(counted);
            let before = mem::replace(&mut session.owed_bytes, owed);
            self.owed_bytes = self.owed_bytes - before + owed;
        }
    }

    pub(super) fn batch_limit(&self) -> usize {
        if self.channels.memory.are_buffers_scarce() { SMALL_BATCH } else { FULL_BATCH }
    }
}
