//! A message that a client has received. `Delivery` and `AsyncDelivery` derive from it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyString};
use stomp_tokio::{Client, Frame, Message};

use super::options::{Keywords, SendOptions, Value, body};
use super::{call, raise};
use crate::arguments::exception;
use crate::frame::{decode, header_dict};
use crate::runtime::{Call, Local, at_once};

#[pyclass(module = "stomp_proto._native", frozen, subclass)]
#[derive(Clone)]
pub struct Received(Arc<Shared>);

struct Shared {
    handles: Local<(Message, Arc<Client>)>,
    is_for_worker: bool,
    body: PyOnceLock<Py<PyBytes>>,
    headers: PyOnceLock<Py<PyDict>>,
}

impl Received {
    pub(super) fn wrap(message: Message, client: Arc<Client>) -> Self {
        Self::with(message, client, false)
    }

    pub(super) fn for_worker(message: Message, client: Arc<Client>) -> Self {
        Self::with(message, client, true)
    }

    fn with(message: Message, client: Arc<Client>, is_for_worker: bool) -> Self {
        let handles = Local::new((message, client));
        Self(Arc::new(Shared { handles, is_for_worker, body: PyOnceLock::new(), headers: PyOnceLock::new() }))
    }

    pub(super) fn message(&self) -> PyResult<&Message> {
        Ok(&self.0.handles.get()?.0)
    }

    /// A worker would still retry and dead-letter what its handler has settled, and after a nack do so without end.
    pub(super) fn to_settle(&self) -> PyResult<&Message> {
        if self.0.is_for_worker {
            let text = "a worker settles its messages itself: return from the handler to ack, or raise to fail";
            return Err(exception("invalid", text));
        }
        self.message()
    }

    /// The child of a fork can still read what it has inherited.
    pub(super) fn frame(&self) -> &Frame {
        &self.0.handles.unchecked().0
    }
}

/// Not `get_or_init`, which releases the GIL each time that it finds nothing.
fn cached<T>(py: Python<'_>, cell: &PyOnceLock<Py<T>>, make: impl FnOnce() -> PyResult<Py<T>>) -> PyResult<Py<T>> {
    if let Some(value) = cell.get(py) {
        return Ok(value.clone_ref(py));
    }
    let value = make()?;
    _ = cell.set(py, value.clone_ref(py));
    Ok(value)
}

#[pymethods]
impl Received {
    #[new]
    fn new(received: &Self) -> Self {
        received.clone()
    }

    /// The body, as bytes.
    #[getter]
    fn body(&self, py: Python<'_>) -> PyResult<Py<PyBytes>> {
        cached(py, &self.0.body, || Ok(PyBytes::new(py, self.frame().body()).unbind()))
    }

    /// The headers. Of a name that is repeated it has the first value, as STOMP says.
    #[getter]
    fn headers(&self, py: Python<'_>) -> PyResult<Py<PyDict>> {
        cached(py, &self.0.headers, || Ok(header_dict(py, self.frame())?.unbind()))
    }

    /// One header or `None`, without the cost of reading them all.
    fn header<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyString>>> {
        self.frame().header(name).map(|value| decode(py, value)).transpose()
    }

    /// Whether it is too late to settle the message, because its connection or subscription has ended.
    #[getter]
    fn is_expired(&self) -> PyResult<bool> {
        Ok(self.message()?.is_expired())
    }

    fn _ack(&self) -> PyResult<&'static str> {
        Ok(at_once(self.to_settle()?.ack()).map_err(raise)?.code())
    }

    fn _nack(&self) -> PyResult<&'static str> {
        Ok(at_once(self.to_settle()?.nack()).map_err(raise)?.code())
    }

    fn _discard(&self) -> PyResult<&'static str> {
        Ok(at_once(self.to_settle()?.discard()).map_err(raise)?.code())
    }

    fn _ack_confirmed(&self) -> PyResult<Call> {
        let message = self.to_settle()?.clone();
        Ok(call(async move { message.ack_confirmed().await }))
    }

    fn _reply(&self, content: &Value<'_>, options: &Keywords<'_>) -> PyResult<Call> {
        let reply = self.message()?.reply(&*body(content)?);
        Ok(call(SendOptions::of_send(options)?.publish(reply).into_future()))
    }
}
