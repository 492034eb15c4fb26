#[cfg(not(feature = "extra-platforms"))]
use core::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, BufMut};
#[cfg(feature = "extra-platforms")]
use portable_atomic::{AtomicUsize, Ordering};

use super::{Error, Key, kind};

/// When a subscription's messages count as consumed.
///
/// There is no default, since `Auto` can lose messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum AckMode {
    /// As soon as the server sends them. Those in flight when the connection fails are lost.
    Auto,
    /// At an ack, which also settles the subscription's earlier messages.
    Client,
    /// At an ack for that very message.
    ClientIndividual,
}

impl AckMode {
    /// The mode as the `ack` header spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Client => "client",
            Self::ClientIndividual => "client-individual",
        }
    }

    /// The mode that `name` spells.
    pub fn from_name(name: impl AsRef<[u8]>) -> Option<Self> {
        let modes = [Self::Auto, Self::Client, Self::ClientIndividual];
        modes.into_iter().find(|mode| mode.as_str().as_bytes() == name.as_ref())
    }
}

/// A subscription on one connection. On a client it outlives `reconnect`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriptionId {
    pub(crate) owner: Owner,
    pub(crate) key: Key<kind::Subscription>,
}

/// A transaction on one connection. It ends with the transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TransactionId {
    pub(crate) owner: Owner,
    pub(crate) key: Key<kind::Transaction>,
}

macro_rules! plain_form {
    ($($handle:ident),*) => {$(
        impl $handle {
            /// The length of the plain form.
            pub const LEN: usize = 20;

            /// A plain form for bindings, valid in this process only. Equal handles give equal bytes.
            #[inline]
            pub fn to_bytes(self) -> [u8; Self::LEN] {
                let mut bytes = [0; _];
                let mut room = &mut bytes[..];
                self.owner.write(&mut room);
                self.key.write(&mut room);
                bytes
            }

            /// The handle that gave these bytes. Other bytes give `None`, or a handle that is refused.
            #[inline]
            pub fn from_bytes(bytes: [u8; Self::LEN]) -> Option<Self> {
                let mut bytes = &bytes[..];
                Some(Self { owner: Owner::read(&mut bytes)?, key: Key::read(&mut bytes) })
            }
        }
    )*};
}

plain_form!(SubscriptionId, TransactionId);

/// Tells one connection's handles from another's. It never reaches the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Owner(usize);

impl Owner {
    /// For a message that no connection received.
    pub(crate) const NOBODY: Self = Self(usize::MAX);

    pub(super) fn unique() -> Self {
        static CONNECTIONS: AtomicUsize = AtomicUsize::new(1);
        Self(CONNECTIONS.fetch_add(1, Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn write(self, room: &mut &mut [u8]) {
        room.put_u64_le(self.0 as u64);
    }

    /// Zeroes are no handle.
    #[inline]
    pub(crate) fn read(bytes: &mut &[u8]) -> Option<Self> {
        bytes.get_u64_le().try_into().ok().filter(|&number| number != 0).map(Self)
    }

    #[inline]
    pub(crate) fn check(self, of_handle: Self) -> Result<(), Error> {
        if self == of_handle { Ok(()) } else { Err(Error::ForeignHandle) }
    }
}
