//! The broker on tokio and axum, with raw frames from the other end.

mod harness;
mod hooks;
mod host;
mod streams;
mod websocket;
