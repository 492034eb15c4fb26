//! What a client makes its connection hold, for a server that limits all connections together.

use super::Server;
use super::transactions::Claim;
use crate::connection::{Connection, State, Timer};

/// The wait for the rest of a frame. A server awaits no ERROR, so that timer is free.
pub(super) const FRAME_TIMER: Timer = Timer::Error;

impl Connection<Server> {
    /// The bytes that have arrived and are not parsed: an unfinished frame, or the frames behind a pause.
    #[inline]
    pub fn unparsed_input(&self) -> usize {
        self.link.decoder.unparsed().len()
    }

    /// The `content-length` of the frame whose body is arriving, if it has one.
    pub fn awaited_body(&self) -> Option<u64> {
        self.link.decoder.awaited_body()
    }

    /// Whether no more input will be taken, because of an EOF or a close. A pause may still hold frames back.
    #[inline]
    pub fn has_input_ended(&self) -> bool {
        self.link.has_input_ended()
    }

    /// About how many bytes the client makes this connection hold, in buffers, ids and transactions.
    ///
    /// It leaves out the bodies that are shared with the caller, and the record of each unsettled delivery.
    #[inline]
    pub fn memory(&self) -> usize {
        let in_flight = self.role.in_flight.as_ref();
        let transactions = in_flight.map_or(0, |open| open.transactions.memory() + open.claims * size_of::<Claim>());
        // A buffer that is being filled has doubled, and the system has yet to provide its untouched part.
        let (unparsed, allocated) = (self.unparsed_input(), self.link.decoder.allocated());
        let input = if unparsed > allocated / 4 { unparsed } else { allocated };
        input + self.link.outbox.held() + self.role.subscriptions.memory() + transactions
    }

    /// Gives spare buffers back now, and not only once traffic has paused.
    pub fn release_buffers(&mut self) {
        self.link.decoder.trim(true);
        self.link.outbox.trim(true);
    }

    /// Starts the wait for the rest of a frame over if more of it has come. No whole frame is left.
    #[inline]
    pub(super) fn watch_unfinished_frame(&mut self) {
        let (link, role) = (&mut self.link, &mut self.role);
        // A lone CR is half a heart-beat.
        if matches!(link.decoder.unparsed(), [] | [b'\r']) || link.state != State::Open {
            return link.timers.stop(FRAME_TIMER);
        }
        let received = link.bytes_received as u32;
        if core::mem::replace(&mut role.received_when_watched, received) != received || link.timers.is_off(FRAME_TIMER)
        {
            link.timers.start(FRAME_TIMER, role.settings.frame_timeout);
        }
    }
}
