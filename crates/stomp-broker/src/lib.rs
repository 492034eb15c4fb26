//! An in-memory STOMP broker to embed.
#![forbid(unsafe_code)]

mod channels;
mod destination;
mod memory;
mod queue;
mod router;
mod session;

pub use destination::User;
pub use router::Router;
