//! How calls end, and which of them go out again.

use std::{fmt, mem};

use stomp_proto::client::{Outcome, UnknownReason};
use tokio::time::Instant;

use super::actions::{Action, Answer};
use super::calls::{Call, Stage};
use super::{State, not_sent};
use crate::{Error, ErrorKind};

/// A frame whose end never left is sent again, but not for ever: it may be its size that makes the broker close.
const MAX_CUT_OFFS: u32 = 3;

const NO_RECEIPTS: &str =
    "this broker does not seem to confirm anything, like Spring's simple broker: send with `unconfirmed()`";

impl State {
    pub(super) fn on_outcome(&mut self, serial: u64, outcome: Outcome, now: Instant) {
        self.calls.open_receipts -= 1;
        self.calls.repeating.take_if(|repeat| *repeat == serial);
        self.oversized.take_if(|(large, _)| *large <= serial && matches!(outcome, Outcome::Confirmed));
        // The call may have been cancelled, have timed out, or have its reply already.
        let Some(call @ Call { stage: Stage::Queued(_), .. }) = self.calls.table.get_mut(&serial) else {
            self.calls.orphans.remove(&serial);
            return;
        };
        call.has_open_receipt = false;
        let error = match &outcome {
            Outcome::Confirmed if call.action.is_request() => return,
            Outcome::Confirmed => return self.finish(serial, Ok(Answer::Done)),
            Outcome::Rejected(error) => {
                let text = format!("the broker refused it: {}", error.summary());
                Error::with_frame(ErrorKind::Refused, text, Some(error))
            }
            // Both are safe to repeat, and `on_closed` fails a flush if something before it may be lost.
            Outcome::Unknown(UnknownReason::NeverSent | UnknownReason::Closed)
                if matches!(call.action, Action::Flush | Action::RemoveDurable { .. }) =>
            {
                call.stage = Stage::Waiting;
                self.calls.waiting.insert(serial);
                return;
            }
            Outcome::Unknown(UnknownReason::NeverSent) => match &call.action {
                Action::Ack(_) => not_sent("the message was settled before, or has expired and is the broker's again"),
                Action::Send(_) => return self.send_after_reconnect(serial),
                // The broker does not have the subscription, and will not get it again.
                Action::Unsubscribe(_, headers) if headers.is_empty() => return self.finish(serial, Ok(Answer::Done)),
                _ => not_sent("the connection ended first"),
            },
            Outcome::Unknown(reason @ UnknownReason::Aborted) => not_sent(reason),
            // Only these show that the broker will not answer. A slow one would get the message twice.
            Outcome::Unknown(reason @ (UnknownReason::Closed | UnknownReason::Error(_))) => {
                let text = format_args!("the outcome is unknown: {reason}{}", self.transport_words());
                let error = Error::with_frame(ErrorKind::Unknown, text, outcome.error_frame());
                if outcome.error_frame().is_some() {
                    self.calls.no_repeat_until = Some(now + self.pacing().closes_after_error_within);
                }
                return self.repeat_or_fail(serial, error);
            }
            Outcome::Unknown(reason) => unknown(reason),
            _ => unknown(&outcome),
        };
        self.finish(serial, Err(error));
    }

    /// A WebSocket's close code may be all that the broker says about a message.
    fn transport_words(&self) -> String {
        self.transport_error.as_ref().map(|words| format!(": {words}")).unwrap_or_default() + self.size_words()
    }

    /// Notes a frame for which the broker may close without a word.
    pub(super) fn watch_size(&mut self, serial: u64, size: u64) {
        if let Some((limit, setting)) = self.frame_limit.filter(|&(limit, _)| size > limit) {
            let words = format!(
                "; a send of {size} bytes was above the {limit} that this broker takes unless its {setting} is raised"
            );
            self.oversized = Some((serial, words));
        }
    }

    pub(super) fn size_words(&self) -> &str {
        self.oversized.as_ref().map_or("", |(_, words)| words)
    }

    /// Fails the open flushes, or else the next one.
    pub(super) fn fail_flushes(&mut self, why: impl fmt::Display) {
        let is_flush = |call: &Call| matches!(call.action, Action::Flush) && !matches!(call.stage, Stage::Done(_));
        let error = Error::new(ErrorKind::Unknown, why);
        if self.unflushed.is_none() && self.calls.table.values().any(is_flush) {
            self.fail_where(is_flush, &error);
        } else {
            self.unflushed.get_or_insert(error);
        }
    }

    fn repeat_or_fail(&mut self, serial: u64, error: Error) {
        if let Some(call) = self.calls.table.get_mut(&serial)
            && let Action::Send(outgoing) = &mut call.action
            && outgoing.retries > 0
        {
            tracing::debug!(destination = outgoing.destination, "sending a message again, since {error}");
            outgoing.retries -= 1;
            (call.stage, call.doubt) = (Stage::Waiting, Some(error));
            self.calls.waiting.insert(serial);
        } else {
            self.finish(serial, Err(error));
        }
    }

