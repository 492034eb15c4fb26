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
mod patterns;
mod queue;
mod router;
mod rules;
#[cfg(feature = "tokio")]
mod serve;
mod session;
mod terms;

pub use channels::DestinationStats;
pub use destination::User;
pub use router::{Audience, ClientId, Router};
pub use rules::{Action, Param, RouteMatch, Rules};
#[cfg(feature = "tokio")]
pub use serve::{BoxError, Broker, Builder, Call, IntoBody, Login, Peer, Publish, PublishError, Request, Session};
pub use session::{Job, Work};
