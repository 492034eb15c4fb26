//! What an ERROR is about. Many name no frame, so the tracker keeps track of which could have failed.
//!
//! A nameless ERROR is blamed on the oldest unanswered SUBSCRIBE if no earlier frame can still fail.
//! Otherwise that one becomes a suspect, and the open receipts get a *window* in which to come.

use alloc::boxed::Box;
use core::mem::{replace, take};

use super::in_flight::{FrameSlot, Position, Purpose, Sent, Stage};
use super::{Moment, Tracker, in_doubt};
use crate::client::events::{Outcome, UnknownReason};
use crate::connection::{Key, Timestamp, kind};
use crate::wire::Frame;

#[derive(Default)]
pub(super) struct Errors {
    /// The latest ERROR, which may explain an EOF, and the latest that named nothing.
    last: Option<Box<Heard>>,
    nameless: Option<Box<Heard>>,
    /// The nameless one was traced to a SUBSCRIBE.
    is_explained: bool,
    /// The last frame was that ERROR. A broker may answer a failed frame with both, so a RECEIPT now confirms nothing.
    pub(super) is_just_before: bool,
    /// The last frame that the broker may refuse, such as any SEND, and the one before it.
    pub(super) last_risk: Position,
    previous_risk: Position,
    /// The last SUBSCRIBE that can still draw an ERROR, though it is no longer waited for.
    abandoned: Position,
    /// The broker has got past every frame up to here, so a new ERROR is about none of them.
    cleared: Position,
    /// The running window is for the frames up to here.
    pub(super) window: Option<Position>,
    pub(super) wants_window: bool,
}

pub(super) struct Heard {
    pub(super) frame: Frame,
    at: Moment,
}

impl Errors {
    /// The nameless ERROR, if it may be about the frame at `end`.
    pub(super) fn concerning(&self, end: Position) -> Option<&Heard> {
        self.nameless.as_deref().filter(|error| end <= error.at.sent && !self.is_explained)
    }
}

impl Tracker {
    /// Takes a frame that the broker may refuse, with or without a receipt.
    #[inline]
    pub(crate) fn note_risk(&mut self, end: Position) {
        self.session.errors.previous_risk = replace(&mut self.session.errors.last_risk, end);
    }

    #[inline]
    pub(crate) fn on_message(&mut self) {
        self.session.errors.is_just_before = false;
    }

    /// Drops a SUBSCRIBE with no verdict, if it is unanswered.
    pub(crate) fn forget_subscription(&mut self, key: Key<kind::Subscription>) {
        if let Some(slot) = self.find_subscription(key) {
            self.session.errors.abandoned = self.session.errors.abandoned.max(self.frames.remove(slot).end);
        }
    }

    /// Confirms the frame that an ERROR refuses for lack of anything to remove, if that is a removal.
    pub(crate) fn on_nothing_to_remove(&mut self, frame: &Frame, sent: Position) -> bool {
        let slot = frame.header("receipt-id").and_then(|id| self.find(id.as_wire(), sent));
        let slot = slot.filter(|&slot| matches!(self.frames.table[slot].purpose, Purpose::Removal));
        slot.map(|slot| self.decide(slot, None)).is_some()
    }

