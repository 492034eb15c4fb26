use alloc::{collections::VecDeque, vec::Vec};
use core::{num::NonZeroU32, ops::Range};

use bytes::Bytes;

use super::{Payload, buffer::Buffer};
use crate::wire::{Command, EncodeError, Quirks, Version, Writer};

/// A longer body is appended, which spares zeroing the room for it first.
const SHORT_BODY: usize = 512;
/// A stream's buffers are never cut shorter than this, however small `max_joined` is.
const SHORTEST_CUT: u32 = 512;
/// The most bytes that a character takes in UTF-8.
const LONGEST_CHAR: usize = 4;
/// Room is zeroed in batches that double from the first size to the second.
const BATCH: Range<u32> = 64..8192;
/// They stop at this size while frames leave one by one, so that those keep to the same few cache lines.
const LONE_BATCH: u32 = 1024;

/// The frames that wait to be transmitted.
///
/// Positions count every byte ever queued, so they tell whether a given frame has left.
pub(crate) struct Outbox {
    pub(crate) quirks: Quirks,
    /// `filled` bytes of frames, then zeroed room for the writer.
    buffer: Buffer,
    filled: usize,
    /// Buffers whose extent is settled. What follows them may still be joined to.
    parts: VecDeque<Part>,
    joinable: usize,
    written: u64,
    taken: u64,
    /// Where the last heart-beat that had to queue behind frames ends.
    beat_end: u64,
    /// A heart-beat with nothing before it needs no buffer.
    has_lone_beat: bool,
    is_one_frame_per_buffer: bool,
    has_lf_after_frames: bool,
    max_joined: u32,
    /// With one frame per buffer, the longest buffer, if the peer joins a frame from several.
    split_above: Option<NonZeroU32>,
    frames_written: u64,
    batch: u32,
    /// The length of the buffer that was last taken, if it is a copy. The driver may still be writing it.
    in_hand: u32,
}

enum Part {
    Buffered(usize),
    Shared(Bytes),
}

impl Outbox {
    pub(crate) fn new(max_joined: usize, one_frame_per_buffer: bool) -> Self {
        Self {
            quirks: Quirks::default(),
            buffer: Buffer::new(max_joined),
            filled: 0,
            parts: VecDeque::new(),
            joinable: 0,
            written: 0,
            taken: 0,
            beat_end: 0,
            has_lone_beat: false,
            is_one_frame_per_buffer: one_frame_per_buffer,
            has_lf_after_frames: false,
            max_joined: max_joined.try_into().unwrap_or(u32::MAX),
            split_above: None,
            frames_written: 0,
            batch: BATCH.start,
            in_hand: 0,
        }
    }

    /// Only for an empty outbox: frames that were joined stay joined.
    pub(crate) fn set_one_frame_per_buffer(&mut self, is_on: bool) {
        self.is_one_frame_per_buffer = is_on;
    }

    /// With one frame per buffer, lets a longer frame leave in buffers of at most `size` bytes.
    pub(crate) fn split_frames_above(&mut self, size: Option<u32>) {
        self.split_above = size.and_then(|size| NonZeroU32::new(size.max(LONGEST_CHAR as u32)));
    }

    /// The LF counts as part of its frame.
    pub(crate) fn set_lf_after_frames(&mut self, is_on: bool) {
        self.has_lf_after_frames = is_on;
    }

