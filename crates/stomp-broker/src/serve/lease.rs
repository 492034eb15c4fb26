//! Holding the router's lock only while a frame is routed.

use std::sync::MutexGuard;

use stomp_proto::Timestamp;

use super::state::{Shared, State, unlock_and_wake};
use crate::router::HeldWakes;

/// The lock, for a task that lets go of it between frames. Dropping this wakes the clients that the task has made due.
pub(super) struct Lease<'a> {
    shared: &'a Shared,
    now: Timestamp,
    state: Option<MutexGuard<'a, State>>,
    held: Option<HeldWakes>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(shared: &'a Shared) -> (Self, Timestamp) {
        let now = shared.now();
        (Self { shared, now, state: None, held: None }, now)
    }

    pub(super) fn state(&mut self) -> &mut State {
        self.state.get_or_insert_with(|| self.shared.lock_at(self.now))
    }

    /// Lets go for a moment. Nobody is woken meanwhile, so that a burst of frames reaches each subscriber in one write.
    pub(super) fn pause(&mut self) {
        if let Some(mut state) = self.state.take() {
            state.router.hold_wakes(self.held.get_or_insert_default());
        }
    }

    /// Lets go for a time that the host decides. Any other task may wake the clients meanwhile.
    pub(super) fn let_go(&mut self) {
        drop(self.take_state());
    }

    fn take_state(&mut self) -> Option<MutexGuard<'a, State>> {
        if let Some(mut held) = self.held.take() {
            self.state().router.release_wakes(&mut held);
        }
        self.state.take()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.take_state().into_iter().for_each(unlock_and_wake);
    }
}
