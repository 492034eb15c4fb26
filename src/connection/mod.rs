//! What both roles share: the state, the drive loop, timers, heart-beats, closing and bookkeeping.

mod arrival;
mod close;
mod config;
mod drive;
mod error;
mod fingerprint;
mod handle;
mod heart_beat;
#[cfg_attr(stomp_small_code, path = "index_small.rs")]
mod index;
mod inline_bytes;
mod ledger;
mod link;
mod observe;
mod options;
mod portable;
mod role;
mod slot;
mod state;
mod table;
mod time;
mod timers;

pub use close::{Cause, CloseReason, Limit, Violation};
pub use config::{Chosen, Config};
pub use drive::Connection;
pub use error::Error;
pub use handle::{AckMode, SubscriptionId, TransactionId};
pub use observe::{Direction, Stats};
pub use options::Options;
pub use role::Role;
pub use state::State;
pub use time::Timestamp;
pub(crate) use {
    arrival::Arrival,
    config::{SharedSettings, Versions},
    fingerprint::{fingerprint, hash},
    handle::Owner,
    heart_beat::HeartBeat,
    index::Index,
    inline_bytes::InlineBytes,
    ledger::{Entry, Ledger},
    link::Link,
    options::{Forwarding, Headers, NO_OPTIONS, is_reserved, write_forwarded},
    portable::{Addressee, ExpiryHeader, Terms, Ttl},
    role::Session,
    slot::{Key, Slot, kind},
    table::{List, Table},
    time::Millis,
    timers::Timer,
};
