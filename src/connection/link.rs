use alloc::boxed::Box;
use core::panic::AssertUnwindSafe;

use bytes::Bytes;

use super::observe::Observer;
use super::timers::Timers;
use super::{Cause, CloseReason, Error, HeartBeat, Millis, Owner, SharedSettings, State, Timer, Timestamp};
use crate::codec::{Decoder, Outbox, Payload};
use crate::wire::{Command, EncodeError, Version, Writer};

/// Buffers up to this size wait for the next tick to be given back. Larger ones ask for that tick.
const WORTH_A_TICK: usize = 1024;
/// A longer buffer moves out of sight for a while on a slow link, so time-outs allow for it.
const LONG_BUFFER: usize = 64 << 10;
/// The slowest link that is allowed for: 64 kbit/s.
const SLOWEST_BYTES_PER_MILLI: usize = 8;

/// One transport's state, input, output and time: all of a connection that has no role.
pub(crate) struct Link {
    pub(crate) state: State,
    pub(crate) decoder: Decoder,
    pub(crate) outbox: Outbox,
    pub(crate) timers: Timers,
    pub(crate) owner: Owner,
    /// The version whose escapes are in force.
    pub(crate) dialect: Version,
    pub(crate) close_timeout: Millis,
    pub(crate) frames_received: u64,
    pub(crate) bytes_received: u64,
    pub(super) bytes_sent: u64,
    /// How often a CONNECT was taken back, because its headers changed or the dial failed.
    pub(crate) frames_replaced: u32,
    /// A closure that few set must not take unwind safety from every connection.
    pub(super) observer: Option<AssertUnwindSafe<Box<dyn Observer>>>,
    /// What `Closed` will say. It is set exactly in the state `Closing`.
    pub(crate) close_reason: Option<Box<CloseReason>>,
    pub(super) input: Input,
    input_pending: bool,
    /// The bytes received since `poll_event` last ran out of input.
    unpolled: usize,
    /// Until when a large frame is, or may be, crossing the link and holding up all behind it.
    busy_until: Timestamp,
    /// The end of the output that was queued when the current step of closing began.
    closing_backlog: u64,
    read_mark: usize,
    output_mark: usize,
    heart_beat: HeartBeat,
    missed_beats: u8,
    next_beat: Option<Timestamp>,
    idle_after: Millis,
    last_trim: Timestamp,
    usage: Usage,
}

/// What happens to bytes from the transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Stored,
    /// They cannot be parsed. Reading goes on, since closing on unread input resets a socket.
    Discarded,
    /// No more are read.
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Busy,
    /// No traffic since the last trim.
    Cooling,
    Released,
}

impl Link {
    pub(crate) fn new(settings: &SharedSettings, state: State) -> Self {
        Self {
            state,
            decoder: Decoder::with_room(settings.limits, settings.read_mark),
            outbox: Outbox::new(settings.max_joined, settings.one_frame_per_buffer),
            timers: Timers::new(settings.tick_within, settings.overdue_after),
            owner: Owner::unique(),
            dialect: Version::V1_0,
            close_timeout: settings.close_timeout,
            frames_received: 0,
            bytes_received: 0,
            bytes_sent: 0,
            frames_replaced: 0,
            observer: None,
            close_reason: None,
            input: Input::Stored,
            input_pending: false,
            unpolled: 0,
            busy_until: Timestamp::default(),
            closing_backlog: 0,
            read_mark: settings.read_mark,
            output_mark: settings.output_mark,
            heart_beat: HeartBeat::NONE,
            missed_beats: settings.missed_beats,
            next_beat: None,
            idle_after: settings.idle_after,
            last_trim: Timestamp::default(),
            usage: Usage::Released,
        }
    }

    /// Readies a closed link for a new transport.
    pub(crate) fn reopen(&mut self) {
        (self.state, self.input, self.unpolled) = (State::Dialling, Input::Stored, 0);
        (self.dialect, self.busy_until) = (Version::V1_0, Timestamp::default());
        if let Some(observer) = &mut self.observer {
            observer.restart();
        }
    }

