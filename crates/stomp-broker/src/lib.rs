//! An in-memory STOMP broker to embed.
#![forbid(unsafe_code)]

mod channels;
mod destination;
mod memory;
mod queue;
mod router;
#[cfg(feature = "tokio")]
mod serve;
mod session;

pub use destination::User;
pub use router::Router;
#[cfg(feature = "tokio")]
pub use serve::{Action, Broker, Builder, Login, Peer, Request};
