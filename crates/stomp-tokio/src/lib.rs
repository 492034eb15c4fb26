#![doc = include_str!("../README.md")]

pub mod cli;
mod consumer;
mod driver;
mod endpoint;
mod producer;
mod reconnecting;
mod websocket;

pub use consumer::Consumer;
pub use driver::Driver;
pub use endpoint::{Endpoint, Stream};
pub use producer::{Produced, Producer};
pub use reconnecting::Reconnecting;
pub use websocket::WebSocket;
