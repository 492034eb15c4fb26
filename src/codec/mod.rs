//! Frames in and out of buffers that grow.

mod body;
mod buffer;
mod decoder;
mod encode;
mod outbox;
mod salvage;
pub mod websocket;

pub use body::Body;
pub(crate) use body::Payload;
pub use decoder::Decoder;
pub use encode::encode;
pub(crate) use outbox::Outbox;
pub(crate) use salvage::Salvaged;
