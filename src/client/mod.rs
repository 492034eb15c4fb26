#![doc = include_str!("../../docs/client.md")]

mod brokers;
mod commands;
mod config;
mod events;
mod outcomes;
mod receiving;
mod role;
mod sending;
mod session;
mod tables;

pub use brokers::{Broker, LookProbe, Pacing, Storage};
pub use config::Config;
pub use events::{
    AckToken, Connected, EndReason, Event, Message, Outcome, Settled, SubscriptionState, UnknownReason, Unreadable,
};
pub use role::Client;
