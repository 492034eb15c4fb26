//! The time limits of calls. One sweep watches them all, which costs less than a timer for each.

use std::time::Duration;

use tokio::time::Instant;

use super::State;
use super::calls::Stage;

/// Deadlines that lie closer together than this share a sweep.
const SWEEP_GAP: Duration = Duration::from_millis(10);

/// How long to wait for the first receipt of a broker that is thought to send none.
const WAIT_FOR_SILENT_BROKER: Duration = Duration::from_secs(5);

/// More than heart-beats and handshakes add up to.
const MIN_PROGRESS: u64 = 4 << 10;

pub(super) struct Deadline {
    at: Option<Instant>,
    /// An earlier end, which holds only while the broker is still thought to send no receipts.
    if_silent: Option<Instant>,
    /// Where the output stood when the wait began. `None` for the caller's own limit, which nothing extends.
    bytes_sent: Option<u64>,
    was_extended: bool,
}

impl Deadline {
    pub(super) const NONE: Self = Self { at: None, if_silent: None, bytes_sent: None, was_extended: false };
}

impl State {
    pub(super) fn new_deadline(&mut self, timeout: Option<Duration>, now: Instant) -> Deadline {
        let at = now.checked_add(timeout.unwrap_or(self.settings.timeout));
        self.sweep_by(at);
        Deadline { at, bytes_sent: timeout.is_none().then(|| self.connection.stats().bytes_sent), ..Deadline::NONE }
    }

    /// Spares a caller the full wait for a receipt that will not come.
    pub(super) fn watch_for_silence(&mut self, deadline: &mut Deadline) {
        if !self.expects_receipts() && deadline.bytes_sent.is_some() {
            deadline.if_silent = Some(Instant::now() + WAIT_FOR_SILENT_BROKER);
            self.sweep_by(deadline.if_silent);
        }
    }

    fn sweep_by(&mut self, at: Option<Instant>) {
        self.calls.next_sweep = earliest([self.calls.next_sweep, at]);
    }

    pub(super) fn expire_calls(&mut self, now: Instant) {
        if self.calls.next_sweep.is_none_or(|sweep| now < sweep) {
            return;
        }
        let (sent, is_silent) = (self.connection.stats().bytes_sent, !self.expects_receipts());
        let (mut expired, mut next) = (Vec::new(), None);
        for (&serial, call) in self.calls.table.iter_mut().filter(|(_, call)| !matches!(call.stage, Stage::Done(_))) {
            let (has_left, deadline) = (call.has_left(sent), &mut call.deadline);
            let is_unanswered = deadline.if_silent.take_if(|at| *at <= now).is_some() && is_silent && has_left;
            if deadline.at.is_some_and(|at| at <= now)
                && let Some(before) = deadline.bytes_sent
                // On a slow link the wait goes on while output moves, and once more after the frame has left.
                && if has_left { deadline.was_extended } else { sent - before >= MIN_PROGRESS }
            {
                deadline.at = now.checked_add(self.settings.timeout);
                (deadline.bytes_sent, deadline.was_extended) = (Some(sent), !has_left);
            }
            if is_unanswered || deadline.at.is_some_and(|at| at <= now) {
                expired.push(serial);
            } else {
                next = earliest([next, deadline.at, deadline.if_silent]);
            }
        }
        self.calls.next_sweep = next.map(|next| next.max(now + SWEEP_GAP));
        for serial in expired {
            self.give_up(serial, &"the time ran out");
        }
    }
}

pub(super) fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}
