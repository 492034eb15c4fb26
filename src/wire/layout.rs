//! Where a frame's parts are, and how its headers are found.

use super::lanes::{self, WIDTH};
use super::{Command, Text};

/// All that a parse learns about a frame, apart from its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    /// For each bucket of names, the start of the first line in it, or 0.
    pub(super) first_lines: [u16; BUCKETS],
    pub(super) head_len: u32,
    pub(super) command: Command,
    pub(super) command_len: u8,
    pub(super) flags: u8,
}

const BUCKETS: usize = 16;

/// Escapes are defined in this frame, and its head holds a backslash.
pub(super) const ESCAPED: u8 = 1;
/// A CR before LF belongs to the line end.
pub(super) const CRLF: u8 = 2;
/// Spaces before a value are padding, as in 1.0.
pub(super) const PADDED: u8 = 4;
pub(super) const HAS_NUL: u8 = 8;
pub(super) const NOT_ASCII: u8 = 16;
/// `first_lines` cannot be trusted: the head is too long for it, or was not read to its end.
pub(super) const UNINDEXED: u8 = 32;

/// Sorts a name by its length and middle byte. The multiplier was searched for so that the
/// headers of the protocol and the usual ones of brokers seldom share a bucket.
#[inline(always)]
fn bucket(name_len: usize, middle: u8) -> usize {
    let key = u32::from(middle).wrapping_add((name_len as u32).wrapping_mul(2));
    (key.wrapping_mul(0x7908_07d3) >> 28) as usize
}

impl Layout {
    #[inline]
    pub(super) const fn new(command: Command, command_len: u8, flags: u8) -> Self {
        Self { first_lines: [0; BUCKETS], head_len: 0, command, command_len, flags }
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Remembers a header line. It has no branch, since header order is anyone's guess.
    #[inline(always)]
    pub(super) fn note(&mut self, line: usize, name_len: usize, middle: u8) {
        let first = &mut self.first_lines[bucket(name_len, middle)];
        *first = core::hint::select_unpredictable(*first == 0, line as u16, *first);
    }

    #[inline]
    pub(super) fn body<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        frame.get(self.head_len as usize..frame.len().saturating_sub(1)).unwrap_or_default()
    }

    #[inline]
    pub(super) fn headers<'a>(&self, frame: &'a [u8]) -> Headers<'a> {
        self.headers_from(frame, self.command_len.into())
    }

    #[inline]
    fn headers_from<'a>(&self, frame: &'a [u8], line: usize) -> Headers<'a> {
        let rest = frame.get(line..self.head_len as usize).unwrap_or_default();
        Headers { rest, flags: self.flags }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn header<'a>(&self, frame: &'a [u8], name: &str) -> Option<Text<'a>> {
        let (value, flags) = (self.value_onward(frame, name)?, self.flags);
        let line = &value[..lanes::find(value, b'\n')?];
        Some(value_text(without_cr(line, flags), flags))
    }

    /// The frame's bytes from just after the colon of the first header called `name`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn value_onward<'a>(&self, frame: &'a [u8], name: &str) -> Option<&'a [u8]> {
        let name = name.as_bytes();
        let mut line = usize::from(self.command_len);
        if !self.has(UNINDEXED) && is_spelled_as_is(name) {
            line = self.first_lines[bucket(name.len(), name[name.len() / 2])].into();
            if line == 0 {
                return None;
            }
            if let Some([b':', value @ ..]) = frame.get(line..)?.strip_prefix(name) {
                return Some(value);
            }
        }
        self.search(frame, line, name)
    }

    #[inline(never)]
    fn search<'a>(&self, frame: &'a [u8], line: usize, wanted: &[u8]) -> Option<&'a [u8]> {
        let mut headers = self.headers_from(frame, line);
        loop {
            let line = self.head_len as usize - headers.rest.len();
            let (name, _) = headers.next()?;
            if name.is(wanted) {
                let after_name = frame.get(line + name.as_wire().len()..)?;
                return Some(after_name.strip_prefix(b":").unwrap_or(after_name));
            }
        }
    }
}

/// Whether the name looks the same on the wire in every version. Free for a literal.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn is_spelled_as_is(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| !matches!(byte, b':' | b'\\' | b'\n' | b'\r');
    (1..=4 * WIDTH).contains(&name.len()) && name.iter().fold(true, |all, byte| all & is_plain(byte))
}

#[inline(always)]
pub(super) fn without_cr(line: &[u8], flags: u8) -> &[u8] {
    match line {
        [line @ .., b'\r'] if flags & CRLF != 0 => line,
        _ => line,
    }
}

#[inline(always)]
pub(super) fn without_padding(mut value: &[u8], flags: u8) -> &[u8] {
    if flags & PADDED != 0 {
        while let [b' ', rest @ ..] = value {
            value = rest;
        }
    }
    value
}

#[inline(always)]
fn value_text(value: &[u8], flags: u8) -> Text<'_> {
    Text::from_wire(without_padding(value, flags), flags & ESCAPED != 0)
}

#[derive(Clone, Debug)]
pub(super) struct Headers<'a> {
    rest: &'a [u8],
    flags: u8,
}

impl<'a> Iterator for Headers<'a> {
    type Item = (Text<'a>, Text<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (rest, end) = (self.rest, lanes::find(self.rest, b'\n')?);
        self.rest = &rest[end + 1..];
        let line = without_cr(&rest[..end], self.flags);
        if line.is_empty() {
            return None;
        }
        // Looking a little past the line keeps the search on whole vectors.
        let colon = lanes::find(&rest[..rest.len().min(end + WIDTH)], b':').unwrap_or(end);
        let name = &line[..colon.min(line.len())];
        let value = line.get(colon + 1..).unwrap_or_default();
        Some((Text::from_wire(name, self.flags & ESCAPED != 0), value_text(value, self.flags)))
    }
}
