//! How Python threads and event loops wait for Rust futures.
//!
//! One thread in each process moves the bytes and the heart-beats, and it never takes the GIL. Every future that
//! Python waits for is polled on the Python thread that wants its result, and no waker runs Python code.

mod bell;
mod call;
mod exit;
mod linger;
mod log;
mod process;
mod sockets;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bell::Bell;
pub use call::{Call, at_once};
pub use exit::{begin_exit, flush_all};
pub use log::{take_records, trace_frames, wait_for_records};
pub use process::{Local, Process, after_fork};

/// A panic reaches Python as an exception, and leaves nothing behind these locks half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
