//! The client's part in the drive loop.

mod answers;
mod closing;
mod handshake;

use alloc::boxed::Box;

use bytes::Bytes;

use crate::client::events::Event;
use crate::client::role::{Client, LastFrame};
use crate::client::tables::Settings;
use crate::connection::{Cause, CloseReason, Connection, Role, Session, State, Timer, Timestamp, Violation};
use crate::wire::{Command, DecodeError};

impl Connection<Client> {
    #[inline(never)]
    fn on_other_frame(&mut self, len: usize) {
        let (frame, at) = (self.link.decoder.peek(len), self.moment());
        if frame.command() == Command::Receipt && !self.link.state.is_handshake() {
            let is_last = self.role.tracker.on_receipt(frame.get("receipt-id").unwrap_or_default().as_wire(), at);
            self.link.decoder.skip(len);
            return if is_last { self.end(Cause::Disconnected) } else { self.apply_verdicts() };
        }
        let frame = self.link.decoder.take(len);
        let handled = match frame.command() {
            _ if self.link.state.is_handshake() => self.on_handshake_frame(frame),
            Command::Error => return self.on_error(frame),
            command => Err(Violation::Unexpected(command).into()),
        };
        if let Err(cause) = handled {
            self.link.drop_input();
            self.end(cause);
        }
    }

    fn has_wait_to_start(&self) -> bool {
        self.role.tracker.has_wait_to_start(self.moment().sent) && self.link.state != State::Disconnecting
    }
}

impl Role for Client {
    type Event = Event;
}

impl Session for Client {
    type Settings = Settings;

    fn poll_event(connection: &mut Connection<Self>) -> Option<Event> {
        connection.next_event()
    }

    #[inline(always)]
    fn on_frame(connection: &mut Connection<Self>, len: usize) -> Option<Event> {
        if connection.link.decoder.peek(len).command() == Command::Message && !connection.link.state.is_handshake() {
            return Some(connection.on_message(len));
        }
        connection.on_other_frame(len);
        None
    }

    fn on_piece(connection: &mut Connection<Self>, bytes: Bytes, is_last: bool) {
        connection.role.message_in_pieces.take_if(|_| is_last);
        connection.events.push_back(Event::Chunk { bytes, is_last });
    }

    fn on_malformed(connection: &mut Connection<Self>, error: DecodeError) {
        connection.on_unreadable(error);
    }

    #[inline]
    fn on_parsed(connection: &mut Connection<Self>) {
        connection.hand_back_stragglers();
    }

    fn on_eof(connection: &mut Connection<Self>) {
        let error = connection.role.tracker.recent_error(connection.link.timers.now()).cloned();
        let cause = match (connection.link.state, error) {
            (State::Dialling | State::Connecting, _) => Cause::EofInHandshake,
            (State::Disconnecting, None) if connection.role.last_frame == LastFrame::Confirmed => Cause::Disconnected,
            (State::Disconnecting, None) => Cause::EofBeforeReceipt,
            (_, error) => Cause::Eof { error: error.map(Box::new) },
        };
        connection.end(cause);
    }

    fn on_tick(connection: &mut Connection<Self>) {
        if connection.has_wait_to_start() {
            let at = connection.moment();
            connection.role.tracker.start_waits(at.sent, at.now.after(connection.role.settings.receipt_timeout));
            connection.follow_first_deadline();
        }
        connection.role.arrival.tick(&mut connection.link);
    }

    #[inline]
    fn on_transmit(connection: &mut Connection<Self>, _was_full: bool) {
        if connection.link.state == State::Dialling {
            connection.link.state = State::Connecting;
            connection.link.timers.start(Timer::Handshake, connection.role.shared.handshake_timeout);
        }
    }

    fn on_timeout(connection: &mut Connection<Self>, timer: Timer) {
        let is_draining = connection.link.state == State::Draining;
        let receipt_timeout = connection.role.settings.receipt_timeout;
        let has_lost_framing = connection.role.lost_framing.is_some();
        match timer {
            Timer::Handshake => return connection.end(Cause::HandshakeTimeout),
            Timer::Silence => return connection.end(Cause::HeartBeatTimeout),
            Timer::Progress if connection.link.postpone_if_busy(timer, receipt_timeout) => return,
            Timer::Progress => connection.role.tracker.time_out(Some(connection.link.timers.now())),
            Timer::Error => connection.end_error_window(),
            Timer::Closing if is_draining && has_lost_framing => return connection.queue_disconnect(),
            // Some servers confirm nothing but DISCONNECT, so the close goes on without the others.
            Timer::Closing if is_draining => connection.role.tracker.time_out(None),
            Timer::Closing => return connection.end(Cause::CloseTimeout),
        }
        connection.apply_verdicts();
    }

    fn end(connection: &mut Connection<Self>, cause: Cause) {
        let (state, is_final) =
            (connection.link.state, connection.link.state != State::Open && !connection.awaits_session());
        let (link, role) = (&mut connection.link, &mut connection.role);
        let cause = role.lost_framing.take().map_or(cause, |lost| lost.cause.into());
        link.frames_replaced = link.frames_replaced.saturating_add(u32::from(state == State::Dialling));
        // Dropping the output is what makes `NeverSent` true.
        let output_unsent = link.outbox.clear() && !state.is_handshake();
        let is_turned_down = matches!(cause, Cause::Refused(_) | Cause::EofInHandshake | Cause::HandshakeTimeout);
        let reason = link.end(cause);
        (reason.output_unsent, reason.is_final) = (output_unsent, is_final);
        reason.backslash_in_connect = is_turned_down && state == State::Connecting && role.has_single_backslash();
    }

    fn wind_up(connection: &mut Connection<Self>) {
        if let Some(handlers) = connection.role.handlers {
            (handlers.give_up_all)(connection);
        }
        connection.role.tracker.on_close(connection.moment().sent);
        connection.apply_verdicts();
        connection.suspend_subscriptions();
        connection.role.acks.expire_all();
    }

    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) -> Event {
        let role = &mut connection.role;
        role.backoff.note_close(connection.link.timers.now(), &role.settings);
        (role.message_in_pieces, role.lost_framing, role.last_frame) = (None, None, LastFrame::Unchecked);
        Event::Closed(reason)
    }

    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp> {
        connection.link.timers.soon().filter(|_| connection.has_wait_to_start())
    }

    fn trim(&mut self) {
        self.subscriptions.trim();
        self.acks.ledger.trim();
        self.tracker.trim();
        // The claims of an abandoned transaction still name its slot.
        if let Some(handlers) = self.handlers.filter(|_| self.acks.ledger.len() == 0) {
            (handlers.trim)(&mut self.transactions.table);
        }
    }
}
