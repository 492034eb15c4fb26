#![doc = include_str!("../../docs/client.md")]

mod acks;
mod commands;
mod config;
mod event;
mod handshake;
mod incoming;
mod message;
mod receipts;
mod reconnect;
mod session;
mod subscriptions;
mod transactions;

pub use acks::Settled;
pub use config::Config;
pub use event::{Connected, EndReason, Event, Outcome, UnknownReason};
pub use message::{AckToken, Message};
pub use session::Client;

/// FNV-1a. The client hashes only ids of its own making, so nobody can aim for collisions.
#[inline]
fn hash(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
