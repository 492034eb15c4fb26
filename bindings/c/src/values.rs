//! What crosses the boundary by value: spans of bytes and handles.

use std::mem::MaybeUninit;
use std::{ffi::CStr, ffi::c_char, slice};

use stomp_proto::client::AckToken;
use stomp_proto::{Error, SubscriptionId, TransactionId};

use crate::status::{Failure, Result};

/// Bytes or text, with no terminator. `data` may be NULL if `len` is 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StompBytes {
    pub data: *const u8,
    pub len: usize,
}

impl StompBytes {
    pub fn lend(bytes: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { data: bytes.as_ref().as_ptr(), len: bytes.as_ref().len() }
    }

    pub unsafe fn bytes<'a>(self) -> Result<&'a [u8]> {
        unsafe { array(self.data, self.len) }
    }

    pub unsafe fn text<'a>(self) -> Result<&'a str> {
        let bytes = unsafe { self.bytes() }?;
        // On a header's name, the full check costs as much as the look-up.
        if bytes.is_ascii() {
            return Ok(unsafe { str::from_utf8_unchecked(bytes) });
        }
        str::from_utf8(bytes).map_err(|_| Failure::InvalidArgument("text must be UTF-8"))
    }
}

impl Default for StompBytes {
    fn default() -> Self {
        // A real address, so that C can pass it to printf and memcpy.
        Self { data: c"".as_ptr().cast(), len: 0 }
    }
}

pub unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() => Err(Failure::NullPointer),
        _ => Ok(unsafe { slice::from_raw_parts(first, count) }),
    }
}

/// Stores a result that the caller may not want.
pub fn give<T>(out: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// A C string as StompBytes, without a copy. NULL gives a value that every call refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_text(text: *const c_char) -> StompBytes {
    let len = if text.is_null() { 1 } else { unsafe { CStr::from_ptr(text) }.count_bytes() };
    StompBytes { data: text.cast(), len }
}

/// A subscription on one connection. It outlives stomp_reconnect.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct StompSubscription {
    opaque: [u64; 3],
}

/// A transaction on one connection.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct StompTransaction {
    opaque: [u64; 3],
}

/// Stands for a message in stomp_ack, stomp_nack and stomp_discard.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct StompAckToken {
    opaque: [u64; 5],
}

macro_rules! handles {
    ($($plain:ty => $handle:ty),*) => {$(
        const _: () = assert!(<$handle>::LEN <= size_of::<$plain>());

        impl From<$handle> for $plain {
            fn from(handle: $handle) -> Self {
                let mut bytes = [0; size_of::<Self>()];
                bytes[..<$handle>::LEN].copy_from_slice(&handle.to_bytes());
                Self { opaque: std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word])) }
            }
        }

        impl $plain {
            pub fn handle(&self) -> Result<$handle> {
                let bytes = self.opaque.map(u64::to_ne_bytes);
                let handle = bytes.as_flattened().first_chunk().copied().and_then(<$handle>::from_bytes);
                Ok(handle.ok_or(Error::ForeignHandle)?)
            }
        }
    )*};
}

handles!(StompSubscription => SubscriptionId, StompTransaction => TransactionId, StompAckToken => AckToken);
