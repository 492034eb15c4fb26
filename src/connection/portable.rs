//! What the portable options ask for, until the client turns it into its broker's headers.
//!
//! Each comes with the functions that do so, so that firmware that has no use for them does not link them.

use alloc::{boxed::Box, string::String};

use super::{Error, Headers, Options};

/// A message's time to live, and the Unix time at which it starts, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Ttl {
    pub(crate) span: u64,
    pub(crate) start: u64,
    pub(crate) header_for: fn(Self, &Options<'_>, broker: &str) -> Result<Option<ExpiryHeader>, Error>,
}

pub(crate) type ExpiryHeader = (&'static str, u64);

/// The options of a subscription.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) durable: Option<String>,
    pub(crate) selector: Option<String>,
    /// How many of the subscription's headers are the caller's. The rest are for one session.
    pub(crate) own_headers: usize,
    pub(crate) keep: fn(&Self, own_headers: usize) -> Box<Self>,
    pub(crate) translate: fn(&Self, Addressee<'_>, &mut Headers) -> Result<(), Error>,
}

#[derive(Clone, Copy)]
pub(crate) struct Addressee<'a> {
    /// The broker's code, once a session has told it.
    pub(crate) broker: Option<&'a str>,
    pub(crate) client_id: Option<&'a str>,
    pub(crate) destination: &'a str,
}
