//! The server's states, and how it closes.

use alloc::{
    boxed::Box,
    collections::VecDeque,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt;

use super::acks::Unsettled;
use super::buffers::FRAME_TIMER;
use super::config::Settings;
use super::deliver::Queued;
use super::named::{IdHasher, Named};
use super::receipts::Receipts;
use super::subscriptions::Subscription;
use super::transactions::Claims;
use super::{Event, Tags};
use crate::codec::Payload;
use crate::connection::{
    Cause, CloseReason, Connection, HeartBeat, Limit, Role, Session, State, Timer, Timestamp, TransactionId, Versions,
    Violation, kind,
};
use crate::wire::{Command, DecodeError, Text, Version, Writer};

/// The server [`Role`]. See [`Connection::server`].
pub struct Server {
    pub(super) settings: Settings,
    pub(super) versions: Versions,
    /// The offer, and from CONNECT on the agreement.
    pub(super) heart_beat: HeartBeat,
    pub(super) subscriptions: Named<kind::Subscription, Subscription>,
    pub(super) hasher: IdHasher,
    /// Boxed and dropped when empty, which keeps an idle connection small.
    pub(super) in_flight: Option<Box<InFlight>>,
    /// Numbers subscriptions, transactions, receipts and deliveries alike.
    pub(super) last_serial: u64,
    /// The newest delivery that was acked, nacked or handed back. An ack up to it may come too late.
    pub(super) newest_settled: u64,
    /// The low bits of the count of bytes received, when the wait for the rest of a frame last began.
    pub(super) received_when_watched: u32,
    /// How the client stopped sending, which is the cause of the close that ends `Draining`.
    departure: Departure,
    /// The output has just dropped below the mark. Input gets its turn even if the caller fills
    /// the output again first, or a busy subscription would starve its own acks.
    has_turn: bool,
    is_paused_by_caller: bool,
}

#[derive(Default)]
pub(super) struct InFlight {
    pub(super) unsettled: Unsettled,
    pub(super) queued: VecDeque<Queued>,
    pub(super) receipts: Receipts,
    pub(super) transactions: Named<kind::Transaction, Claims>,
    /// How many claims the transactions have together.
    pub(super) claims: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Disconnect,
    Eof,
    EofInsideFrame,
}

impl Server {
    pub(super) fn new(settings: Settings, versions: Versions, heart_beat: HeartBeat) -> Self {
        Self {
            settings,
            versions,
            heart_beat,
            subscriptions: Named::default(),
            hasher: IdHasher::default(),
            in_flight: None,
            last_serial: 0,
            newest_settled: 0,
            received_when_watched: 0,
            departure: Departure::Eof,
            has_turn: false,
            is_paused_by_caller: false,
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

    /// Passes an id that is short enough to be stored.
    #[inline]
    pub(super) fn check_id<'a>(&self, header: &'static str, id: Text<'a>) -> Result<Text<'a>, Limit> {
        let limit = self.settings.max_id;
        if id.as_wire().len() <= limit as usize { Ok(id) } else { Err(Limit::IdLength(header, limit)) }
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
    /// Heart-beats, output and time-outs go on. A client that falls silent is timed out as usual,
    /// as long as there is room to read what it sends. EOF waits its turn behind the paused frames.
    /// A close ends the pause, so that none of them is dropped.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.role.is_paused_by_caller = is_paused;
    }

    /// Sends ERROR for `cause`, naming a receipt as it was on the wire, and closes.
    pub(super) fn refuse(&mut self, cause: Cause, receipt_id: Option<&[u8]>) {
        self.link.drop_input();
        self.end_with_error(cause, receipt_id);
    }

    /// Like `refuse`, but the frames that have arrived are still parsed.
    fn end_with_error(&mut self, cause: Cause, receipt_id: Option<&[u8]>) {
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
    }

    pub(super) fn write_error(&mut self, text: &str, receipt_id: Option<&[u8]>, lists_versions: bool) {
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
    pub(super) fn drain(&mut self, departure: Departure) {
        self.link.drop_input();
        if self.link.is_live() {
            (self.link.state, self.role.departure) = (State::Draining, departure);
            self.link.start_closing_step(self.link.close_timeout);
            self.close_if_drained();
        }
    }

    pub(super) fn close_if_drained(&mut self) {
        if self.link.state == State::Draining && self.role.unconfirmed() == 0 {
            let is_graceful = self.role.departure == Departure::Disconnect;
            self.end(if is_graceful { Cause::Disconnected } else { Cause::Eof { error: None } });
        }
    }

    /// Whether a pause holds back more than heart-beats.
    #[cold]
    fn has_frames_waiting(&self) -> bool {
        self.link.decoder.unparsed().iter().any(|byte| !matches!(byte, b'\n' | b'\r' | 0))
    }

    /// Whether the last frame that a pause holds back is DISCONNECT, after which silence is no fault.
    fn has_disconnect_waiting(&self) -> bool {
        let mut frames = self.link.decoder.unparsed().rsplit(|&byte| byte == 0).map(<[u8]>::trim_ascii);
        frames.find(|frame| !frame.is_empty()).is_some_and(|frame| frame.starts_with(b"DISCONNECT"))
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
        let is_held = is_behind && !link.has_input_ended() || role.is_paused_by_caller && link.is_live();
        link.state == State::Deciding || is_held && connection.has_frames_waiting()
    }

    #[inline(always)]
    fn on_frame(connection: &mut Connection<Self>, len: usize) -> Option<Event> {
        connection.on_frame(len)
    }

    fn on_malformed(connection: &mut Connection<Self>, error: DecodeError) {
        let head = connection.link.decoder.failed_head();
        let receipt_id = head.and_then(|head| head.header("receipt")).map(|id| id.as_wire().to_vec());
        connection.refuse(error.into(), receipt_id.as_deref());
    }

    fn on_parsed(connection: &mut Connection<Self>) {
        connection.role.has_turn = false;
        connection.watch_unfinished_frame();
    }

    fn on_eof(connection: &mut Connection<Self>) {
        match connection.link.state {
            State::Connecting => connection.end(Cause::EofInHandshake),
            State::Draining => {}
            _ if connection.link.is_inside_frame() => connection.drain(Departure::EofInsideFrame),
            _ => connection.drain(Departure::Eof),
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
        connection.role.has_turn |= was_full && !connection.link.is_output_full() && connection.link.input_pending();
        connection.forget_transmitted();
    }

    fn on_timeout(connection: &mut Connection<Self>, timer: Timer) {
        let (is_paused, stall_timeout) = (Self::is_paused(connection), connection.role.settings.stall_timeout);
        match timer {
            Timer::Handshake => connection.refuse(Cause::HandshakeTimeout, None),
            Timer::Silence if is_paused && connection.has_disconnect_waiting() => {}
            Timer::Silence => connection.end_with_error(Cause::HeartBeatTimeout, None),
            Timer::Progress if connection.link.postpone_if_busy(timer, stall_timeout) => {}
            Timer::Progress => connection.end(Cause::OutputStalled),
            Timer::Closing if connection.link.state.is_closed() => _ = connection.link.outbox.clear(),
            Timer::Closing => connection.end(Cause::CloseTimeout),
            // The wait begins again when the pause ends.
            FRAME_TIMER if is_paused || connection.link.state != State::Open => {}
            FRAME_TIMER => connection.end_with_error(Cause::FrameTimeout, None),
        }
    }

    fn end(connection: &mut Connection<Self>, cause: Cause) {
        let mut output_unsent = connection.withdraw_deliveries();
        if matches!(cause, Cause::Local | Cause::OutputStalled) {
            output_unsent |= connection.link.outbox.clear();
        }
        let reason = connection.link.end(cause);
        reason.output_unsent = output_unsent;
        reason.frame_cut_short |= connection.role.departure == Departure::EofInsideFrame;
    }

    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) -> Event {
        let (owner, role) = (connection.link.owner, &mut connection.role);
        role.subscriptions = Named::default();
        let InFlight { unsettled, queued, transactions, .. } = *role.in_flight.take().unwrap_or_default();
        let unsent = queued.iter().filter_map(|queued| queued.unacked);
        let mut deliveries: Vec<_> = unsettled.serials_and_tags().chain(unsent).collect();
        deliveries.sort_unstable();
        // What is left, the ERROR or the receipts, gets one step of closing to leave in.
        connection.link.start_closing_step(connection.link.close_timeout);
        Event::Closed {
            reason,
            unsettled: Tags(deliveries.into_iter().map(|(_, tag)| tag.0).collect()),
            transactions: transactions
                .slots()
                .map(|slot| TransactionId { owner, key: transactions.table.key(slot) })
                .collect(),
        }
    }

    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp> {
        let (link, timeout) = (&connection.link, connection.role.settings.stall_timeout);
        let is_unwatched = link.is_live() && !link.outbox.is_empty() && link.timers.is_off(Timer::Progress);
        link.timers.soon().filter(|_| is_unwatched && link.timers.now().after(timeout).is_some())
    }

    fn trim(&mut self) {
        self.subscriptions.trim();
        self.in_flight.take_if(|in_flight| {
            let InFlight { unsettled, queued, receipts, transactions, .. } = &**in_flight;
            unsettled.ledger.len() == 0 && queued.is_empty() && receipts.len() == 0 && transactions.table.len() == 0
        });
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("settings", &self.settings).finish_non_exhaustive()
    }
}
