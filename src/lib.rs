#![doc = include_str!("../docs/crate.md")]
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
        AckMode, Cause, CloseReason, Config, Connection, Error, Limit, Options, Role, SubscriptionId, Timestamp,
        TransactionId, Violation,
    },
    server::Server,
};
