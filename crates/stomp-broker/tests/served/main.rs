//! The broker on tokio and axum, with raw frames from the other end.

mod cores;
mod harness;
mod hooks;
mod host;
mod privacy;
mod publishing;
mod relay;
mod routes;
mod sockjs;
mod streams;
mod websocket;
