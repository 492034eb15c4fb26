//! The one place that decides what became of a frame. `docs/architecture.md` has a worked example.
//!
//! A [`Tracker`] is told what was sent, each RECEIPT and ERROR, the time-outs and the close, and gives
//! verdicts. This file has the plain cases, and `errors.rs` the ERROR that names no frame.

mod errors;
mod in_flight;
#[cfg(test)]
mod tests;

use alloc::boxed::Box;

use self::errors::Errors;
use self::in_flight::{FrameSlot, InFlight, Sent, Stage, Tag};
pub(crate) use self::in_flight::{Position, Purpose, ReceiptKey};
use super::brokers::Profile;
use super::events::{Outcome, UnknownReason};
use crate::connection::{Key, Millis, Timestamp, kind};
use crate::wire::{self, Frame, Version};

/// Sets a subscription's serial apart from those of receipts.
const SUBSCRIPTION: u64 = 1 << 63;

pub(crate) struct Tracker {
    frames: InFlight,
    last_serial: u64,
    profile: &'static Profile,
    version: Version,
    error_window: Millis,
    session: Session,
}

/// What is known about the latest session.
#[derive(Default)]
struct Session {
    errors: Errors,
    /// The acks up to this serial are already in doubt.
    spoiled_through: u64,
    /// Where DISCONNECT ends. It has the last serial.
    disconnect: Option<Position>,
    /// The latest send, ack or commit.
    last_work: Position,
    /// The furthest frame that has had a RECEIPT, and the latest that was confirmed.
    answered: Position,
    confirmed: Position,
}

/// The time, and how far the output has left. A peer cannot have processed a frame beyond that.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) now: Timestamp,
    pub(crate) sent: Position,
}

impl Tracker {
    pub(crate) fn new(profile: &'static Profile, error_window: Millis) -> Self {
        let (frames, session) = Default::default();
        Self { frames, last_serial: 0, profile, version: Version::V1_0, error_window, session }
    }

    pub(crate) fn start_session(&mut self, profile: &'static Profile, version: Version) {
        (self.profile, self.version, self.session) = (profile, version, Session::default());
    }

    /// What the next frame that asks for a receipt has to call it.
    #[inline]
    pub(crate) fn next_serial(&self) -> u64 {
        self.last_serial + 1
    }

    /// Takes a frame that has asked for a receipt. `queue` is the mark of a SEND's queue, or 0.
    pub(crate) fn await_receipt(&mut self, end: Position, tag: Tag, purpose: Purpose, queue: u32) -> ReceiptKey {
        let is_held = matches!(purpose, Purpose::Send(Some(_))) && !self.profile.commit.waits_for_sends();
        let stage = if is_held { Stage::Held } else { Stage::Awaited };
        self.last_serial += 1;
        self.frames.insert(self.last_serial, Sent { tag, purpose, end, stage, queue, ..Sent::default() })
    }

    /// Takes a SUBSCRIBE. With a tag its receipt has the next serial, and without one the subscription's key.
    pub(crate) fn await_subscription(&mut self, end: Position, key: Key<kind::Subscription>, tag: Option<u64>) {
        let own_receipt = tag.map_or(0, |_| self.await_receipt(end, tag, Purpose::SubscribeReceipt(key), 0).serial);
        let (purpose, stage, risk_before) = (Purpose::Subscription(key), Stage::Asked, self.session.errors.last_risk);
        let frame = Sent { purpose, end, stage, risk_before, own_receipt, ..Sent::default() };
        self.frames.insert(key.serial | SUBSCRIPTION, frame);
    }

    /// Takes a DISCONNECT whose receipt has the next serial.
    pub(crate) fn await_disconnect(&mut self, end: Position) {
        self.last_serial += 1;
        (self.session.disconnect, self.session.errors.window) = (Some(end), None);
    }

    /// Takes a send, an ack or a commit, with or without a receipt.
    #[inline]
    pub(crate) fn note_work(&mut self, end: Position) {
        self.session.last_work = end;
    }

    /// Starts to wait for a held receipt, behind the COMMIT that was just queued.
    pub(crate) fn release(&mut self, key: ReceiptKey) {
        if let Some(&Sent { stage: Stage::Held, end, .. }) = self.frames.table.get(key) {
            self.frames.move_to(key.slot, Stage::Awaited);
            self.session.errors.wants_window |= self.session.errors.concerning(end).is_some();
        }
    }

    /// Drops a receipt with no verdict, if it is open, and returns the caller's tag for it.
    pub(crate) fn forget(&mut self, key: ReceiptKey) -> Option<u64> {
        self.frames.table.get(key)?;
        self.frames.remove(key.slot).tag
    }

