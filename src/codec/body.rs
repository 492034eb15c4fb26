use alloc::{string::String, vec::Vec};

use bytes::Bytes;

/// A message body: bytes or text, owned or borrowed.
///
/// It is copied into the output, except for a large [`Bytes`], which is passed on as it is.
pub trait Body {
    /// The body's bytes.
    fn bytes(&self) -> &[u8];

    /// The same bytes, if they can be kept without a copy.
    fn shared(&self) -> Option<&Bytes> {
        None
    }
}

macro_rules! copied_bodies {
    ($($kind:ty),*) => {$(
        impl Body for $kind {
            #[inline]
            fn bytes(&self) -> &[u8] {
                self.as_ref()
            }
        }
    )*};
}

copied_bodies!([u8], str, Vec<u8>, String);

impl<const N: usize> Body for [u8; N] {
    fn bytes(&self) -> &[u8] {
        self
    }
}

impl Body for Bytes {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }

    #[inline]
    fn shared(&self) -> Option<&Bytes> {
        Some(self)
    }
}

impl<T: Body + ?Sized> Body for &T {
    fn bytes(&self) -> &[u8] {
        T::bytes(self)
    }

    fn shared(&self) -> Option<&Bytes> {
        T::shared(self)
    }
}

/// Any [`Body`], so that the code behind a generic call exists once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payload<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) shared: Option<&'a Bytes>,
}

impl<'a> Payload<'a> {
    pub(crate) fn of(body: &'a (impl Body + ?Sized)) -> Self {
        Self { bytes: body.bytes(), shared: body.shared() }
    }
}
