//! Names for the values in a [`Table`](super::Table). Each kind of table has types of its own, so
//! that a subscription's slot cannot be used to look up a transaction.

use core::marker::PhantomData;

use bytes::{Buf, BufMut};

/// What a table holds.
pub(crate) mod kind {
    macro_rules! kinds {
        ($($name:ident),*) => {$(
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
            pub(crate) enum $name {}
        )*};
    }

    kinds!(Delivery, Receipt, Subscription, Transaction);
}

/// A position in a table. It is used again once its value has been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot<K>(u32, PhantomData<K>);

impl<K> Slot<K> {
    /// A slot that no table has.
    pub(crate) const NONE: Self = Self::new(u32::MAX);

    #[inline]
    pub(crate) const fn new(number: u32) -> Self {
        Self(number, PhantomData)
    }

    #[inline]
    pub(super) fn position(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(super) fn existing(self) -> Option<Self> {
        (self.0 != Self::NONE.0).then_some(self)
    }
}

impl<K> Default for Slot<K> {
    fn default() -> Self {
        Self::NONE
    }
}

/// Names one value for good. Slots are used again and serials are not, so a key that has outlived
/// its value finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub(crate) struct Key<K: Copy> {
    pub(crate) serial: u64,
    pub(crate) slot: Slot<K>,
}

impl<K: Copy> Key<K> {
    pub(crate) const NONE: Self = Self { serial: 0, slot: Slot::NONE };

    #[inline]
    pub(crate) fn write(self, room: &mut &mut [u8]) {
        room.put_u64_le(self.serial);
        room.put_u32_le(self.slot.0);
    }

    #[inline]
    pub(crate) fn read(bytes: &mut &[u8]) -> Self {
        Self { serial: bytes.get_u64_le(), slot: Slot::new(bytes.get_u32_le()) }
    }

    /// Writes a header whose value spells out this key, so that the peer's answer needs no search.
    /// It is letters and digits, since several peers do not unescape.
    #[inline]
    pub(crate) fn write_header(self, start: &str, writer: &mut crate::wire::Writer<'_>) {
        writer.put_number(start, self.serial, "");
        writer.put_number("x", self.slot.0.into(), "\n");
    }

    /// Reads what [`write_header`](Self::write_header) wrote after its start.
    #[inline]
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let (serial, rest) = crate::wire::leading_number(text)?;
        let (slot, rest) = crate::wire::leading_number(rest.strip_prefix(b"x")?)?;
        rest.is_empty().then_some(Self { serial, slot: Slot::new(slot.try_into().ok()?) })
    }
}

impl<K: Copy> Default for Key<K> {
    fn default() -> Self {
        Self::NONE
    }
}
