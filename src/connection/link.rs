use alloc::boxed::Box;

use super::timers::Timers;
use super::{Cause, CloseReason, Error, HeartBeat, Millis, Owner, SharedSettings, Timer, Timestamp};
use crate::codec::{Decoder, Outbox, Payload};
use crate::wire::{Command, EncodeError, Version, Writer};

/// Buffers up to this size wait for the next tick to be given back. Larger ones ask for that tick.
const WORTH_A_TICK: usize = 1024;

/// One transport's input, output and time: all of a connection that has no role.
pub(crate) struct Link {
    pub(crate) decoder: Decoder,
    pub(crate) outbox: Outbox,
    pub(crate) timers: Timers,
    pub(crate) owner: Owner,
    /// The version whose escapes are in force.
    pub(crate) dialect: Version,
    pub(crate) close_timeout: Millis,
    /// Set from the decision to close until `Closed` is queued.
    ending: Option<Box<CloseReason>>,
    is_closed: bool,
    pub(super) input: Input,
    has_news: bool,
    arrived: usize,
    read_mark: usize,
    output_mark: usize,
    heart_beat: HeartBeat,
    missed_beats: u8,
    next_beat: Option<Timestamp>,
    idle_after: Millis,
    last_trim: Timestamp,
    usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    Open,
    /// Nothing more comes, but what is stored is still to be parsed.
    Ended,
    /// What is stored does not count either.
    Dropped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Busy,
    /// No traffic since the last trim.
    Cooling,
    Released,
}

impl Link {
    pub(crate) fn new(settings: &SharedSettings) -> Self {
        Self {
            decoder: Decoder::with_room(settings.limits, settings.read_mark),
            outbox: Outbox::new(settings.max_joined, settings.one_frame_per_buffer),
            timers: Timers::new(settings.tick_within, settings.overdue_after),
            owner: Owner::unique(),
            dialect: Version::V1_0,
            close_timeout: settings.close_timeout,
            ending: None,
            is_closed: false,
            input: Input::Open,
            has_news: false,
            arrived: 0,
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
        (self.is_closed, self.input, self.arrived) = (false, Input::Open, 0);
        self.dialect = Version::V1_0;
    }

    pub(crate) fn set_dialect(&mut self, dialect: Version) {
        self.dialect = dialect;
        self.decoder.set_version(dialect);
    }

    /// Ends the handshake's wait and starts the heart-beats.
    pub(crate) fn start_session(&mut self, heart_beat: HeartBeat) {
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
    pub(super) fn restart_silence(&mut self) {
        if self.heart_beat.receive != Millis::ZERO {
            let patience = self.heart_beat.receive.0.saturating_mul(self.missed_beats.into());
            self.timers.start(Timer::Silence, Millis(patience));
        }
    }

    #[inline]
    pub(super) fn note_arrival(&mut self, len: usize) {
        if len != 0 {
            self.arrived = self.arrived.saturating_add(len);
            self.has_news = true;
            self.restart_silence();
        }
    }

    /// `poll_event` has run out of input.
    pub(super) fn note_parsed(&mut self) {
        // The peer could not be heard while we were not reading.
        if !self.wants_read() {
            self.restart_silence();
        }
        if core::mem::take(&mut self.arrived) != 0 {
            self.note_traffic();
        }
        self.has_news = false;
    }

    /// Whether input or EOF has come that `poll_event` has not got to the end of.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.has_news
    }

    #[inline]
    pub(super) fn note_traffic(&mut self) {
        self.usage = Usage::Busy;
    }

    #[inline]
    pub(super) fn wants_read(&self) -> bool {
        self.input == Input::Open && self.arrived <= self.read_mark
    }

    /// Whether EOF has come or a close was decided.
    #[inline]
    pub(crate) fn has_input_ended(&self) -> bool {
        self.input != Input::Open
    }

    /// Takes no more input. What is stored is still parsed.
    pub(super) fn end_input(&mut self) {
        if self.input == Input::Open {
            (self.input, self.has_news) = (Input::Ended, true);
            self.stop_listening();
        }
    }

    /// Takes no more input, and forgets what is stored.
    pub(crate) fn drop_input(&mut self) {
        self.input = Input::Dropped;
        self.decoder.clear();
        self.stop_listening();
    }

    fn stop_listening(&mut self) {
        self.heart_beat.receive = Millis::ZERO;
        self.timers.stop(Timer::Silence);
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
        self.outbox.write(command, self.dialect, body, &headers)
    }

    /// Writes a frame whose headers are the connection's own or have been checked.
    pub(crate) fn write_own(&mut self, command: Command, body: Payload<'_>, headers: &dyn Fn(&mut Writer<'_>)) {
        let written = self.write(command, body, headers);
        debug_assert_eq!(written, Ok(()));
    }

    /// Whether no close has been decided.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.ending.is_none() && !self.is_closed
    }

    #[inline]
    pub(crate) fn check_live(&self) -> Result<(), Error> {
        if self.is_live() { Ok(()) } else { Err(Error::Closed) }
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Decides to close a live link. The role fills in the rest of the reason.
    pub(crate) fn end(&mut self, cause: Cause) -> &mut CloseReason {
        self.end_input();
        self.stop_beating();
        self.timers.stop_all();
        self.ending.insert(Box::new(CloseReason::new(cause)))
    }

    /// Completes a close that was decided, once no whole frame is left.
    pub(super) fn take_close_reason(&mut self) -> Option<CloseReason> {
        let mut reason = *self.ending.take()?;
        reason.frame_cut_short |= self.is_inside_frame();
        self.is_closed = true;
        self.drop_input();
        Some(reason)
    }

    pub(crate) fn is_inside_frame(&self) -> bool {
        self.decoder.finish() == Err(crate::DecodeError::CutShort)
    }

    /// Runs the link's own timers, and says whether traffic has paused.
    pub(super) fn tick(&mut self, previous: Timestamp) -> bool {
        let now = self.timers.now();
        self.timers.tick();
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

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        let holds_memory =
            self.usage != Usage::Released && self.decoder.allocated() + self.outbox.allocated() > WORTH_A_TICK;
        let trim = self.timers.now().after(self.idle_after).filter(|_| holds_memory);
        [self.timers.next_deadline(), self.next_beat, trim].into_iter().flatten().min()
    }
}
