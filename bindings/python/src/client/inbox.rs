//! A subscription that any number of threads and tasks can wait on.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::StreamExt;
use pyo3::prelude::*;
use stomp_tokio::{Client, Error, ErrorKind, Message, Subscription};
use tokio::time::timeout;

use super::options::{Keywords, Value, seconds};
use super::worker::Closer;
use super::{Received, WorkerRun, call, raise};
use crate::arguments::exception;
use crate::runtime::{Call, Local, lock};

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Inbox(Local<Arc<Shared>>);

struct Shared {
    /// `None` once it is closed or a worker has it.
    subscription: Mutex<Option<Subscription>>,
    worker: Mutex<Closer>,
    client: Arc<Client>,
    waiters: Arc<Waiters>,
}

/// A subscription keeps one waker, so this one stands for all who wait. It wakes them all, as any may be cancelled.
#[derive(Default)]
struct Waiters {
    wakers: Mutex<BTreeMap<u64, Waker>>,
    next_key: AtomicU64,
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        let wakers = mem::take(&mut *lock(&self.wakers));
        wakers.into_values().for_each(Waker::wake);
    }
}

/// One place among the waiters, which a time-out or a cancellation gives up.
struct Waiter {
    inbox: Arc<Shared>,
    key: u64,
}

impl Waiter {
    fn poll(&self, cx: &mut Context<'_>) -> Poll<Option<Result<Message, Error>>> {
        let Shared { subscription, waiters, .. } = &*self.inbox;
        lock(&waiters.wakers).insert(self.key, cx.waker().clone());
        match &mut *lock(subscription) {
            Some(subscription) => subscription.poll_next_unpin(&mut Context::from_waker(&waiters.clone().into())),
            None => Poll::Ready(None),
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        lock(&self.inbox.waiters.wakers).remove(&self.key);
    }
}

impl Shared {
    fn wrap(&self, item: Result<Message, Error>) -> PyResult<Received> {
        Ok(Received::wrap(item.map_err(raise)?, self.client.clone()))
    }

    fn take_subscription(&self) -> Option<Subscription> {
        let subscription = lock(&self.subscription).take();
        self.waiters.clone().wake();
        subscription
    }
}

impl Inbox {
    pub(super) fn new(subscription: Subscription, client: Arc<Client>) -> Self {
        let subscription = Mutex::new(Some(subscription));
        Self(Local::new(Arc::new(Shared { subscription, worker: Mutex::default(), client, waiters: Arc::default() })))
    }
}

#[pymethods]
impl Inbox {
    /// A message that has arrived, or `None`.
    fn take(&self) -> PyResult<Option<Received>> {
        let inbox = self.0.get()?;
        let item = lock(&inbox.subscription).as_mut().and_then(Subscription::try_recv);
        item.map(|item| inbox.wrap(item)).transpose()
    }

    /// The next message, or `None` after the end.
    fn next(&self) -> PyResult<Call> {
        Ok(Call::new(next(self.0.get()?.clone())))
    }

    /// The next message, or `None` after so many seconds. The end is an error.
    fn receive(&self, patience: Option<&Value<'_>>) -> PyResult<Call> {
        let (next, patience) = (next(self.0.get()?.clone()), patience.map(seconds).transpose()?);
        let message = async { next.await?.ok_or_else(ended) };
        Ok(Call::new(async move {
            match patience {
                Some(patience) => timeout(patience, message).await.ok().transpose(),
                None => message.await.map(Some),
            }
        }))
    }

    fn unsubscribe(&self) -> PyResult<Call> {
        if self.0.is_inherited() {
            return Ok(call(async { Ok(()) }));
        }
        let inbox = self.0.get()?;
        let worker = lock(&inbox.worker).clone();
        worker.close();
        let subscription = inbox.take_subscription();
        Ok(call(async move {
            let Some(subscription) = subscription else { return Ok(()) };
            // A client that is closing sends nothing more, and ends its subscriptions all the same.
            subscription.unsubscribe().await.or_else(|error| match error.kind() {
                ErrorKind::NotSent => Ok(()),
                _ => Err(error),
            })
        }))
    }

    fn worker(&self, options: &Keywords<'_>) -> PyResult<WorkerRun> {
        let inbox = self.0.get()?;
        let run = WorkerRun::new(options, inbox.client.clone(), || inbox.take_subscription().ok_or_else(ended))?;
        *lock(&inbox.worker) = run.closer();
        Ok(run)
    }
}

async fn next(inbox: Arc<Shared>) -> PyResult<Option<Received>> {
    let waiter = Waiter { key: inbox.waiters.next_key.fetch_add(1, Ordering::Relaxed), inbox };
    poll_fn(|cx| waiter.poll(cx)).await.map(|item| waiter.inbox.wrap(item)).transpose()
}

fn ended() -> PyErr {
    exception("ended", "the subscription has ended: it or its client was closed, or a worker has taken it")
}
