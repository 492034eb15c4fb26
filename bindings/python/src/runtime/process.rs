//! The state of one process, which the child of a fork must neither use nor drop.

use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::{future, io, mem};

use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};

use super::exit::Clients;
use super::linger::Linger;
use super::log::Records;
use super::sockets::Sockets;
use crate::arguments::exception;

#[derive(Default)]
pub struct Process {
    runtime: OnceLock<Handle>,
    pub sockets: Sockets,
    pub clients: Clients,
    pub(super) linger: Linger,
    pub(super) records: Records,
    /// The thread that runs the interpreter's exit, once that has begun.
    pub(super) exiting: OnceLock<ThreadId>,
    /// Set in the child of a fork. A chain needs no lock, which a thread that is gone could have held.
    successor: OnceLock<Box<Self>>,
}

impl Process {
    pub fn current() -> &'static Self {
        static FIRST: OnceLock<Process> = OnceLock::new();
        let mut process = FIRST.get_or_init(Self::default);
        while let Some(successor) = process.successor.get() {
            process = successor;
        }
        process
    }

    /// The I/O thread's runtime. The first call starts it, so importing the package starts no thread.
    pub fn runtime(&'static self) -> io::Result<&'static Handle> {
        if let Some(handle) = self.runtime.get() {
            return Ok(handle);
        }
        super::log::install();
        let runtime = Builder::new_current_thread().enable_all().on_thread_unpark(|| self.linger.pause()).build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new()
            .name("stomp-proto-io".into())
            .spawn(move || runtime.block_on(future::pending::<()>()))?;
        Ok(self.runtime.get_or_init(|| handle))
    }

    fn is_inherited(&self) -> bool {
        self.successor.get().is_some()
    }

    pub(super) fn check_not_inherited(&self) -> PyResult<()> {
        match self.is_inherited() {
            true => Err(exception("invalid", "this belongs to the parent process: make a new client after a fork")),
            false => Ok(()),
        }
    }

    /// Whether the interpreter is ending, and the calling thread is therefore a daemon that it will cut off.
    pub(super) fn is_left_behind(&self) -> bool {
        self.exiting.get().is_some_and(|&exiting| exiting != thread::current().id())
    }
}

/// Disowns all that the parent made, and gives the descriptors of its sockets for the child to close.
#[pyfunction]
pub fn after_fork() -> Vec<i32> {
    let parent = Process::current();
    parent.successor.get_or_init(Box::default);
    parent.sockets.descriptors()
}

/// A value that only the process which made it can use. Any other leaks it, since dropping it takes a lock.
pub struct Local<T> {
    pub(super) process: &'static Process,
    value: Option<T>,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self { process: Process::current(), value: Some(value) }
    }

    pub fn get(&self) -> PyResult<&T> {
        self.process.check_not_inherited()?;
        Ok(self.unchecked())
    }

    /// For what takes no lock and changes nothing.
    pub fn unchecked(&self) -> &T {
        self.value.as_ref().expect("it is there until the drop")
    }

    pub(super) fn unchecked_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("it is there until the drop")
    }

    pub fn is_inherited(&self) -> bool {
        self.process.is_inherited()
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            mem::forget(self.value.take());
        }
    }
}
