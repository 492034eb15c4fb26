#![doc = include_str!("../../docs/server.md")]

mod acks;
mod config;
mod deliver;
mod event;
mod handshake;
mod incoming;
mod named;
mod receipts;
mod session;
mod subscriptions;
mod transactions;

pub use config::Config;
pub use event::{Connect, Event, Message, Receipt, Tags};
pub use session::Server;
