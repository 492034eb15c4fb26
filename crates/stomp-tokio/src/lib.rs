#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations, dead_code, unused_imports)]

pub mod cli;
mod consumer;
mod driver;
mod error;
mod io;
mod producer;
mod reconnecting;
mod transport;

pub use consumer::Consumer;
pub use driver::Driver;
pub use error::{BoxError, Error, ErrorKind};
pub use producer::{Produced, Producer};
pub use reconnecting::Reconnecting;
pub use transport::{Endpoint, MessageStream, Stream, WebSocketMessage, configure_socket};
#[cfg(feature = "websocket")]
pub use transport::{WebSocket, upgrade_response};
