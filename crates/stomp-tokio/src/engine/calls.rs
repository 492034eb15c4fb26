//! Calls that wait: for a session, for room, and then for the broker's answer.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::actions::{Action, Answer, Outgoing, Written};
use super::deadlines::Deadline;
use super::subscribing::Subscribing;
use super::{State, not_sent, remember};
use crate::{Error, ErrorKind};

/// Bounds the records of unconfirmed sends, which for tiny messages would dwarf the output itself.
const MAX_UNWRITTEN: usize = 4096;

/// How many sends may wait for their receipts by default, which bounds the copies that are kept.
const WINDOW: usize = 1024;

/// Each call has a serial, which is its place in the order and the tag of its receipt.
#[derive(Default)]
pub(crate) struct Calls {
    pub(super) table: HashMap<u64, Call>,
    pub(super) waiting: BTreeSet<u64>,
    /// Sends that nobody waits for, kept until they have left in case the connection ends first.
    pub(super) unwritten: VecDeque<(u64, Call)>,
    pub(super) subscribing: Subscribing,
    pub(crate) open_receipts: usize,
    /// Receipts whose calls have ended, each with the deadline that its call had.
    pub(super) orphans: HashMap<u64, Option<Instant>>,
    /// The repeat that has the connection to itself.
    pub(super) repeating: Option<u64>,
    pub(super) no_repeat_until: Option<Instant>,
    pub(super) next_sweep: Option<Instant>,
    /// Why the first send that nobody waited for was given up. Only `shutdown` can still say so.
    pub(super) given_up: Option<Error>,
    last_serial: u64,
}

pub(super) struct Call {
    pub(super) action: Action,
    pub(super) stage: Stage,
    pub(super) deadline: Deadline,
    pub(super) has_open_receipt: bool,
    /// Why an earlier attempt may have had its effect.
    pub(super) doubt: Option<Error>,
    /// How often the connection has ended with only a part of the frame out.
    pub(super) times_cut_off: u32,
    /// It goes on though its future is gone.
    pub(super) is_detached: bool,
    pub(super) waker: Option<Waker>,
}

pub(super) enum Stage {
    Waiting,
    /// With the place of its frame in the output.
    Queued(Range<u64>),
    Done(Result<Answer, Error>),
}

impl State {
    /// Starts a call, and writes its frame at once if nothing stands before it.
    pub(crate) fn submit(&mut self, action: Action, timeout: Option<Duration>, now: Instant) -> Result<u64, Error> {
        self.check_running()?;
        if action.is_transactional() && !self.is_open() {
            return Err(not_sent("the transaction ended with its connection"));
        }
        self.calls.last_serial += 1;
        let (serial, deadline) = (self.calls.last_serial, self.new_deadline(timeout, now));
        let mut call = Call {
            action,
            stage: Stage::Waiting,
            deadline,
            has_open_receipt: false,
            doubt: None,
            times_cut_off: 0,
            is_detached: false,
            waker: None,
        };
        self.notify_task();
        if let Action::Subscribe(id) = call.action {
            self.calls.subscribing.line.push_back((id, serial));
            call.stage = Stage::Queued(self.output_end()..self.output_end());
        } else if let Action::Unsubscribe(id, headers) = &call.action
            && headers.is_empty()
            && !self.is_open()
            && self.session.is_none()
        {
            // The broker has no subscription to end, so it is enough not to make it again. It may have ended by itself.
            _ = self.connection.unsubscribe(id);
            call.stage = Stage::Done(Ok(Answer::Done));
        } else if let Some(loss) = self.unflushed.take_if(|_| matches!(call.action, Action::Flush)) {
            return Err(loss);
        // An ack has to go out in its own session, and overtakes the sends that wait, as any ack does.
        } else if matches!(call.action, Action::Ack(_)) || self.calls.waiting.is_empty() && self.has_room() {
            self.write(serial, &mut call);
        } else {
            self.calls.waiting.insert(serial);
        }
        self.calls.table.insert(serial, call);
        Ok(serial)
    }

    /// The call's answer, after which it is forgotten.
    pub(crate) fn poll_answer(&mut self, serial: u64, cx: &mut Context<'_>) -> Poll<Result<Answer, Error>> {
        let call = self.calls.table.get_mut(&serial).expect("a call is not polled after its answer");
        if !matches!(call.stage, Stage::Done(_)) {
            remember(&mut call.waker, cx.waker());
            return Poll::Pending;
        }
        match self.calls.table.remove(&serial) {
            Some(Call { stage: Stage::Done(result), .. }) => Poll::Ready(result),
            _ => unreachable!("it was just seen to be done"),
        }
    }

    /// Ready once the call's frame is queued. An error is left for `poll_answer` too.
    pub(crate) fn poll_queued(&mut self, serial: u64, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let call = self.calls.table.get_mut(&serial).expect("a call is not polled after its answer");
        match &call.stage {
            Stage::Waiting => {
                remember(&mut call.waker, cx.waker());
                Poll::Pending
            }
            Stage::Done(Err(error)) => Poll::Ready(Err(error.clone())),
            _ => Poll::Ready(Ok(())),
        }
    }

    pub(crate) fn has_failed(&self, serial: u64) -> bool {
        matches!(self.calls.table.get(&serial), Some(Call { stage: Stage::Done(Err(_)), .. }))
    }

