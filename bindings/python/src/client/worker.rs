//! `stomp-tokio`'s worker, whose handler is a question to Python.

use std::future::pending;
use std::mem;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::{Either, select};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use stomp_tokio::{Client, Message, Subscription, Worker};
use tokio::sync::Notify;

use super::options::{Keywords, Value, fold, positive, seconds};
use super::questions::{self, Questions, Subject};
use super::{Received, call};
use crate::arguments::exception;
use crate::runtime::{Call, Local, lock};

type Setting = Box<dyn FnOnce(Worker) -> Worker>;

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct WorkerRun(Local<Arc<Shared>>);

struct Shared {
    stage: Mutex<Stage>,
    client: Arc<Client>,
    stop: Notify,
    abort: Notify,
}

enum Stage {
    Ready(Box<Worker>),
    Started,
    Closed,
}

/// How a consumer reaches the worker that has its subscription, without keeping it alive.
#[derive(Clone, Default)]
pub(super) struct Closer(Weak<Shared>);

impl Closer {
    /// A worker that runs unsubscribes as it stops, and one that has not started does so as it is dropped.
    pub(super) fn close(&self) {
        if let Some(shared) = self.0.upgrade() {
            shared.stop.notify_one();
            drop(shared.take_worker(Stage::Closed));
        }
    }
}

impl Shared {
    fn take_worker(&self, next: Stage) -> PyResult<Worker> {
        let stage = {
            let mut stage = lock(&self.stage);
            let next = match *stage {
                Stage::Ready(_) => next,
                Stage::Started => Stage::Started,
                Stage::Closed => Stage::Closed,
            };
            mem::replace(&mut *stage, next)
        };
        match stage {
            Stage::Ready(worker) => Ok(*worker),
            Stage::Started => Err(exception("invalid", "a worker runs only once")),
            Stage::Closed => Err(exception("ended", "the worker's subscription was closed before it ran")),
        }
    }
}

impl WorkerRun {
    pub(super) fn closer(&self) -> Closer {
        Closer(Arc::downgrade(self.0.unchecked()))
    }

    /// The subscription is taken last, so that a mistake in the options leaves it with its owner.
    pub(super) fn new(
        options: &Keywords<'_>,
        client: Arc<Client>,
        subscription: impl FnOnce() -> PyResult<Subscription>,
    ) -> PyResult<Self> {
        let settings = fold(Vec::new(), options, |mut settings, name, value| {
            Ok(setting(name, value, &client)?.map(|setting| {
                settings.push(setting);
                settings
            }))
        })?;
        let worker = settings.into_iter().fold(subscription()?.worker(), |worker, setting| setting(worker));
        let stage = Mutex::new(Stage::Ready(Box::new(worker)));
        Ok(Self(Local::new(Arc::new(Shared { stage, client, stop: Notify::new(), abort: Notify::new() }))))
    }
}

fn setting(name: &str, value: &Value<'_>, client: &Arc<Client>) -> PyResult<Option<Setting>> {
    fn with<T: 'static>(value: T, set: fn(Worker, T) -> Worker) -> Setting {
        Box::new(move |worker| set(worker, value))
    }
    Ok(Some(match name {
        "concurrency" => with(positive(value)?, Worker::concurrency),
        "attempts" => with(positive(value)?, Worker::attempts),
        "dead_letter" => with(value.extract::<String>()?, Worker::dead_letter),
        "retry_delay" => {
            let (first, max) = value.extract()?;
            with((seconds(&first)?, seconds(&max)?), |worker, (first, max): (Duration, _)| {
                worker.retry_delay(first, max)
            })
        }
        "order_by" if value.is_instance_of::<PyString>() => with(value.extract::<String>()?, Worker::order_by_header),
        "order_by" if value.is_callable() => with(key_of(value.clone().unbind(), client.clone()), Worker::order_by),
        "order_by" => return Err(PyTypeError::new_err("it is the name of a header, or a function")),
        _ => return Ok(None),
    }))
}

/// The worker is polled on a Python thread, so this is not where the I/O thread would wait for the GIL.
/// `hash_of` gives `None` for a message that keeps no order, which then gets a key of its own.
fn key_of(hash_of: Py<PyAny>, client: Arc<Client>) -> impl FnMut(&Message) -> Result<isize, u64> + Send + 'static {
    static UNORDERED: AtomicU64 = AtomicU64::new(0);
    move |message| {
        let message = Received::for_worker(message.clone(), client.clone());
        let hash = Python::attach(|py| hash_of.call1(py, (message,)).ok()?.extract(py).ok());
        hash.ok_or_else(|| UNORDERED.fetch_add(1, Ordering::Relaxed))
    }
}

#[pymethods]
impl WorkerRun {
    /// The run, and the messages that its handlers are to answer.
    fn start(&self) -> PyResult<(Call, Questions)> {
        let shared = self.0.get()?.clone();
        let worker = shared.take_worker(Stage::Started)?;
        let (asker, questions) = questions::channel();
        let client = shared.client.clone();
        let handler = move |message| {
            let answer = asker.ask(Subject::Message(Received::for_worker(message, client.clone())));
            async {
                match answer.await {
                    Some(answer) => answer,
                    // The handler was interrupted, which is no failed attempt. An abort follows.
                    None => pending().await,
                }
            }
        };
        let run = call(async move {
            // The worker goes first, to ack what has been finished.
            match select(pin!(worker.run_until(shared.stop.notified(), handler)), pin!(shared.abort.notified())).await {
                Either::Left((result, _)) => result,
                Either::Right(_) => Ok(()),
            }
        });
        Ok((run, questions))
    }

    /// Starts nothing new, and ends the run once the running handlers are acked.
    fn stop(&self) {
        if !self.0.is_inherited() {
            self.0.unchecked().stop.notify_one();
        }
    }

    /// Ends the run without the running handlers, whose messages stay with the broker.
    fn abort(&self) {
        if !self.0.is_inherited() {
            self.0.unchecked().abort.notify_one();
        }
    }
}
