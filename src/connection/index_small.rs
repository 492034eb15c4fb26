//! The index under `stomp_small_code`: a list, since a small chip has room for few entries.
//!
//! It ignores the hashes, so that nothing computes them. Its callers check each candidate anyway.

use alloc::vec::Vec;

use super::Slot;

pub(crate) struct Index<K>(Vec<Slot<K>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Copy + PartialEq> Index<K> {
    pub(crate) fn insert(&mut self, _hash: u32, slot: Slot<K>) {
        self.0.push(slot);
    }

    pub(crate) fn remove(&mut self, _hash: u32, slot: Slot<K>) {
        if let Some(position) = self.0.iter().position(|&found| found == slot) {
            self.0.swap_remove(position);
        }
    }

    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(Slot<K>) -> bool) -> Option<Slot<K>> {
        self.candidates(hash).find(|&slot| is_it(slot))
    }

    pub(crate) fn candidates(&self, _hash: u32) -> impl Iterator<Item = Slot<K>> {
        self.0.iter().copied()
    }

    /// Gives the memory back if nothing is stored.
    pub(crate) fn trim(&mut self) {
        if self.0.is_empty() {
            *self = Self::default();
        }
    }
}
