//! A sender's message, made ready once for any number of deliveries.

use alloc::{vec, vec::Vec};
use core::{fmt, ops::Range};

use bytes::Bytes;

use super::Message;
use crate::connection::{Options, is_reserved};
use crate::wire::{Command, Text, Version, Writer, contains};

const COMMAND_LINE: &str = "MESSAGE\n";

/// The headers and the body of a SEND, as [`deliver_prepared`](crate::Connection::deliver_prepared) writes them.
///
/// It holds only its own bytes, so it suits a queue.
#[derive(Clone)]
pub struct Prepared {
    /// The header lines, and then the body.
    bytes: Bytes,
    /// By version. They are the same lines unless a header needs an escape.
    lines: [Range<u32>; Version::ALL.len()],
    body_start: u32,
}

impl Message {
    /// The first header name with white space at either end, as JavaScript counts it.
    ///
    /// Refuse such a frame. STOMP.js trims names, so it would show `"from "` in place of the `"from"` that you checked.
    pub fn padded_header(&self) -> Option<Text<'_>> {
        self.headers().map(|(name, _)| name).find(|&name| !is_surely_trim(name.as_wire()) && is_padded(name))
    }

    /// Picks and encodes the headers that [`Options::forward`] would pass on, and copies the body.
    ///
    /// Each of `changes` names a header of the sender's that is replaced, or with `None` left out.
    pub fn prepare(&self, changes: &[(&str, Option<&str>)]) -> Prepared {
        let mut options = Options::new().forward(self);
        options.headers.extend(changes.iter().map(|&(name, value)| (name.into(), value.unwrap_or("").into())));
        let is_set =
            |name: &str, _: &str| !changes.contains(&(name, None)) && !is_reserved(Command::Message, name.as_bytes());
        let changed: usize = changes.iter().map(|(name, value)| name.len() + value.map_or(0, str::len) + 1).sum();
        // An escape at most doubles a text.
        let room = COMMAND_LINE.len() + 2 * (self.as_wire().len() - self.body().len() + changed);
        let (mut on_stack, mut on_heap) = ([0; 512], Vec::new());
        if room > on_stack.len() {
            on_heap = vec![0; room];
        }
        let scratch = if on_heap.is_empty() { &mut on_stack[..] } else { &mut on_heap };
        let mut encode = |version, take: &mut dyn FnMut(&[u8])| {
            let mut writer = Writer::new(scratch, Command::Message, version);
            options.write_filtered(&mut writer, is_set, |_, _| true);
            let len = writer.fitted_len().expect("there is room for every escape");
            take(&scratch[COMMAND_LINE.len()..len]);
        };

        let mut bytes = Vec::new();
        encode(Version::V1_2, &mut |text| {
            bytes.reserve_exact(text.len() + self.body().len());
            bytes.extend_from_slice(text);
        });
        let newest = bytes.len();
        let mut lines = Version::ALL.map(|_| 0..newest as u32);
        if contains(&bytes, b'\\') {
            for version in [Version::V1_0, Version::V1_1] {
                encode(version, &mut |text| {
                    if *text != bytes[..newest] {
                        lines[version as usize] = bytes.len() as u32..(bytes.len() + text.len()) as u32;
                        bytes.reserve_exact(text.len() + self.body().len());
                        bytes.extend_from_slice(text);
                    }
                });
            }
        }
        let body_start = bytes.len() as u32;
        bytes.extend_from_slice(self.body());
        Prepared { bytes: bytes.into(), lines, body_start }
    }
}

/// An escape at either end would start with a backslash, or have one before its letter.
#[inline]
fn is_surely_trim(wire: &[u8]) -> bool {
    let is_visible = |byte: &u8| byte.is_ascii_graphic() && *byte != b'\\';
    matches!(wire, [first, .., before, last] if is_visible(first) && is_visible(before) && is_visible(last))
}

#[cold]
fn is_padded(name: Text<'_>) -> bool {
    // Unicode's list has U+0085 and lacks U+FEFF.
    let is_space = |c: char| c == '\u{feff}' || c.is_whitespace() && c != '\u{85}';
    name.to_str().is_ok_and(|name| name.starts_with(is_space) || name.ends_with(is_space))
}

impl Prepared {
    /// The body.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.body_start as usize..]
    }

    /// The bytes that it keeps on the heap.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Keeps `guard` alive for as long as the bytes are. A large body is shared with the output of
    /// each connection, so this tells a broker when its memory is really free.
    pub fn with_guard(self, guard: impl Send + 'static) -> Self {
        struct Guarded<T>(Bytes, T);

        impl<T> AsRef<[u8]> for Guarded<T> {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Self { bytes: Bytes::from_owner(Guarded(self.bytes, guard)), ..self }
    }

    #[inline]
    pub(super) fn lines(&self, version: Version) -> &[u8] {
        let Range { start, end } = self.lines[version as usize];
        &self.bytes[start as usize..end as usize]
    }

    pub(super) fn shared_body(&self) -> Bytes {
        self.bytes.slice(self.body_start as usize..)
    }
}

/// The bytes are left out, since they may hold secrets.
impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("size", &self.size()).finish_non_exhaustive()
    }
}