    pub(crate) fn set_dialect(&mut self, dialect: Version) {
        self.dialect = dialect;
        self.decoder.set_version(dialect);
    }

    /// Ends the handshake and starts the heart-beats.
    pub(crate) fn start_session(&mut self, heart_beat: HeartBeat) {
        self.state = State::Open;
        self.timers.stop(Timer::Handshake);
        self.heart_beat = heart_beat;
        self.restart_silence();
        // A stale clock only makes the first beat early, which is harmless.
        self.schedule_beat();
    }

    pub(crate) fn stop_beating(&mut self) {
        self.next_beat = None;
    }

    fn schedule_beat(&mut self) {
        // Half the interval, since ActiveMQ drops a client whose beat is only a little late.
        let half = Millis((self.heart_beat.send.0 / 2).max(1));
        self.next_beat = self.timers.now().after(half).filter(|_| self.heart_beat.send != Millis::ZERO);
    }

    #[inline]
    pub(crate) fn restart_silence(&mut self) {
        if self.heart_beat.receive != Millis::ZERO {
            let patience = self.heart_beat.receive.0.saturating_mul(self.missed_beats.into());
            self.timers.start(Timer::Silence, Millis(patience));
        }
    }

    #[inline]
    pub(super) fn note_arrival(&mut self, len: usize) {
        if len != 0 {
            self.bytes_received += len as u64;
            self.unpolled = self.unpolled.saturating_add(len);
            self.input_pending = true;
            self.restart_silence();
        }
    }

    /// `poll_event` has run out of input.
    pub(super) fn note_parsed(&mut self) {
        // The peer could not be heard while we were not reading.
        if !self.wants_read() {
            self.restart_silence();
        }
        if core::mem::take(&mut self.unpolled) != 0 {
            self.usage = Usage::Busy;
        }
        self.input_pending = false;
    }

    /// Whether input or EOF has come that `poll_event` has not got to the end of.
    #[inline]
    pub(crate) fn input_pending(&self) -> bool {
        self.input_pending
    }

    #[inline]
    pub(super) fn wants_read(&self) -> bool {
        self.input != Input::Ended && self.unpolled <= self.read_mark
    }

    /// Whether EOF has come or a close was decided.
    #[inline]
    pub(crate) fn has_input_ended(&self) -> bool {
        self.input == Input::Ended
    }

    /// Takes no more input. What is stored is still parsed.
    pub(super) fn end_input(&mut self) {
        if self.input != Input::Ended {
            (self.input, self.input_pending) = (Input::Ended, true);
            self.heart_beat.receive = Millis::ZERO;
            self.timers.stop(Timer::Silence);
        }
    }

    /// Takes no more input, and forgets what is stored.
    pub(crate) fn drop_input(&mut self) {
        self.end_input();
        self.decoder.clear();
        self.input_pending = false;
    }

    /// Forgets what is stored, and reads on only to find the EOF.
    pub(crate) fn discard_input(&mut self) {
        self.decoder.clear();
        if self.input == Input::Stored {
            self.input = Input::Discarded;
        }
    }

