use bytes::BytesMut;

/// An allocation above this size is given back as soon as it is nearly empty.
const HUGE: usize = 8 << 20;
/// A buffer that nobody ticks reviews its size after handing out its front this many times.
const ROUNDS_PER_REVIEW: u8 = 64;

/// A `BytesMut` whose front is handed out while its end fills, and that fits itself to the traffic.
pub(super) struct Buffer {
    pub(super) bytes: BytesMut,
    /// The whole allocation, the part handed out included.
    size: usize,
    /// The most that was needed since the last review.
    peak: usize,
    /// How far it grows just because its front is still in use.
    roomy: u32,
    rounds: u8,
}

impl Buffer {
    pub(super) fn new(roomy: usize) -> Self {
        Self { bytes: BytesMut::new(), size: 0, peak: 0, roomy: roomy.min(HUGE) as u32, rounds: 0 }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn roomy(&self) -> u32 {
        self.roomy
    }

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
        let is_cramped = len > more / 32 && self.size < self.roomy as usize && self.bytes.capacity() < len + more;
        if is_cramped || !self.bytes.try_reclaim(more) {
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
            self.move_to((2 * len + more).max((2 * self.size).min(self.roomy as usize)));
        }
    }

    /// Gives back an allocation that recent traffic used little of.
    pub(super) fn review(&mut self) {
        let needed = core::mem::take(&mut self.peak).max(self.roomy as usize);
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
