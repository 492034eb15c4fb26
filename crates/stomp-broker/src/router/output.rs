//! Gives a connection what was dealt to it or decided for it.

use stomp_proto::{Connection, Server};

use super::Router;
use crate::session::{FULL_BATCH, SMALL_BATCH};

impl Router {
    pub(super) fn write_deliveries(&mut self, client: usize, connection: &mut Connection<Server>) -> bool {
        let (now, mut has_written) = (self.channels.now, false);
        loop {
            has_written |=
                self.channels.sessions.all[client].write_deliveries(&self.channels.consumers, connection, now);
            let Some(tag) = self.session(client).pop_expired(now) else { return has_written };
            self.channels.consume(client, tag);
            // Its batch may have been all that this turn had to write.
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
