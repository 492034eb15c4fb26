use alloc::vec::Vec;
use core::ops;

use super::{Chain, Kept, Key, Table};
use crate::wire::Command;

/// The unsettled messages of a connection, and which of them an ack covers.
///
/// Both ends keep one, so they agree on what is stale.
#[derive(Default)]
pub(crate) struct Ledger {
    entries: Table<Entry>,
    /// By the slot of the subscription.
    chains: Vec<Chain>,
}

#[derive(Default)]
pub(crate) struct Entry {
    /// What an ack names the message by. The usual ids of RabbitMQ and ActiveMQ fit inline.
    pub(crate) id: Kept<64>,
    /// The role's own note about the message.
    pub(crate) tag: u64,
    pub(crate) subscription: u32,
    /// What an open transaction will make of it.
    pub(crate) pending: Option<Verdict>,
    transaction: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ack,
    Nack,
}

impl Verdict {
    #[inline]
    pub(crate) fn command(self) -> Command {
        match self {
            Self::Ack => Command::Ack,
            Self::Nack => Command::Nack,
        }
    }
}

/// The messages that one transaction has acked or nacked.
#[derive(Default)]
pub(crate) struct Claims(Vec<Key>);

/// Consecutive unsettled messages of one subscription.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Ledger {
    pub(crate) fn len(&self) -> u32 {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn open(&mut self, subscription: u32, serial: u64, id: &[u8], tag: u64) -> Key {
        while self.chains.len() <= subscription as usize {
            self.chains.push(Chain::EMPTY);
        }
        let (key, entry) = self.entries.claim(&mut self.chains[subscription as usize], serial);
        entry.id.set(id);
        (entry.tag, entry.subscription, entry.pending) = (tag, subscription, None);
        key
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(crate) fn key(&self, slot: u32) -> Key {
        self.entries.key(slot)
    }

    /// The key that the next [`open`](Self::open) will return.
    #[inline]
    pub(crate) fn next_key(&self, serial: u64) -> Key {
        Key { serial, slot: self.entries.next_slot() }
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = u32> {
        self.chains.iter().flat_map(|&chain| self.entries.slots(chain))
    }

    /// What settling the unclaimed message at `last` covers, or `None` if that would reach over
    /// the claims of a transaction other than the one at slot `transaction`.
    #[inline(always)]
    pub(crate) fn span(&self, last: u32, is_cumulative: bool, transaction: Option<u32>) -> Option<Span> {
        let mut first = last;
        // Cumulative claims always form the start of a chain, so the first one met speaks for all.
        while is_cumulative && let Some(earlier) = self.entries.previous(first) {
            if self[earlier].pending.is_some() {
                return (Some(self[earlier].transaction) == transaction).then_some(Span { first, last });
            }
            first = earlier;
        }
        Some(Span { first, last })
    }

    /// The slot after `slot` in `span`.
    #[inline]
    pub(crate) fn next_in(&self, span: Span, slot: u32) -> Option<u32> {
        if slot == span.last { None } else { self.entries.next(slot) }
    }

    /// Settles a span for good, oldest first.
    #[inline(always)]
    pub(crate) fn settle(&mut self, span: Span, mut settled: impl FnMut(Key, &Entry)) {
        let mut next = Some(span.first);
        while let Some(slot) = next {
            next = self.next_in(span, slot);
            settled(self.entries.key(slot), self.remove(slot));
        }
    }

    /// Leaves a span to the transaction at slot `transaction`.
    pub(crate) fn claim(&mut self, span: Span, verdict: Verdict, transaction: u32, claims: &mut Claims) {
        let mut next = Some(span.first);
        while let Some(slot) = next {
            next = self.next_in(span, slot);
            claims.0.push(self.entries.key(slot));
            let entry = &mut self.entries[slot];
            (entry.pending, entry.transaction) = (Some(verdict), transaction);
        }
    }

    pub(crate) fn commit(&mut self, claims: Claims, mut settled: impl FnMut(Key, &Entry)) {
        for key in claims.0 {
            if self.get(key).is_some() {
                settled(key, self.remove(key.slot));
            }
        }
    }

    /// Makes a transaction's messages due again.
    pub(crate) fn abort(&mut self, claims: Claims) {
        for key in claims.0 {
            if self.get(key).is_some() {
                self.entries[key.slot].pending = None;
            }
        }
    }

    /// Removes a subscription's messages, oldest first, claimed or not.
    pub(crate) fn drain(&mut self, subscription: u32, mut removed: impl FnMut(Key, &Entry)) {
        while let Some(slot) = self.chains.get(subscription as usize).and_then(|chain| chain.first()) {
            removed(self.entries.key(slot), self.remove(slot));
        }
    }

    /// Gives the memory back if nothing is unsettled.
    pub(crate) fn trim(&mut self) {
        if self.len() == 0 {
            *self = Self::default();
        }
    }

    #[inline(always)]
    fn remove(&mut self, slot: u32) -> &Entry {
        let subscription = self[slot].subscription as usize;
        self.entries.free(&mut self.chains[subscription], slot)
    }
}

impl ops::Index<u32> for Ledger {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: u32) -> &Entry {
        &self.entries[slot]
    }
}
