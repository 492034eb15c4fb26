//! Finds the deliveries that an ACK or a NACK settles.

use super::incoming::required;
use super::named::IdHasher;
use super::receipts::write_receipt;
use super::{Event, Server, Tags};
use crate::connection::{AckMode, Connection, Entry, Index, Key, Ledger, Verdict, Violation};
use crate::wire::{self, Frame, Text, Version, Writer};

#[derive(Default)]
pub(super) struct Unsettled {
    pub(super) ledger: Ledger,
    pub(super) by_id: ByMessageId,
}

impl Unsettled {
    pub(super) fn serials_and_tags(&self) -> impl Iterator<Item = (u64, u64)> {
        self.ledger.slots().map(|slot| (self.ledger.key(slot).serial, self.ledger[slot].tag))
    }
}

/// Built at the first ack that goes by `message-id`, so that most 1.2 sessions never pay for it.
#[derive(Default)]
pub(super) struct ByMessageId(Option<Index>);

impl ByMessageId {
    #[inline]
    pub(super) fn insert(&mut self, hasher: &IdHasher, slot: u32, id: &[u8]) {
        if let Some(index) = &mut self.0 {
            index.insert(hasher.hash(id), slot);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, hasher: &IdHasher, key: Key, entry: &Entry) {
        if let Some(index) = &mut self.0 {
            index.remove(hasher.hash(&entry.id), key.slot);
        }
    }

    fn index(&mut self, hasher: &IdHasher, ledger: &Ledger) -> &Index {
        self.0.get_or_insert_with(|| {
            let mut index = Index::default();
            ledger.slots().for_each(|slot| index.insert(hasher.hash(&ledger[slot].id), slot));
            index
        })
    }
}

/// The `ack` header spells out the delivery's key, so its ACK needs no search. It is letters and
/// digits, since several clients do not unescape.
#[inline]
pub(super) fn write_ack_header(writer: &mut Writer<'_>, key: Key) {
    writer.put_number("ack:a", key.serial, "");
    writer.put_number("x", key.slot.into(), "\n");
}

#[inline]
fn read_ack_header(id: Text<'_>) -> Option<Key> {
    let (serial, rest) = wire::leading_number(id.as_wire().strip_prefix(b"a")?)?;
    let (slot, rest) = wire::leading_number(rest.strip_prefix(b"x")?)?;
    rest.is_empty().then_some(Key { serial, slot: slot.try_into().ok()? })
}

impl Connection<Server> {
    #[inline(always)]
    pub(super) fn on_verdict(&mut self, verdict: Verdict, frame: &Frame) -> Result<Option<Event>, Violation> {
        let transaction = self.named_transaction(frame)?.map(|key| key.slot);
        let Some(slot) = self.find_delivery(frame)? else {
            if let Some(id) = frame.header("receipt") {
                write_receipt(&mut self.link, id);
            }
            return Ok(None);
        };
        let role = &mut self.role;
        let in_flight = role.in_flight.get_or_insert_default();
        let Unsettled { ledger, by_id } = &mut in_flight.unsettled;
        let is_cumulative = role.subscriptions.table[ledger[slot].subscription].1.mode == AckMode::Client;
        let span =
            ledger.span(slot, is_cumulative, transaction).ok_or(Violation::CoversOtherTransaction(frame.command()))?;
        let mut tags = Tags::default();
        match transaction {
            Some(slot) => ledger.claim(span, verdict, slot, &mut in_flight.transactions.table[slot].1),
            None => ledger.settle(span, |key, entry| {
                by_id.remove(&role.hasher, key, entry);
                tags.0.push(entry.tag);
            }),
        }
        let receipt = self.note_receipt(frame);
        Ok(Some(match verdict {
            Verdict::Ack => Event::Ack { tags, receipt },
            Verdict::Nack => Event::Nack { tags, frame: frame.clone(), receipt },
        }))
    }

    /// The unsettled delivery that the frame names, or `None` if it has raced an UNSUBSCRIBE.
    #[inline(always)]
    fn find_delivery(&mut self, frame: &Frame) -> Result<Option<u32>, Violation> {
        // Clients mix the versions' headers up, so either one is taken.
        let id = match self.version() {
            Version::V1_2 => required(frame, "id").or_else(|missing| frame.header("message-id").ok_or(missing))?,
            _ => required(frame, "message-id").or_else(|missing| frame.header("id").ok_or(missing))?,
        };
        let key = read_ack_header(id).filter(|_| self.version() == Version::V1_2);
        let ledger = &self.role.in_flight.get_or_insert_default().unsettled.ledger;
        if let Some(key) = key.filter(|&key| ledger.get(key).is_some_and(|entry| entry.pending.is_none())) {
            return Ok(Some(key.slot));
        }
        let (found, newest) = (self.find_by_message_id(id, frame), self.role.newest_handed_back);
        // A message id says nothing of its age, so any UNSUBSCRIBE that handed one back excuses it.
        if found.is_some() || (1..=newest).contains(&key.map_or(1, |key| key.serial)) {
            return Ok(found);
        }
        Err(Violation::UnknownMessage(frame.command()))
    }

    /// A topic's message has the same id on each subscription. Unless one is named, the oldest wins.
    fn find_by_message_id(&mut self, id: Text<'_>, frame: &Frame) -> Option<u32> {
        let role = &mut self.role;
        let subscription = match frame.header("subscription") {
            Some(id) => Some(role.subscriptions.find(&role.hasher, id)?),
            None => None,
        };
        let Unsettled { ledger, by_id } = &mut role.in_flight.as_mut()?.unsettled;
        let id = id.to_bytes();
        let is_it = |entry: &Entry| {
            entry.pending.is_none() && subscription.is_none_or(|slot| slot == entry.subscription) && *entry.id == *id
        };
        let candidates = by_id.index(&role.hasher, ledger).candidates(role.hasher.hash(&id));
        candidates.filter(|&slot| is_it(&ledger[slot])).min_by_key(|&slot| ledger.key(slot).serial)
    }
}
