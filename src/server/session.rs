//! The server's states, and how it closes.

use alloc::{
    boxed::Box,
    collections::VecDeque,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt;

use super::acks::Unsettled;
use super::config::Settings;
use super::deliver::Queued;
use super::named::{IdHasher, Named};
use super::receipts::Receipts;
use super::subscriptions::Subscription;
use super::{Event, Tags};
use crate::codec::Payload;
use crate::connection::{
    Cause, Claims, CloseReason, Connection, Error, HeartBeat, Role, Session, Timer, Timestamp, TransactionId, Versions,
    Violation,
};
use crate::wire::{Command, DecodeError, Version, Writer};

/// The server [`Role`]. See [`Connection::server`].
pub struct Server {
    pub(super) settings: Settings,
    pub(super) versions: Versions,
    /// The offer, and from CONNECT on the agreement.
    pub(super) heart_beat: HeartBeat,
    pub(super) state: State,
    pub(super) subscriptions: Named<Subscription>,
    pub(super) hasher: IdHasher,
    /// Boxed and dropped when empty, which keeps an idle connection small.
    pub(super) in_flight: Option<Box<InFlight>>,
    /// Numbers subscriptions, transactions, receipts and deliveries alike.
    pub(super) last_serial: u64,
    /// The newest delivery that an UNSUBSCRIBE handed back. An ack up to it may have raced that.
    pub(super) newest_handed_back: u64,
    /// The output has just dropped below the mark. Input gets its turn even if the caller fills
    /// the output again first, or a busy subscription would starve its own acks.
    has_turn: bool,
    /// The caller has paused parsing.
    is_held: bool,
}

#[derive(Default)]
pub(super) struct InFlight {
    pub(super) unsettled: Unsettled,
    pub(super) queued: VecDeque<Queued>,
    pub(super) receipts: Receipts,
    pub(super) transactions: Named<Claims>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    AwaitingConnect,
    /// The caller has yet to accept or reject.
    Deciding,
    Open,
    /// The client has stopped sending, and waits for its receipts.
    Draining {
        is_graceful: bool,
        was_cut_short: bool,
    },
}

impl Server {
    pub(super) fn new(settings: Settings, versions: Versions, heart_beat: HeartBeat) -> Self {
        Self {
            settings,
            versions,
            heart_beat,
            state: State::AwaitingConnect,
            subscriptions: Named::default(),
            hasher: IdHasher::default(),
            in_flight: None,
            last_serial: 0,
            newest_handed_back: 0,
            has_turn: false,
            is_held: false,
        }
    }

    #[inline]
    pub(super) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    #[inline]
    pub(super) fn unconfirmed(&self) -> u32 {
        self.in_flight.as_ref().map_or(0, |in_flight| in_flight.receipts.len())
    }
}

impl Connection<Server> {
    /// Sends ERROR with this message and closes. Input that has not been parsed is dropped.
    ///
    /// To name the frame that failed, use [`fail_receipt`](Self::fail_receipt).
    pub fn fail(&mut self, message: &str) {
        self.refuse(Cause::Failed(message.into()), None);
    }

    /// Pauses or resumes parsing, to slow a client whose messages there is no room for.
    ///
    /// Heart-beats, output and time-outs go on, and the pause is not blamed on the client. EOF
    /// waits its turn behind the paused frames. A close ends the pause, so that none is dropped.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.role.is_held = is_paused;
    }

    /// Sends ERROR for `cause`, naming a receipt as it was on the wire, and closes.
    pub(super) fn refuse(&mut self, cause: Cause, receipt_id: Option<&[u8]>) {
        if self.link.is_live() {
            let text = match &cause {
                Cause::Failed(message) => message.clone(),
                Cause::Violation(violation) => violation.to_string(),
                Cause::Limit(limit) => limit.to_string(),
                cause => cause.to_string(),
            };
            self.write_error(&text, receipt_id, matches!(cause, Cause::Violation(Violation::NoCommonVersion)));
            self.end(cause);
        }
        self.link.drop_input();
    }

    fn write_error(&mut self, text: &str, receipt_id: Option<&[u8]>, lists_versions: bool) {
        // The ERROR has to go out whatever its text. The body always has that exactly.
        let is_writable =
            Writer::check(Command::Error, self.version(), &|writer| writer.standard("message", text)).is_ok();
        let message: String = text.chars().map(|c| if !is_writable && c.is_control() { ' ' } else { c }).collect();
        let versions = self.role.versions;
        self.link.write_own(Command::Error, Payload::of(text), &|writer| {
            if lists_versions {
                versions.write("version", writer);
            }
            if let Some(id) = receipt_id {
                writer.echo("receipt-id", id);
            }
            writer.standard("message", &message);
            writer.standard("content-type", "text/plain");
        });
    }

    /// The client has stopped sending. The close waits for the caller's open receipts.
    pub(super) fn drain(&mut self, is_graceful: bool) {
        self.role.state = State::Draining { is_graceful, was_cut_short: !is_graceful && self.link.is_inside_frame() };
        self.link.drop_input();
        if self.link.is_live() {
            self.link.timers.start(Timer::Closing, self.link.close_timeout);
            self.close_if_drained();
        }
    }

    pub(super) fn close_if_drained(&mut self) {
        if let (State::Draining { is_graceful, .. }, 0) = (self.role.state, self.role.unconfirmed()) {
            self.end(if is_graceful { Cause::Disconnected } else { Cause::Eof { error: None } });
        }
    }

    #[inline]
    pub(super) fn check_open(&self) -> Result<(), Error> {
        self.link.check_live()?;
        match self.role.state {
            State::Open => Ok(()),
            State::AwaitingConnect | State::Deciding => Err(Error::NotConnected),
            State::Draining { .. } => Err(Error::Closing),
        }
    }

    /// The agreed version, once `Connect` has come.
    pub(super) fn version(&self) -> Version {
        self.link.dialect
    }
}

