//! The client's part in the drive loop, and how it closes.

use alloc::boxed::Box;
use core::fmt;

use bytes::Bytes;

use super::acks::Acks;
use super::commands::write_ids;
use super::config::Settings;
use super::errors::Errors;
use super::probe::LastWord;
use super::profile::{Broker, Profile};
use super::receipts::Receipts;
use super::reconnect::Backoff;
use super::subscriptions::Subscriptions;
use super::transactions::Transactions;
use super::unreadable::LostFraming;
use super::{AckToken, Event, UnknownReason};
use crate::codec::Payload;
use crate::connection::{
    Cause, CloseReason, Connection, Millis, Role, Session, SharedSettings, State, Timer, Timestamp, Violation,
};
use crate::wire::{Command, DecodeError, Version};

/// A frame that takes this long to arrive holds up the receipts behind it.
const SLOW_FRAME: Millis = Millis(1000);

/// The client [`Role`]. See [`Connection::client`].
pub struct Client {
    pub(super) shared: SharedSettings,
    pub(super) settings: Settings,
    /// The version and the broker of the latest session.
    pub(super) version: Version,
    pub(super) profile: &'static Profile,
    pub(super) subscriptions: Subscriptions,
    pub(super) acks: Acks,
    pub(super) receipts: Receipts,
    pub(super) transactions: Transactions,
    pub(super) errors: Errors,
    pub(super) backoff: Backoff,
    /// The serial of the receipt that DISCONNECT has asked for.
    pub(super) disconnect_receipt: Option<u64>,
    /// The message whose chunks are arriving.
    pub(super) message_in_pieces: Option<AckToken>,
    pub(super) lost_framing: Option<Box<LostFraming>>,
    arrival: Arrival,
}

/// The counters of input at the last tick, and since when the same frame has been arriving.
#[derive(Default)]
struct Arrival {
    frames: u64,
    bytes: u64,
    since: Timestamp,
}

