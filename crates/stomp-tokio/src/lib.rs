#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub mod blocking;
mod client;
mod driver;
mod engine;
mod error;
mod io;
mod transport;

pub use client::{
    Attempt, Client, ClientBuilder, Confirmation, Disposition, IntoBody, Message, Publish, Request, Stats, Status,
    Subscribe, Subscription, Transaction, Unsubscribe,
};
pub use driver::Driver;
pub use error::{BoxError, Error, ErrorKind};
pub use stomp_proto::bytes::Bytes;
pub use stomp_proto::client::{Broker, Config, Settled, Unreadable};
pub use stomp_proto::{self as proto, AckMode, Direction, Frame, Text};
#[cfg(feature = "tls")]
pub use tokio_rustls::rustls;
pub use transport::{Endpoint, MessageStream, Stream, WebSocketMessage, configure_socket};
#[cfg(feature = "websocket")]
pub use transport::{WebSocket, upgrade_response};

/// Compiles the code in the manual.
#[cfg(all(doctest, feature = "tls"))]
#[doc = include_str!("../MANUAL.md")]
struct Manual;

/// Compiles and runs the code in the project's README, which shows both this crate and the core.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct ProjectReadme;