impl Role for Server {
    type Event = Event;
}

impl Session for Server {
    type Settings = Settings;

    fn poll_event(connection: &mut Connection<Self>) -> Option<Event> {
        connection.next_event()
    }

    #[inline]
    fn is_paused(connection: &Connection<Self>) -> bool {
        let (link, role) = (&connection.link, &connection.role);
        let is_behind = link.is_output_full() && !role.has_turn || role.unconfirmed() >= role.settings.max_unconfirmed;
        // After EOF the input cannot grow, and waiting for room might put the close off for long.
        role.state == State::Deciding || is_behind && !link.has_input_ended() || role.is_held && link.is_live()
    }

    #[inline(always)]
    fn on_frame(connection: &mut Connection<Self>, len: usize) -> Option<Event> {
        let frame = connection.link.decoder.take(len);
        connection.on_frame(frame)
    }

    fn on_malformed(connection: &mut Connection<Self>, error: DecodeError) {
        let head = connection.link.decoder.failed_head();
        let receipt_id = head.and_then(|head| head.header("receipt")).map(|id| id.as_wire().to_vec());
        connection.refuse(error.into(), receipt_id.as_deref());
    }

    fn on_parsed(connection: &mut Connection<Self>) {
        connection.role.has_turn = false;
    }

    fn on_eof(connection: &mut Connection<Self>) {
        match connection.role.state {
            State::AwaitingConnect => connection.end(Cause::EofInHandshake),
            _ => connection.drain(false),
        }
    }

    fn on_tick(connection: &mut Connection<Self>) {
        if Self::wanted_tick(connection).is_some() {
            connection.link.timers.start(Timer::Progress, connection.role.settings.stall_timeout);
        }
    }

    #[inline]
    fn on_transmit(connection: &mut Connection<Self>, was_full: bool) {
        connection.link.timers.stop(Timer::Progress);
        connection.role.has_turn |= was_full && !connection.link.is_output_full() && connection.link.has_news();
        connection.forget_transmitted();
    }

    fn on_timeout(connection: &mut Connection<Self>, timer: Timer) {
        match timer {
            Timer::Handshake => connection.refuse(Cause::HandshakeTimeout, None),
            Timer::Silence => connection.refuse(Cause::HeartBeatTimeout, None),
            Timer::Progress => connection.end(Cause::OutputStalled),
            Timer::Closing if connection.link.is_closed() => _ = connection.link.outbox.clear(),
            Timer::Closing => connection.end(Cause::CloseTimeout),
        }
    }

    fn end(connection: &mut Connection<Self>, cause: Cause) {
        let mut output_unsent = connection.withdraw_deliveries();
        if matches!(cause, Cause::Local | Cause::OutputStalled) {
            output_unsent |= connection.link.outbox.clear();
        }
        let reason = connection.link.end(cause);
        reason.output_unsent = output_unsent;
        reason.frame_cut_short = matches!(connection.role.state, State::Draining { was_cut_short: true, .. });
        if connection.role.state == State::Deciding {
            connection.link.drop_input();
        }
    }

    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) {
        let (owner, role) = (connection.link.owner, &mut connection.role);
        role.subscriptions = Named::default();
        let InFlight { unsettled, queued, transactions, .. } = *role.in_flight.take().unwrap_or_default();
        let unsent = queued.iter().filter_map(|queued| queued.unacked);
        let mut deliveries: Vec<_> = unsettled.serials_and_tags().chain(unsent).collect();
        deliveries.sort_unstable();
        connection.events.push_back(Event::Closed {
            reason,
            unsettled: Tags(deliveries.into_iter().map(|(_, tag)| tag).collect()),
            transactions: transactions
                .slots()
                .map(|slot| TransactionId { owner, key: transactions.table.key(slot) })
                .collect(),
        });
        // What is left, the ERROR or the receipts, gets one step of closing to leave in.
        connection.link.timers.start(Timer::Closing, connection.link.close_timeout);
    }

    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp> {
        let (link, timeout) = (&connection.link, connection.role.settings.stall_timeout);
        let is_unwatched = link.is_live() && !link.outbox.is_empty() && link.timers.is_off(Timer::Progress);
        link.timers.soon().filter(|_| is_unwatched && link.timers.now().after(timeout).is_some())
    }

    fn trim(&mut self) {
        self.subscriptions.trim();
        self.in_flight.take_if(|in_flight| {
            let InFlight { unsettled, queued, receipts, transactions } = &**in_flight;
            unsettled.ledger.len() == 0 && queued.is_empty() && receipts.len() == 0 && transactions.table.len() == 0
        });
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("state", &self.state).field("settings", &self.settings).finish_non_exhaustive()
    }
}