    fn send_after_reconnect(&mut self, serial: u64) {
        let Some(call) = self.calls.table.get_mut(&serial) else { return };
        let (Stage::Queued(place), Action::Send(outgoing)) = (&call.stage, &call.action) else { return };
        call.times_cut_off += u32::from(place.start < self.connection.stats().bytes_sent);
        if call.times_cut_off >= MAX_CUT_OFFS.saturating_add(outgoing.retries) {
            let (times, size) = (call.times_cut_off, outgoing.body.len());
            let words = self.transport_words();
            let question = if self.oversized.is_none() { ": is that too large?" } else { "" };
            let why = format_args!("the connection ended {times} times within its {size} bytes{words}{question}");
            return self.finish(serial, Err(not_sent(why)));
        }
        call.stage = Stage::Waiting;
        self.calls.waiting.insert(serial);
    }

    /// Sorts out the calls that had no receipt to end with the session.
    pub(super) fn on_closed(&mut self, had_session: bool) {
        let sent = self.connection.stats().bytes_sent;
        for (serial, call) in mem::take(&mut self.calls.unwritten) {
            if !call.has_left(sent) {
                self.calls.table.insert(serial, call);
                self.send_after_reconnect(serial);
            }
        }
        if had_session && self.connection.has_unconfirmed_output() {
            self.fail_flushes("the connection ended, so some acks and unconfirmed sends may be lost");
        }
        let error = not_sent("the transaction ended with its connection");
        self.fail_where(|call| call.action.is_transactional(), &error);
    }

    /// Gives a call its answer, unless it has one.
    pub(super) fn finish(&mut self, serial: u64, result: Result<Answer, Error>) {
        let Some(call) = self.calls.table.get_mut(&serial) else { return };
        match call.stage {
            Stage::Done(_) => return,
            Stage::Waiting => _ = self.calls.waiting.remove(&serial),
            Stage::Queued(_) => {}
        }
        if mem::take(&mut call.has_open_receipt) {
            self.calls.orphans.insert(serial, call.deadline.at);
        }
        let result = result.map_err(|error| call.in_view_of_doubt(error));
        if call.is_detached {
            call.stage = Stage::Done(result);
            let call = self.calls.table.remove(&serial);
            call.inspect(|call| self.note_unheard(call));
        } else {
            call.stage = Stage::Done(result);
            self.to_wake.extend(call.waker.take());
        }
    }

    pub(super) fn fail_where(&mut self, is_meant: impl Fn(&Call) -> bool, error: &Error) {
        let meant = self.calls.table.iter().filter(|(_, call)| is_meant(call));
        for serial in Vec::from_iter(meant.map(|(serial, _)| *serial)) {
            self.finish(serial, Err(error.clone()));
        }
    }

    /// Ends a call from our side, with the kind of error that its stage calls for.
    pub(super) fn give_up(&mut self, serial: u64, why: &dyn fmt::Display) {
        let Some(call) = self.calls.table.get(&serial) else { return };
        let error = match (&call.stage, &self.outage) {
            (Stage::Done(_), _) => return,
            (_, None) if matches!(call.action, Action::Subscribe(_)) => {
                Error::new(ErrorKind::NotSent, format_args!("the broker has not accepted the subscription: {why}"))
            }
            (stage, Some(outage)) if matches!(stage, Stage::Waiting) || matches!(call.action, Action::Subscribe(_)) => {
                not_sent(format_args!("{why} while there was no connection: {outage}"))
            }
            (Stage::Queued(_), _) if call.action.is_request() => {
                Error::new(ErrorKind::NoReply, format_args!("no reply came: {why}{}", self.reply_words(serial)))
            }
            (Stage::Queued(_), _) if !self.expects_receipts() => unknown(format_args!("{why}; {NO_RECEIPTS}")),
            (Stage::Queued(_), _) => unknown(why),
            (Stage::Waiting, _) => not_sent(format_args!("{why} before its turn came")),
        };
        self.finish(serial, Err(error));
    }

    pub(super) fn give_up_calls(&mut self, why: &dyn fmt::Display) {
        for serial in Vec::from_iter(self.calls.table.keys().copied()) {
            self.give_up(serial, why);
        }
    }

    /// How many frames a shutdown has yet to write or to see confirmed.
    pub(super) fn unfinished(&self) -> usize {
        let counts = |call: &&Call| match call.stage {
            Stage::Waiting => true,
            Stage::Queued(_) => !call.action.is_request() && !matches!(call.action, Action::Subscribe(_)),
            Stage::Done(_) => false,
        };
        self.calls.table.values().filter(counts).count() + self.calls.unwritten.len()
    }
}

fn unknown(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unknown, format_args!("the outcome is unknown: {why}"))
}
