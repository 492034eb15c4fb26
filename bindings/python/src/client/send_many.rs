//! Many messages in flight, and one outcome for them all.

use std::collections::VecDeque;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use stomp_tokio::{Client, Confirmation, Error, ErrorKind};
use tokio::task::yield_now;

use super::options::SendOptions;
use super::raise;

/// The messages that are queued before Python gets a turn, for its signals and its other threads and tasks.
const TURN: usize = 256;
const MAX_IN_FLIGHT: usize = 4 * TURN;

#[derive(Default)]
struct Outcomes {
    in_flight: VecDeque<(usize, Confirmation)>,
    unconfirmed: Vec<usize>,
    error: Option<Error>,
}

/// Stops at the first failure that it sees. The exception's `unconfirmed` has the indices of the bodies concerned.
pub async fn send_many(
    client: Arc<Client>,
    destination: String,
    bodies: Vec<PyBackedBytes>,
    options: SendOptions,
) -> PyResult<()> {
    let mut outcomes = Outcomes::default();
    for (index, body) in bodies.iter().enumerate() {
        if index % TURN == TURN - 1 {
            outcomes.await_all_but(MAX_IN_FLIGHT - TURN).await;
            yield_now().await;
        }
        if outcomes.error.is_some() {
            outcomes.unconfirmed.extend(index..bodies.len());
            break;
        }
        match options.publish(client.send(&destination, &**body)).pipeline().await {
            Ok(confirmation) => outcomes.in_flight.push_back((index, confirmation)),
            Err(error) => outcomes.fail(index, error),
        }
    }
    outcomes.await_all_but(0).await;
    let Some(error) = outcomes.error.map(raise) else { return Ok(()) };
    outcomes.unconfirmed.sort_unstable();
    Python::attach(|py| error.value(py).setattr("unconfirmed", outcomes.unconfirmed))?;
    Err(error)
}

impl Outcomes {
    /// The newest comes first, since by its answer the others mostly have theirs, which saves wake-ups.
    async fn await_all_but(&mut self, count: usize) {
        let due = Vec::from_iter(self.in_flight.drain(..self.in_flight.len().saturating_sub(count)));
        let mut failures = Vec::new();
        for (index, confirmation) in due.into_iter().rev() {
            failures.extend(confirmation.await.err().map(|error| (index, error)));
        }
        failures.into_iter().rev().for_each(|(index, error)| self.fail(index, error));
    }

    /// If any message may have arrived, the error must not say that none has.
    fn fail(&mut self, index: usize, error: Error) {
        let is_unknown = |error: &Error| error.kind() == ErrorKind::Unknown;
        if self.error.as_ref().is_none_or(|first| is_unknown(&error) && !is_unknown(first)) {
            self.error = Some(error);
        }
        self.unconfirmed.push(index);
    }
}
