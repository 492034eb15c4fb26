//! A transaction of a client.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use stomp_tokio::{Client, Transaction};

use super::options::{Keywords, SendOptions, Value, body};
use super::{Received, call, raise};
use crate::arguments::exception;
use crate::runtime::{Call, Local, at_once, lock};

/// It holds `None` once it is committed or aborted.
#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Batch(Local<(Mutex<Option<Transaction>>, Arc<Client>)>);

fn ended() -> PyErr {
    exception("invalid", "the transaction was committed or aborted")
}

impl Batch {
    pub(super) fn new(transaction: Transaction, client: Arc<Client>) -> Self {
        Self(Local::new((Mutex::new(Some(transaction)), client)))
    }

    /// `act` must not run Python code, which could release the GIL while the lock is held.
    fn with<T>(&self, act: impl FnOnce(&Transaction) -> T) -> PyResult<T> {
        let result = lock(&self.0.get()?.0).as_ref().map(act);
        result.ok_or_else(ended)
    }
}

#[pymethods]
impl Batch {
    fn send(&self, destination: String, content: &Value<'_>, options: &Keywords<'_>) -> PyResult<Call> {
        let (content, options) = (body(content)?, SendOptions::of_send(options)?);
        Ok(call(options.publish(self.with(|it| it.send(destination, &*content))?).into_future()))
    }

    fn ack(&self, message: &Received) -> PyResult<()> {
        let message = message.to_settle()?;
        self.with(|it| at_once(it.ack(message)))?.map_err(raise)
    }

    fn nack(&self, message: &Received) -> PyResult<()> {
        let message = message.to_settle()?;
        self.with(|it| at_once(it.nack(message)))?.map_err(raise)
    }

    fn discard(&self, message: &Received) -> PyResult<()> {
        let message = message.to_settle()?;
        self.with(|it| at_once(it.discard(message)))?.map_err(raise)
    }

    fn commit(&self) -> PyResult<Call> {
        let transaction = lock(&self.0.get()?.0).take();
        Ok(call(transaction.ok_or_else(ended)?.commit()))
    }

    fn abort(&self) {
        if !self.0.is_inherited() {
            lock(&self.0.unchecked().0).take();
        }
    }

    #[getter]
    fn is_open(&self) -> bool {
        !self.0.is_inherited() && lock(&self.0.unchecked().0).is_some()
    }
}
