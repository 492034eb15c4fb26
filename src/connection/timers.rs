use super::{Millis, Timestamp};

/// The waits that end in a time-out, in the order in which they are acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timer {
    /// For the session to be agreed.
    Handshake,
    /// For any byte from the peer.
    Silence,
    /// The client's wait for its oldest receipt, or the server's for its output to move.
    Progress,
    /// The client's wait for what follows an ERROR.
    Error,
    /// For the current step of closing.
    Closing,
}

impl Timer {
    const ALL: [Self; 5] = [Self::Handshake, Self::Silence, Self::Progress, Self::Error, Self::Closing];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    Off,
    /// Begun between ticks. It runs from the next one, so that a stale clock cannot end it early.
    Starting(Millis),
    Until(Timestamp),
    /// It ran out while this end was not running, so the driver has until this time to read what has come.
    Grace(Timestamp),
}

#[derive(Debug)]
pub(crate) struct Timers {
    now: Timestamp,
    waits: [Wait; Timer::ALL.len()],
    tick_within: Millis,
    overdue_after: Millis,
}

impl Timers {
    pub(super) fn new(tick_within: Millis, overdue_after: Millis) -> Self {
        Self { now: Timestamp::default(), waits: [Wait::Off; _], tick_within, overdue_after }
    }

    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    #[inline]
    pub(crate) fn start(&mut self, timer: Timer, span: Millis) {
        self.waits[timer as usize] = if span == Millis::FOREVER { Wait::Off } else { Wait::Starting(span) };
    }

    /// Moves a wait to a known time. One that stays overdue gets no further grace.
    pub(crate) fn set(&mut self, timer: Timer, end: Option<Timestamp>) {
        let wait = &mut self.waits[timer as usize];
        *wait = match (*wait, end) {
            (_, None) => Wait::Off,
            (Wait::Grace(_), Some(end)) if end <= self.now => *wait,
            (_, Some(end)) => Wait::Until(end),
        };
    }

    #[inline]
    pub(crate) fn stop(&mut self, timer: Timer) {
        self.waits[timer as usize] = Wait::Off;
    }

    pub(super) fn stop_all(&mut self) {
        self.waits = [Wait::Off; _];
    }

    pub(crate) fn is_off(&self, timer: Timer) -> bool {
        self.waits[timer as usize] == Wait::Off
    }

    /// Moves the clock, never backwards.
    pub(super) fn advance(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
    }

    /// `beat` is when a heart-beat was due, which shows a stall that ends just as a wait does.
    pub(super) fn tick(&mut self, beat: Option<Timestamp>) {
        let is_overdue = |due| self.now.since(due) > self.overdue_after;
        let (has_stalled, grace) = (beat.is_some_and(is_overdue), self.soon().unwrap_or(self.now));
        for wait in &mut self.waits {
            *wait = match *wait {
                Wait::Starting(span) => self.now.after(span).map_or(Wait::Off, Wait::Until),
                Wait::Until(end) if is_overdue(end) || has_stalled && end < grace => Wait::Grace(grace),
                other => other,
            };
        }
    }

    /// Stops and returns a wait that has ended.
    pub(super) fn take_due(&mut self) -> Option<Timer> {
        let timer = Timer::ALL.into_iter().find(|&timer| self.end_of(timer).is_some_and(|end| end <= self.now))?;
        self.stop(timer);
        Some(timer)
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        Timer::ALL.into_iter().filter_map(|timer| self.end_of(timer)).min()
    }

    /// When to tick for a wait that is yet to start.
    pub(crate) fn soon(&self) -> Option<Timestamp> {
        self.now.after(self.tick_within.max(Millis(1)))
    }

    fn end_of(&self, timer: Timer) -> Option<Timestamp> {
        match self.waits[timer as usize] {
            Wait::Off => None,
            Wait::Starting(_) => self.soon(),
            Wait::Until(end) | Wait::Grace(end) => Some(end),
        }
    }
}
