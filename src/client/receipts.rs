//! Receipts that were asked for. Each of the caller's ends in exactly one event.

use super::probe::LastWord;
use super::{Client, Event, Outcome, UnknownReason, hash};
use crate::connection::{Connection, Index, Key, List, Slot, Table, Timer, Timestamp, kind};
use crate::wire::{self, Frame};

type ReceiptSlot = Slot<kind::Receipt>;

#[derive(Default)]
pub(super) struct Receipts {
    table: Table<kind::Receipt, Receipt>,
    by_serial: Index<kind::Receipt>,
    /// In the order in which their waits start, which is also the order of their deadlines.
    awaited: List<kind::Receipt>,
    /// The first of `awaited` whose wait has not started.
    first_unstarted: Option<ReceiptSlot>,
    /// Those of sends that the broker may answer only after their transaction's COMMIT.
    held: List<kind::Receipt>,
    last_serial: u64,
    pub(super) last_word: LastWord,
}

#[derive(Default)]
struct Receipt {
    /// `None` if only the connection wants it.
    tag: Option<u64>,
    purpose: Purpose,
    /// The position in the output at which its frame ends.
    end: u64,
    deadline: Option<Timestamp>,
    is_held: bool,
    /// It has come, but counts only once the frames before it are answered.
    is_early: bool,
}

/// What a receipt's frame was, with the transaction that it is part of.
#[derive(Clone, Copy, Default)]
pub(super) enum Purpose {
    #[default]
    Plain,
    Send(Option<Key<kind::Transaction>>),
    Settle(Option<Key<kind::Transaction>>),
    Commit(Key<kind::Transaction>),
    Subscribe(Key<kind::Subscription>),
    /// It only shows how far the broker has got.
    Probe,
}

impl Purpose {
    #[inline]
    fn transaction(self) -> Option<Key<kind::Transaction>> {
        match self {
            Self::Send(transaction) | Self::Settle(transaction) => transaction,
            Self::Commit(transaction) => Some(transaction),
            Self::Plain | Self::Subscribe(_) | Self::Probe => None,
        }
    }
}

/// What a `receipt-id` of our own making names.
pub(super) enum Answered {
    Receipt(ReceiptSlot, Purpose),
    /// A SUBSCRIBE for which the caller asked for no receipt.
    Subscription(Key<kind::Subscription>),
    Disconnect,
}

impl Receipts {
    pub(super) fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    #[inline]
    pub(super) fn next_serial(&self) -> u64 {
        self.last_serial + 1
    }

    /// Uses up the next serial.
    pub(super) fn take_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub(super) fn has_tag(&self, key: Key<kind::Receipt>) -> bool {
        self.table.get(key).is_some_and(|receipt| receipt.tag.is_some())
    }

    pub(super) fn contains(&self, key: Key<kind::Receipt>) -> bool {
        self.table.contains(key)
    }

    /// The end of the frame that waits for its answer, if there is just one.
    pub(super) fn only_end(&self) -> Option<u64> {
        self.awaited.first().filter(|_| self.table.len() == 1).map(|slot| self.table[slot].end)
    }

    pub(super) fn trim(&mut self) {
        self.table.trim();
        self.by_serial.trim();
    }

    fn remove(&mut self, slot: ReceiptSlot) -> Receipt {
        if self.first_unstarted == Some(slot) {
            self.first_unstarted = self.table.next(slot);
        }
        self.by_serial.remove(hash(self.table.key(slot).serial), slot);
        let list = if self.table[slot].is_held { &mut self.held } else { &mut self.awaited };
        self.table.remove(list, slot)
    }

    fn first_deadline(&self) -> Option<Timestamp> {
        self.table[self.awaited.first()?].deadline
    }
}

