//! Storage in which finding, adding and removing cost the same at any size.

use alloc::vec::Vec;
use core::ops;

use bytes::{Buf, BufMut};

const NONE: u32 = u32::MAX;

/// Names a value in a [`Table`]. Slots are used again and serials are not, so a key that has
/// outlived its value finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Key {
    pub(crate) serial: u64,
    pub(crate) slot: u32,
}

impl Key {
    pub(crate) const NONE: Self = Self { serial: 0, slot: NONE };

    #[inline]
    pub(crate) fn write(self, room: &mut &mut [u8]) {
        room.put_u64_le(self.serial);
        room.put_u32_le(self.slot);
    }

    #[inline]
    pub(crate) fn read(bytes: &mut &[u8]) -> Self {
        Self { serial: bytes.get_u64_le(), slot: bytes.get_u32_le() }
    }
}

/// Some of a table's values, oldest first. Each value is in exactly one chain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chain {
    first: u32,
    last: u32,
}

impl Chain {
    pub(crate) const EMPTY: Self = Self { first: NONE, last: NONE };

    #[inline]
    pub(crate) fn first(self) -> Option<u32> {
        slot(self.first)
    }
}

impl Default for Chain {
    fn default() -> Self {
        Self::EMPTY
    }
}

#[inline]
fn slot(link: u32) -> Option<u32> {
    (link != NONE).then_some(link)
}

struct Node<T> {
    /// 0 while the slot is free.
    serial: u64,
    previous: u32,
    next: u32,
    value: T,
}

/// A slab whose values are linked in [`Chain`]s.
pub(crate) struct Table<T> {
    nodes: Vec<Node<T>>,
    first_free: u32,
    len: u32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), first_free: NONE, len: 0 }
    }
}

impl<T: Default> Table<T> {
    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.len
    }

    /// Adds a slot at the end of `chain`. It still holds its last value, whose allocations can be
    /// used again.
    #[inline(always)]
    pub(crate) fn claim(&mut self, chain: &mut Chain, serial: u64) -> (Key, &mut T) {
        if self.first_free == NONE {
            self.add_free_slot();
        }
        let slot = self.first_free;
        self.first_free = self.nodes[slot as usize].next;
        self.len += 1;
        self.link(chain, slot);
        let node = &mut self.nodes[slot as usize];
        node.serial = serial;
        (Key { serial, slot }, &mut node.value)
    }

    pub(crate) fn insert(&mut self, chain: &mut Chain, serial: u64, value: T) -> Key {
        let (key, place) = self.claim(chain, serial);
        *place = value;
        key
    }

    /// The slot that will be used next.
    #[inline]
    pub(crate) fn next_slot(&self) -> u32 {
        slot(self.first_free).unwrap_or(self.nodes.len() as u32)
    }

    #[inline(never)]
    fn add_free_slot(&mut self) {
        self.first_free = self.nodes.len() as u32;
        // Most tables hold one value, and `push` would make room for four.
        self.nodes.reserve_exact(self.nodes.is_empty().into());
        self.nodes.push(Node { serial: 0, previous: NONE, next: NONE, value: T::default() });
    }

    /// Frees a slot, leaving its value in place.
    #[inline(always)]
    pub(crate) fn free(&mut self, chain: &mut Chain, slot: u32) -> &mut T {
        self.unlink(chain, slot);
        self.len -= 1;
        let node = &mut self.nodes[slot as usize];
        node.serial = 0;
        node.next = core::mem::replace(&mut self.first_free, slot);
        &mut node.value
    }

    pub(crate) fn remove(&mut self, chain: &mut Chain, slot: u32) -> T {
        core::mem::take(self.free(chain, slot))
    }

    /// Moves a value to the end of another chain.
    pub(crate) fn relink(&mut self, from: &mut Chain, to: &mut Chain, slot: u32) {
        self.unlink(from, slot);
        self.link(to, slot);
    }

    #[inline(always)]
    fn link(&mut self, chain: &mut Chain, slot: u32) {
        let previous = core::mem::replace(&mut chain.last, slot);
        *self.nodes.get_mut(previous as usize).map_or(&mut chain.first, |node| &mut node.next) = slot;
        let node = &mut self.nodes[slot as usize];
        (node.previous, node.next) = (previous, NONE);
    }

    #[inline(always)]
    fn unlink(&mut self, chain: &mut Chain, slot: u32) {
        let Node { previous, next, .. } = self.nodes[slot as usize];
        *self.nodes.get_mut(previous as usize).map_or(&mut chain.first, |node| &mut node.next) = next;
        *self.nodes.get_mut(next as usize).map_or(&mut chain.last, |node| &mut node.previous) = previous;
    }

    #[inline]
    pub(crate) fn get(&self, key: Key) -> Option<&T> {
        let node = self.nodes.get(key.slot as usize)?;
        (node.serial == key.serial && node.serial != 0).then_some(&node.value)
    }

    #[inline]
    pub(crate) fn key(&self, slot: u32) -> Key {
        Key { serial: self.nodes[slot as usize].serial, slot }
    }

    #[inline]
    pub(crate) fn next(&self, after: u32) -> Option<u32> {
        slot(self.nodes[after as usize].next)
    }

    #[inline]
    pub(crate) fn previous(&self, before: u32) -> Option<u32> {
        slot(self.nodes[before as usize].previous)
    }

    pub(crate) fn slots(&self, chain: Chain) -> impl Iterator<Item = u32> {
        core::iter::successors(chain.first(), |&slot| self.next(slot))
    }

    /// Gives the memory back if nothing is stored.
    pub(crate) fn trim(&mut self) {
        if self.len == 0 {
            *self = Self::default();
        }
    }
}

impl<T> ops::Index<u32> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.nodes[slot as usize].value
    }
}

impl<T> ops::IndexMut<u32> for Table<T> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.nodes[slot as usize].value
    }
}
