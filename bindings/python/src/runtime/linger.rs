//! Letting the frames of many tasks share one write.
//!
//! An event loop runs the tasks that were woken together one after another, and each then tends to send. The I/O
//! thread is faster than they are, and would wake up, write and sleep again for each of them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

/// A few tasks care more for the time of each call.
const MIN_TASKS: usize = 4;
const MAX_TASKS: usize = 64;
/// About what asyncio takes to resume a task that sends.
const TIME_PER_TASK: Duration = Duration::from_micros(4);

#[derive(Default)]
pub struct Linger {
    tasks: AtomicU32,
}

impl Linger {
    pub(super) fn expect_tasks(&self, count: usize) {
        if count >= MIN_TASKS {
            self.tasks.store(count.min(MAX_TASKS) as u32, Ordering::Relaxed);
        }
    }

    /// Runs whenever the I/O thread wakes up. It waits for a fixed time, and never for Python.
    pub(super) fn pause(&self) {
        match self.tasks.swap(0, Ordering::Relaxed) {
            0 => {}
            tasks => thread::sleep(tasks * TIME_PER_TASK),
        }
    }
}
