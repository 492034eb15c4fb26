//! The time limits of calls. The connection's own for receipts is off unless the application has set it.
//!
//! One sweep watches them all, which costs less than a timer for each.

use std::time::Duration;

use tokio::time::Instant;

use super::State;
use super::calls::Stage;

/// Deadlines that lie closer together than this share a sweep.
const SWEEP_GAP: Duration = Duration::from_millis(10);

/// More than heart-beats add up to.
const MIN_PROGRESS: u64 = 4 << 10;

pub(super) struct Deadline {
    pub(super) at: Option<Instant>,
    /// An earlier end, which holds only while the broker is still thought to send no receipts.
    if_silent: Option<Instant>,
    /// It is the caller's own limit, which nothing extends.
    is_firm: bool,
    was_extended: bool,
}

impl Deadline {
    pub(super) const NONE: Self = Self { at: None, if_silent: None, is_firm: true, was_extended: false };
}

/// When the session's output last moved, and where it then stood.
#[derive(Default)]
pub(super) struct Progress {
    at: Option<Instant>,
    bytes_sent: u64,
}

impl Progress {
    /// A handshake and the subscriptions that follow it are no progress, or reconnects would keep a call alive.
    pub(super) fn start_at(&mut self, bytes_sent: u64) {
        self.bytes_sent = bytes_sent;
    }
}

impl State {
    pub(super) fn new_deadline(&mut self, timeout: Option<Duration>, now: Instant) -> Deadline {
        let at = now.checked_add(timeout.unwrap_or(self.settings.timeout));
        self.sweep_by(at);
        Deadline { at, is_firm: timeout.is_some(), ..Deadline::NONE }
    }

    /// Spares a caller the full wait for a receipt that will not come.
    pub(super) fn watch_for_silence(&mut self, deadline: &mut Deadline) {
        if let Some(wait) = self.pacing().first_receipt_within.filter(|_| !deadline.is_firm) {
            deadline.if_silent = Some(Instant::now() + wait);
            self.sweep_by(deadline.if_silent);
        }
    }

    fn sweep_by(&mut self, at: Option<Instant>) {
        self.calls.next_sweep = earliest([self.calls.next_sweep, at]);
    }

    pub(super) fn expire_calls(&mut self, now: Instant) {
        let sent = self.connection.stats().bytes_sent;
        if self.is_open() && sent >= self.progress.bytes_sent + MIN_PROGRESS {
            self.progress = Progress { at: Some(now), bytes_sent: sent };
        }
        if self.calls.next_sweep.is_some_and(|sweep| sweep <= now) {
            let next = earliest([self.sweep_calls(now, sent), self.sweep_orphans(now)]);
            self.calls.next_sweep = next.map(|next| next.max(now + SWEEP_GAP));
        }
    }

    /// Ends the calls that are due, and returns when the next one is.
    fn sweep_calls(&mut self, now: Instant, sent: u64) -> Option<Instant> {
        let (is_silent, timeout) = (!self.expects_receipts(), self.settings.timeout);
        let is_moving = self.is_open() && self.progress.at.is_some_and(|at| now.duration_since(at) < timeout / 2);
        let (mut expired, mut next) = (Vec::new(), None);
        for (&serial, call) in self.calls.table.iter_mut().filter(|(_, call)| !matches!(call.stage, Stage::Done(_))) {
            let (has_left, deadline) = (call.has_left(sent), &mut call.deadline);
            let is_unanswered = deadline.if_silent.take_if(|at| *at <= now).is_some() && is_silent && has_left;
            // On a slow link the wait goes on while output moves, and once more after the frame has left.
            let goes_on = !deadline.is_firm && if has_left { deadline.was_extended } else { is_moving };
            if goes_on && deadline.at.is_some_and(|at| at <= now) {
                (deadline.at, deadline.was_extended) = (now.checked_add(timeout), !has_left);
            }
            if is_unanswered || deadline.at.is_some_and(|at| at <= now) {
                expired.push(serial);
            } else {
                next = earliest([next, deadline.at, deadline.if_silent]);
            }
        }
        for serial in expired {
            self.give_up(serial, &"the time ran out");
        }
        next
    }

    /// Frees the places of receipts that are overdue, and returns when the next one is.
    fn sweep_orphans(&mut self, now: Instant) -> Option<Instant> {
        let overdue = self.calls.orphans.extract_if(|_, at| at.is_some_and(|at| at <= now));
        let mut serials = Vec::from_iter(overdue.map(|(serial, _)| serial));
        // The connection looks for each from its oldest on.
        serials.sort_unstable();
        serials.into_iter().for_each(|serial| self.connection.stop_waiting(serial));
        self.calls.orphans.values().flatten().min().copied()
    }
}

pub(super) fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
