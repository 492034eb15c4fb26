//! The end of the process, at which every client's last acks and sends must still arrive.

use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use futures_util::future::{FutureExt, join_all};
use pyo3::prelude::*;
use stomp_tokio::{Client, Status};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Call, Process, lock};

/// A shutdown keeps its own time limit, and this leaves it the time to say so.
const MARGIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Clients(Mutex<Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    client: Weak<Client>,
    /// It outlives the client's handles, after which the shutdown goes on in the background.
    status: watch::Receiver<Status>,
    patience: Duration,
}

impl Clients {
    pub fn add(&self, client: &Arc<Client>, shutdown_timeout: Duration) {
        let patience = shutdown_timeout.saturating_add(MARGIN);
        self.open().push(Entry { client: Arc::downgrade(client), status: client.status(), patience });
    }

    fn open(&self) -> std::sync::MutexGuard<'_, Vec<Entry>> {
        let mut entries = lock(&self.0);
        entries.retain(|entry| !matches!(*entry.status.borrow(), Status::Closed));
        entries
    }

    /// Runs `finish` on each client that still has a handle, and waits for the shutdown of the others.
    fn finish_all<F>(&self, finish: fn(Arc<Client>) -> F) -> Call
    where
        F: Future<Output = Result<(), stomp_tokio::Error>> + Send + 'static,
    {
        let entries = self.open().clone();
        let each = entries.into_iter().map(|Entry { client, mut status, patience }| async move {
            let ending = async {
                let Some(client) = client.upgrade() else {
                    _ = status.wait_for(|status| matches!(status, Status::Closed)).await;
                    return Ok(());
                };
                finish(client).await
            };
            match timeout(patience, ending).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!("a client was open at exit: {error}"),
                Err(_) => tracing::warn!("a client was open at exit, and its last acks and sends were not confirmed"),
            }
        });
        Call::new(join_all(each).map(|_| Ok(())))
    }
}

/// Shuts every client down. From now on, a blocking call on any other thread ends that thread.
#[pyfunction]
pub fn begin_exit() -> Call {
    let process = Process::current();
    process.exiting.get_or_init(|| thread::current().id());
    process.clients.finish_all(|client| async move { client.shutdown().await })
}

/// Waits until the brokers have read what every client has queued.
#[pyfunction]
pub fn flush_all() -> Call {
    Process::current().clients.finish_all(|client| async move { client.flush().await })
}
