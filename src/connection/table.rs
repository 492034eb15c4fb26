//! Storage in which finding, adding and removing cost the same at any size.

use alloc::vec::Vec;
use core::ops;

use super::{Key, Slot};

/// Some of a table's values, oldest first. Each value is in exactly one list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List<K> {
    first: Slot<K>,
    last: Slot<K>,
}

impl<K> List<K> {
    #[inline]
    pub(crate) fn first(self) -> Option<Slot<K>> {
        self.first.existing()
    }
}

impl<K> Default for List<K> {
    fn default() -> Self {
        Self { first: Slot::NONE, last: Slot::NONE }
    }
}

struct Node<K, T> {
    /// 0 while the slot is free.
    serial: u64,
    previous: Slot<K>,
    next: Slot<K>,
    value: T,
}

/// A slab whose values are linked in [`List`]s.
pub(crate) struct Table<K, T> {
    nodes: Vec<Node<K, T>>,
    first_free: Slot<K>,
    len: u32,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), first_free: Slot::NONE, len: 0 }
    }
}

impl<K: Copy, T: Default> Table<K, T> {
    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    /// Adds a slot at the end of `list`. It still holds its last value, whose allocations can be
    /// used again.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn occupy(&mut self, list: &mut List<K>, serial: u64) -> (Key<K>, &mut T) {
        if self.first_free.existing().is_none() {
            self.add_free_slot();
        }
        let slot = self.first_free;
        self.first_free = self.nodes[slot.position()].next;
        self.len += 1;
        self.link(list, slot);
        let node = &mut self.nodes[slot.position()];
        node.serial = serial;
        (Key { serial, slot }, &mut node.value)
    }

    pub(crate) fn insert(&mut self, list: &mut List<K>, serial: u64, value: T) -> Key<K> {
        let (key, place) = self.occupy(list, serial);
        *place = value;
        key
    }

    /// The slot that will be used next.
    #[inline]
    pub(crate) fn next_slot(&self) -> Slot<K> {
        self.first_free.existing().unwrap_or(Slot::new(self.nodes.len() as u32))
    }

    #[inline(never)]
    fn add_free_slot(&mut self) {
        self.first_free = self.next_slot();
        // Most tables hold one value, and `push` would make room for four.
        self.nodes.reserve_exact(self.nodes.is_empty().into());
        self.nodes.push(Node { serial: 0, previous: Slot::NONE, next: Slot::NONE, value: T::default() });
    }

    /// Frees a slot, leaving its value in place.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn free(&mut self, list: &mut List<K>, slot: Slot<K>) -> &mut T {
        self.unlink(list, slot);
        self.len -= 1;
        let node = &mut self.nodes[slot.position()];
        node.serial = 0;
        node.next = core::mem::replace(&mut self.first_free, slot);
        &mut node.value
    }

    pub(crate) fn remove(&mut self, list: &mut List<K>, slot: Slot<K>) -> T {
        core::mem::take(self.free(list, slot))
    }

    /// Moves a value to the end of another list.
    pub(crate) fn relink(&mut self, from: &mut List<K>, to: &mut List<K>, slot: Slot<K>) {
        self.unlink(from, slot);
        self.link(to, slot);
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn link(&mut self, list: &mut List<K>, slot: Slot<K>) {
        let previous = core::mem::replace(&mut list.last, slot);
        *self.nodes.get_mut(previous.position()).map_or(&mut list.first, |node| &mut node.next) = slot;
        let node = &mut self.nodes[slot.position()];
        (node.previous, node.next) = (previous, Slot::NONE);
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn unlink(&mut self, list: &mut List<K>, slot: Slot<K>) {
        let Node { previous, next, .. } = self.nodes[slot.position()];
        *self.nodes.get_mut(previous.position()).map_or(&mut list.first, |node| &mut node.next) = next;
        *self.nodes.get_mut(next.position()).map_or(&mut list.last, |node| &mut node.previous) = previous;
    }

    #[cfg_attr(not(stomp_small_code), inline)]
    #[cfg_attr(stomp_small_code, inline(never))]
    pub(crate) fn get(&self, key: Key<K>) -> Option<&T> {
        let node = self.nodes.get(key.slot.position())?;
        (node.serial == key.serial && node.serial != 0).then_some(&node.value)
    }

    /// What a slot holds, also if it is free.
    #[inline]
    pub(crate) fn at(&self, slot: Slot<K>) -> Option<&T> {
        self.nodes.get(slot.position()).map(|node| &node.value)
    }

    #[cfg_attr(not(stomp_small_code), inline)]
    #[cfg_attr(stomp_small_code, inline(never))]
    pub(crate) fn key(&self, slot: Slot<K>) -> Key<K> {
        Key { serial: self.nodes[slot.position()].serial, slot }
    }

    #[inline]
    pub(crate) fn next(&self, after: Slot<K>) -> Option<Slot<K>> {
        self.nodes[after.position()].next.existing()
    }

    #[inline]
    pub(crate) fn previous(&self, before: Slot<K>) -> Option<Slot<K>> {
        self.nodes[before.position()].previous.existing()
    }

    pub(crate) fn slots(&self, list: List<K>) -> impl Iterator<Item = Slot<K>> {
        core::iter::successors(list.first(), |&slot| self.next(slot))
    }

    /// Gives back the memory of the free slots behind the last value.
    pub(crate) fn shrink(&mut self) {
        self.nodes.truncate(self.nodes.iter().rposition(|node| node.serial != 0).map_or(0, |last| last + 1));
        self.nodes.shrink_to_fit();
        self.first_free = Slot::NONE;
        for (number, node) in (0..).zip(&mut self.nodes).filter(|(_, node)| node.serial == 0) {
            node.next = core::mem::replace(&mut self.first_free, Slot::new(number));
        }
    }

    /// Gives the memory back if nothing is stored.
    pub(crate) fn trim(&mut self) {
        if self.len == 0 {
            *self = Self::default();
        }
    }
}

impl<K, T> ops::Index<Slot<K>> for Table<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: Slot<K>) -> &T {
        &self.nodes[slot.position()].value
    }
}

impl<K, T> ops::IndexMut<Slot<K>> for Table<K, T> {
    #[inline]
    fn index_mut(&mut self, slot: Slot<K>) -> &mut T {
        &mut self.nodes[slot.position()].value
    }
}
