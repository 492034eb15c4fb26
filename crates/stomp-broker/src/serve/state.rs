//! What the connections' tasks share, and how one wakes another.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use tokio::time::Instant;

use super::Builder;
use crate::{Router, User};

pub(super) struct Shared {
    pub(super) settings: Builder,
    /// The start of the router's time.
    pub(super) origin: Instant,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) router: Router,
    /// By the router's client number.
    tasks: Vec<Option<Task>>,
    last_serial: u64,
}

pub(super) struct Task {
    pub(super) waker: Waker,
    pub(super) user: Option<User>,
    pub(super) is_cut: bool,
    /// Tells it from an earlier one with the same client number.
    serial: u64,
}

impl Shared {
    pub(super) fn new(settings: Builder) -> Self {
        let state = State { router: Router::new(settings.queue_limit), tasks: Vec::new(), last_serial: 0 };
        Self { settings, origin: Instant::now(), state: Mutex::new(state) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // The hooks for logins and permissions run outside the lock, so their panics cannot leave the state half changed.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn peers(self: &Arc<Self>) -> Vec<Peer> {
        let peer = |(client, task): (usize, &Option<Task>)| {
            let task = task.as_ref().filter(|task| !task.is_cut)?;
            Some(Peer { shared: self.clone(), client, serial: task.serial, user: task.user.clone() })
        };
        let mut peers: Vec<_> = self.lock().tasks.iter().enumerate().filter_map(peer).collect();
        peers.sort_unstable_by_key(|peer| peer.serial);
        peers
    }
}

impl State {
    pub(super) fn task(&mut self, client: usize) -> &mut Task {
        self.tasks[client].as_mut().expect("a client has a task for as long as it has a seat")
    }
}

/// Wakes the clients that the router names, once they can take the lock.
pub(super) fn unlock_and_wake(mut state: MutexGuard<'_, State>) {
    let next = || state.router.poll_wake().map(|client| state.task(client).waker.clone());
    let wakers: Vec<Waker> = std::iter::from_fn(next).collect();
    drop(state);
    wakers.into_iter().for_each(Waker::wake);
}

/// A client's place in the router. It is given up on drop, so also when the task is cancelled or a hook panics.
pub(super) struct Seat {
    pub(super) shared: Arc<Shared>,
    pub(super) client: usize,
    pub(super) serial: u64,
}

impl Seat {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let mut state = shared.lock();
        let client = state.router.add_client();
        state.last_serial += 1;
        let serial = state.last_serial;
        let task = Task { waker: Waker::noop().clone(), user: None, is_cut: false, serial };
        if client >= state.tasks.len() {
            state.tasks.resize_with(client + 1, || None);
        }
        state.tasks[client] = Some(task);
        drop(state);
        Self { shared, client, serial }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.router.remove_client(self.client);
        // It outlives the lock, since dropping a waker can drop a task, and with it another seat.
        let _task = state.tasks[self.client].take();
        unlock_and_wake(state);
    }
}

/// One connection, as it was when [`Broker::connections`](super::Broker::connections) was called.
#[derive(Clone)]
pub struct Peer {
    shared: Arc<Shared>,
    client: usize,
    serial: u64,
    user: Option<User>,
}

impl Peer {
    /// Whose it is. `None` if it had not been let in yet.
    pub fn user(&self) -> Option<&User> {
        self.user.as_ref()
    }

    /// Drops the transport as a lost network would, without an ERROR. Its unacked messages are queued
    /// again as soon as its task runs. It does nothing if the connection has ended.
    pub fn cut(&self) {
        let mut state = self.shared.lock();
        let Some(task) = state.tasks[self.client].as_mut().filter(|task| task.serial == self.serial) else { return };
        task.is_cut = true;
        let waker = task.waker.clone();
        drop(state);
        waker.wake();
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("serial", &self.serial).field("user", &self.user).finish_non_exhaustive()
    }
}
