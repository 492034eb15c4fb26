#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

pub mod blocking;
mod client;
mod driver;
mod engine;
mod error;
mod io;
mod transport;

pub use client::{
    Attempt, Client, ClientBuilder, Confirmation, Disposition, IntoBody, Message, Publish, QueueWriter, Request, Stats,
    Status, Subscribe, Subscription, Transaction, Unsubscribe, Worker,
};
pub use driver::Driver;
pub use error::{BoxError, Error, ErrorKind};
pub use stomp_proto::bytes::Bytes;
pub use stomp_proto::client::{Broker, Config, Connected, Settled, Unreadable};
pub use stomp_proto::{self as proto, AckMode, Direction, Frame, Text};
#[cfg(feature = "tls-no-provider")]
pub use tokio_rustls::rustls;
pub use transport::{Endpoint, Transport, configure_socket};
#[cfg(feature = "websocket")]
pub use transport::{WebSocket, upgrade_response};

#[cfg(all(any(doc, doctest), feature = "tls-no-provider"))]
#[doc = include_str!("../manual/tokio.md")]
pub mod manual {
    #[doc = include_str!("../manual/connecting.md")]
    pub mod connecting {}
    #[doc = include_str!("../manual/portable.md")]
    pub mod portable {}
    #[doc = include_str!("../manual/worker.md")]
    pub mod worker {}
}
