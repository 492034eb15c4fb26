//! Where a frame's parts are, and how its headers are found.

use super::lanes::{self, WIDTH};
use super::{Command, Text};

/// All that a parse learns about a frame, apart from its bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub(crate) struct Layout {
    /// A hash of each of the first names, so that one comparison finds a header. 0 is no line.
    tags: [u8; NOTED],
    starts: [u16; NOTED],
    pub(super) head_len: u32,
    pub(super) command: Command,
    pub(super) command_len: u8,
    pub(super) flags: u8,
    /// The bytes after the body: the NUL, and an LF if that was taken along.
    pub(crate) trailer_len: u8,
}

/// How many lines are noted. Later ones are found by reading on from the last of these.
const NOTED: usize = WIDTH;

/// Escapes are defined in this frame, and its head holds a backslash.
pub(super) const ESCAPED: u8 = 1;
/// A CR before LF belongs to the line end.
pub(super) const CRLF: u8 = 2;
/// Spaces before a value are padding, as in 1.0.
pub(super) const PADDED: u8 = 4;
pub(super) const HAS_NUL: u8 = 8;
pub(super) const NOT_ASCII: u8 = 16;
/// The notes cannot be trusted: the head is too long for them, or was not read to its end.
pub(super) const UNINDEXED: u8 = 32;

/// A name's length and middle byte tell the usual headers apart.
#[inline(always)]
fn tag(name_len: usize, middle: u8) -> u8 {
    middle.wrapping_add((name_len as u8).wrapping_mul(4)) | 0x80
}

impl Layout {
    #[inline]
    pub(super) const fn new(command: Command, command_len: u8, flags: u8) -> Self {
        Self { tags: [0; NOTED], starts: [0; NOTED], head_len: 0, command, command_len, flags, trailer_len: 1 }
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Remembers the header line of that number.
    #[inline(always)]
    pub(super) fn note(&mut self, number: usize, line: usize, name_len: usize, middle: u8) {
        if number < NOTED {
            (self.tags[number], self.starts[number]) = (tag(name_len, middle), line as u16);
        }
    }

    #[inline]
    pub(super) fn body<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        frame.get(self.head_len as usize..frame.len().wrapping_sub(self.trailer_len.into())).unwrap_or_default()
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
            let candidates = lanes::bits(lanes::equal(&self.tags, tag(name.len(), name[name.len() / 2])));
            if candidates == 0 && self.tags[NOTED - 1] == 0 {
                return None;
            }
            line = self.starts[(candidates | 1 << (NOTED - 1)).trailing_zeros() as usize].into();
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
