//! The one pass over a frame's header lines, a block of 64 bytes at a time.
//!
//! A vector comparison turns a block into a number with a bit for each byte. Here the lowest bit
//! is drawn first, and `$` is an LF:
//!
//! ```text
//! block       $id:7$oops$a:b:c$$
//! line_ends   1....1....1.....11
//! ```
//!
//! `trailing_zeros` gives the place of the next line end, and `marks & (marks - 1)` clears it, so
//! the scan takes one step for each line and none for each byte. That is all that a MESSAGE or an
//! ERROR needs. In other frames, [`unfinished_names`] and a third comparison mark the suspects: the
//! few bytes that may be a fault, which alone get a closer look.
//!
//! Each fault is tied to a position and the earliest wins, so the result cannot depend on where
//! blocks or reads begin.

use super::lanes::{self, Mask, WIDTH};
use super::layout::{CRLF, ESCAPED, Layout, NOT_ASCII, PADDED};
use super::number::leading_number;
use super::{Command, DecodeError, Excerpt, HeaderFault, Version, text};

/// As many bytes as a register has bits to mark them with.
const BLOCK: usize = usize::BITS as usize;
const CONTENT_LENGTH: &[u8] = b"content-length:";

/// A block, and enough of the next to see how a line that follows its last byte begins.
type Window = [u8; BLOCK + WIDTH];

/// A scan that can stop at any byte and resume.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scan {
    pub(super) layout: Layout,
    /// The first block whose window was not whole, which is read again with more input.
    resume_at: Cursor,
    /// Where the value of `content-length` starts in a complete head, or 0.
    length_at: u32,
    /// After a fault, the byte that showed it.
    fault_at: u32,
    is_escaped: bool,
}

/// What one block passes on to the next. It has no padding, whose copy would stall.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    position: usize,
    /// Lines that have begun.
    count: usize,
    length_at: u32,
    /// 1 if the current line has had no colon.
    is_in_name: u16,
    /// 1 if the block starts with the second byte of `\\`, which starts no escape itself.
    is_in_escape: u16,
}

impl Scan {
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn new(command: Command, command_len: usize, version: Version) -> Self {
        let is_crlf = version == Version::V1_2 || command_len == command.as_str().len() + 2;
        let is_escaped = command.is_escaped_in(version);
        // Nothing looks for backslashes in foreign headers until they are read.
        let flags = (u8::from(is_crlf) * CRLF)
            | (u8::from(version == Version::V1_0) * PADDED)
            | (u8::from(is_escaped && command.has_foreign_headers()) * ESCAPED);
        Self {
            layout: Layout::new(command, command_len as u8, flags),
            // Each line is found by the LF before it, so the scan starts on that of the command.
            resume_at: Cursor { position: command_len - 1, ..Cursor::default() },
            length_at: 0,
            fault_at: 0,
            is_escaped,
        }
    }