    #[inline]
    pub(crate) fn is_output_full(&self) -> bool {
        self.outbox.queued() > self.output_mark as u64
    }

    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        command: Command,
        body: Payload<'_>,
        headers: impl Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        self.outbox.write(command, self.dialect, body, headers)
    }

    /// Writes a frame whose headers are the connection's own or have been checked.
    #[inline(never)]
    pub(crate) fn write_own(&mut self, command: Command, body: Payload<'_>, headers: &dyn Fn(&mut Writer<'_>)) {
        let written = self.write(command, body, headers);
        debug_assert_eq!(written, Ok(()));
    }

    pub(super) fn take_output(&mut self) -> Option<Bytes> {
        let is_backlog = self.outbox.taken() < self.closing_backlog;
        let bytes = self.outbox.take()?;
        self.usage = Usage::Busy;
        self.bytes_sent += bytes.len() as u64;
        if is_backlog && !self.timers.is_off(Timer::Closing) {
            self.timers.start(Timer::Closing, self.close_timeout);
        }
        if bytes.len() > LONG_BUFFER {
            self.note_busy_for(Millis::saturating((bytes.len() / SLOWEST_BYTES_PER_MILLI) as u64));
        }
        if let Some(observer) = &mut self.observer {
            observer.see_sent(&bytes, self.dialect);
        }
        Some(bytes)
    }

    /// A large frame is crossing the link, and may take this much longer.
    pub(crate) fn note_busy_for(&mut self, span: Millis) {
        self.busy_until = self.busy_until.max(self.timers.now().after(span).unwrap_or_default());
    }

    /// Starts a timer that has ended over, unless the link has been free of large frames for its
    /// whole `span`. Says whether it did.
    pub(crate) fn postpone_if_busy(&mut self, timer: Timer, span: Millis) -> bool {
        let was_busy = self.busy_until != Timestamp::default();
        let end = self.busy_until.after(span).filter(|&end| was_busy && end > self.timers.now());
        self.timers.set(timer, end);
        end.is_some()
    }

    /// Starts a step of closing. The time-out starts over while the output that is queued now moves.
    pub(crate) fn start_closing_step(&mut self, timeout: Millis) {
        self.closing_backlog = self.outbox.written();
        self.timers.start(Timer::Closing, timeout);
    }

    /// Whether no close has been decided.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.state.is_live()
    }

    #[inline]
    pub(crate) fn check_live(&self) -> Result<(), Error> {
        if self.is_live() { Ok(()) } else { Err(Error::Closed) }
    }

    /// Decides to close a live link. The role fills in the rest of the reason.
    pub(crate) fn end(&mut self, cause: Cause) -> &mut CloseReason {
        let mut reason = Box::new(CloseReason::new(cause));
        // Without a session, stored frames mean nothing.
        if self.state.is_handshake() {
            reason.frame_cut_short = !self.input_pending && self.is_inside_frame();
            self.drop_input();
        }
        self.state = State::Closing;
        self.end_input();
        self.stop_beating();
        self.timers.stop_all();
        self.close_reason.insert(reason)
    }

    /// Completes a close that was decided, once no whole frame is left.
    pub(super) fn finish_close(&mut self) -> Option<CloseReason> {
        let mut reason = *self.close_reason.take()?;
        reason.frame_cut_short |= self.is_inside_frame();
        self.state = if reason.is_final { State::Stopped } else { State::Closed };
        self.drop_input();
        Some(reason)
    }

    pub(crate) fn is_inside_frame(&self) -> bool {
        self.decoder.finish() == Err(crate::DecodeError::CutShort)
    }

    /// Runs the link's own timers, and says whether traffic has paused.
    pub(super) fn tick(&mut self, previous: Timestamp) -> bool {
        let now = self.timers.now();
        self.timers.tick(self.next_beat);
        if self.next_beat.is_some_and(|due| due <= now) {
            self.outbox.write_heart_beat();
            self.schedule_beat();
        }
        if self.usage == Usage::Released || now.since(self.last_trim) < self.idle_after {
            return false;
        }
        let is_quiet = self.usage == Usage::Cooling || now.since(previous) >= self.idle_after;
        self.decoder.trim(is_quiet);
        self.outbox.trim(is_quiet);
        self.usage = if is_quiet { Usage::Released } else { Usage::Cooling };
        self.last_trim = now;
        is_quiet
    }

    pub(super) fn next_tick(&self) -> Option<Timestamp> {
        let holds_memory =
            self.usage != Usage::Released && self.decoder.allocated() + self.outbox.allocated() > WORTH_A_TICK;
        let trim = self.timers.now().after(self.idle_after).filter(|_| holds_memory);
        self.next_beat.into_iter().chain(trim).min()
    }
}
