//! The one pass over a frame's header lines, a block of 64 bytes at a time.
//!
//! Each fault is tied to a position and the earliest wins, so the result cannot depend on where
//! blocks or reads begin.

use super::lanes::{self, Mask, WIDTH, has_any};
use super::layout::{self, ESCAPED, Layout, NOT_ASCII};
use super::{Command, DecodeError, HAS_SHORT_CUTS, HeaderFault, Version, text};

/// As many bytes as a register has bits to mark them with.
const BLOCK: usize = usize::BITS as usize;

/// A block and the byte after it, which tells what a backslash at its end is.
type Window = [u8; BLOCK + 1];

/// A scan that can stop at any byte and resume there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scan {
    pub(super) layout: Layout,
    /// The next byte to look at. After a fault, the byte that showed it.
    pub(super) position: usize,
    line: usize,
    /// Header lines so far.
    count: usize,
    /// The second byte of the last `\\`, which starts no escape itself.
    escaped_backslash: usize,
    version: Version,
    /// The frame before had escapes, so this one will too, and screening for them would not pay.
    expects_escapes: bool,
}

impl Scan {
    #[inline]
    pub(super) fn new(command: Command, command_len: usize, version: Version, expects_escapes: bool) -> Self {
        let mut flags = 0;
        if version == Version::V1_2 || command_len == command.as_str().len() + 2 {
            flags |= layout::CRLF;
        }
        if version == Version::V1_0 {
            flags |= layout::PADDED;
        }
        Self {
            layout: Layout::new(command, command_len as u8, flags),
            position: command_len,
            line: command_len,
            count: 0,
            escaped_backslash: 0,
            version,
            expects_escapes,
        }
    }

    /// Reads on through `frame`, and says whether the head is complete.
    #[inline(always)]
    pub(super) fn resume(&mut self, frame: &[u8]) -> Result<bool, DecodeError> {
        // Flash is too small for two copies of the loop, and the strict one serves both.
        if self.layout.command.has_foreign_headers() && HAS_SHORT_CUTS {
            self.read::<false>(frame)
        } else {
            self.read::<true>(frame)
        }
    }

    /// Unless it is `STRICT`, NUL and what is not ASCII go unnoticed.
    #[inline(always)]
    fn read<const STRICT: bool>(&mut self, frame: &[u8]) -> Result<bool, DecodeError> {
        let (mut position, mut line, mut count) = (self.position, self.line, self.count);
        let mut padded = None;
        let is_complete = 'blocks: loop {
            let Some(rest) = frame.get(position..).filter(|rest| !rest.is_empty()) else {
                self.position = frame.len().max(self.position);
                break false;
            };
            let block = rest.first_chunk().unwrap_or_else(|| padded.insert(pad(rest)));
            let mut line_ends = mark(block, |bytes, _| lanes::equal(bytes, b'\n'));
            let rare = if !HAS_SHORT_CUTS
                || self.expects_escapes
                || has_any(block, |bytes| lanes::equal(bytes, b'\\') | odd::<STRICT>(bytes))
            {
                self.mark_rare::<STRICT>(block)
            } else {
                0
            };
            while line_ends != 0 {
                let end = position + line_ends.trailing_zeros() as usize;
                if let Some(stop) = self.read_line(frame, count, line, end) {
                    self.read_rare(frame, position, rare & line_ends.wrapping_sub(1) & !line_ends)?;
                    self.position = end;
                    match stop {
                        Stop::BlankLine => break 'blocks true,
                        Stop::Fault(fault) => return Err(DecodeError::MalformedHeader { offset: line, fault }),
                    }
                }
                (line, count) = (end + 1, count + 1);
                line_ends &= line_ends - 1;
            }
            if !self.read_rare(frame, position, rare)? {
                // The last byte is a backslash. Look at it again when its partner is here.
                self.position = frame.len() - 1;
                break false;
            }
            position += BLOCK;
        };