    /// Takes an ERROR that is not the broker's harmless one.
    pub(crate) fn on_error(&mut self, frame: &Frame, at: Moment) {
        let heard = || Some(Box::new(Heard { frame: frame.clone(), at }));
        (self.session.errors.last, self.session.errors.is_just_before) = (heard(), false);
        if let Some(id) = frame.header("receipt-id") {
            return self.find(id.as_wire(), at.sent).into_iter().for_each(|slot| self.reject(slot, frame));
        } else if frame.header("subscription").is_some() {
            return;
        }
        let concerns_receipts = !self.profile.answers.names_refusals;
        let is_explained = concerns_receipts && self.blame_subscription(frame, at.sent);
        let (errors, frames) = (&mut self.session.errors, &self.frames);
        (errors.nameless, errors.is_explained, errors.is_just_before) = (heard(), is_explained, concerns_receipts);
        if is_explained || !concerns_receipts {
            return;
        }
        errors.wants_window = true;
        // A refused frame may never be answered. With no other in question there is nothing to wait for.
        let has_others = frames.first(Stage::Held).or(frames.first(Stage::Suspected)).is_some();
        let is_only_risk = !has_others && errors.previous_risk <= errors.cleared && errors.last_risk <= at.sent;
        let only = frames.first(Stage::Awaited).filter(|&slot| is_only_risk && frames.table.next(slot).is_none());
        if let Some(slot) = only.filter(|&slot| frames.table[slot].end == errors.last_risk) {
            errors.cleared = errors.last_risk;
            self.give_up(slot, UnknownReason::TimedOut);
        }
    }

    /// A SUBSCRIBE and the caller's receipt for it are rejected together.
    fn reject(&mut self, slot: FrameSlot, error: &Frame) {
        let Sent { purpose, own_receipt, .. } = self.frames.table[slot];
        let slots = [self.frames.find(own_receipt), Some(slot), self.subscription_behind(purpose)];
        for slot in slots.into_iter().flatten() {
            self.decide(slot, Some(Outcome::Rejected(error.clone())));
        }
    }

    /// Looks for the SUBSCRIBE that a nameless ERROR is about, and says whether it is certain of one.
    fn blame_subscription(&mut self, error: &Frame, sent: Position) -> bool {
        // This ERROR could be a suspect's own just as well, so its words are no longer known.
        self.each(Stage::Suspected, &mut |this, slot| this.frames.table[slot].failure = Some(in_doubt(error).into()));
        // Where nothing is answered, every SUBSCRIBE looks refused.
        let answers = self.profile.answers.sends_receipts || self.has_confirmed();
        let oldest = self.frames.first(Stage::Asked).filter(|&slot| answers && self.frames.table[slot].end <= sent);
        let Some(slot) = oldest else { return false };
        let (Sent { end, risk_before, .. }, errors) = (&self.frames.table[slot], &mut self.session.errors);
        let has_suspects = self.frames.first(Stage::Suspected).is_some();
        let is_certain = errors.abandoned.max(*risk_before) <= errors.cleared && !has_suspects;
        if is_certain {
            // The broker may be closing, and fail the next one for that reason alone.
            errors.abandoned = *end;
            self.reject(slot, error);
        } else {
            self.suspect(slot, error.clone(), false);
        }
        is_certain
    }

    fn suspect(&mut self, slot: FrameSlot, error: Frame, has_receipt: bool) {
        let frame = &mut self.frames.table[slot];
        (frame.failure, frame.has_receipt) = (Some(Box::new(Outcome::Rejected(error))), has_receipt);
        self.frames.move_to(slot, Stage::Suspected);
        self.session.errors.wants_window = true;
    }

    /// The ERROR that makes a RECEIPT worthless. One about a SUBSCRIBE can still undo an ack, by ending a channel.
    pub(super) fn error_against(&self, slot: FrameSlot, follows_error: bool, now: Timestamp) -> Option<Frame> {
        let Sent { purpose, end, .. } = self.frames.table[slot];
        let (errors, is_ack) = (&self.session.errors, matches!(purpose, Purpose::Settle(_)));
        let undoing = self.undoing_error(now).filter(|_| is_ack || matches!(purpose, Purpose::Commit(_)));
        let before = errors.nameless.as_ref().filter(|_| follows_error && (is_ack || !errors.is_explained));
        undoing.or(before.filter(|error| end <= error.at.sent).map(|error| &error.frame)).cloned()
    }

    /// The ERROR after which the broker is closing, and meanwhile drops the acks that it confirms.
    fn undoing_error(&self, now: Timestamp) -> Option<&Frame> {
        self.recent_error(now).filter(|_| self.profile.answers.drops_acks_after_error == Some(self.version))
    }

