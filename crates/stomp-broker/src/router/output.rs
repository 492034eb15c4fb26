//! Gives a connection what was dealt to it or decided for it.

use std::mem;

use stomp_proto::{Connection, Server};

use super::Router;
use crate::session::{Batch, FULL_BATCH, SMALL_BATCH};

impl Router {
    pub(super) fn write_deliveries(&mut self, client: usize, connection: &mut Connection<Server>) -> bool {
        let Some(mut batch) = self.take_outbox(client) else { return false };
        let has_written = batch.write(connection);
        self.note_batch(client, &mut batch);
        has_written
    }

    pub(super) fn take_outbox(&mut self, client: usize) -> Option<Batch> {
        let (now, session) = (self.channels.now, self.session(client));
        (!session.outbox.is_empty() && !session.is_ending).then(|| Batch::new(mem::take(&mut session.outbox), now))
    }

    /// Records what has become of a batch.
    pub(super) fn note_batch(&mut self, client: usize, batch: &mut Batch) {
        let mut expired = Vec::new();
        for (tag, has_expired) in batch.done_tags() {
            if has_expired { expired.push(tag) } else { self.session(client).note_written(tag) }
        }
        // Before more can be dealt in the place of those that have expired.
        batch.put_back(&mut self.session(client).outbox);
        if batch.has_expired_any() {
            expired.into_iter().for_each(|tag| self.channels.consume(client, tag));
            // They may have been all that this turn had to write.
            self.session(client).needs_turn = true;
            self.channels.sessions.wake(client);
        }
    }

    /// Writes what was decided while the connection was not at hand, and says whether there was anything.
    pub(super) fn write_answer(&mut self, client: usize, connection: &mut Connection<Server>) -> bool {
        let Some(answer) = self.session(client).answer.take() else { return false };
        let session = self.session(client);
        let had_large_output = session.batch_bytes > 2 * FULL_BATCH && connection.queued_output() != 0;
        answer.write(connection);
        connection.set_paused(session.jobs.is_some());
        // An ERROR behind a large message would keep the memory that the client was evicted for.
        session.must_cut |=
            session.owed_bytes != 0 && (had_large_output || connection.queued_output() > SMALL_BATCH as u64);
        if session.must_cut {
            connection.close();
        }
        true
    }
}
