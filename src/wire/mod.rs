//! Frames as views over bytes: parsing and writing on the caller's buffers, with no allocator.
//!
//! ```
//! use stomp_proto::{Command, Limits, Version, wire};
//!
//! let mut buffer = [0; 128];
//! let mut writer = wire::Writer::new(&mut buffer, Command::Send, Version::V1_2);
//! writer.header("destination", "/queue/a:b");
//! let len = writer.finish(b"hi")?;
//! assert_eq!(&buffer[..len], b"SEND\ndestination:/queue/a\\cb\ncontent-length:2\n\nhi\0");
//!
//! let (frame, used) = wire::parse(&buffer[..len], Version::V1_2, Limits::default())?.unwrap();
//! assert_eq!(frame.header("destination").unwrap(), "/queue/a:b");
//! assert_eq!((frame.body(), used), (&b"hi"[..], len));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod error;
mod frame;
mod lanes;
mod layout;
mod limits;
mod number;
mod parser;
mod plain;
mod redact;
mod scan;
mod text;
mod version;
mod writer;

/// On a microcontroller flash is dearer than time, so the short cuts are left out. A short cut only
/// finds sooner what the code after it would find.
pub(crate) const HAS_SHORT_CUTS: bool = !cfg!(stomp_small_code);

pub use command::Command;
pub use error::{DecodeError, EncodeError, Excerpt, HeaderFault};
pub use frame::Frame;
pub use limits::Limits;
pub use parser::{Parsed, Parser, parse};
pub use text::Text;
pub use version::Version;
pub use writer::Writer;

#[cfg(feature = "alloc")]
pub(crate) use {
    lanes::{contains, find},
    layout::Layout,
    number::{decimal_len, leading_number, write_decimal},
    parser::Piece,
    writer::Quirks,
};
