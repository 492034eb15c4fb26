use bytes::{Buf, Bytes, BytesMut};

/// An allocation above this size is given back as soon as it is nearly empty.
const HUGE: usize = 8 << 20;
/// A frame may keep this much alive, which is a few reads, or four times its own size.
const ALWAYS_SHARED: usize = 256 << 10;
/// A buffer that nobody ticks reviews its size after handing out its front this many times.
const ROUNDS_PER_REVIEW: u8 = 64;

/// A `BytesMut` whose front is handed out while its end fills, and that fits itself to the traffic.
pub(super) struct Buffer {
    pub(super) bytes: BytesMut,
    /// The whole allocation, the part handed out included.
    size: usize,
    /// The most that was needed since the last review.
    peak: usize,
    /// The size that it grows to even for small frames, so that several reads fit between two moves.
    target_capacity: u32,
    rounds: u8,
}

impl Buffer {
    pub(super) fn new(target_capacity: usize) -> Self {
        Self { bytes: BytesMut::new(), size: 0, peak: 0, target_capacity: target_capacity.min(HUGE) as u32, rounds: 0 }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn target_capacity(&self) -> u32 {
        self.target_capacity
    }

    /// Hands out the first `len` bytes. They are copied if they would keep far more than that alive.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn take(&mut self, len: usize) -> Bytes {
        let is_copied = self.size > ALWAYS_SHARED && self.size / 4 > len;
        if is_copied { self.take_copy(len) } else { self.bytes.split_to(len) }.freeze()
    }

    #[cold]
    #[inline(never)]
    fn take_copy(&mut self, len: usize) -> BytesMut {
        let copy = BytesMut::from(&self.bytes[..len]);
        self.bytes.advance(len);
        copy
    }

    /// Makes room for `more` bytes after those that are held.
    ///
    /// Take an allocation of 1,000 bytes, of which 900 were handed out as frames and 10 are held,
    /// the start of the next frame:
    ///
    /// ```text
    /// [ handed out: 900 | held: 10 | free: 90 ]
    /// ```
    ///
    /// - If those frames have been dropped, the 10 bytes move to the front, even when `more` would
    ///   fit behind them. That costs little, and the next read lands on memory that is in the cache.
    /// - If 60 bytes were held, which is over 1/32 of the front, they would stay as long as `more`
    ///   fits. Once it does not, a buffer below its target capacity doubles, so that it moves less
    ///   often, and any other moves them to the front.
    /// - If a frame is still alive, the front cannot be written to. Once `more` does not fit, the
    ///   held bytes move to a new allocation, and the old one is freed with its last frame.
    pub(super) fn reserve(&mut self, more: usize) {
        let len = self.bytes.len();
        self.peak = self.peak.max(len + more);
        self.rounds += u8::from(self.handed_out() != 0);
        if self.rounds == ROUNDS_PER_REVIEW {
            self.review();
        }
        // Returning to the front while little has to move spares a large frame a second copy,
        // and keeps small ones in the same cache lines.
        if len < self.handed_out() / 32 && self.bytes.try_reclaim(self.size - len) && self.size >= len + more {
            return;
        }
        // With more to move, room for several reads makes that rarer.
        let is_below_target =
            len > more / 32 && self.size < self.target_capacity as usize && self.bytes.capacity() < len + more;
        if is_below_target || !self.bytes.try_reclaim(more) {
            self.grow(more);
        }
    }

    fn handed_out(&self) -> usize {
        self.size.saturating_sub(self.bytes.capacity())
    }

    fn grow(&mut self, more: usize) {
        let len = self.bytes.len();
        if self.handed_out() == 0 {
            self.bytes.reserve(more);
            self.size = self.bytes.capacity();
        } else {
            self.move_to((2 * len + more).max((2 * self.size).min(self.target_capacity as usize)));
        }
    }

    /// Gives back an allocation that recent traffic used little of.
    pub(super) fn review(&mut self) {
        let needed = core::mem::take(&mut self.peak).max(self.target_capacity as usize);
        self.rounds = 0;
        if self.size / 4 > needed {
            self.release();
        }
    }

