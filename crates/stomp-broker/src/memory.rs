//! Counts the memory that messages take, wherever they are held.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A sum of bytes. It is atomic only so that the router can move between threads.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicUsize>);

impl Meter {
    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { bytes: 0, meter: self.clone() };
        charge.set(bytes);
        charge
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
            // The addition wraps, so it subtracts as well.
            self.meter.0.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The two are apart since the remedies differ: a queue's producers wait, and a topic's slowest subscriber goes.
#[derive(Default)]
pub(crate) struct Memory {
    /// Queues and open transactions.
    pub(crate) queues: Meter,
    pub(crate) topics: Meter,
}

impl Memory {
    pub(crate) fn bytes(&self) -> usize {
        self.queues.bytes() + self.topics.bytes()
    }
}
