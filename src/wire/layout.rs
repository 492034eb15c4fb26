//! Where a frame's parts are, and how its headers are found.

use super::lanes::{self, WIDTH};
use super::{Command, HAS_SHORT_CUTS, Text};

/// All that a parse learns about a frame, apart from its bytes.
///
/// A frame is moved several times right after it is written, and a load that straddles two recent
/// stores stalls. So this has no padding, and no spare value that `Option` could take for its tag:
/// either would make the compiler cut each move up differently.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub(crate) struct Layout {
    /// The first byte of each of the first lines, so that one comparison finds where a header can be.
    initials: [u8; WIDTH],
    /// Where those lines start, the blank one included. 0 is no line.
    starts: [u16; WIDTH],
    pub(super) head_len: u32,
    command_len: u16,
    /// The [`Command`] as a number.
    command: u8,
    flags: u8,
}

/// The last line that is noted has no noted end. It and all later ones are found by reading on.
const LAST_NOTED: usize = WIDTH - 1;

/// Escapes are defined in this frame, and its head may hold one.
pub(super) const ESCAPED: u8 = 1;
/// A CR before LF belongs to the line end.
pub(super) const CRLF: u8 = 2;
/// Spaces before a value are padding, as in 1.0.
pub(super) const PADDED: u8 = 4;

pub(super) const NOT_ASCII: u8 = 8;

impl Layout {
    #[inline]
    pub(super) const fn new(command: Command, command_len: u8, flags: u8) -> Self {
        Self {
            initials: [0; _],
            starts: [0; _],
            head_len: 0,
            command_len: command_len as u16,
            command: command as u8,
            flags,
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn command(&self) -> Command {
        Command::from_number(self.command)
    }

    #[inline]
    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub(super) fn set(&mut self, flag: u8) {
        self.flags |= flag;
    }

    #[inline]
    pub(crate) fn head_len(&self) -> usize {
        self.head_len as usize
    }

    /// The length of the command's line, its end included.
    #[inline]
    pub(crate) fn command_len(&self) -> usize {
        self.command_len.into()
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn is_crlf(&self) -> bool {
        self.has(CRLF)
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn without_cr<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        without_cr(line, self.flags)
    }

    #[cold]
    pub(super) fn without_padding<'a>(&self, value: &'a [u8]) -> &'a [u8] {
        value_text(value, self.flags).as_wire()
    }

    /// Remembers the line of that number, which is at `position` and begins with `initial`.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn note(&mut self, number: usize, position: usize, initial: u8) {
        if number <= LAST_NOTED {
            (self.initials[number], self.starts[number]) = (initial, position as u16);
        }
    }

    /// Sends every look-up down the slow path, for a head that is too long or not whole.
    #[cold]
    pub(super) fn forget_notes(&mut self) {
        (self.initials, self.starts) = ([0; _], [self.command_len; _]);
    }

    #[inline]
    pub(super) fn body<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        frame.get(self.head_len as usize..without_lf(frame).len().wrapping_sub(1)).unwrap_or_default()
    }

    #[inline]
    pub(super) fn headers<'a>(&self, frame: &'a [u8]) -> Headers<'a> {
        self.headers_from(frame, 0)
    }

    #[inline]
    fn headers_from<'a>(&self, frame: &'a [u8], line: usize) -> Headers<'a> {
        let rest = frame.get(line.max(self.command_len())..self.head_len as usize).unwrap_or_default();
        Headers { rest, flags: self.flags }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn header<'a>(&self, frame: &'a [u8], name: &str) -> Option<Text<'a>> {
        let name = name.as_bytes();
        let mut line = 0;
        if HAS_SHORT_CUTS
            && let Some(&initial) = name.first()
            && is_spelled_as_is(name)
        {
            let mut candidates = lanes::bits(lanes::equal(&self.initials, initial)) | 1 << LAST_NOTED;
            loop {
                let number = (candidates.trailing_zeros() as usize) % WIDTH;
                line = self.starts[number].into();
                let Some(&next_line) = self.starts.get(number + 1) else { break };
                match frame.get(line..usize::from(next_line)).and_then(|text| text.strip_prefix(name)) {
                    Some([b':', value @ .., _]) => return Some(value_text(self.without_cr(value), self.flags)),
                    // A line without a colon may be this name.
                    Some([b'\r' | b'\n', ..]) => break,
                    _ => candidates &= candidates - 1,
                }
            }
            if line == 0 {
                return None;
            }
        }
        self.headers_from(frame, line).search(name).map(Text::rebuilt)
    }
}

/// An owned frame includes the LF that brokers write after its NUL, which is cheaper than dropping it.
#[cfg_attr(not(stomp_small_code), inline(always))]
pub(super) fn without_lf(frame: &[u8]) -> &[u8] {
    match frame {
        [.., 0, b'\n'] => &frame[..frame.len() - 1],
        _ => frame,
    }
}

/// Whether the name looks the same on the wire in every version. Free for a literal.
#[cfg_attr(not(stomp_small_code), inline(always))]
fn is_spelled_as_is(name: &[u8]) -> bool {
    name.iter().fold(true, |all, byte| all & !matches!(byte, b':' | b'\\' | b'\n' | b'\r'))
}

#[cfg_attr(not(stomp_small_code), inline(always))]
fn without_cr(line: &[u8], flags: u8) -> &[u8] {
    match line {
        [line @ .., b'\r'] if flags & CRLF != 0 => line,
        _ => line,
    }
}

#[cfg_attr(not(stomp_small_code), inline(always))]
fn value_text(mut value: &[u8], flags: u8) -> Text<'_> {
    while flags & PADDED != 0
        && let [b' ', rest @ ..] = value
    {
        value = rest;
    }
    Text::from_wire(value, flags & ESCAPED != 0)
}

#[derive(Clone, Debug)]
pub(super) struct Headers<'a> {
    rest: &'a [u8],
    flags: u8,
}

impl<'a> Headers<'a> {
    #[inline(never)]
    fn search(mut self, wanted: &[u8]) -> Option<Text<'a>> {
        self.find(|(name, _)| name.is(wanted)).map(|(_, value)| value)
    }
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

// Small code notes no headers.
#[cfg(all(test, not(stomp_small_code)))]
mod tests {
    use crate::wire::{Limits, Version, parse};

    #[test]
    fn the_usual_headers_are_found_without_reading_other_lines() {
        let input =
            b"MESSAGE\nid:0\nack:1\nsubscription:2\ndestination:3\nmessage-id:4\ncontent-type:5\nredelivered:6\n\
            correlation-id:7\ntransaction:8\nreceipt:9\npersistent:a\ntimestamp:b\ncontent-length:0\n\n\0";
        let (frame, _) = parse(input, Version::V1_2, Limits::default()).unwrap().unwrap();
        // With the line ends gone, reading on from any line finds nothing.
        let joined = input.map(|byte| if byte == b'\n' { b'|' } else { byte });
        for (name, value) in frame.headers() {
            assert_eq!(frame.layout.header(&joined, str::from_utf8(name.as_wire()).unwrap()), Some(value));
        }
        assert!(!frame.layout.has(super::NOT_ASCII));
    }
}