impl Connection<Client> {
    /// Notes the receipt of the frame that was just queued, which has the next serial.
    pub(super) fn await_receipt(&mut self, tag: Option<u64>, purpose: Purpose) -> Key<kind::Receipt> {
        let role = &mut self.role;
        let is_held = matches!(purpose, Purpose::Send(Some(_))) && !role.profile.commit_waits_for_sends;
        let (receipts, end) = (&mut role.receipts, self.link.outbox.written());
        let serial = receipts.take_serial();
        let list = if is_held { &mut receipts.held } else { &mut receipts.awaited };
        let key = receipts.table.insert(
            list,
            serial,
            Receipt { tag, purpose, end, deadline: None, is_held, is_early: false },
        );
        receipts.by_serial.insert(hash(serial), key.slot);
        if !is_held {
            receipts.first_unstarted.get_or_insert(key.slot);
        }
        if let Some(transaction) = purpose.transaction() {
            let transaction = &mut role.transactions.table[transaction.slot];
            transaction.receipts.push(key);
            transaction.unanswered += 1;
        }
        key
    }

    /// Starts to wait for a held receipt, behind the COMMIT that was just queued.
    pub(super) fn release_held_receipt(&mut self, key: Key<kind::Receipt>) {
        let receipts = &mut self.role.receipts;
        if let Some(&Receipt { is_held: true, end, .. }) = receipts.table.get(key) {
            receipts.table[key.slot].is_held = false;
            receipts.table.relink(&mut receipts.held, &mut receipts.awaited, key.slot);
            if self.role.errors.may_concern(end) {
                self.start_error_window();
            }
        }
    }

    /// Answers a receipt, if any, for which no frame was written.
    #[inline]
    pub(super) fn decline_receipt(&mut self, tag: Option<u64>) {
        if let Some(tag) = tag {
            self.events.push_back(Event::Receipt { tag, outcome: Outcome::Unknown(UnknownReason::NeverSent) });
        }
    }

    /// What a RECEIPT or an ERROR answers. It is nothing if that has timed out, or if its frame has
    /// not left: a peer cannot have processed that one.
    pub(super) fn find_answered(&self, frame: &Frame<impl AsRef<[u8]>>) -> Option<Answered> {
        let (role, sent) = (&self.role, self.link.outbox.taken());
        let serial = match frame.get("receipt-id")?.as_wire() {
            [b's', key @ ..] => return Key::parse(key).map(Answered::Subscription),
            [b'r', digits @ ..] if !digits.starts_with(b"0") => {
                wire::leading_number(digits).filter(|(_, rest)| rest.is_empty())?.0
            }
            _ => return None,
        };
        if Some(serial) == role.disconnect_receipt {
            return (self.link.outbox.queued() == 0).then_some(Answered::Disconnect);
        }
        let table = &role.receipts.table;
        let slot = role.receipts.by_serial.find(hash(serial), |slot| table.key(slot).serial == serial)?;
        (table[slot].end <= sent).then_some(Answered::Receipt(slot, table[slot].purpose))
    }

    pub(super) fn on_receipt(&mut self, answered: Option<Answered>) {
        let doubt = self.role.errors.take_doubt();
        let (slot, purpose) = match answered {
            Some(Answered::Receipt(slot, purpose)) => (slot, purpose),
            Some(Answered::Subscription(key)) => return self.on_subscribe_receipt(key, doubt),
            Some(Answered::Disconnect) => return self.end(crate::Cause::Disconnected),
            None => return,
        };
        self.note_that_it_confirms();
        let end = self.role.receipts.table[slot].end;
        let undoing =
            matches!(purpose, Purpose::Settle(_) | Purpose::Commit(_)).then(|| self.undoing_error()).flatten();
        if let Some(error) = undoing.or(self.role.errors.behind(doubt, end, matches!(purpose, Purpose::Settle(_)))) {
            self.resolve_receipt(slot, Outcome::Unknown(UnknownReason::Error(error.clone())));
        } else if matches!(purpose, Purpose::Settle(_)) && self.role.profile.answers_acks_early {
            self.role.receipts.table[slot].is_early = true;
        } else {
            self.role.receipts.last_word.confirmed_end = end;
            self.resolve_receipt(slot, Outcome::Confirmed);
            match purpose {
                // One in a transaction can overtake the ERROR for an earlier frame outside it.
                Purpose::Send(None) => self.note_processed_through(end),
                Purpose::Probe => self.decide_suspects(end),
                _ => {}
            }
        }
        if let Purpose::Subscribe(key) = purpose {
            self.on_subscribe_receipt(key, doubt);
        }
    }

