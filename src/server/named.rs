use core::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::connection::{Index, InlineBytes, Key, List, Slot, Table};
use crate::wire::Text;

/// Hashes ids that a client chose. It is keyed per connection, but is not cryptographic: what bounds
/// a look-up is the limit on the number and the length of ids. No output depends on the key.
#[derive(Clone, Default)]
pub(super) struct IdHasher(RandomState);

impl IdHasher {
    #[inline]
    pub(super) fn hash(&self, id: &[u8]) -> u32 {
        (self.fingerprint(id).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }

    #[inline]
    pub(super) fn fingerprint(&self, text: &[u8]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write(text);
        hasher.finish()
    }
}

/// A header value that outlives its frame, as it was on the wire.
#[derive(Default)]
pub(super) struct StoredText {
    wire: InlineBytes<16>,
    is_escaped: bool,
}

impl StoredText {
    /// Replaces the text, using its allocation again.
    pub(super) fn set(&mut self, text: Text<'_>) {
        self.wire.set(text.as_wire());
        self.is_escaped = text.as_plain().is_none();
    }

    #[inline]
    pub(super) fn text(&self) -> Text<'_> {
        Text::from_wire(&self.wire, self.is_escaped)
    }
}

/// Values under ids that a client chose.
pub(super) struct Named<K, T> {
    pub(super) table: Table<K, (StoredText, T)>,
    all: List<K>,
    by_id: Index<K>,
    /// The most values and the longest id since the table was last given back. Free slots keep their room.
    peak: (u32, u32),
}

impl<K, T> Default for Named<K, T> {
    fn default() -> Self {
        Self { table: Table::default(), all: List::default(), by_id: Index::default(), peak: (0, 0) }
    }
}

impl<K: Copy + PartialEq, T: Default> Named<K, T> {
    pub(super) fn find(&self, hasher: &IdHasher, id: Text<'_>) -> Option<Slot<K>> {
        self.by_id.find(hasher.hash(&id.to_bytes()), |slot| self.table[slot].0.text() == id)
    }

    pub(super) fn insert(&mut self, hasher: &IdHasher, serial: u64, id: Text<'_>, value: T) -> Key<K> {
        let (key, place) = self.table.occupy(&mut self.all, serial);
        place.0.set(id);
        place.1 = value;
        self.by_id.insert(hasher.hash(&id.to_bytes()), key.slot);
        self.peak = (self.peak.0.max(self.table.len()), self.peak.1.max(id.as_wire().len() as u32));
        key
    }

    pub(super) fn remove(&mut self, hasher: &IdHasher, slot: Slot<K>) -> T {
        let (id, value) = self.table.remove(&mut self.all, slot);
        self.by_id.remove(hasher.hash(&id.text().to_bytes()), slot);
        value
    }

    /// Oldest first.
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot<K>> {
        self.table.slots(self.all)
    }

    /// About how many bytes it holds. The table and the index grow by doubling.
    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.peak.0 as usize * (2 * size_of::<(StoredText, T, Key<K>)>() + self.peak.1 as usize)
    }

    pub(super) fn trim(&mut self) {
        if self.table.len() == 0 {
            self.peak = (0, 0);
        }
        self.table.trim();
        self.by_id.trim();
    }
}

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeSet, format};

    use super::IdHasher;

    #[test]
    fn ids_that_collide_on_one_connection_spread_on_another() {
        let [first, second] = [(); 2].map(|()| IdHasher::default());
        let ids = (0..100_000).map(|number| format!("sub-{number}"));
        let colliding = ids.filter(|id| first.hash(id.as_bytes()) % 256 == 0);
        let buckets: BTreeSet<_> = colliding.map(|id| second.hash(id.as_bytes()) % 256).collect();
        assert!(buckets.len() > 100, "{} buckets", buckets.len());
    }
}