    /// The frame that a `receipt-id` of our own making names, if that has left and has no verdict yet.
    fn find(&self, id: &[u8], sent: Position) -> Option<FrameSlot> {
        let slot = match id {
            [b's', key @ ..] => self.find_subscription(Key::parse(key)?),
            _ => self.frames.find(serial_in(id)?),
        };
        slot.filter(|&slot| self.frames.table[slot].end <= sent)
    }

    fn find_subscription(&self, key: Key<kind::Subscription>) -> Option<FrameSlot> {
        let slot = self.frames.find(key.serial | SUBSCRIPTION);
        slot.filter(|&slot| self.frames.table[slot].purpose == Purpose::Subscription(key))
    }

    /// The unanswered SUBSCRIBE that a receipt of the caller's is for.
    fn subscription_behind(&self, receipt: Purpose) -> Option<FrameSlot> {
        if let Purpose::SubscribeReceipt(key) = receipt { self.find_subscription(key) } else { None }
    }

    /// Takes a RECEIPT, and says whether it is that of DISCONNECT.
    pub(crate) fn on_receipt(&mut self, id: &[u8], at: Moment) -> bool {
        let follows_error = core::mem::take(&mut self.session.errors.is_just_before);
        if self.session.disconnect.is_some_and(|end| end <= at.sent && serial_in(id) == Some(self.last_serial)) {
            self.session.answered = at.sent;
            return true;
        }
        let Some(slot) = self.find(id, at.sent) else { return false };
        let Sent { purpose, end, .. } = self.frames.table[slot];
        self.session.answered = self.session.answered.max(end);
        let error = self.error_against(slot, follows_error, at.now);
        let is_early = self.profile.answers.confirms_acks_early;
        match (purpose, error.clone()) {
            (Purpose::Subscription(_), error) => self.on_subscribe_receipt(slot, error),
            (_, Some(error)) => self.decide(slot, Some(in_doubt(&error))),
            (Purpose::Settle(_), None) if is_early => self.frames.table[slot].has_receipt = true,
            (_, None) => {
                self.session.confirmed = end;
                self.decide(slot, None);
                match purpose {
                    // One in a transaction can overtake the ERROR for an earlier frame outside it.
                    Purpose::Send(None) => self.clear_through(end),
                    Purpose::Probe => self.decide_suspects(end),
                    _ => {}
                }
            }
        }
        if let Some(slot) = self.subscription_behind(purpose) {
            self.on_subscribe_receipt(slot, error);
        }
        false
    }

    /// `None` confirms the frame.
    fn decide(&mut self, slot: FrameSlot, failure: Option<Outcome>) {
        let purpose = self.frames.table[slot].purpose;
        if let (Some(Outcome::Unknown(reason)), Purpose::Send(_) | Purpose::Commit(_)) = (&failure, purpose) {
            self.spoil_acks(reason);
        }
        self.frames.table[slot].failure = failure.map(Box::new);
        self.frames.move_to(slot, Stage::Decided);
    }

    /// A send may have failed, in which case the broker drops the acks behind it that it confirms early.
    pub(crate) fn spoil_acks(&mut self, reason: &UnknownReason) {
        // Many sends can fail at once, and one pass serves them all.
        if !self.profile.answers.confirms_acks_early || self.session.spoiled_through == self.last_serial {
            return;
        }
        self.session.spoiled_through = self.last_serial;
        self.each(Stage::Awaited, &mut |this, slot| {
            if let Sent { purpose: Purpose::Settle(_), failure: failure @ None, .. } = &mut this.frames.table[slot] {
                *failure = Some(Box::new(Outcome::Unknown(reason.clone())));
            }
        });
    }

    /// Calls `visit` for each frame that is in a stage now, oldest first. It may move that one on.
    fn each(&mut self, stage: Stage, visit: &mut dyn FnMut(&mut Self, FrameSlot)) {
        let mut next = self.frames.first(stage);
        while let Some(slot) = next {
            next = self.frames.table.next(slot);
            visit(self, slot);
        }
    }

    /// Ends a receipt as unknown, in the broker's words if an ERROR may have been about it.
    fn give_up(&mut self, slot: FrameSlot, reason: UnknownReason) {
        let error = self.session.errors.concerning(self.frames.table[slot].end);
        self.decide(slot, Some(error.map_or(Outcome::Unknown(reason), |error| in_doubt(&error.frame))));
    }

