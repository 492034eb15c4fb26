//! The sockets that are open. A fork's child closes its copies, or a broker would not notice that the parent has died.

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

/// A list of slots that only grows, so that the child can read it whatever the I/O thread was doing.
pub struct Sockets {
    descriptor: AtomicI32,
    next: OnceLock<Box<Self>>,
}

const FREE: i32 = -1;

/// Keeps a socket on the list. Drop it before the socket.
pub struct Listed(&'static Sockets);

impl Sockets {
    #[cfg(unix)]
    pub fn add(&'static self, socket: &impl std::os::fd::AsRawFd) -> Listed {
        let mut slot = self;
        while slot.descriptor.compare_exchange(FREE, socket.as_raw_fd(), Ordering::SeqCst, Ordering::SeqCst).is_err() {
            slot = slot.next.get_or_init(Box::default);
        }
        Listed(slot)
    }

    /// There is no fork here.
    #[cfg(not(unix))]
    pub fn add<S>(&'static self, _: &S) -> Listed {
        Listed(self)
    }

    pub(super) fn descriptors(&self) -> Vec<i32> {
        let slots = iter::successors(Some(self), |slot| slot.next.get().map(Box::as_ref));
        slots.map(|slot| slot.descriptor.load(Ordering::SeqCst)).filter(|&descriptor| descriptor != FREE).collect()
    }
}

impl Default for Sockets {
    fn default() -> Self {
        Self { descriptor: FREE.into(), next: OnceLock::new() }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.descriptor.store(FREE, Ordering::SeqCst);
    }
}
