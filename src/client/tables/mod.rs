//! What the client remembers, its settings included. Nothing here sees the connection.

mod acks;
mod backoff;
mod gone_queues;
mod stragglers;
mod streams;
mod subscriptions;
mod transactions;

use alloc::{borrow::Cow, boxed::Box, string::String};
use core::fmt;

use crate::client::brokers::{Broker, CLIENT_ID, Profile};
use crate::connection::{Addressee, Headers, Millis};
pub(crate) use acks::{Acks, Note, Reading, Settlement, Span};
pub(crate) use backoff::Backoff;
pub(crate) use gone_queues::{GoneQueues, mark_of};
pub(crate) use stragglers::Stragglers;
pub(crate) use streams::{StreamPosition, offset_of};
pub(crate) use subscriptions::{Leaving, Status, Subscription, Subscriptions};
pub(crate) use transactions::{HeldAck, Phase, Transaction, Transactions};

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) broker: Option<Broker>,
    pub(crate) host: Option<Cow<'static, str>>,
    pub(crate) credentials: Option<Box<(String, String)>>,
    pub(crate) headers: Headers,
    pub(crate) doubles_backslashes: bool,
    pub(crate) has_spring_relay: bool,
    pub(crate) receipt_timeout: Millis,
    pub(crate) error_window: Millis,
    pub(crate) max_whole_body: usize,
    pub(crate) remembered: usize,
    pub(crate) first_delay: Millis,
    pub(crate) max_delay: Millis,
    pub(crate) stable_after: Millis,
    pub(crate) max_reconnects: u32,
    pub(crate) attempts_per_round: u32,
    pub(crate) max_refusals: u32,
    pub(crate) seed: u64,
}

impl Settings {
    pub(crate) fn addressee<'a>(&'a self, profile: Option<&Profile>, destination: &'a str) -> Addressee<'a> {
        Addressee { broker: profile.map(|profile| profile.code), client_id: self.headers.get(CLIENT_ID), destination }
    }
}

/// The passcode and the values of headers are left out.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let login = self.credentials.as_ref().map(|pair| &pair.0);
        f.debug_struct("Settings").field("host", &self.host).field("login", &login).finish_non_exhaustive()
    }
}