    /// Takes back a call whose future was dropped. If its frame is not queued yet, it never will be.
    pub(crate) fn cancel(&mut self, serial: u64) {
        self.calls.waiting.remove(&serial);
        match self.calls.table.remove(&serial) {
            Some(Call { stage: Stage::Done(Ok(Answer::Transaction(id))), .. }) => _ = self.connection.abort(&id),
            Some(Call { has_open_receipt: true, deadline, .. }) => _ = self.calls.orphans.insert(serial, deadline.at),
            _ => {}
        }
        self.notify_task();
    }

    /// Lets a call go on without its future.
    pub(crate) fn detach(&mut self, serial: u64) {
        match self.calls.table.get_mut(&serial) {
            Some(Call { stage: Stage::Done(_), .. }) | None => self.cancel(serial),
            Some(call) => (call.is_detached, call.waker) = (true, None),
        }
    }

    /// Writes the calls that wait, in order, as far as there is room.
    pub(super) fn write_waiting(&mut self, now: Instant) {
        let sent = self.connection.stats().bytes_sent;
        while self.calls.unwritten.front().is_some_and(|(_, call)| call.has_left(sent)) {
            self.calls.unwritten.pop_front();
        }
        self.calls.no_repeat_until.take_if(|until| *until <= now);
        while let Some(&serial) = self.calls.waiting.first()
            && self.has_room()
        {
            let calls = &mut self.calls;
            // A repeat goes alone, so that if it is what makes the broker close, no other message pays for that.
            if calls.table[&serial].doubt.is_some() && (calls.open_receipts > 0 || calls.no_repeat_until.is_some()) {
                break;
            }
            calls.waiting.pop_first();
            let mut call = calls.table.remove(&serial).expect("a call that waits is in the table");
            self.write(serial, &mut call);
            self.to_wake.extend(call.waker.take());
            if call.is_detached && matches!(call.stage, Stage::Done(_)) {
                self.note_unheard(&call);
            } else {
                self.calls.table.insert(serial, call);
            }
        }
    }

    /// Takes the end of a call whose future is gone.
    pub(super) fn note_unheard(&mut self, call: &Call) {
        let (Stage::Done(Err(error)), Action::Send(outgoing)) = (&call.stage, &call.action) else { return };
        tracing::warn!(destination = outgoing.destination, "a send that nobody waits for has failed: {error}");
        if outgoing.transaction.is_none() && error.kind() != ErrorKind::Unknown {
            self.calls.given_up.get_or_insert_with(|| error.clone());
            self.fail_flushes(format_args!("a send that nobody waited for has failed: {error}"));
        }
    }

    fn has_room(&self) -> bool {
        let (calls, settings) = (&self.calls, &self.settings);
        let window = || if settings.has_websocket { self.pacing().websocket_window } else { WINDOW };
        self.connection.can_send()
            && calls.repeating.is_none()
            && calls.open_receipts < settings.max_unconfirmed.unwrap_or_else(window)
            && calls.unwritten.len() < MAX_UNWRITTEN
    }

    fn write(&mut self, serial: u64, call: &mut Call) {
        let start = self.output_end();
        let result = self.write_frame(serial, &call.action);
        let place = start..self.output_end();
        self.watch_size(serial, place.end - place.start);
        call.stage = match result {
            Ok(Written::AwaitsReceipt) => {
                self.calls.open_receipts += 1;
                call.has_open_receipt = true;
                self.calls.repeating = self.calls.repeating.or(call.doubt.is_some().then_some(serial));
                self.watch_for_silence(&mut call.deadline);
                Stage::Queued(place)
            }
            Ok(Written::AwaitsReply) => Stage::Queued(place),
            Ok(Written::Answered(answer)) => {
                if matches!(call.action, Action::Send(Outgoing { transaction: None, .. })) {
                    self.calls.unwritten.push_back((serial, call.hand_over(place)));
                }
                Stage::Done(Ok(answer))
            }
            Err(refusal) => Stage::Done(Err(call.in_view_of_doubt(refusal))),
        };
    }
}

impl Call {
    pub(super) fn has_left(&self, bytes_sent: u64) -> bool {
        matches!(&self.stage, Stage::Queued(place) if place.end <= bytes_sent)
    }

    /// A repeat that fails does not show that the earlier attempt has failed too.
    pub(super) fn in_view_of_doubt(&self, error: Error) -> Error {
        match &self.doubt {
            Some(doubt) if error.kind() != ErrorKind::Unknown => {
                let text = format_args!("{doubt}; sending it again failed: {error}");
                Error::with_frame(ErrorKind::Unknown, text, error.frame().or(doubt.frame()))
            }
            _ => error,
        }
    }

    /// Moves the message to a call of its own, which waits out any outage: its sender was told that it is queued.
    fn hand_over(&mut self, place: Range<u64>) -> Self {
        Self {
            action: std::mem::replace(&mut self.action, Action::Begin),
            stage: Stage::Queued(place),
            deadline: Deadline::NONE,
            has_open_receipt: false,
            doubt: None,
            times_cut_off: self.times_cut_off,
            is_detached: true,
            waker: None,
        }
    }
}

impl Calls {
    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether a call can get on only if the connection is read.
    pub(super) fn awaits_input(&self) -> bool {
        self.table.values().any(|call| !matches!(call.stage, Stage::Done(_)))
    }
}
