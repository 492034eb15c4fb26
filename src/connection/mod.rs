//! What both roles share: the drive loop, timers, heart-beats, closing and bookkeeping.

mod close;
mod config;
mod drive;
mod error;
mod handle;
mod heart_beat;
mod index;
mod kept;
mod ledger;
mod link;
mod options;
mod role;
mod table;
mod time;
mod timers;

pub use close::{Cause, CloseReason, Limit, Violation};
pub use config::Config;
pub use drive::Connection;
pub use error::Error;
pub use handle::{AckMode, SubscriptionId, TransactionId};
pub use options::Options;
pub use role::Role;
pub use time::Timestamp;
pub(crate) use {
    config::{SharedSettings, Versions},
    handle::Owner,
    heart_beat::HeartBeat,
    index::Index,
    kept::Kept,
    ledger::{Claims, Entry, Ledger, Span, Verdict},
    link::Link,
    options::is_reserved,
    role::Session,
    table::{Chain, Key, Table},
    time::Millis,
    timers::Timer,
};
