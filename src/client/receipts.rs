//! Receipts that were asked for, each of which ends in exactly one event.

use alloc::vec::Vec;

use super::commands::Request;
use super::{Client, Event, Outcome, UnknownReason, hash};
use crate::connection::{Chain, Connection, Index, Key, Table, Timer, Timestamp};

#[derive(Default)]
pub(super) struct Receipts {
    table: Table<Receipt>,
    by_serial: Index,
    /// In the order of their frames, which is also the order of their deadlines.
    awaited: Chain,
    /// The first of `awaited` whose wait has not started.
    first_unstarted: Option<u32>,
    /// Those that wait for their transaction. RabbitMQ answers them only after COMMIT.
    held: Chain,
    last_serial: u64,
}

#[derive(Default)]
struct Receipt {
    /// `None` for a COMMIT whose receipt only the connection wants.
    tag: Option<u64>,
    purpose: Purpose,
    /// The position in the output at which its frame ends.
    end: u64,
    deadline: Option<Timestamp>,
    is_held: bool,
    has_arrived: bool,
}

#[derive(Default)]
pub(super) enum Purpose {
    #[default]
    Plain,
    Subscribe(Key),
    /// An ack or a nack for this subscription.
    Settle(Key),
    /// With the receipts that the transaction holds.
    Commit(Vec<Key>),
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
    pub(super) fn skip_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub(super) fn find(&self, serial: u64) -> Option<u32> {
        self.by_serial.find(hash(serial), |slot| self.table.key(slot).serial == serial)
    }

    pub(super) fn subscription_of(&self, slot: u32) -> Key {
        match self.table[slot].purpose {
            Purpose::Subscribe(key) => key,
            _ => Key::NONE,
        }
    }

    pub(super) fn trim(&mut self) {
        self.table.trim();
        self.by_serial.trim();
    }

    fn remove(&mut self, slot: u32) -> Receipt {
        if self.first_unstarted == Some(slot) {
            self.first_unstarted = self.table.next(slot);
        }
        self.by_serial.remove(hash(self.table.key(slot).serial), slot);
        let chain = if self.table[slot].is_held { &mut self.held } else { &mut self.awaited };
        self.table.remove(chain, slot)
    }

    fn first_deadline(&self) -> Option<Timestamp> {
        self.table[self.awaited.first()?].deadline
    }
}

impl Connection<Client> {
    /// Notes the receipt, if any, of the frame that was just queued.
    #[inline(always)]
    pub(super) fn await_receipt(&mut self, request: &Request<'_, '_>, purpose: Purpose) {
        if request.receipt.is_some() {
            self.add_receipt(request.options.receipt, request.transaction, purpose);
        }
    }

    fn add_receipt(&mut self, tag: Option<u64>, transaction: Option<Key>, purpose: Purpose) {
        let (receipts, is_held) = (&mut self.role.receipts, transaction.is_some());
        let serial = receipts.skip_serial();
        let receipt =
            Receipt { tag, purpose, end: self.link.outbox.written(), deadline: None, is_held, has_arrived: false };
        let chain = if is_held { &mut receipts.held } else { &mut receipts.awaited };
        let key = receipts.table.insert(chain, serial, receipt);
        receipts.by_serial.insert(hash(serial), key.slot);
        match transaction {
            Some(transaction) => self.role.transactions.table[transaction.slot].receipts.push(key),
            None => _ = receipts.first_unstarted.get_or_insert(key.slot),
        }
    }

    /// Answers a receipt, if any, for which no frame was written.
    #[inline]
    pub(super) fn decline_receipt(&mut self, tag: Option<u64>) {
        if let Some(tag) = tag {
            self.emit(Event::Receipt { tag, outcome: Outcome::Unknown(UnknownReason::NeverSent) });
        }
    }

    pub(super) fn confirm_receipt(&mut self, slot: u32) {
        let receipt = &mut self.role.receipts.table[slot];
        receipt.has_arrived = true;
        if !receipt.is_held {
            self.resolve_receipt(slot, Outcome::Confirmed);
        }
    }

    pub(super) fn resolve_receipt(&mut self, slot: u32, outcome: Outcome) {
        let receipt = self.role.receipts.remove(slot);
        if let Purpose::Commit(held) = receipt.purpose {
            match &outcome {
                Outcome::Confirmed => self.release_held(held),
                Outcome::Rejected(error) => self.give_up_held(held, &UnknownReason::Error(error.clone())),
                Outcome::Unknown(reason) => self.give_up_held(held, reason),
            }
        }
        if let Some(tag) = receipt.tag {
            self.emit(Event::Receipt { tag, outcome });
        }
        self.follow_first_deadline();
        self.disconnect_if_drained();
    }

    /// A broker hands a message back when its subscription ends, so a COMMIT after that cannot
    /// settle it.
    pub(super) fn give_up_orphaned_acks(&mut self, held: &[Key]) {
        for &key in held {
            if let Some(Receipt { purpose: Purpose::Settle(subscription), .. }) = self.role.receipts.table.get(key)
                && self.role.subscriptions.live(*subscription).is_none()
            {
                self.resolve_receipt(key.slot, Outcome::Unknown(UnknownReason::SubscriptionEnded));
            }
        }
    }

    fn release_held(&mut self, held: Vec<Key>) {
        for key in held {
            let receipts = &mut self.role.receipts;
            match receipts.table.get(key) {
                Some(Receipt { has_arrived: true, .. }) => self.resolve_receipt(key.slot, Outcome::Confirmed),
                Some(_) => {
                    receipts.table[key.slot].is_held = false;
                    receipts.table.relink(&mut receipts.held, &mut receipts.awaited, key.slot);
                    receipts.first_unstarted.get_or_insert(key.slot);
                }
                None => {}
            }
        }
    }

    pub(super) fn give_up_held(&mut self, held: Vec<Key>, reason: &UnknownReason) {
        for key in held {
            if self.role.receipts.table.get(key).is_some() {
                self.resolve_receipt(key.slot, Outcome::Unknown(reason.clone()));
            }
        }
    }

    /// Ends every open receipt.
    pub(super) fn give_up_receipts(&mut self, reason: UnknownReason) {
        while let Some(slot) = self.role.receipts.held.first().or(self.role.receipts.awaited.first()) {
            // While the link lives, a frame that has not left still may.
            let is_unsent = !self.link.is_live() && self.role.receipts.table[slot].end > self.link.outbox.taken();
            let reason = if is_unsent { UnknownReason::NeverSent } else { reason.clone() };
            self.resolve_receipt(slot, Outcome::Unknown(reason));
        }
    }

    pub(super) fn expire_receipts(&mut self) {
        while self.role.receipts.first_deadline().is_some_and(|deadline| deadline <= self.link.timers.now())
            && let Some(slot) = self.role.receipts.awaited.first()
        {
            self.resolve_receipt(slot, Outcome::Unknown(UnknownReason::TimedOut));
        }
    }

    /// A receipt whose frame has left, and whose wait the next tick will start.
    pub(super) fn startable_receipt(&self) -> Option<u32> {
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
        self.link.timers.set(Timer::Progress, self.role.receipts.first_deadline());
    }
}