    /// Ends the receipt with this tag as timed out, and says whether there was one.
    pub(crate) fn give_up_tag(&mut self, tag: u64) -> bool {
        let frames = &self.frames;
        let of = |stage| core::iter::successors(frames.first(stage), |&slot| frames.table.next(slot));
        let slot = of(Stage::Awaited).chain(of(Stage::Held)).find(|&slot| frames.table[slot].tag == Some(tag));
        slot.map(|slot| self.give_up(slot, UnknownReason::TimedOut)).is_some()
    }

    /// Ends the receipts whose deadline has come by `now`, or all.
    pub(crate) fn time_out(&mut self, now: Option<Timestamp>) {
        let is_due = |frame: &Sent| now.is_none() || frame.deadline.is_some() && frame.deadline <= now;
        while let Some(slot) = self.frames.first(Stage::Awaited).filter(|&slot| is_due(&self.frames.table[slot])) {
            self.give_up(slot, UnknownReason::TimedOut);
        }
    }

    /// Ends the receipts of the sends to the queue with this mark, which `error` has said is gone.
    pub(crate) fn doubt_queue(&mut self, mark: u32, error: &Frame) {
        for stage in [Stage::Awaited, Stage::Held] {
            self.each(stage, &mut |this, slot| {
                if this.frames.table[slot].queue == mark {
                    this.decide(slot, Some(in_doubt(error)));
                }
            });
        }
    }

    /// Ends every receipt. The subscriptions get no verdict, since the next session asks again.
    pub(crate) fn on_close(&mut self, sent: Position) {
        self.each(Stage::Awaited, &mut |this, slot| match this.frames.table[slot].end > sent {
            true => this.decide(slot, Some(Outcome::Unknown(UnknownReason::NeverSent))),
            false => this.give_up(slot, UnknownReason::Closed),
        });
        while let Some(slot) = self.frames.first(Stage::Asked).or(self.frames.first(Stage::Suspected)) {
            self.frames.remove(slot);
        }
    }

    /// The next verdict, with the caller's tag. For a subscription `Unknown` means refused, in words that are not known.
    pub(crate) fn poll_verdict(&mut self) -> Option<(Option<u64>, Purpose, Outcome)> {
        // An ack that was confirmed early counts once the frames before it have.
        let early = || self.frames.first(Stage::Awaited).filter(|&slot| self.frames.table[slot].has_receipt);
        let slot = self.frames.first(Stage::Decided).or_else(early)?;
        let Sent { tag, purpose, failure, .. } = self.frames.remove(slot);
        Some((tag, purpose, failure.map_or(Outcome::Confirmed, |failure| *failure)))
    }

    /// Whether a frame has left whose wait the next tick will start.
    pub(crate) fn has_wait_to_start(&self, sent: Position) -> bool {
        self.frames.first_unstarted.is_some_and(|slot| self.frames.table[slot].end <= sent)
    }

    pub(crate) fn start_waits(&mut self, sent: Position, deadline: Option<Timestamp>) {
        while let Some(slot) = self.frames.first_unstarted.filter(|_| self.has_wait_to_start(sent)) {
            (self.frames.table[slot].deadline, self.frames.first_unstarted) = (deadline, self.frames.table.next(slot));
        }
    }

    pub(crate) fn first_deadline(&self) -> Option<Timestamp> {
        self.frames.table[self.frames.first(Stage::Awaited)?].deadline
    }

    pub(crate) fn awaits_receipts(&self) -> bool {
        self.frames.first(Stage::Awaited).or(self.frames.first(Stage::Held)).is_some()
    }

    pub(crate) fn has_tag(&self, key: ReceiptKey) -> bool {
        self.frames.table.get(key).is_some_and(|frame| frame.tag.is_some())
    }

    pub(crate) fn has_confirmed(&self) -> bool {
        self.session.answered != Position::default()
    }

    pub(crate) fn is_last_confirmed(&self, end: Position) -> bool {
        self.session.confirmed == end
    }

    pub(crate) fn has_unanswered_work(&self) -> bool {
        self.session.last_work > self.session.answered
    }

    pub(crate) fn trim(&mut self) {
        // A SUBSCRIBE that is never answered must not keep the room of a burst.
        self.frames.table.shrink();
        self.frames.by_serial.trim();
    }
}

fn in_doubt(error: &Frame) -> Outcome {
    Outcome::Unknown(UnknownReason::Error(error.clone()))
}

fn serial_in(id: &[u8]) -> Option<u64> {
    let (serial, rest) = wire::leading_number(id.strip_prefix(b"r").filter(|digits| !digits.starts_with(b"0"))?)?;
    (rest.is_empty() && serial < SUBSCRIPTION).then_some(serial)
}
