//! The one pass over a frame's header lines, 64 bytes at a time.
//!
//! Each fault is tied to a position and the earliest wins, so the result cannot depend on where
//! blocks or reads begin.

use super::lanes::{self, WIDTH};
use super::layout::{self, ESCAPED, HAS_NUL, Layout, NOT_ASCII, UNINDEXED};
use super::{Command, DecodeError, HeaderFault, Version, text};

const BLOCK: usize = 64;

/// A scan that can stop at any byte and resume there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scan {
    pub(super) layout: Layout,
    /// The next byte to look at. After a fault, the byte that showed it.
    pub(super) position: usize,
    line: usize,
    /// The second byte of the last `\\`, which starts no escape itself.
    escaped_backslash: usize,
    version: Version,
}

impl Scan {
    #[inline]
    pub(super) fn new(command: Command, command_len: usize, version: Version) -> Self {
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
            escaped_backslash: 0,
            version,
        }
    }

    /// Reads on through `frame`, and says whether the head is complete.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn resume(&mut self, frame: &[u8]) -> Result<bool, DecodeError> {
        let (mut position, mut line) = (self.position, self.line);
        while position < frame.len() {
            let block = Block::at(frame, position);
            let mut line_ends = block.mask(|bytes| lanes::equal(bytes, b'\n'));
            let rare = block.mask(|bytes| lanes::matching(bytes, [b'\\'; 2], 1));
            while line_ends != 0 {
                let end = position + line_ends.trailing_zeros() as usize;
                if let Some(stop) = self.read_line(frame, line, end) {
                    let before_stop = rare & line_ends.wrapping_sub(1) & !line_ends;
                    self.read_rare(frame, position, &block, before_stop)?;
                    self.position = end;
                    return match stop {
                        Stop::BlankLine => self.finish(&frame[..=end]).map(|()| true),
                        Stop::Fault(fault) => Err(DecodeError::MalformedHeader { offset: line, fault }),
                    };
                }
                line = end + 1;
                line_ends &= line_ends - 1;
            }
            if !self.read_rare(frame, position, &block, rare)? {
                // The last byte is a backslash. Look at it again when its partner is here.
                (self.position, self.line) = (frame.len() - 1, line);
                return Ok(false);
            }
            position += BLOCK;
        }
        (self.position, self.line) = (frame.len(), line);
        Ok(false)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn read_line(&mut self, frame: &[u8], line: usize, end: usize) -> Option<Stop> {
        if end == line {
            return Some(Stop::BlankLine);
        }
        if let Some(start) = frame.get(line..).and_then(<[u8]>::first_chunk::<WIDTH>) {
            let name_len = (lanes::equal(start, b':') | 1 << WIDTH).trailing_zeros() as usize;
            if (1..WIDTH).contains(&name_len) && line + name_len < end {
                self.layout.note(line, name_len, start[name_len / 2]);
                return None;
            }
        }
        self.read_unusual_line(&frame[line..end], line)
    }

    #[inline(never)]
    fn read_unusual_line(&mut self, text: &[u8], line: usize) -> Option<Stop> {
        let text = layout::without_cr(text, self.layout.flags);
        let command = self.layout.command;
        let is_foreign = command.has_foreign_headers();
        let name_len = match lanes::find(text, b':') {
            None if text.is_empty() => return Some(Stop::BlankLine),
            // ActiveMQ writes a value's line breaks as they are where it has no escapes.
            None if command == Command::Error || is_foreign && self.version == Version::V1_0 => text.len(),
            None => return Some(Stop::Fault(HeaderFault::NoColon)),
            Some(0) if !is_foreign => return Some(Stop::Fault(HeaderFault::EmptyName)),
            Some(colon) => colon,
        };
        self.layout.note(line, name_len, text[name_len / 2]);
        None
    }

    /// Checks the backslashes, NULs and non-ASCII bytes marked in `rare`.
    /// Returns false if the input ends inside an escape.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn read_rare(&mut self, frame: &[u8], position: usize, block: &Block, rare: u64) -> Result<bool, DecodeError> {
        if rare == 0 {
            return Ok(true);
        }
        // Escaped colons and non-ASCII text are common, so they are dealt with a block at a time.
        let mut suspects = rare & block.mask(|bytes| lanes::matching(bytes, [b'\\', 0], i8::MIN));
        if suspects != rare {
            self.layout.flags |= NOT_ASCII;
        }
        let backslashes = suspects & block.mask(|bytes| lanes::equal(bytes, b'\\'));
        if !self.layout.command.is_escaped_in(self.version) {
            suspects &= !backslashes;
        } else if backslashes != 0 {
            self.layout.flags |= ESCAPED;
            suspects &= !(backslashes & block.mask(|bytes| lanes::equal(bytes, b'c')) >> 1);
        }
        if suspects == 0 {
            return Ok(true);
        }
        self.read_suspects(frame, position, suspects)
    }

    #[inline(never)]
    fn read_suspects(&mut self, frame: &[u8], position: usize, mut suspects: u64) -> Result<bool, DecodeError> {
        let command = self.layout.command;
        while suspects != 0 {
            let offset = position + suspects.trailing_zeros() as usize;
            suspects &= suspects - 1;
            let fault = match frame[offset..] {
                [0, ..] if command.has_foreign_headers() => {
                    self.layout.flags |= HAS_NUL;
                    continue;
                }
                [0, ..] => DecodeError::MalformedHeader { offset, fault: HeaderFault::Nul },
                // An ERROR must reach the caller, whatever its escapes.
                _ if offset == self.escaped_backslash || command == Command::Error => continue,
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
    fn finish(&mut self, head: &[u8]) -> Result<(), DecodeError> {
        self.layout.head_len = head.len() as u32;
        if head.len() > u16::MAX.into() {
            self.layout.flags |= UNINDEXED;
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

struct Block {
    bytes: [u8; BLOCK],
    /// Leading bytes that are only there to fill the block.
    overlap: u32,
}

impl Block {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn at(frame: &[u8], position: usize) -> Self {
        // Near the end, reaching back over bytes already seen is cheaper than padding.
        let start = position.min(frame.len().saturating_sub(BLOCK));
        Self { bytes: lanes::window(&frame[start..]), overlap: (position - start) as u32 }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn mask(&self, matching: impl Fn(&[u8; WIDTH]) -> u32) -> u64 {
        let chunks = self.bytes.as_chunks().0.iter().rev();
        chunks.fold(0, |mask, chunk| mask << WIDTH | u64::from(matching(chunk))) >> self.overlap
    }
}
