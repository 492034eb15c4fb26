//! What an ERROR is about. Many name no frame, so the client keeps track of which could have failed.
//!
//! Frames are known by the position in the output at which they end.

use alloc::boxed::Box;

use super::receipts::{Answered, Purpose};
use super::{Client, EndReason, Event, Outcome, UnknownReason};
use crate::connection::{Connection, Timer, Timestamp};
use crate::wire::Frame;

#[derive(Default)]
pub(super) struct Errors {
    /// The latest ERROR and when it came, which may explain an EOF.
    pub(super) last: Option<Box<(Frame, Timestamp)>>,
    nameless: Option<Box<Nameless>>,
    doubt: Doubt,
    /// The last frame that the broker may refuse, such as any SEND, and the one before it.
    fallible_end: u64,
    previous_fallible_end: u64,
    /// The broker has got past every frame up to here, so a new ERROR is about none of them.
    processed_through: u64,
    /// The running error window is for the frames up to here.
    window_through: u64,
}

/// The latest ERROR that named nothing.
struct Nameless {
    frame: Frame,
    at: Timestamp,
    /// It cannot be about a frame that left later.
    sent_through: u64,
    /// It was traced to a SUBSCRIBE.
    is_explained: bool,
}

/// Whether the next frame comes straight after a nameless ERROR. A broker may answer a failed
/// frame with both, so such a RECEIPT confirms nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Doubt(bool);

impl Errors {
    #[inline]
    pub(super) fn note_fallible(&mut self, end: u64) {
        self.previous_fallible_end = core::mem::replace(&mut self.fallible_end, end);
    }

    pub(super) fn fallible_end(&self) -> u64 {
        self.fallible_end
    }

    pub(super) fn has_processed_through(&self, end: u64) -> bool {
        end <= self.processed_through
    }

    #[inline]
    pub(super) fn take_doubt(&mut self) -> Doubt {
        core::mem::take(&mut self.doubt)
    }

    /// The ERROR that casts doubt on the receipt of the frame at `end`. One that was about a
    /// SUBSCRIBE can still undo an ack, by ending the broker's channel.
    pub(super) fn behind(&self, doubt: Doubt, end: u64, is_ack: bool) -> Option<&Frame> {
        let error = self.nameless.as_ref().filter(|_| doubt.0)?;
        (end <= error.sent_through && (is_ack || !error.is_explained)).then_some(&error.frame)
    }

    pub(super) fn may_concern(&self, end: u64) -> bool {
        self.nameless.as_ref().is_some_and(|error| end <= error.sent_through && !error.is_explained)
    }

    /// `reason`, or the words of an ERROR from `since` on that came after the frame at `end` had left.
    pub(super) fn explain(&self, end: u64, reason: UnknownReason, since: Timestamp) -> UnknownReason {
        match &self.nameless {
            Some(error) if self.may_concern(end) && error.at >= since => UnknownReason::Error(error.frame.clone()),
            _ => reason,
        }
    }
}

impl Connection<Client> {
    pub(super) fn on_error(&mut self, frame: Frame) {
        // A copy, since it is kept and must not hold a whole read buffer.
        let frame = frame.compact();
        self.events.push_back(Event::Error(frame.clone()));
        let message = frame.header("message").unwrap_or_default();
        if self.role.profile.harmless_error.is_some_and(|harmless| message == harmless) {
            return;
        }
        self.role.errors.doubt = Doubt(false);
        self.role.errors.last = Some(Box::new((frame.clone(), self.link.timers.now())));
        match self.find_answered(&frame) {
            Some(Answered::Subscription(key) | Answered::Receipt(_, Purpose::Subscribe(key))) => {
                self.refuse_subscription(key, &frame)
            }
            Some(Answered::Receipt(slot, _)) => self.resolve_receipt(slot, Outcome::Rejected(frame.clone())),
            Some(Answered::Disconnect) | None => {}
        }
        match frame.header("subscription") {
            Some(id) => {
                if let Some(slot) = self.role.subscriptions.find(id) {
                    self.end_subscription(slot, EndReason::Error(frame.clone()));
                }
            }
            None if frame.header("receipt-id").is_none() => self.on_nameless_error(frame),
            None => {}
        }
    }

    fn on_nameless_error(&mut self, frame: Frame) {
        let (sent_through, at) = (self.link.outbox.taken(), self.link.timers.now());
        let concerns_receipts = !self.role.profile.names_refusals;
        let is_explained = concerns_receipts && self.blame_subscription(&frame);
        let errors = &mut self.role.errors;
        errors.doubt = Doubt(concerns_receipts);
        errors.nameless = Some(Box::new(Nameless { frame, at, sent_through, is_explained }));
        if is_explained || !concerns_receipts {
            return;
        }
        // A refused frame may never be answered. With no other in question there is nothing to wait for.
        let is_alone = self.role.receipts.only_end() == Some(errors.fallible_end)
            && errors.fallible_end <= sent_through
            && errors.has_processed_through(errors.previous_fallible_end);
        if is_alone && !self.role.subscriptions.has_suspects() {
            errors.processed_through = errors.fallible_end;
            self.give_up_receipts_through(sent_through, &UnknownReason::TimedOut);
        }
        self.start_error_window();
    }

    /// Gives the frames that an ERROR may be about a little while to be confirmed after all.
    pub(super) fn start_error_window(&mut self) {
        let role = &mut self.role;
        let has_question = !role.receipts.is_empty() || role.subscriptions.has_questions();
        if has_question && self.link.is_live() && self.link.timers.is_off(Timer::Error) {
            role.errors.window_through = self.link.outbox.taken();
            self.link.timers.start(Timer::Error, role.settings.error_window);
        }
    }

    pub(super) fn end_error_window(&mut self) {
        let through = self.role.errors.window_through;
        if let Some(error) = self.role.errors.nameless.as_ref().filter(|error| !error.is_explained)
            && !self.role.profile.names_refusals
        {
            self.give_up_refused_receipts(through.min(error.sent_through));
        }
        self.question_suspects(through);
        self.retry_subscriptions();
        if self.role.errors.may_concern(through + 1) || self.role.subscriptions.has_suspects() {
            self.start_error_window();
        }
    }

    /// The broker has confirmed the frame at `end`, in a way that shows that it got past those before.
    #[inline]
    pub(super) fn note_processed_through(&mut self, end: u64) {
        self.role.errors.processed_through = self.role.errors.processed_through.max(end);
        if self.role.subscriptions.has_suspects() {
            self.decide_suspects(end - 1);
        }
    }

    /// The ERROR that makes the receipt of an ack or a COMMIT worthless, since the broker is closing.
    pub(super) fn undoing_error(&self) -> Option<&Frame> {
        let role = &self.role;
        let error = role.errors.last.as_ref().filter(|_| role.profile.drops_acks_after_error == Some(role.version))?;
        (error.1 >= self.recent_errors_start()).then_some(&error.0)
    }

    /// An ERROR from this time on is recent enough to explain a close.
    pub(super) fn recent_errors_start(&self) -> Timestamp {
        let window = self.role.settings.error_window.0.into();
        Timestamp::from_millis(self.link.timers.now().as_millis().saturating_sub(window))
    }
}
