//! How a session ends, and how the next one is readied.

use core::time::Duration;

use crate::client::brokers::LastReceipt;
use crate::client::commands::write_ids;
use crate::client::outcomes::{Position, Purpose};
use crate::client::role::{Client, LastFrame};
use crate::client::tables::{Status, StreamPosition, Subscription};
use crate::codec::Payload;
use crate::connection::{Cause, Connection, State, Timer};
use crate::wire::Command;

impl Connection<Client> {
    /// Closes gracefully and for good: the connection ends in [`State::Stopped`].
    ///
    /// Open transactions count as aborted. DISCONNECT is queued once no receipt and no commit is
    /// open, and acks work until then. Keep driving the connection until it is finished.
    pub fn disconnect(&mut self) {
        match self.link.state {
            State::Open => {
                self.link.state = State::Draining;
                self.link.start_closing_step(self.link.close_timeout);
                self.abandon_open_transactions();
                self.disconnect_if_drained();
            }
            State::Closed => self.stop(),
            state if state.is_handshake() => self.end(Cause::Local),
            _ => {}
        }
        if let Some(lost) = &mut self.role.lost_framing {
            lost.is_final = true;
        }
        if let Some(reason) = &mut self.link.close_reason {
            reason.is_final = true;
        }
    }

    /// Gives up on a closed connection for good.
    pub(crate) fn stop(&mut self) {
        self.link.state = State::Stopped;
        self.suspend_subscriptions();
    }

    /// Whether there is no session now, but another may come.
    pub(crate) fn awaits_session(&self) -> bool {
        match self.link.state {
            State::Open | State::Stopped => false,
            State::Draining | State::Disconnecting => matches!(&self.role.lost_framing, Some(lost) if !lost.is_final),
            _ => !self.link.close_reason.as_ref().is_some_and(|reason| reason.is_final),
        }
    }

    /// A broker may drop the receipts that are still open at DISCONNECT, so they are waited for first.
    /// If none can be read any more, only the caller's answer to the unreadable message is.
    pub(crate) fn disconnect_if_drained(&mut self) {
        let is_drained = match &self.role.lost_framing {
            Some(lost) => self.role.acks.ledger.get(lost.token.entry).is_none(),
            None => !self.role.tracker.awaits_receipts(),
        };
        if self.link.state == State::Draining && is_drained && !self.probe_last_frame() {
            self.queue_disconnect();
        }
    }

    /// Has the last frame confirmed, if DISCONNECT would not show that. Says whether there is now a receipt to wait for.
    fn probe_last_frame(&mut self) -> bool {
        let (written, role) = (self.written(), &mut self.role);
        let may_drop_receipt = match role.profile.answers.last_receipt {
            LastReceipt::Sent => false,
            LastReceipt::MayBeDropped => true,
            LastReceipt::MayBeDroppedOverWebSocket => role.shared.one_frame_per_buffer,
        };
        if !may_drop_receipt || role.lost_framing.is_some() {
            return false;
        } else if role.tracker.is_last_confirmed(written) {
            role.last_frame = LastFrame::Confirmed;
            role.tracker.dismiss_error(self.link.timers.now());
            return false;
        } else if role.last_frame == LastFrame::Probe(written) || self.link.timers.is_off(Timer::Closing) {
            return false;
        }
        self.queue_probe(None, Purpose::Probe);
        self.role.last_frame = LastFrame::Probe(self.written());
        true
    }

    pub(super) fn queue_disconnect(&mut self) {
        let subscriptions = &self.role.subscriptions;
        for slot in subscriptions.table.slots(subscriptions.live).filter(|_| self.role.profile.acks.need_unsubscribe) {
            let Subscription { id, status, stream, .. } = &subscriptions.table[slot];
            // Only one that has had a message can have had an ack.
            if *status == Status::Accepted && *stream != StreamPosition::Unknown {
                self.link.write_own(Command::Unsubscribe, Payload::default(), &|writer| writer.standard("id", id));
            }
        }
        let receipt = self.role.lost_framing.is_none().then(|| self.role.tracker.next_serial());
        self.link.write_own(Command::Disconnect, Payload::default(), &|writer| write_ids(writer, None, receipt));
        self.link.stop_beating();
        self.link.timers.stop(Timer::Error);
        self.link.timers.stop(Timer::Progress);
        self.link.start_closing_step(self.link.close_timeout);
        (self.link.state, self.role.subscriptions.has_refused) = (State::Disconnecting, false);
        receipt.inspect(|_| self.role.tracker.await_disconnect(Position(self.link.outbox.written())));
    }

    /// Readies a closed connection for a new transport, and returns how long to wait before dialling.
    ///
    /// Call it once `Closed` was polled. In any state but [`State::Closed`] it returns `None` and
    /// changes nothing. It also returns `None`, and stops the connection, when the attempts that
    /// the settings allow are used up.
    ///
    /// Subscriptions are replayed once connected, and nothing else is sent again.
    pub fn reconnect(&mut self) -> Option<Duration> {
        if self.link.state != State::Closed {
            return None;
        }
        let Some(delay) = self.role.backoff.next_delay(self.link.timers.now(), &self.role.settings) else {
            self.stop();
            return None;
        };
        self.link.reopen();
        self.queue_connect();
        Some(delay.into())
    }
}
