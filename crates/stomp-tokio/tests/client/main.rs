//! The client against `stomp-broker`, and against a server whose every frame the test writes.

mod backlog;
mod blocking;
mod cancelling;
mod connecting;
mod dead_letters;
mod deadlines;
mod examples;
mod failover;
mod guards;
#[cfg(feature = "websocket")]
mod handshake;
mod memory;
mod portable;
mod receiving;
mod requests;
mod secrets;
mod sending;
mod sockets;
mod stopping;
mod support;
#[cfg(any(feature = "tls", feature = "ring"))]
mod tls;
mod transactions;
#[cfg(feature = "websocket")]
mod websocket;
mod worker;
