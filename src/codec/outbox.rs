use alloc::{collections::VecDeque, vec::Vec};
use core::ops::Range;

use bytes::Bytes;

use super::{Payload, buffer::Buffer};
use crate::wire::{Command, EncodeError, Habits, Version, Writer};

/// A longer body is appended, which spares zeroing the room for it first.
const SHORT_BODY: usize = 512;
/// Room is zeroed in batches that double from the first size to the second.
const BATCH: Range<u32> = 64..8192;

/// The frames that wait to be transmitted.
///
/// Positions count every byte ever queued, so they tell whether a given frame has left.
pub(crate) struct Outbox {
    pub(crate) habits: Habits,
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
    /// 0 for one frame per buffer.
    max_joined: u32,
    batch: u32,
}

enum Part {
    Buffered(usize),
    Shared(Bytes),
}

impl Outbox {
    pub(crate) fn new(max_joined: usize, one_frame_per_buffer: bool) -> Self {
        Self {
            habits: Habits::default(),
            buffer: Buffer::new(max_joined),
            filled: 0,
            parts: VecDeque::new(),
            joinable: 0,
            written: 0,
            taken: 0,
            beat_end: 0,
            has_lone_beat: false,
            max_joined: if one_frame_per_buffer { 0 } else { max_joined.try_into().unwrap_or(u32::MAX) },
            batch: BATCH.start,
        }
    }

    /// Queues a whole frame, or nothing. `headers` may run twice.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        command: Command,
        version: Version,
        body: Payload<'_>,
        headers: &dyn Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        // A loop here would make the compiler hoist the work for absent headers out of it.
        match self.write_in_room(command, version, body, headers) {
            Err(EncodeError::BufferTooSmall { needed }) => {
                self.write_with_room(needed, command, version, body, headers)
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

    #[inline(always)]
    fn write_in_room(
        &mut self,
        command: Command,
        version: Version,
        body: Payload<'_>,
        headers: &dyn Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        let is_short = body.bytes.len() <= SHORT_BODY;
        let mut writer = Writer::new(&mut self.buffer.bytes[self.filled..], command, version);
        writer.allow_for(self.habits, body.bytes);
        headers(&mut writer);
        writer.end_head(body.bytes)?;
        if is_short {
            writer.put_body(body.bytes);
        }
        let len = writer.fitted_len()?;
        self.filled += len;
        if is_short {
            self.join(len);
        } else {
            self.write_long_body(len, body);
        }
        Ok(())
    }

    fn write_long_body(&mut self, head_len: usize, body: Payload<'_>) {
        let len = body.bytes.len();
        match body.shared {
            // From a quarter of a joined buffer on, a write of its own costs less than the copy.
            Some(shared) if self.max_joined != 0 && len >= self.max_joined as usize / 4 => {
                self.join(head_len);
                self.settle_joined();
                self.parts.push_back(Part::Shared(shared.clone()));
                self.written += len as u64;
                self.append_byte(0);
            }
            _ => {
                self.buffer.bytes.truncate(self.filled);
                self.buffer.reserve(len + 1);
                self.buffer.bytes.extend_from_slice(body.bytes);
                self.filled += len + 1;
                self.zero_up_to(self.filled + SHORT_BODY / 2);
                self.join(head_len + len + 1);
            }
        }
    }

    /// Queues a heart-beat, unless one is still waiting.
    pub(crate) fn write_heart_beat(&mut self) {
        if self.queued() == 0 {
            self.has_lone_beat = true;
        } else if !self.has_lone_beat && self.beat_end <= self.taken {
            self.append_byte(b'\n');
            self.beat_end = self.written;
        }
    }

    fn append_byte(&mut self, byte: u8) {
        if self.buffer.bytes.len() == self.filled {
            self.make_room(1);
        }
        self.buffer.bytes[self.filled] = byte;
        self.filled += 1;
        self.join(1);
    }

    #[inline]
    fn join(&mut self, len: usize) {
        if self.joinable + len > self.max_joined as usize {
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
        self.batch = (self.batch * 2).min(BATCH.end).min(self.buffer.roomy() / 2).max(BATCH.start);
        self.buffer.bytes.truncate(self.filled);
        self.buffer.reserve(room);
        self.zero_up_to(self.filled + room);
    }

    fn zero_up_to(&mut self, len: usize) {
        self.buffer.bytes.resize(len.min(self.buffer.bytes.capacity()), 0);
    }

    pub(crate) fn take(&mut self) -> Option<Bytes> {
        if core::mem::take(&mut self.has_lone_beat) {
            return Some(Bytes::from_static(b"\n"));
        }
        let part = self.parts.pop_front().unwrap_or_else(|| Part::Buffered(core::mem::take(&mut self.joinable)));
        let bytes = match part {
            Part::Buffered(0) => return None,
            Part::Buffered(len) => {
                self.filled -= len;
                self.buffer.bytes.split_to(len).freeze()
            }
            Part::Shared(bytes) => bytes,
        };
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

#[cfg(test)]
mod tests {
    use super::{Command, Outbox, Payload, Version};

    fn room_after_each_frame(max_joined: usize, body: &[u8]) -> impl Iterator<Item = usize> {
        let mut outbox = Outbox::new(max_joined, false);
        (0..1000).map(move |_| {
            outbox.write(Command::Send, Version::V1_2, Payload::of(body), &|_| {}).unwrap();
            outbox.buffer.bytes.len() - outbox.filled
        })
    }

    #[test]
    fn room_is_zeroed_in_batches_that_grow_with_the_traffic() {
        const FRAME: usize = "SEND\ncontent-length:0\n\n\0".len();
        assert_eq!(room_after_each_frame(64 << 10, b"").next(), Some(64 - FRAME));
        assert_eq!(room_after_each_frame(64 << 10, b"").max(), Some(8192 - FRAME));
        assert_eq!(room_after_each_frame(256, b"").max(), Some(128 - FRAME));
    }

    #[test]
    fn a_long_body_leaves_room_for_the_next_head_only() {
        assert_eq!(room_after_each_frame(64 << 10, &[0; 600]).last(), Some(256));
    }
}
