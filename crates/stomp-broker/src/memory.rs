//! Counts memory, wherever it is held, and shares the limit out.
//!
//! With the queue limit `Q`, the whole is 8 `Q`. Queues take at most 4.5 `Q` of it and large frames
//! that are arriving 2.5 `Q`. Topics and the connections' buffers have `Q`, and what the others leave
//! of 6 `Q`. They get no more, since large messages that come and go leave gaps in the allocator's heap.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Buffers have to hold a frame of the largest size, however small the queues are.
pub(crate) const LARGEST_BODY: usize = 16 << 20;
pub(crate) const SMALL_BODY: usize = 64 << 10;

/// A sum of bytes. It is atomic since a large message is freed by whichever connection writes it last.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Sum>);

#[derive(Default)]
struct Sum {
    bytes: AtomicUsize,
    /// The sum that this one is a part of.
    whole: Option<Meter>,
}

impl Meter {
    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes.load(Relaxed)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        self.clone().into_charge(bytes)
    }

    pub(crate) fn into_charge(self, bytes: usize) -> Charge {
        let mut charge = Charge { bytes: 0, meter: self };
        charge.set(bytes);
        charge
    }

    pub(crate) fn part(&self) -> Self {
        Self(Arc::new(Sum { bytes: AtomicUsize::new(0), whole: Some(self.clone()) }))
    }

    /// The addition wraps, so it subtracts as well.
    fn add(&self, bytes: usize) {
        self.0.bytes.fetch_add(bytes, Relaxed);
        if let Some(whole) = &self.0.whole {
            whole.add(bytes);
        }
    }
}

/// Bytes that count on a meter until this is dropped.
pub(crate) struct Charge {
    bytes: usize,
    meter: Meter,
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.meter.add(bytes.wrapping_sub(self.bytes));
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// What one user has sent to queues. It outlives the user's connections, as the messages do.
#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) stored: Meter,
    /// What was let through when the user had no room left, because it was not going to stay.
    pub(crate) passing: Meter,
    /// Not bytes, but the inner wildcards of the patterns that the user was the first to subscribe to.
    pub(crate) wildcards: Meter,
}

/// Each meter has its own remedy: a queue's producers wait, a large frame is read later, and
/// whoever holds up the most of the rest goes.
pub(crate) struct Memory {
    pub(crate) queue_limit: usize,
    /// Queues and open transactions.
    pub(crate) queues: Meter,
    /// The part of `queues` that was let through when there was no room.
    reserve: Meter,
    pub(crate) topics: Meter,
    /// Large frames that are arriving, or that wait for room.
    pub(crate) large_frames: Meter,
    /// The part of `large_frames` that no turn pays for.
    pub(crate) frames_without_turn: Meter,
    /// All else that clients hold: buffers, subscriptions and the records of deliveries.
    pub(crate) buffers: Meter,
    accounts: HashMap<String, Account>,
}

impl Memory {
    pub(crate) fn new(queue_limit: usize) -> Self {
        let [queues, topics, large_frames, buffers]: [Meter; 4] = Default::default();
        // The upper bound lets the shares be worked out without overflow.
        let queue_limit = queue_limit.clamp(1, usize::MAX / 32);
        let (reserve, frames_without_turn, accounts) = (queues.part(), large_frames.part(), HashMap::new());
        Self { queue_limit, reserve, queues, topics, large_frames, frames_without_turn, buffers, accounts }
    }

    pub(crate) fn messages(&self) -> usize {
        self.queues.bytes() + self.topics.bytes()
    }

    /// A user without a name has an account for each connection.
    pub(crate) fn account(&mut self, name: Option<&str>) -> Account {
        let new = || Account { stored: self.queues.part(), passing: self.reserve.part(), wildcards: Meter::default() };
        let Some(name) = name else { return new() };
        if self.accounts.len() == self.accounts.capacity() {
            let is_held = |meter: &Meter| Arc::strong_count(&meter.0) > 1;
            self.accounts
                .retain(|_, account| [&account.stored, &account.passing, &account.wildcards].into_iter().any(is_held));
            self.accounts.reserve(self.accounts.len());
        }
        self.accounts.entry(name.into()).or_insert_with(new).clone()
    }

    /// What queues may yet take, for all users together.
    pub(crate) fn free_storage(&self) -> usize {
        (4 * self.queue_limit).saturating_sub(self.queues.bytes())
    }

    /// A user may hold three times what is free, so each leaves a quarter of the room that it has found.
    pub(crate) fn can_store(&self, account: &Account) -> bool {
        account.stored.bytes() < 3 * self.free_storage()
    }

    /// Whether the reserve has room for a body that a consumer is waiting for. Its last part is for small ones
    /// that no transaction holds, since that may stay open.
    pub(crate) fn can_pass(&self, account: &Account, body: usize, is_held: bool) -> bool {
        self.has_reserve(account, body, if body <= SMALL_BODY && !is_held { 4 } else { 3 })
    }

    /// The same for the last frames of a client that has left. They may stay, so they get only half of the reserve.
    pub(crate) fn can_leave_behind(&self, account: &Account, body: usize) -> bool {
        self.has_reserve(account, body, 2)
    }

    fn has_reserve(&self, account: &Account, body: usize, eighths: usize) -> bool {
        account.passing.bytes() <= self.queue_limit / 8 && self.reserve.bytes() + body <= self.queue_limit * eighths / 8
    }

    /// What large frames may take before they have to take turns, and buffers before they are kept small.
    pub(crate) fn buffer_limit(&self) -> usize {
        self.queue_limit.max(LARGEST_BODY)
    }

    /// Beside many messages the largest take turns sooner, since those leave gaps in the heap.
    pub(crate) fn are_large_frames_short(&self, is_modest: bool) -> bool {
        let is_crowded = !is_modest && self.messages() >= 3 * self.buffer_limit();
        self.frames_without_turn.bytes() >= self.buffer_limit() / if is_crowded { 4 } else { 1 }
    }

    /// Each frame that waits for a turn has been read in part. What that takes beyond their room counts as buffers.
    fn frame_overflow(&self) -> usize {
        self.frames_without_turn.bytes().saturating_sub(self.buffer_limit())
    }

    pub(crate) fn are_buffers_scarce(&self) -> bool {
        self.buffers.bytes() >= self.buffer_limit() / 2
    }

    /// What buffers take of the limit. Small queues leave them the room that larger ones would.
    pub(crate) fn counted_buffers(&self) -> usize {
        (self.buffers.bytes() + self.frame_overflow()).saturating_sub(self.buffer_limit() - self.queue_limit)
    }

    /// By how much topics and buffers are over their room.
    pub(crate) fn excess(&self) -> usize {
        let large_frames = self.large_frames.bytes() - self.frame_overflow();
        let left = (6 * self.queue_limit).saturating_sub(self.queues.bytes() + large_frames);
        (self.topics.bytes() + self.counted_buffers()).saturating_sub(left.max(self.queue_limit))
    }
}
