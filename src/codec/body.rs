use alloc::{string::String, vec::Vec};

use bytes::Bytes;
use sealed::Sealed;

/// A message body: bytes or text, owned or borrowed.
///
/// It is copied into the output, except for a large [`Bytes`], which is passed on as it is.
/// The trait is sealed: pass any other type as a `&[u8]`.
pub trait Body: Sealed {
    /// The body's bytes.
    fn as_body(&self) -> &[u8];
}

mod sealed {
    use bytes::Bytes;

    pub trait Sealed {
        /// The body, if it can be kept without a copy.
        fn shared(&self) -> Option<&Bytes> {
            None
        }
    }
}

macro_rules! copied_bodies {
    ($($kind:ty),*) => {$(
        impl Sealed for $kind {}

        impl Body for $kind {
            #[inline]
            fn as_body(&self) -> &[u8] {
                self.as_ref()
            }
        }
    )*};
}

copied_bodies!([u8], str, Vec<u8>, String);

impl<const N: usize> Sealed for [u8; N] {}

impl<const N: usize> Body for [u8; N] {
    fn as_body(&self) -> &[u8] {
        self
    }
}

impl Body for Bytes {
    #[inline]
    fn as_body(&self) -> &[u8] {
        self
    }
}

impl Sealed for Bytes {
    #[inline]
    fn shared(&self) -> Option<&Bytes> {
        Some(self)
    }
}

impl<T: Body + ?Sized> Body for &T {
    fn as_body(&self) -> &[u8] {
        T::as_body(self)
    }
}

impl<T: Sealed + ?Sized> Sealed for &T {
    fn shared(&self) -> Option<&Bytes> {
        T::shared(self)
    }
}

/// Any [`Body`], so that the code behind a generic call exists once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Payload<'a> {
    pub(crate) bytes: &'a [u8],
    pub(super) shared: Option<&'a Bytes>,
}

impl<'a> Payload<'a> {
    pub(crate) fn of(body: &'a (impl Body + ?Sized)) -> Self {
        Self { bytes: body.as_body(), shared: Sealed::shared(body) }
    }
}