    #[inline]
    pub(super) fn release_if_huge(&mut self) {
        if self.size > HUGE {
            self.release();
        }
    }

    /// Shrinks to what is held, unless that is a good part of the allocation anyway.
    pub(super) fn release(&mut self) {
        if self.bytes.len() <= self.size / 4 {
            self.move_to(self.bytes.len());
        }
    }

    pub(super) fn clear(&mut self) {
        (self.bytes, self.size) = (BytesMut::new(), 0);
    }

    fn move_to(&mut self, size: usize) {
        let mut bytes = BytesMut::with_capacity(size);
        bytes.extend_from_slice(&self.bytes);
        (self.size, self.bytes) = (bytes.capacity(), bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::{Buf, Buffer, HUGE, ROUNDS_PER_REVIEW};

    /// A buffer of `size`, of which `front` has been handed out and `len` more is filled.
    fn used(target_capacity: usize, size: usize, front: usize, len: usize) -> Buffer {
        let mut buffer = Buffer::new(target_capacity);
        buffer.reserve(size);
        buffer.bytes.resize(front + len, 7);
        buffer.bytes.advance(front);
        buffer
    }

    /// Its size and the offset of its contents, after making room.
    fn after_reserving(mut buffer: Buffer, more: usize) -> (usize, usize) {
        let len = buffer.bytes.len();
        buffer.reserve(more);
        assert!(buffer.bytes.capacity() >= len + more && buffer.bytes.iter().filter(|&&byte| byte == 7).count() == len);
        (buffer.size(), buffer.handed_out())
    }

    #[test]
    fn it_returns_to_the_front_early_only_if_little_has_to_move() {
        assert_eq!(after_reserving(used(0, 1000, 640, 19), 100), (1000, 0));
        assert_eq!(after_reserving(used(0, 1000, 640, 20), 100), (1000, 640));
        assert_eq!(after_reserving(used(4000, 1000, 640, 20), 340), (1000, 640));
    }

    #[test]
    fn it_grows_to_its_target_if_every_read_would_move_much() {
        assert_eq!(after_reserving(used(4000, 1000, 900, 29), 928), (1000, 0));
        assert_eq!(after_reserving(used(4000, 1000, 900, 30), 928), (2000, 0));
        assert_eq!(after_reserving(used(1500, 1000, 900, 30), 928), (1500, 0));
        assert_eq!(after_reserving(used(1000, 1000, 900, 100), 850), (1000, 0));
    }

    #[test]
    fn it_moves_with_room_to_spare_while_its_front_is_in_use() {
        let mut buffer = used(0, 1000, 0, 1000);
        let _frame = buffer.bytes.split_to(700);
        assert_eq!(after_reserving(buffer, 100), (700, 0));
    }

    #[test]
    fn it_shrinks_if_a_quarter_would_do() {
        let size_after = |target_capacity, len, more, trim: fn(&mut Buffer)| {
            let mut buffer = used(target_capacity, 1000, 0, len);
            buffer.review();
            buffer.reserve(more);
            trim(&mut buffer);
            buffer.size()
        };
        assert_eq!([249, 250].map(|target_capacity| size_after(target_capacity, 2, 0, Buffer::review)), [2, 1000]);
        assert_eq!([199, 200].map(|more| size_after(0, 50, more, Buffer::review)), [50, 1000]);
        assert_eq!([250, 251].map(|len| size_after(0, len, 0, Buffer::release)), [250, 1000]);
        let huge = [HUGE, HUGE + 1].map(|size| used(0, size, 0, 0)).map(|mut buffer| {
            buffer.release_if_huge();
            buffer.size()
        });
        assert_eq!(huge, [HUGE, 0]);
    }

    #[test]
    fn it_reviews_itself_after_so_many_frames() {
        let mut buffer = used(0, 1000, 0, 0);
        let rounds = (1..200).find(|_| {
            buffer.bytes.extend_from_slice(b"x");
            buffer.bytes.advance(1);
            buffer.reserve(1);
            buffer.size() < 1000
        });
        assert_eq!(rounds, Some(2 * ROUNDS_PER_REVIEW));
    }
}