impl Client {
    pub(super) fn new(shared: SharedSettings, settings: Settings) -> Self {
        Self {
            version: shared.versions.newest(),
            shared,
            settings,
            profile: Broker::Plain.profile(),
            subscriptions: Subscriptions::default(),
            acks: Acks::default(),
            receipts: Receipts::default(),
            transactions: Transactions::default(),
            errors: Errors::default(),
            backoff: Backoff::default(),
            disconnect_receipt: None,
            message_in_pieces: None,
            lost_framing: None,
            arrival: Arrival::default(),
        }
    }
}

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
    pub(super) fn stop(&mut self) {
        self.link.state = State::Stopped;
        self.suspend_subscriptions();
    }

    /// Whether there is no session now, but another may come.
    pub(super) fn awaits_session(&self) -> bool {
        match self.link.state {
            State::Open | State::Stopped => false,
            State::Draining | State::Disconnecting => {
                self.role.lost_framing.as_ref().is_some_and(|lost| !lost.is_final)
            }
            _ => !self.link.close_reason.as_ref().is_some_and(|reason| reason.is_final),
        }
    }

    /// A broker may drop the receipts that are still open at DISCONNECT, so they are waited for first.
    /// If none can be read any more, only the caller's answer to the unreadable message is.
    pub(super) fn disconnect_if_drained(&mut self) {
        let is_drained = match &self.role.lost_framing {
            Some(lost) => self.role.acks.ledger.get(lost.token.entry).is_none(),
            None => self.role.receipts.is_empty(),
        };
        if self.link.state == State::Draining && is_drained && !self.ask_for_last_word() {
            self.queue_disconnect();
        }
    }

    fn queue_disconnect(&mut self) {
        let receipt = self.role.lost_framing.is_none().then(|| self.role.receipts.take_serial());
        self.link.write_own(Command::Disconnect, Payload::default(), &|writer| write_ids(writer, None, receipt));
        self.link.stop_beating();
        self.link.timers.stop(Timer::Error);
        self.link.timers.stop(Timer::Progress);
        self.link.start_closing_step(self.link.close_timeout);
        (self.link.state, self.role.disconnect_receipt) = (State::Disconnecting, receipt);
    }

    #[inline(never)]
    fn on_other_frame(&mut self, len: usize) {
        let frame = self.link.decoder.peek(len);
        if frame.command() == Command::Receipt && !self.link.state.is_handshake() {
            let answered = self.find_answered(&frame);
            self.link.decoder.skip(len);
            self.on_receipt(answered);
            return self.after_answers();
        }
        let frame = self.link.decoder.take(len);
        let handled = match frame.command() {
            _ if self.link.state.is_handshake() => self.on_handshake_frame(frame),
            Command::Error => {
                self.on_error(frame);
                return self.after_answers();
            }
            command => Err(Violation::Unexpected(command).into()),
        };
        if let Err(cause) = handled {
            self.link.drop_input();
            self.end(cause);
        }
    }

    /// Time in which one large frame is arriving does not count against what waits behind it.
    fn watch_arrival(&mut self) {
        let (link, arrival) = (&mut self.link, &mut self.role.arrival);
        let has_grown = core::mem::replace(&mut arrival.bytes, link.bytes_received) != link.bytes_received;
        if core::mem::replace(&mut arrival.frames, link.frames_received) != link.frames_received
            || !link.is_inside_frame()
        {
            arrival.since = link.timers.now();
        } else if has_grown && link.timers.now().since(arrival.since) >= SLOW_FRAME {
            link.note_busy_for(Millis::ZERO);
        }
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

    fn on_eof(connection: &mut Connection<Self>) {
        let since = connection.recent_errors_start();
        let error = connection.role.errors.last.take().filter(|error| error.1 >= since);
        let cause = match (connection.link.state, error) {
            (State::Dialling | State::Connecting, _) => Cause::EofInHandshake,
            (State::Disconnecting, None) if connection.role.receipts.last_word.is_confirmed => Cause::Disconnected,
            (State::Disconnecting, None) => Cause::EofBeforeReceipt,
            (_, error) => Cause::Eof { error: error.map(|error| Box::new(error.0)) },
        };
        connection.end(cause);
    }

    fn on_tick(connection: &mut Connection<Self>) {
        if connection.link.state != State::Disconnecting {
            connection.start_receipt_waits();
        }
        connection.watch_arrival();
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
        match timer {
            Timer::Handshake => return connection.end(Cause::HandshakeTimeout),
            Timer::Silence => return connection.end(Cause::HeartBeatTimeout),
            Timer::Progress if connection.link.postpone_if_busy(timer, connection.role.settings.receipt_timeout) => {
                return;
            }
            Timer::Progress => connection.expire_receipts(),
            Timer::Error => connection.end_error_window(),
            Timer::Closing if is_draining && connection.role.lost_framing.is_some() => {
                return connection.queue_disconnect();
            }
            // Some servers confirm nothing but DISCONNECT, so the close goes on without the others.
            Timer::Closing if is_draining => connection.give_up_receipts_through(u64::MAX, &UnknownReason::TimedOut),
            Timer::Closing => return connection.end(Cause::CloseTimeout),
        }
        connection.after_answers();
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
        if let Some(handlers) = connection.role.transactions.handlers {
            (handlers.give_up_all)(connection);
        }
        connection.give_up_receipts_through(u64::MAX, &UnknownReason::Closed);
        connection.suspend_subscriptions();
        connection.role.acks.expire_all();
    }

    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) -> Event {
        let role = &mut connection.role;
        role.backoff.note_close(connection.link.timers.now(), &role.settings);
        (role.errors, role.disconnect_receipt) = (Errors::default(), None);
        (role.message_in_pieces, role.lost_framing) = (None, None);
        role.receipts.last_word = LastWord::default();
        Event::Closed(reason)
    }

    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp> {
        let starts_wait = connection.startable_receipt().is_some() && connection.link.state != State::Disconnecting;
        connection.link.timers.soon().filter(|_| starts_wait)
    }

    fn trim(&mut self) {
        self.subscriptions.trim();
        self.acks.ledger.trim();
        self.receipts.trim();
        // The claims of an abandoned transaction still name its slot.
        if let Some(handlers) = self.transactions.handlers.filter(|_| self.acks.ledger.len() == 0) {
            (handlers.trim)(&mut self.transactions.table);
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("settings", &self.settings).finish_non_exhaustive()
    }
}
