use alloc::vec::Vec;
use core::ops;

use super::kind::{Delivery, Subscription, Transaction};
use super::{InlineBytes, Key, List, Slot, Table};

/// The unsettled messages of a connection, by subscription and in the order of their delivery.
///
/// Both ends keep one, so they agree on what is stale. `N` is what the role notes about a message.
#[derive(Default)]
pub(crate) struct Ledger<N> {
    entries: Table<Delivery, Entry<N>>,
    /// By the slot of the subscription.
    lists: Vec<List<Delivery>>,
}

#[derive(Default)]
pub(crate) struct Entry<N> {
    /// What an ack names the message by. The usual ids of RabbitMQ and ActiveMQ fit inline.
    pub(crate) id: InlineBytes<64>,
    pub(crate) note: N,
    pub(crate) subscription: Slot<Subscription>,
    /// The transaction that will settle it, if that is committed.
    pub(crate) claimed_by: Option<Slot<Transaction>>,
}

impl<N: Default> Ledger<N> {
    pub(crate) fn len(&self) -> u32 {
        self.entries.len()
    }

    #[inline(always)]
    pub(crate) fn open(&mut self, subscription: Slot<Subscription>, serial: u64, id: &[u8], note: N) -> Key<Delivery> {
        while self.lists.len() <= subscription.position() {
            self.lists.push(List::default());
        }
        let (key, entry) = self.entries.occupy(&mut self.lists[subscription.position()], serial);
        entry.id.set(id);
        (entry.note, entry.subscription, entry.claimed_by) = (note, subscription, None);
        key
    }

    #[inline]
    pub(crate) fn get(&self, key: Key<Delivery>) -> Option<&Entry<N>> {
        self.entries.get(key)
    }

    #[inline]
    pub(crate) fn key(&self, slot: Slot<Delivery>) -> Key<Delivery> {
        self.entries.key(slot)
    }

    /// The key that the next [`open`](Self::open) will return.
    #[inline]
    pub(crate) fn next_key(&self, serial: u64) -> Key<Delivery> {
        Key { serial, slot: self.entries.next_slot() }
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = Slot<Delivery>> {
        self.lists.iter().flat_map(|&list| self.entries.slots(list))
    }

    /// A subscription's messages, oldest first.
    pub(crate) fn slots_of(&self, subscription: Slot<Subscription>) -> impl Iterator<Item = Slot<Delivery>> {
        self.entries.slots(self.lists.get(subscription.position()).copied().unwrap_or_default())
    }

    #[inline]
    pub(crate) fn oldest_of(&self, subscription: Slot<Subscription>) -> Option<Slot<Delivery>> {
        self.lists.get(subscription.position())?.first()
    }

    /// The message of the same subscription that came after this one.
    #[inline]
    pub(crate) fn next(&self, slot: Slot<Delivery>) -> Option<Slot<Delivery>> {
        self.entries.next(slot)
    }

    /// The message of the same subscription that came before this one.
    #[inline]
    pub(crate) fn previous(&self, slot: Slot<Delivery>) -> Option<Slot<Delivery>> {
        self.entries.previous(slot)
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, slot: Slot<Delivery>) -> &Entry<N> {
        let subscription = self[slot].subscription;
        self.entries.free(&mut self.lists[subscription.position()], slot)
    }

    /// Removes a subscription's messages, oldest first, claimed or not.
    pub(crate) fn drain(
        &mut self,
        subscription: Slot<Subscription>,
        mut removed: impl FnMut(Key<Delivery>, &Entry<N>),
    ) {
        while let Some(slot) = self.oldest_of(subscription) {
            removed(self.key(slot), self.remove(slot));
        }
    }

    /// Gives the memory back if nothing is unsettled.
    pub(crate) fn trim(&mut self) {
        if self.len() == 0 {
            *self = Self::default();
        }
    }
}

impl<N> ops::Index<Slot<Delivery>> for Ledger<N> {
    type Output = Entry<N>;

    #[inline]
    fn index(&self, slot: Slot<Delivery>) -> &Entry<N> {
        &self.entries[slot]
    }
}

impl<N> ops::IndexMut<Slot<Delivery>> for Ledger<N> {
    #[inline]
    fn index_mut(&mut self, slot: Slot<Delivery>) -> &mut Entry<N> {
        &mut self.entries[slot]
    }
}