    pub(super) fn resolve_receipt(&mut self, slot: ReceiptSlot, outcome: Outcome) {
        let Receipt { tag, purpose, .. } = self.role.receipts.remove(slot);
        match (purpose.transaction().zip(self.role.transactions.handlers), tag) {
            (Some((transaction, handlers)), _) => (handlers.note_answer)(self, transaction, purpose, tag, outcome),
            (None, Some(tag)) => self.events.push_back(Event::Receipt { tag, outcome }),
            (None, None) => {}
        }
    }

    /// Stops waiting for a receipt, if it is open, and returns the caller's tag for it.
    pub(super) fn forget_receipt(&mut self, key: Key<kind::Receipt>) -> Option<u64> {
        self.role.receipts.table.get(key)?;
        let tag = self.role.receipts.remove(key.slot).tag;
        self.follow_first_deadline();
        tag
    }

    /// Draws the conclusions, once a frame or a time-out has resolved receipts.
    pub(super) fn after_answers(&mut self) {
        while let Some(slot) =
            self.role.receipts.awaited.first().filter(|&slot| self.role.receipts.table[slot].is_early)
        {
            self.resolve_receipt(slot, Outcome::Confirmed);
        }
        self.follow_first_deadline();
        self.disconnect_if_drained();
    }

    /// Ends an open receipt as unknown, in the broker's words if an ERROR may have been about it.
    fn give_up_receipt(&mut self, slot: ReceiptSlot, reason: UnknownReason) {
        let end = self.role.receipts.table[slot].end;
        // While the link lives, a frame that has not left still may.
        let is_unsent = !self.link.is_live() && end > self.link.outbox.taken();
        let reason = if is_unsent {
            UnknownReason::NeverSent
        } else {
            self.role.errors.explain(end, reason, Timestamp::default())
        };
        self.resolve_receipt(slot, Outcome::Unknown(reason));
    }

    /// Ends the awaited receipts of the frames that end at or before `position` in the output.
    pub(super) fn give_up_receipts_through(&mut self, position: u64, reason: &UnknownReason) {
        self.give_up_receipts_if(&|_, receipt| receipt.end <= position, reason);
    }

    /// The same after an ERROR. A SUBSCRIBE keeps its receipt, without which it could never be accepted.
    pub(super) fn give_up_refused_receipts(&mut self, position: u64) {
        let is_due = |this: &Self, receipt: &Receipt| {
            receipt.end <= position
                && !matches!(receipt.purpose, Purpose::Subscribe(key) if this.unanswered_end(key).is_some())
        };
        self.give_up_receipts_if(&is_due, &UnknownReason::TimedOut);
    }

    fn give_up_receipts_if(&mut self, is_due: &dyn Fn(&Self, &Receipt) -> bool, reason: &UnknownReason) {
        let table = &self.role.receipts.table;
        let slots = table.slots(self.role.receipts.awaited).filter(|&slot| is_due(self, &table[slot]));
        // Ending one can end others, of the same transaction.
        for key in slots.map(|slot| table.key(slot)).collect::<alloc::vec::Vec<_>>() {
            if self.role.receipts.contains(key) {
                self.give_up_receipt(key.slot, reason.clone());
            }
        }
    }

    pub(super) fn expire_receipts(&mut self) {
        while self.role.receipts.first_deadline().is_some_and(|deadline| deadline <= self.link.timers.now())
            && let Some(slot) = self.role.receipts.awaited.first()
        {
            self.give_up_receipt(slot, UnknownReason::TimedOut);
        }
    }

    /// A receipt whose frame has left, and whose wait the next tick will start.
    pub(super) fn startable_receipt(&self) -> Option<ReceiptSlot> {
        let receipts = &self.role.receipts;
        receipts.first_unstarted.filter(|&slot| receipts.table[slot].end <= self.link.outbox.taken())
    }

    pub(super) fn start_receipt_waits(&mut self) {
        while let Some(slot) = self.startable_receipt() {
            let receipts = &mut self.role.receipts;
            receipts.table[slot].deadline = self.link.timers.now().after(self.role.settings.receipt_timeout);
            receipts.first_unstarted = receipts.table.next(slot);
            self.follow_first_deadline();
        }
    }

    fn follow_first_deadline(&mut self) {
        if self.link.is_live() {
            self.link.timers.set(Timer::Progress, self.role.receipts.first_deadline());
        }
    }
}