    /// An ERROR that is recent enough to explain a close.
    pub(crate) fn recent_error(&self, now: Timestamp) -> Option<&Frame> {
        self.if_recent(self.session.errors.last.as_deref(), now)
    }

    /// Why a close leaves a transaction in doubt: for a recent ERROR that may be about any frame, if there is one.
    pub(crate) fn reason_for_close(&self, now: Timestamp) -> UnknownReason {
        let error = self.if_recent(self.session.errors.concerning(Position::default()), now);
        error.cloned().map_or(UnknownReason::Closed, UnknownReason::Error)
    }

    fn if_recent<'a>(&self, error: Option<&'a Heard>, now: Timestamp) -> Option<&'a Frame> {
        error.filter(|error| now.since(error.at.now) <= self.error_window).map(|error| &error.frame)
    }

    /// The broker has gone on after its last ERROR, which therefore explains no close.
    pub(crate) fn dismiss_error(&mut self, now: Timestamp) {
        if self.undoing_error(now).is_none() {
            self.session.errors.last = None;
        }
    }

    pub(super) fn on_subscribe_receipt(&mut self, slot: FrameSlot, error: Option<Frame>) {
        let Some(error) = error else {
            self.decide(slot, None);
            return self.clear_through(self.frames.table[slot].end);
        };
        self.suspect(slot, error, true);
    }

    /// The broker has confirmed the frame at `end`, in a way that shows that it got past those before.
    #[inline]
    pub(super) fn clear_through(&mut self, end: Position) {
        self.session.errors.cleared = self.session.errors.cleared.max(end);
        if self.frames.first(Stage::Suspected).is_some() {
            self.decide_suspects(end);
        }
    }

    /// The broker has got past the SUBSCRIBEs before `end`, so the ones that it has taken have their receipts by now.
    pub(super) fn decide_suspects(&mut self, end: Position) {
        self.each(Stage::Suspected, &mut |this, slot| {
            let frame = &this.frames.table[slot];
            match frame.failure.as_deref().cloned().filter(|_| !frame.has_receipt) {
                _ if frame.end >= end => {}
                Some(Outcome::Rejected(error)) => this.reject(slot, &error),
                failure => this.decide(slot, failure),
            }
        });
    }

    /// Says whether a window starts now. `has_retries` asks for one, at whose end refused subscriptions are tried again.
    pub(crate) fn open_window(&mut self, sent: Position, has_retries: bool) -> bool {
        let has_question = self.awaits_receipts() || self.frames.first(Stage::Suspected).is_some();
        let errors = &mut self.session.errors;
        let opens = (take(&mut errors.wants_window) && has_question || has_retries) && errors.window.is_none();
        errors.window = errors.window.or(opens.then_some(sent));
        opens
    }

    /// The connection has outlived the window, so a suspect's receipt was an acceptance. The lack of one may only be
    /// a slow broker, so this says whether a probe has to show how far that has got.
    pub(crate) fn end_window(&mut self) -> bool {
        let through = self.session.errors.window.take().unwrap_or_default();
        self.each(Stage::Awaited, &mut |this, slot| {
            let Sent { end, purpose, .. } = this.frames.table[slot];
            // A SUBSCRIBE keeps its receipt, without which it could never be accepted.
            let is_kept = this.subscription_behind(purpose).is_some();
            let is_concerned = this.session.errors.concerning(end).is_some() && !this.profile.answers.names_refusals;
            if end <= through && is_concerned && !is_kept {
                this.give_up(slot, UnknownReason::TimedOut);
            }
        });
        self.each(Stage::Suspected, &mut |this, slot| {
            if this.frames.table[slot].has_receipt && this.frames.table[slot].end <= through {
                this.decide(slot, None);
            }
        });
        let (has_suspects, errors) = (self.frames.first(Stage::Suspected).is_some(), &mut self.session.errors);
        errors.wants_window = has_suspects || errors.concerning(Position(through.0 + 1)).is_some();
        has_suspects
    }
}
