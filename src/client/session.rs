//! The client's states, and how it closes.

use alloc::boxed::Box;
use core::fmt;

use bytes::Bytes;

use super::acks::Acks;
use super::broker::Broker;
use super::config::Settings;
use super::receipts::Receipts;
use super::reconnect::Backoff;
use super::subscriptions::Subscriptions;
use super::transactions::Transactions;
use super::{Event, UnknownReason};
use crate::codec::Payload;
use crate::connection::{Cause, CloseReason, Connection, Error, Role, Session, SharedSettings, Timer, Timestamp};
use crate::wire::{Command, DecodeError, Frame, Version};

/// The client [`Role`]. See [`Connection::client`].
pub struct Client {
    pub(super) shared: SharedSettings,
    pub(super) settings: Settings,
    pub(super) state: State,
    /// The agreed version, or before that the newest one offered.
    pub(super) version: Version,
    pub(super) broker: Broker,
    pub(super) subscriptions: Subscriptions,
    pub(super) acks: Acks,
    pub(super) receipts: Receipts,
    pub(super) transactions: Transactions,
    pub(super) backoff: Backoff,
    pub(super) last_error: Option<Box<(Frame, Timestamp)>>,
    /// Whether the last frame was an ERROR that named no frame.
    pub(super) follows_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// CONNECT is queued.
    Dialling,
    /// CONNECT has left.
    Connecting,
    Open,
    /// `disconnect` waits for the open receipts.
    Draining,
    /// DISCONNECT is queued, with this receipt.
    Disconnecting(u64),
}

impl State {
    #[inline]
    pub(super) fn is_handshake(self) -> bool {
        matches!(self, Self::Dialling | Self::Connecting)
    }
}

impl Connection<Client> {
    /// Closes gracefully and for good: `reconnect` returns `None` afterwards.
    ///
    /// Open transactions count as aborted. DISCONNECT is queued once no receipt is open, and acks
    /// work until then. Keep driving the connection until it is finished.
    pub fn disconnect(&mut self) {
        self.role.backoff.give_up();
        if self.role.state.is_handshake() {
            self.end(Cause::Local);
        } else if self.check_open().is_ok() {
            self.role.state = State::Draining;
            self.link.timers.start(Timer::Closing, self.link.close_timeout);
            self.abandon_transactions();
            self.disconnect_if_drained();
        }
    }

    /// RabbitMQ drops receipts that are still open at DISCONNECT, so they are waited for first.
    pub(super) fn disconnect_if_drained(&mut self) {
        if self.role.state == State::Draining && self.role.receipts.is_empty() && self.link.is_live() {
            let receipt = self.role.receipts.skip_serial();
            self.link.write_own(Command::Disconnect, Payload::default(), &|writer| {
                writer.put_number("receipt:r", receipt, "\n")
            });
            self.link.stop_beating();
            self.link.timers.start(Timer::Closing, self.link.close_timeout);
            self.role.state = State::Disconnecting(receipt);
        }
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result<(), Error> {
        self.link.check_live()?;
        match self.role.state {
            State::Open => Ok(()),
            State::Dialling | State::Connecting => Err(Error::NotConnected),
            State::Draining | State::Disconnecting(_) => Err(Error::Closing),
        }
    }

    /// Queues an event, ahead of a `Closed` that has not been polled.
    pub(super) fn emit(&mut self, event: Event) {
        let is_behind_closed = self.link.is_closed() && matches!(self.events.back(), Some(Event::Closed(_)));
        self.events.push_back(event);
        if is_behind_closed {
            self.events.swap(self.events.len() - 2, self.events.len() - 1);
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
        if connection.link.decoder.peek(len).command() == Command::Message && !connection.role.state.is_handshake() {
            return Some(connection.on_message(len));
        }
        connection.on_other_frame(len);
        None
    }

    fn on_piece(connection: &mut Connection<Self>, bytes: Bytes, is_last: bool) {
        connection.emit(Event::Chunk { bytes, is_last });
    }

    fn on_malformed(connection: &mut Connection<Self>, error: DecodeError) {
        connection.end(error.into());
    }

    fn on_eof(connection: &mut Connection<Self>) {
        let (role, now) = (&mut connection.role, connection.link.timers.now());
        let error = role.last_error.take().filter(|error| now.since(error.1) <= role.settings.error_window);
        let cause = match (role.state, error) {
            (State::Dialling | State::Connecting, _) => Cause::EofInHandshake,
            (State::Disconnecting(_), None) => Cause::EofBeforeReceipt,
            (_, error) => Cause::Eof { error: error.map(|error| Box::new(error.0)) },
        };
        connection.end(cause);
    }

    fn on_tick(connection: &mut Connection<Self>) {
        connection.start_receipt_waits();
    }

    #[inline]
    fn on_transmit(connection: &mut Connection<Self>, _was_full: bool) {
        if connection.role.state == State::Dialling {
            connection.role.state = State::Connecting;
            connection.link.timers.start(Timer::Handshake, connection.role.shared.handshake_timeout);
        }
    }

    fn on_timeout(connection: &mut Connection<Self>, timer: Timer) {
        match timer {
            Timer::Handshake => connection.end(Cause::HandshakeTimeout),
            Timer::Silence => connection.end(Cause::HeartBeatTimeout),
            Timer::Progress => connection.expire_receipts(),
            // Spring confirms nothing but DISCONNECT, so the close goes on without the others.
            Timer::Closing if connection.role.state == State::Draining => {
                connection.give_up_receipts(UnknownReason::TimedOut)
            }
            Timer::Closing => connection.end(Cause::CloseTimeout),
        }
    }

    fn end(connection: &mut Connection<Self>, cause: Cause) {
        let (link, role) = (&mut connection.link, &connection.role);
        // Dropping the output is what makes `NeverSent` true.
        let output_unsent = link.outbox.clear() && !role.state.is_handshake();
        let is_turned_down = matches!(cause, Cause::Refused(_) | Cause::EofInHandshake | Cause::HandshakeTimeout);
        let reason = link.end(cause);
        reason.output_unsent = output_unsent;
        reason.backslash_in_connect = is_turned_down && role.state == State::Connecting && role.has_single_backslash();
    }

    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) {
        connection.give_up_receipts(UnknownReason::Closed);
        connection.suspend_subscriptions();
        let role = &mut connection.role;
        role.transactions.clear();
        role.acks.expire_all();
        role.backoff.note_close(connection.link.timers.now(), &role.settings);
        (role.last_error, role.follows_error) = (None, false);
        connection.emit(Event::Closed(reason));
    }

    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp> {
        connection.startable_receipt().and(connection.link.timers.soon())
    }

    fn trim(&mut self) {
        self.subscriptions.trim();
        self.acks.trim();
        self.receipts.trim();
        self.transactions.trim();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("state", &self.state).field("settings", &self.settings).finish_non_exhaustive()
    }
}