        if is_complete {
            self.layout.note(count, line, &[], 0);
            self.finish(&frame[..=self.position])?;
        }
        (self.line, self.count) = (line, count);
        Ok(is_complete)
    }

    #[inline(always)]
    fn read_line(&mut self, frame: &[u8], number: usize, line: usize, end: usize) -> Option<Stop> {
        // A head fits in 32 bits, and saying so spares a check for overflow.
        let line = line as u32 as usize;
        if HAS_SHORT_CUTS && let Some(start) = frame.get(line..line + WIDTH).and_then(<[u8]>::first_chunk) {
            let name_len = lanes::bits(lanes::equal(start, b':')).trailing_zeros() as usize;
            if (2..WIDTH).contains(&name_len) && line + name_len < end {
                self.layout.note(number, line, start, name_len);
                return None;
            }
        }
        if end == line {
            return Some(Stop::BlankLine);
        }
        self.read_unusual_line(&frame[line..end], number, line)
    }

    #[inline(never)]
    fn read_unusual_line(&mut self, text: &[u8], number: usize, line: usize) -> Option<Stop> {
        let text = layout::without_cr(text, self.layout.flags);
        let is_foreign = self.layout.command.has_foreign_headers();
        let name_len = match lanes::find(text, b':') {
            None if text.is_empty() => return Some(Stop::BlankLine),
            // ActiveMQ writes line breaks as they are in names, and in values where it has no escapes.
            None if is_foreign => text.len(),
            None => return Some(Stop::Fault(HeaderFault::NoColon)),
            Some(0) if !is_foreign => return Some(Stop::Fault(HeaderFault::EmptyName)),
            Some(colon) => colon,
        };
        self.layout.note(number, line, text, name_len);
        None
    }

    /// Marks the odd bytes, and each backslash but that of `\c`, which ActiveMQ has in every id.
    #[inline(always)]
    fn mark_rare<const STRICT: bool>(&mut self, window: &Window) -> usize {
        let backslash = |bytes: &_| lanes::equal(bytes, b'\\');
        self.layout.flags |= u8::from(has_any(window, backslash) & self.is_escaped()) * ESCAPED;
        mark(window, |bytes, following| backslash(bytes) & !lanes::equal(following, b'c') | odd::<STRICT>(bytes))
    }

    /// Checks the bytes marked in `rare`. Returns false if the input ends inside an escape.
    #[inline(always)]
    fn read_rare(&mut self, frame: &[u8], position: usize, rare: usize) -> Result<bool, DecodeError> {
        if rare == 0 { Ok(true) } else { self.read_suspects(frame, position, rare) }
    }

    #[cold]
    #[inline(never)]
    fn read_suspects(&mut self, frame: &[u8], position: usize, mut suspects: usize) -> Result<bool, DecodeError> {
        let command = self.layout.command;
        while suspects != 0 {
            let offset = position + suspects.trailing_zeros() as usize;
            suspects &= suspects - 1;
            let fault = match frame[offset..] {
                [0x80..=0xff, ..] => {
                    self.layout.flags |= NOT_ASCII;
                    continue;
                }
                [0, ..] if command.has_foreign_headers() => continue,
                [0, ..] => DecodeError::MalformedHeader { offset, fault: HeaderFault::Nul },
                _ if offset == self.escaped_backslash || command.has_foreign_headers() || !self.is_escaped() => {
                    continue;
                }
                [_, b'\\', ..] => {
                    self.escaped_backslash = offset + 1;
                    continue;
                }
                [_, next, ..] if text::unescape(next).is_some() => continue,
                [_, _, ..] => DecodeError::UndefinedEscape { offset },
                _ => return Ok(false),
            };
            self.position = offset;
            return Err(fault);
        }
        Ok(true)
    }

    #[inline]
    fn is_escaped(&self) -> bool {
        self.layout.command.is_escaped_in(self.version)
    }

    #[inline]
    fn finish(&mut self, head: &[u8]) -> Result<(), DecodeError> {
        self.layout.head_len = head.len() as u32;
        if HAS_SHORT_CUTS && head.len() > u16::MAX.into() {
            self.layout.forget_notes();
        }
        if self.layout.has(NOT_ASCII) && !self.layout.command.has_foreign_headers() {
            str::from_utf8(head).map_err(|error| DecodeError::HeadNotUtf8 { offset: error.valid_up_to() })?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Stop {
    BlankLine,
    Fault(HeaderFault),
}

/// NUL and what is not ASCII.
#[inline(always)]
fn odd<const STRICT: bool>(bytes: &[u8; WIDTH]) -> Mask {
    if STRICT { lanes::below(bytes, 1) } else { Mask::default() }
}

/// A bit for each byte of the block that `test` picks, given some bytes and those one further on.
#[inline(always)]
fn mark(window: &Window, test: impl Fn(&[u8; WIDTH], &[u8; WIDTH]) -> Mask) -> usize {
    let chunks = window.as_chunks().0.iter().zip(window[1..].as_chunks().0).rev();
    chunks.fold(0, |marks, (bytes, following)| marks << WIDTH | lanes::bits(test(bytes, following)) as usize)
}

/// Fills the last block up with a byte that means nothing.
#[inline(never)]
fn pad(rest: &[u8]) -> Window {
    let mut window = [b' '; _];
    window[..rest.len()].copy_from_slice(rest);
    window
}