    /// Reads on through `frame`, which is at most `u32::MAX` long, and says whether the head is complete.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn resume(&mut self, frame: &[u8]) -> Result<bool, DecodeError> {
        // Each constant gives the loop a copy of its own, and one of them has no checks.
        if self.layout.command().has_foreign_headers() { self.read(frame, false) } else { self.read(frame, true) }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn read(&mut self, frame: &[u8], is_strict: bool) -> Result<bool, DecodeError> {
        let (mut cursor, mut padded) = (self.resume_at, None);
        loop {
            let position = cursor.position;
            let window: &Window = match frame.get(position..position + size_of::<Window>()) {
                Some(window) => window.first_chunk().unwrap_or(&[0; _]),
                None => {
                    if padded.is_none() {
                        self.resume_at = cursor;
                    }
                    let Some(rest @ [_, ..]) = frame.get(position..) else { return Ok(false) };
                    padded.insert(pad(rest))
                }
            };
            let mut line_ends = mark(window, |bytes| lanes::equal(bytes, b'\n'));
            let mut suspects = 0;
            if is_strict {
                let colons = mark(window, |bytes| lanes::equal(bytes, b':'));
                suspects = unfinished_names(line_ends, colons, &mut cursor.is_in_name)
                    | mark(window, |bytes| lanes::equal(bytes, b'\\') | lanes::below(bytes, 1));
            }
            while line_ends != 0 {
                let start = line_ends.trailing_zeros() as usize + 1;
                let (line, first) = (&window[start..], window[start]);
                self.layout.note(cursor.count, position + start, first);
                cursor.count += 1;
                // Names nearly always start with a letter, and letters come after these in ASCII.
                if first <= b':' {
                    if first == b'\n' || line.starts_with(b"\r\n") && self.layout.has(CRLF) {
                        // Subtracting 1 flips the bits up to this line end, and leaves those of the body.
                        self.read_suspects(frame, &mut cursor, suspects & (line_ends ^ (line_ends - 1)))?;
                        self.length_at = cursor.length_at;
                        return self.finish(frame, position + start + 1 + usize::from(first == b'\r'), is_strict);
                    }
                    suspects |= usize::from(is_strict && first == b':') << (start - 1);
                } else if first == CONTENT_LENGTH[0] && line.starts_with(CONTENT_LENGTH) && cursor.length_at == 0 {
                    cursor.length_at = (position + start + CONTENT_LENGTH.len()) as u32;
                }
                line_ends &= line_ends - 1;
            }
            self.read_suspects(frame, &mut cursor, suspects)?;
            cursor.position += BLOCK;
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn read_suspects(&mut self, frame: &[u8], cursor: &mut Cursor, suspects: usize) -> Result<(), DecodeError> {
        if suspects != 0 {
            let suspects = suspects & !usize::from(cursor.is_in_escape);
            cursor.is_in_escape = self.check_bytes(frame, cursor.position, suspects)?.into();
        }
        Ok(())
    }

    /// Looks at the marked bytes of the block at `position`, and says whether it ends inside `\\`.
    #[cold]
    #[inline(never)]
    fn check_bytes(&mut self, frame: &[u8], position: usize, mut suspects: usize) -> Result<bool, DecodeError> {
        let mut escaped_backslash = 0;
        while suspects != 0 {
            let offset = position + suspects.trailing_zeros() as usize;
            suspects &= suspects - 1;
            self.fault_at = offset as u32;
            match frame[offset..] {
                [0x80..=0xff, ..] => self.layout.set(NOT_ASCII),
                [0, ..] => return Err(DecodeError::MalformedHeader { offset, fault: HeaderFault::Nul }),
                [b'\n', ..] => return Err(self.line_fault(frame, offset)),
                _ if offset == escaped_backslash || !self.is_escaped => {}
                [_, next, ..] if text::unescape(next).is_some() => {
                    self.layout.set(ESCAPED);
                    escaped_backslash = if next == b'\\' { offset + 1 } else { 0 };
                }
                [_, _, ..] => return Err(DecodeError::UndefinedEscape { offset }),
                // The input ends with the backslash, so this block will be read again.
                _ => {}
            }
        }
        Ok(escaped_backslash == position + BLOCK)
    }

    /// Either the line that ends at `end` has no colon, or the next one starts with it.
    fn line_fault(&mut self, frame: &[u8], end: usize) -> DecodeError {
        let start = line_start(&frame[..end]);
        if start != 0 && lanes::find(&frame[start..end], b':').is_none() {
            return DecodeError::MalformedHeader { offset: start, fault: HeaderFault::NoColon };
        }
        self.fault_at += 1;
        DecodeError::MalformedHeader { offset: end + 1, fault: HeaderFault::EmptyName }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn finish(&mut self, frame: &[u8], head_len: usize, is_strict: bool) -> Result<bool, DecodeError> {
        self.layout.head_len = head_len as u32;
        if head_len > u16::MAX.into() {
            self.layout.forget_notes();
        }
        if is_strict && self.layout.has(NOT_ASCII) {
            str::from_utf8(&frame[..head_len])
                .map_err(|error| DecodeError::HeadNotUtf8 { offset: error.valid_up_to() })?;
        }
        Ok(true)
    }

    /// The length that the complete head at the start of `frame` declares.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn content_length(&self, frame: &[u8]) -> Result<Option<u64>, DecodeError> {
        let Some(mut rest) = frame.get(self.length_at as usize..).filter(|_| self.length_at != 0) else {
            return Ok(None);
        };
        if self.layout.has(PADDED) {
            rest = self.layout.without_padding(rest);
        }
        match leading_number(rest) {
            Some((len, [b'\n', ..])) => Ok(Some(len)),
            Some((len, [b'\r', b'\n', ..])) if self.layout.has(CRLF) => Ok(Some(len)),
            _ => Err(self.invalid_length(rest)),
        }
    }

    #[cold]
    fn invalid_length(&self, rest: &[u8]) -> DecodeError {
        let value = &rest[..lanes::find(rest, b'\n').unwrap_or(0)];
        DecodeError::InvalidContentLength { found: Excerpt::of(self.layout.without_cr(value)) }
    }

    /// After an error, the whole lines of `frame` that came before it.
    #[cfg(feature = "alloc")]
    pub(super) fn sound_lines<'a>(&self, frame: &'a [u8], error: DecodeError) -> Option<&'a [u8]> {
        let end = match error {
            DecodeError::HeadTooLarge { limit } => limit,
            _ if self.layout.head_len != 0 => self.layout.head_len(),
            _ => self.fault_at as usize,
        };
        frame.get(..line_start(frame.get(..end)?))
    }
}

/// Marks the end of each line that has no colon.
///
/// Adding 1 where a line starts sends a carry through the bytes of its name, until it comes to rest
/// on the first colon or LF. One addition does that for every line of the block:
///
/// ```text
/// block       $id:7$oops$a:b:c$
/// others      .11.1.1111.1.1.1.    neither a colon nor an LF
/// starts      .1....1....1.....
/// the sum     ...11.....1.11.1.
/// & line_ends ..........1......    the carry of `oops` met no colon
/// ```
///
/// A carry out of the block is a name that goes on in the next one.
#[cfg_attr(not(stomp_small_code), inline(always))]
fn unfinished_names(line_ends: usize, colons: usize, is_in_name: &mut u16) -> usize {
    let starts = line_ends << 1 | usize::from(*is_in_name);
    let (sum, carries_on) = (!(line_ends | colons)).overflowing_add(starts);
    *is_in_name = (carries_on | (line_ends >> (BLOCK - 1) != 0)).into();
    sum & line_ends
}

/// A bit for each byte of the block that `test` picks.
#[cfg_attr(not(stomp_small_code), inline(always))]
fn mark(window: &Window, test: impl Fn(&[u8; WIDTH]) -> Mask) -> usize {
    let chunks = window[..BLOCK].as_chunks().0.iter().rev();
    chunks.fold(0, |marks, bytes| marks << WIDTH | lanes::bits(test(bytes)) as usize)
}

/// Fills the last window up with a byte that means nothing.
#[inline(never)]
fn pad(rest: &[u8]) -> Window {
    let mut window = [b'x'; _];
    window[..rest.len()].copy_from_slice(rest);
    window
}

/// Where the last line of `text` starts.
fn line_start(text: &[u8]) -> usize {
    text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)
}
