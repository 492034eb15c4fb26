//! Finds a table's slots by the hash of something that they hold.

use hashbrown::HashTable;

use super::Slot;

pub(crate) struct Index<K>(HashTable<(u32, Slot<K>)>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

/// The table takes its position from the low bits of a hash and its tag from the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<K: Copy + PartialEq> Index<K> {
    pub(crate) fn insert(&mut self, hash: u32, slot: Slot<K>) {
        self.0.insert_unique(widen(hash), (hash, slot), |&(hash, _)| widen(hash));
    }

    pub(crate) fn remove(&mut self, hash: u32, slot: Slot<K>) {
        if let Ok(entry) = self.0.find_entry(widen(hash), |&(_, found)| found == slot) {
            entry.remove();
        }
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(Slot<K>) -> bool) -> Option<Slot<K>> {
        self.0.find(widen(hash), |entry| entry.0 == hash && is_it(entry.1)).map(|entry| entry.1)
    }

    /// The slots that were inserted with this hash.
    #[inline]
    pub(crate) fn candidates(&self, hash: u32) -> impl Iterator<Item = Slot<K>> {
        self.0.iter_hash(widen(hash)).filter(move |entry| entry.0 == hash).map(|entry| entry.1)
    }

    /// Gives the memory back if nothing is stored.
    pub(crate) fn trim(&mut self) {
        if self.0.is_empty() {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Index, Slot, widen};

    #[test]
    fn a_hash_gives_both_the_position_and_the_tag() {
        assert_eq!(widen(0x8000_0001), 0x8000_0001_8000_0001);
    }

    #[test]
    fn it_finds_slots_whose_hashes_collide() {
        let mut index = Index::<()>::default();
        for (hash, number) in [(7, 1), (7, 2), (8, 3), (7, 4)] {
            index.insert(hash, Slot::new(number));
        }
        index.remove(7, Slot::new(2));
        index.trim();
        assert_eq!(index.candidates(7).map(Slot::position).sum::<usize>(), 1 + 4);
        assert_eq!(index.find(7, |slot| slot.position() > 1), Some(Slot::new(4)));
        assert_eq!(index.find(8, |slot| slot.position() != 3), None);
    }
}
