#![cfg_attr(feature = "axum", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "axum"),
    doc = "An in-memory STOMP broker to embed. `Router` is its logic without I/O, and the features `tokio` and `axum` serve it."
)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

mod channels;
mod destination;
mod memory;
mod queue;
mod router;
#[cfg(feature = "tokio")]
mod serve;
mod session;
mod terms;

pub use channels::DestinationStats;
pub use destination::User;
pub use router::{ClientId, Router};
#[cfg(feature = "tokio")]
pub use serve::{Action, Broker, Builder, Login, Peer, Request};
