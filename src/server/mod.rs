#![doc = include_str!("../../docs/server.md")]

mod acks;
mod buffers;
mod config;
mod deliver;
mod event;
mod handshake;
mod incoming;
mod named;
mod prepared;
mod receipts;
mod session;
mod subscriptions;
mod transactions;

pub use config::Config;
pub use event::{Connect, Event, Message, Receipt, Tags};
pub use prepared::Prepared;
pub use session::Server;
