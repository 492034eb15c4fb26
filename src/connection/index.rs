//! Finds a table's slots by the hash of something that they hold.

#[cfg(not(stomp_small_code))]
pub(crate) use hashed::Index;
#[cfg(stomp_small_code)]
pub(crate) use listed::Index;

#[cfg(not(stomp_small_code))]
mod hashed {
    use hashbrown::HashTable;

    #[derive(Default)]
    pub(crate) struct Index(HashTable<(u32, u32)>);

    /// The table takes its position from the low bits of a hash and its tag from the high ones.
    #[inline]
    pub(super) fn widen(hash: u32) -> u64 {
        u64::from(hash) << 32 | u64::from(hash)
    }

    impl Index {
        pub(crate) fn insert(&mut self, hash: u32, slot: u32) {
            self.0.insert_unique(widen(hash), (hash, slot), |&(hash, _)| widen(hash));
        }

        pub(crate) fn remove(&mut self, hash: u32, slot: u32) {
            if let Ok(entry) = self.0.find_entry(widen(hash), |&(_, found)| found == slot) {
                entry.remove();
            }
        }

        #[inline(always)]
        pub(crate) fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
            self.0.find(widen(hash), |entry| entry.0 == hash && is_it(entry.1)).map(|entry| entry.1)
        }

        /// The slots that were inserted with this hash.
        #[inline]
        pub(crate) fn candidates(&self, hash: u32) -> impl Iterator<Item = u32> {
            self.0.iter_hash(widen(hash)).filter(move |entry| entry.0 == hash).map(|entry| entry.1)
        }

        /// Gives the memory back if nothing is stored.
        pub(crate) fn trim(&mut self) {
            if self.0.is_empty() {
                *self = Self::default();
            }
        }
    }
}

/// For microcontrollers, which have room for few entries and little code.
#[cfg(any(stomp_small_code, test))]
mod listed {
    use alloc::vec::Vec;

    #[derive(Default)]
    pub(crate) struct Index(Vec<(u32, u32)>);

    impl Index {
        pub(crate) fn insert(&mut self, hash: u32, slot: u32) {
            self.0.push((hash, slot));
        }

        pub(crate) fn remove(&mut self, _hash: u32, slot: u32) {
            if let Some(position) = self.0.iter().position(|entry| entry.1 == slot) {
                self.0.swap_remove(position);
            }
        }

        pub(crate) fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
            self.candidates(hash).find(|&slot| is_it(slot))
        }

        pub(crate) fn candidates(&self, hash: u32) -> impl Iterator<Item = u32> {
            self.0.iter().filter(move |entry| entry.0 == hash).map(|entry| entry.1)
        }

        pub(crate) fn trim(&mut self) {
            if self.0.is_empty() {
                *self = Self::default();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hash_gives_both_the_position_and_the_tag() {
        assert_eq!(super::hashed::widen(0x8000_0001), 0x8000_0001_8000_0001);
    }

    macro_rules! finds_slots_whose_hashes_collide {
        ($($kind:ident),*) => {$(
            #[test]
            fn $kind() {
                let mut index = super::$kind::Index::default();
                for (hash, slot) in [(7, 1), (7, 2), (8, 3), (7, 4)] {
                    index.insert(hash, slot);
                }
                index.remove(7, 2);
                index.trim();
                assert_eq!(index.candidates(7).sum::<u32>(), 1 + 4);
                assert_eq!((index.find(7, |slot| slot > 1), index.find(8, |slot| slot != 3)), (Some(4), None));
            }
        )*};
    }

    finds_slots_whose_hashes_collide!(hashed, listed);
}
