//! What the connections' tasks share, and how one wakes another.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::UNIX_EPOCH;

use smallvec::SmallVec;
use stomp_proto::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Builder;
use crate::{ClientId, Router, User};

pub(super) struct Shared {
    pub(super) settings: Builder,
    /// The start of the router's time.
    pub(super) origin: Instant,
    state: Mutex<State>,
    last_has_left: Notify,
}

pub(super) struct State {
    pub(super) router: Router,
    /// By the client's index.
    tasks: Vec<Option<Task>>,
    /// The host's publishers that wait for a subscriber's turn.
    pub(super) publishers: Vec<Waker>,
    clock_set_at: Option<Timestamp>,
    last_serial: u64,
    presences: usize,
    pub(super) is_shutting_down: bool,
}

pub(super) struct Task {
    pub(super) waker: Waker,
    pub(super) user: Option<User>,
    pub(super) is_cut: bool,
    /// Tells it from an earlier one with the same index.
    serial: u64,
}

impl Shared {
    pub(super) fn new(settings: Builder) -> Self {
        let state = State {
            router: settings.router(),
            tasks: Vec::new(),
            publishers: Vec::new(),
            clock_set_at: None,
            last_serial: 0,
            presences: 0,
            is_shutting_down: false,
        };
        Self { settings, origin: Instant::now(), state: Mutex::new(state), last_has_left: Notify::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        // The hooks for logins and permissions run outside the lock, so their panics cannot leave the state half changed.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same with the time, and the router's wall clock is set.
    pub(super) fn lock_now(&self) -> (MutexGuard<'_, State>, Timestamp) {
        let now = self.now();
        (self.lock_at(now), now)
    }

    pub(super) fn now(&self) -> Timestamp {
        self.origin.elapsed().into()
    }

    pub(super) fn lock_at(&self, now: Timestamp) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        if state.clock_set_at < Some(now) {
            state.router.set_wall_clock(now, UNIX_EPOCH.elapsed().unwrap_or_default());
            state.clock_set_at = Some(now);
        }
        state
    }

    /// Uses the router for the host, once what has expired is gone.
    pub(super) fn with_router<T>(&self, act: impl FnOnce(&mut Router) -> T) -> T {
        let (mut state, now) = self.lock_now();
        state.router.expire(now);
        let outcome = act(&mut state.router);
        unlock_and_wake(state);
        outcome
    }

    pub(super) async fn shut_down(&self) {
        // It is made first, so that it cannot miss the last one.
        let last_has_left = self.last_has_left.notified();
        let (wakers, presences) = {
            let mut state = self.lock();
            state.is_shutting_down = true;
            (state.tasks.iter().flatten().map(|task| task.waker.clone()).collect::<Vec<_>>(), state.presences)
        };
        wakers.into_iter().for_each(Waker::wake);
        if presences != 0 {
            last_has_left.await;
        }
    }

    pub(super) fn peers(self: &Arc<Self>) -> Vec<Peer> {
        let peer = |(index, task): (usize, &Option<Task>)| {
            let task = task.as_ref().filter(|task| !task.is_cut)?;
            Some(Peer { shared: self.clone(), index, serial: task.serial, user: task.user.clone() })
        };
        let mut peers: Vec<_> = self.lock().tasks.iter().enumerate().filter_map(peer).collect();
        peers.sort_unstable_by_key(|peer| peer.serial);
        peers
    }
}

impl State {
    pub(super) fn task(&mut self, client: ClientId) -> &mut Task {
        self.tasks[client.index()].as_mut().expect("a client has a task for as long as it has a seat")
    }
}

/// Wakes the clients that the router names, once they can take the lock.
pub(super) fn unlock_and_wake(mut state: MutexGuard<'_, State>) {
    let next = || state.router.poll_wake().map(|client| state.task(client).waker.clone());
    let mut wakers: SmallVec<[Waker; 2]> = std::iter::from_fn(next).collect();
    if state.router.poll_caught_up() {
        wakers.extend(state.publishers.drain(..));
    }
    drop(state);
    wakers.into_iter().for_each(Waker::wake);
}

/// A client's place in the router. It is given up on drop, so also when the task is cancelled or a hook panics.
pub(super) struct Seat {
    pub(super) shared: Arc<Shared>,
    pub(super) client: ClientId,
    pub(super) serial: u64,
    _presence: Presence,
}

impl Seat {
    pub(super) fn new(shared: Arc<Shared>, is_host: bool) -> Self {
        let mut state = shared.lock();
        let client = if is_host { state.router.add_uncounted_client() } else { state.router.add_client() };
        state.router.leave_batches_to_caller(client);
        state.last_serial += 1;
        let serial = state.last_serial;
        let task = Task { waker: Waker::noop().clone(), user: None, is_cut: false, serial };
        if client.index() >= state.tasks.len() {
            state.tasks.resize_with(client.index() + 1, || None);
        }
        state.tasks[client.index()] = Some(task);
        drop(state);
        Self { _presence: Presence::new(shared.clone()), shared, client, serial }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.router.remove_client(self.client);
        // It outlives the lock, since dropping a waker can drop a task, and with it another seat.
        let _task = state.tasks[self.client.index()].take();
        unlock_and_wake(state);
    }
}

/// Something that a shutdown waits for.
pub(super) struct Presence(Arc<Shared>);

impl Presence {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        shared.lock().presences += 1;
        Self(shared)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.presences -= 1;
        let was_last = state.presences == 0;
        drop(state);
        if was_last {
            self.0.last_has_left.notify_waiters();
        }
    }
}

/// One connection, as it was when [`Broker::connections`](super::Broker::connections) was called.
#[derive(Clone)]
pub struct Peer {
    shared: Arc<Shared>,
    index: usize,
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
        let Some(task) = state.tasks[self.index].as_mut().filter(|task| task.serial == self.serial) else { return };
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
