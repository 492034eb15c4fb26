#![cfg_attr(feature = "axum", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "axum"),
    doc = "An in-memory STOMP broker to embed. `Router` is its logic without I/O, and the features `tokio` and `axum` serve it."
)]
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
