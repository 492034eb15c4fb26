//! A client that has started.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use stomp_tokio::{Client, Status};
use tokio::sync::{Mutex, watch};

use super::options::{self, Keywords, SendOptions, Value, body};
use super::send_many::send_many;
use super::{Batch, Inbox, Received, call, raise};
use crate::frame::header_dict;
use crate::runtime::{Call, Local};

/// Every handle that Python holds has a clone of this `Arc`, so the exit finds a client that only a message keeps open.
#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Session(Local<Arc<Client>>);

impl Session {
    pub(super) fn new(client: Arc<Client>) -> Self {
        Self(Local::new(client))
    }

    fn client(&self) -> PyResult<Arc<Client>> {
        self.0.get().cloned()
    }
}

#[pymethods]
impl Session {
    fn send(&self, destination: String, content: &Value<'_>, options: &Keywords<'_>) -> PyResult<Call> {
        let send = self.0.get()?.send(destination, &*body(content)?);
        Ok(call(SendOptions::of_send(options)?.publish(send).into_future()))
    }

    fn send_many(&self, destination: String, contents: Vec<Value<'_>>, options: &Keywords<'_>) -> PyResult<Call> {
        // Millions of bodies take longer than Ctrl-C may wait.
        let read = |content: &Value<'_>| content.py().check_signals().and_then(|()| body(content));
        let bodies = contents.iter().map(read).collect::<PyResult<_>>()?;
        Ok(Call::new(send_many(self.client()?, destination, bodies, SendOptions::of_send(options)?)))
    }

    fn request(&self, destination: String, content: &Value<'_>, options: &Keywords<'_>) -> PyResult<Call> {
        let client = self.client()?;
        let request = SendOptions::of_request(options)?.request(client.request(destination, &*body(content)?));
        Ok(call(async { Ok(Received::wrap(request.await?, client)) }))
    }

    fn subscribe(&self, destination: String, options: &Keywords<'_>) -> PyResult<Call> {
        let client = self.client()?;
        let subscribe = options::subscribe(client.subscribe(destination), options)?;
        Ok(call(async { Ok(Inbox::new(subscribe.await?, client)) }))
    }

    fn begin(&self) -> PyResult<Call> {
        let client = self.client()?;
        Ok(call(async { Ok(Batch::new(client.begin().await?, client)) }))
    }

    fn remove_durable(&self, topic: String, name: String) -> PyResult<Call> {
        let client = self.client()?;
        Ok(call(async move { client.remove_durable(topic, name).await }))
    }

    fn flush(&self) -> PyResult<Call> {
        let client = self.client()?;
        Ok(call(async move { client.flush().await }))
    }

    fn shutdown(&self) -> PyResult<Call> {
        let client = self.client()?;
        Ok(call(async move { client.shutdown().await }))
    }

    fn reconnect(&self) -> PyResult<()> {
        self.0.get().map(|client| client.reconnect())
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn status(&self) -> PyResult<StatusFields> {
        let status = self.0.get()?.status().borrow().clone();
        Ok(fields(status))
    }

    fn watch_status(&self) -> PyResult<StatusWatch> {
        let mut status = self.0.get()?.status();
        status.mark_changed();
        Ok(StatusWatch(Local::new(Arc::new(Mutex::new(status)))))
    }

    fn broker(&self) -> PyResult<Option<&'static str>> {
        Ok(self.0.get()?.broker().map(|broker| broker.code()))
    }

    fn server_headers<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.0.get()?.connected().map(|connected| header_dict(py, &connected)).transpose()
    }

    fn stats(&self) -> PyResult<HashMap<&'static str, u64>> {
        let stats = self.0.get()?.stats();
        Ok(HashMap::from([
            ("frames_sent", stats.frames_sent),
            ("frames_received", stats.frames_received),
            ("bytes_sent", stats.bytes_sent),
            ("bytes_received", stats.bytes_received),
            ("reconnects", stats.reconnects),
            ("messages", stats.messages),
            ("acks", stats.acks),
            ("failures", stats.failures),
            ("dead_letters", stats.dead_letters),
            ("open_confirmations", stats.open_confirmations as u64),
            ("open_calls", stats.open_calls as u64),
        ]))
    }
}

/// The state, the address and the error.
type StatusFields = (&'static str, Option<String>, Option<PyErr>);

fn fields(status: Status) -> StatusFields {
    match status {
        Status::Connected { address, .. } => ("connected", Some(address), None),
        Status::Reconnecting(error) => ("reconnecting", None, Some(raise(error))),
        Status::Closed => ("closed", None, None),
        _ => ("connecting", None, None),
    }
}

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct StatusWatch(Local<Arc<Mutex<watch::Receiver<Status>>>>);

#[pymethods]
impl StatusWatch {
    /// The status now, and after that the latest one whenever it has changed.
    fn next(&self) -> PyResult<Call> {
        let watch = self.0.get()?.clone();
        Ok(Call::new(async move {
            let mut watch = watch.lock().await;
            _ = watch.changed().await;
            let status = watch.borrow_and_update().clone();
            Ok(fields(status))
        }))
    }
}
