//! Finds the deliveries that an ACK or a NACK settles.

use super::incoming::required;
use super::named::IdHasher;
use super::{Receipt, Server, Tags};
use crate::connection::kind::Delivery;
use crate::connection::{AckMode, Cause, Connection, Entry, Index, Key, Ledger, Slot, Violation};
use crate::wire::{Frame, Text, Version};

/// The caller's own number for a delivery.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag(pub(super) u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Ack,
    Nack,
}

#[derive(Default)]
pub(super) struct Unsettled {
    pub(super) ledger: Ledger<Tag>,
    pub(super) by_id: ByMessageId,
}

impl Unsettled {
    pub(super) fn serials_and_tags(&self) -> impl Iterator<Item = (u64, Tag)> {
        self.ledger.slots().map(|slot| (self.ledger.key(slot).serial, self.ledger[slot].note))
    }

    /// Settles the delivery at `last` for good, after its subscription's earlier ones if `is_cumulative`.
    #[inline(always)]
    pub(super) fn settle(&mut self, hasher: &IdHasher, last: Slot<Delivery>, is_cumulative: bool, tags: &mut Tags) {
        loop {
            let oldest = if is_cumulative { self.ledger.oldest_of(self.ledger[last].subscription) } else { None };
            let slot = oldest.unwrap_or(last);
            let entry = self.ledger.remove(slot);
            self.by_id.remove(hasher, slot, entry);
            tags.0.push(entry.note.0);
            if slot == last {
                return;
            }
        }
    }
}

/// Built at the first ack that goes by `message-id`, so that most 1.2 sessions never pay for it.
#[derive(Default)]
pub(super) struct ByMessageId(Option<Index<Delivery>>);

impl ByMessageId {
    #[inline]
    pub(super) fn insert(&mut self, hasher: &IdHasher, slot: Slot<Delivery>, id: &[u8]) {
        if let Some(index) = &mut self.0 {
            index.insert(hasher.hash(id), slot);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, hasher: &IdHasher, slot: Slot<Delivery>, entry: &Entry<Tag>) {
        if let Some(index) = &mut self.0 {
            index.remove(hasher.hash(&entry.id), slot);
        }
    }

    fn index(&mut self, hasher: &IdHasher, ledger: &Ledger<Tag>) -> &Index<Delivery> {
        self.0.get_or_insert_with(|| {
            let mut index = Index::default();
            ledger.slots().for_each(|slot| index.insert(hasher.hash(&ledger[slot].id), slot));
            index
        })
    }
}

impl Connection<Server> {
    /// What the event has to say, or `None` if the frame leaves nothing to do.
    #[inline(always)]
    pub(super) fn on_verdict(
        &mut self,
        verdict: Verdict,
        frame: &Frame<&[u8]>,
    ) -> Result<Option<(Tags, Option<Receipt>)>, Cause> {
        let (transaction, receipt) = (self.named_transaction(frame)?.map(|key| key.slot), self.receipt_id(frame)?);
        let Some(slot) = self.find_delivery(frame)? else {
            self.answer_receipt(receipt);
            return Ok(None);
        };
        let role = &mut self.role;
        let in_flight = role.in_flight.get_or_insert_default();
        let ledger = &mut in_flight.unsettled.ledger;
        let subscription = &mut role.subscriptions.table[ledger[slot].subscription].1;
        if subscription.claimed.is_some_and(|claimed| Some(claimed.transaction) != transaction) {
            return Err(Violation::CoversOtherTransaction(frame.command()).into());
        }
        let (is_cumulative, mut tags, key) = (subscription.mode == AckMode::Client, Tags::default(), ledger.key(slot));
        role.newest_settled = role.newest_settled.max(key.serial);
        match transaction {
            Some(transaction) => {
                subscription.claim(transaction, key);
                ledger[slot].claimed_by = Some(transaction);
                in_flight.transactions.table[transaction].1.push((key, verdict));
                in_flight.claims += 1;
            }
            None => in_flight.unsettled.settle(&role.hasher, slot, is_cumulative, &mut tags),
        }
        Ok(Some((tags, self.note_receipt(receipt))))
    }

    /// The unsettled delivery that the frame names, or `None` if it repeats an ack or has raced an UNSUBSCRIBE.
    #[inline(always)]
    fn find_delivery(&mut self, frame: &Frame<&[u8]>) -> Result<Option<Slot<Delivery>>, Violation> {
        // Clients mix the versions' headers up, so either one is taken.
        let id = match self.version() {
            Version::V1_2 => required(frame, "id").or_else(|missing| frame.header("message-id").ok_or(missing))?,
            _ => required(frame, "message-id").or_else(|missing| frame.header("id").ok_or(missing))?,
        };
        let key = id.as_wire().strip_prefix(b"a").and_then(Key::parse).filter(|_| self.version() == Version::V1_2);
        let role = &mut self.role;
        let ledger = &role.in_flight.get_or_insert_default().unsettled.ledger;
        if let Some(key) = key
            && let Some(entry) = ledger.get(key)
            && !role.subscriptions.table[entry.subscription].1.has_claimed(key, entry)
        {
            return Ok(Some(key.slot));
        }
        let (found, newest) = (self.find_by_message_id(id.rebuilt(), frame), self.role.newest_settled);
        // A message id says nothing of its age, so any delivery that is over excuses it.
        if found.is_some() || (1..=newest).contains(&key.map_or(1, |key| key.serial)) {
            return Ok(found);
        }
        Err(Violation::UnknownMessage(frame.command()))
    }

    /// A topic's message has the same id on each subscription. Unless one is named, the oldest wins.
    fn find_by_message_id(&mut self, id: Text<'_>, frame: &Frame<&[u8]>) -> Option<Slot<Delivery>> {
        let role = &mut self.role;
        let subscription = match frame.header("subscription") {
            Some(id) => Some(role.subscriptions.find(&role.hasher, id)?),
            None => None,
        };
        let Unsettled { ledger, by_id } = &mut role.in_flight.as_mut()?.unsettled;
        let id = id.to_bytes();
        let is_it = |slot: &Slot<Delivery>| {
            let entry = &ledger[*slot];
            subscription.is_none_or(|slot| slot == entry.subscription)
                && *entry.id == *id
                && !role.subscriptions.table[entry.subscription].1.has_claimed(ledger.key(*slot), entry)
        };
        let candidates = by_id.index(&role.hasher, ledger).candidates(role.hasher.hash(&id));
        candidates.filter(is_it).min_by_key(|&slot| ledger.key(slot).serial)
    }
}
