use core::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use crate::connection::{Chain, Index, Kept, Key, Table};
use crate::wire::Text;

/// Hashes ids that a client chose. It is keyed per connection, from addresses that the client
/// cannot see, so ids cannot be picked to collide. No output depends on the key.
#[derive(Clone, Default)]
pub(super) struct IdHasher(RandomState);

impl IdHasher {
    #[inline]
    pub(super) fn hash(&self, id: &[u8]) -> u32 {
        let mut hasher = self.0.build_hasher();
        hasher.write(id);
        (hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

/// A header value that outlives its frame, as it was on the wire.
#[derive(Default)]
pub(super) struct KeptText {
    wire: Kept<16>,
    is_escaped: bool,
}

impl KeptText {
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
#[derive(Default)]
pub(super) struct Named<T> {
    pub(super) table: Table<(KeptText, T)>,
    all: Chain,
    by_id: Index,
}

impl<T: Default> Named<T> {
    pub(super) fn find(&self, hasher: &IdHasher, id: Text<'_>) -> Option<u32> {
        self.by_id.find(hasher.hash(&id.to_bytes()), |slot| self.table[slot].0.text() == id)
    }

    pub(super) fn insert(&mut self, hasher: &IdHasher, serial: u64, id: Text<'_>, value: T) -> Key {
        let (key, place) = self.table.claim(&mut self.all, serial);
        place.0.set(id);
        place.1 = value;
        self.by_id.insert(hasher.hash(&id.to_bytes()), key.slot);
        key
    }

    pub(super) fn remove(&mut self, hasher: &IdHasher, slot: u32) -> T {
        let (id, value) = self.table.free(&mut self.all, slot);
        self.by_id.remove(hasher.hash(&id.text().to_bytes()), slot);
        core::mem::take(value)
    }

    /// Oldest first.
    pub(super) fn slots(&self) -> impl Iterator<Item = u32> {
        self.table.slots(self.all)
    }

    pub(super) fn trim(&mut self) {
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
