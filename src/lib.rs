#![cfg_attr(feature = "alloc", doc = include_str!("../docs/crate.md"))]
#![cfg_attr(
    not(feature = "alloc"),
    doc = "STOMP frames on the caller's buffers. The feature `alloc` adds connections."
)]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[cfg(feature = "alloc")]
pub mod client;
#[cfg(feature = "alloc")]
mod codec;
#[cfg(feature = "alloc")]
mod connection;
#[cfg(feature = "alloc")]
pub mod server;
pub mod wire;

pub use wire::{Command, DecodeError, EncodeError, Frame, Limits, Text, Version};
#[cfg(feature = "alloc")]
pub use {
    bytes,
    client::Client,
    codec::{Body, Decoder, encode, websocket},
    connection::{
        AckMode, Cause, Chosen, CloseReason, Config, Connection, Direction, Error, Limit, Options, Role, State, Stats,
        SubscriptionId, Timestamp, TransactionId, Violation,
    },
    server::Server,
};

/// Compiles and runs the code on the pages that are no module's documentation.
#[cfg(all(doctest, feature = "alloc"))]
#[doc = concat!(include_str!("../docs/frames.md"), include_str!("../docs/tutorial.md"))]
struct Manual;