    /// Queues a whole frame, or nothing. `headers` may run twice.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn write(
        &mut self,
        command: Command,
        version: Version,
        body: Payload<'_>,
        headers: impl Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        // A loop here would make the compiler hoist the work for absent headers out of it.
        match self.write_in_room(command, version, body, &headers) {
            Err(EncodeError::BufferTooSmall { needed }) => {
                // New values let the usual path keep its own in registers.
                let (body, moved) = (Payload { bytes: body.bytes, shared: body.shared }, headers);
                self.write_with_room(needed, command, version, body, &moved)
            }
            written => written,
        }
    }

    #[cold]
    #[inline(never)]
    fn write_with_room(
        &mut self,
        needed: usize,
        command: Command,
        version: Version,
        body: Payload<'_>,
        headers: &dyn Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        self.make_room(needed);
        self.write_in_room(command, version, body, headers)
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn write_in_room(
        &mut self,
        command: Command,
        version: Version,
        body: Payload<'_>,
        headers: &dyn Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        let is_short = body.bytes.len() <= SHORT_BODY;
        let mut writer = Writer::new(&mut self.buffer.bytes[self.filled..], command, version);
        writer.allow_for(self.quirks, body.bytes);
        headers(&mut writer);
        writer.end_head(body.bytes)?;
        if is_short {
            writer.put_body(body.bytes);
            if self.has_lf_after_frames {
                writer.put(b"\n");
            }
        }
        let len = writer.fitted_len()?;
        self.filled += len;
        self.frames_written += 1;
        if is_short {
            self.join(len);
        } else {
            self.write_long_body(len, Payload { bytes: body.bytes, shared: body.shared });
        }
        Ok(())
    }

    fn write_long_body(&mut self, head_len: usize, body: Payload<'_>) {
        let len = body.bytes.len();
        let trailer = &b"\0\n"[..1 + usize::from(self.has_lf_after_frames)];
        let leaves_apart = match self.is_one_frame_per_buffer {
            true => len > self.max_buffer(),
            // From a quarter of a joined buffer on, a write of its own costs less than the copy.
            false => len >= self.max_joined as usize / 4,
        };
        match body.shared {
            Some(shared) if leaves_apart => {
                self.join(head_len);
                self.settle_joined();
                self.parts.push_back(Part::Shared(shared.clone()));
                self.written += len as u64;
                self.append(trailer);
            }
            _ => {
                self.buffer.bytes.truncate(self.filled);
                self.buffer.reserve(len + trailer.len());
                self.buffer.bytes.extend_from_slice(body.bytes);
                self.filled += len + trailer.len();
                self.zero_up_to(self.filled + SHORT_BODY / 2);
                if self.has_lf_after_frames {
                    self.buffer.bytes[self.filled - 1] = b'\n';
                }
                self.join(head_len + len + trailer.len());
            }
        }
    }

    /// The longest buffer that [`take`](Self::take) gives. Only between two can progress be seen.
    fn max_buffer(&self) -> usize {
        match self.is_one_frame_per_buffer {
            true => self.split_above.map_or(usize::MAX, |size| size.get() as usize),
            false => self.max_joined.max(SHORTEST_CUT) as usize,
        }
    }

    /// Queues a heart-beat, unless one is still waiting.
    pub(crate) fn write_heart_beat(&mut self) {
        if self.queued() == 0 {
            self.has_lone_beat = true;
        } else if !self.has_lone_beat && self.beat_end <= self.taken {
            self.append(b"\n");
            self.beat_end = self.written;
        }
    }

    fn append(&mut self, bytes: &[u8]) {
        let end = self.filled + bytes.len();
        if self.buffer.bytes.len() < end {
            self.make_room(bytes.len());
        }
        self.buffer.bytes[self.filled..end].copy_from_slice(bytes);
        self.filled = end;
        self.join(bytes.len());
    }

    #[inline]
    fn join(&mut self, len: usize) {
        if self.is_one_frame_per_buffer || self.joinable + len > self.max_joined as usize {
            self.settle_joined();
        }
        self.joinable += len;
        self.written += len as u64;
    }

    fn settle_joined(&mut self) {
        if self.joinable != 0 {
            self.parts.push_back(Part::Buffered(core::mem::take(&mut self.joinable)));
        }
    }

    #[inline(never)]
    fn make_room(&mut self, needed: usize) {
        let room = needed.max(self.batch as usize);
        let most = if self.filled == 0 { self.batch.max(LONE_BATCH) } else { BATCH.end };
        self.batch = (self.batch * 2).min(most).min(self.buffer.target_capacity() / 2).max(BATCH.start);
        self.buffer.bytes.truncate(self.filled);
        self.buffer.reserve(room);
        self.zero_up_to(self.filled + room);
    }

    fn zero_up_to(&mut self, len: usize) {
        self.buffer.bytes.resize(len.min(self.buffer.bytes.capacity()), 0);
    }

    pub(crate) fn take(&mut self) -> Option<Bytes> {
        self.in_hand = 0;
        if core::mem::take(&mut self.has_lone_beat) {
            return Some(Bytes::from_static(b"\n"));
        }
        let part = self.parts.pop_front().unwrap_or_else(|| Part::Buffered(core::mem::take(&mut self.joinable)));
        let cut = |bytes| cut(bytes, self.max_buffer(), self.is_one_frame_per_buffer);
        let (bytes, rest) = match part {
            Part::Buffered(0) => return None,
            Part::Buffered(len) => {
                let first = cut(&self.buffer.bytes[..len]);
                self.filled -= first;
                self.in_hand = first as u32;
                (self.buffer.bytes.split_to(first).freeze(), (first < len).then_some(Part::Buffered(len - first)))
            }
            Part::Shared(mut rest) => {
                let first = cut(&rest);
                (rest.split_to(first), (!rest.is_empty()).then_some(Part::Shared(rest)))
            }
        };
        if let Some(rest) = rest {
            self.parts.push_front(rest);
        }
        self.taken += bytes.len() as u64;
        if self.filled == 0 {
            self.buffer.release_if_huge();
        }
        Some(bytes)
    }

    /// Takes whole frames back. `ranges` are in order, and none has begun to leave.
    pub(crate) fn withdraw(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        let (taken, mut ranges) = (self.taken, ranges.peekable());
        self.has_lone_beat = false;
        let mut kept = Vec::new();
        while let Some(mut bytes) = self.take() {
            while !bytes.is_empty() {
                let position = self.taken - bytes.len() as u64;
                while ranges.next_if(|range| range.end <= position).is_some() {}
                let (is_kept, until) = match ranges.peek() {
                    Some(range) if range.start <= position => (false, range.end),
                    next => (true, next.map_or(u64::MAX, |range| range.start)),
                };
                let run = bytes.split_to((until.min(self.taken) - position) as usize);
                kept.extend(is_kept.then_some(run));
            }
        }
        self.taken = taken;
        self.written = taken + kept.iter().map(|run| run.len() as u64).sum::<u64>();
        self.parts.extend(kept.into_iter().map(Part::Shared));
    }

    /// Drops all that is queued, and says whether there were frames among it.
    pub(crate) fn clear(&mut self) -> bool {
        let had_frames = self.queued() != 0;
        self.buffer.clear();
        self.parts = VecDeque::new();
        (self.filled, self.joinable, self.has_lone_beat) = (0, 0, false);
        (self.written, self.beat_end) = (self.taken, 0);
        had_frames
    }

    /// The position after the last frame queued.
    #[inline]
    pub(crate) fn written(&self) -> u64 {
        self.written
    }

    /// How many frames were ever queued, also those that were withdrawn or dropped.
    pub(crate) fn frames_written(&self) -> u64 {
        self.frames_written
    }

    /// The position after the last byte that has left.
    #[inline]
    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    #[inline]
    pub(crate) fn queued(&self) -> u64 {
        self.written - self.taken
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queued() == 0 && !self.has_lone_beat
    }

    pub(crate) fn allocated(&self) -> usize {
        self.buffer.size()
    }

    /// The memory of the output that is not shared. A buffer in hand may outlive the allocation's release.
    #[inline]
    pub(crate) fn held(&self) -> usize {
        let in_hand = self.in_hand as usize;
        self.allocated() + if self.filled + in_hand > self.allocated() { in_hand } else { 0 }
    }

    pub(crate) fn trim(&mut self, is_quiet: bool) {
        self.buffer.bytes.truncate(self.filled);
        if !is_quiet {
            return self.buffer.review();
        }
        self.buffer.release();
        self.batch = BATCH.start;
        if self.parts.is_empty() {
            self.parts = VecDeque::new();
        }
    }
}

/// How much of `bytes` goes into a buffer of at most `max`. WebSocket sends text only as whole characters.
fn cut(bytes: &[u8], max: usize, keeps_chars_whole: bool) -> usize {
    if bytes.len() <= max || !keeps_chars_whole {
        return bytes.len().min(max);
    }
    let starts_char = |&at: &usize| bytes[at] & 0b1100_0000 != 0b1000_0000;
    (max + 1 - LONGEST_CHAR..max + 1).rfind(starts_char).unwrap_or(max)
}

#[cfg(test)]
mod tests;
