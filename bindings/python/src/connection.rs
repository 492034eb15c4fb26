//! The connection. `_native.pyi` documents its methods.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use stomp_proto::client::{Broker, Config};
use stomp_proto::{Client, Timestamp};

use crate::arguments::{self, Subscription, Transaction, ack_mode, configure, raise, token, with_options};
use crate::inspect::{Stats, notify};

type Keywords<'py> = Bound<'py, PyDict>;

/// The client's end of a STOMP connection: bytes and time go in, events and bytes come out.
#[pyclass(module = "stomp_proto")]
pub struct Connection {
    client: stomp_proto::Connection<Client>,
    /// Owned here and not by the closure, so that the collector can see a cycle through it.
    observer: Option<Arc<Py<PyAny>>>,
}

#[pymethods]
impl Connection {
    #[new]
    #[pyo3(signature = (*, small_device = false, **settings))]
    fn new(small_device: bool, settings: Option<&Keywords>) -> PyResult<Self> {
        let config = configure(if small_device { Config::small_device() } else { Config::new() }, settings)?;
        Ok(Self { client: stomp_proto::Connection::client(config).map_err(raise)?, observer: None })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.observer.as_deref())
    }

    fn __clear__(&mut self) {
        self.observer = None;
    }

    fn receive_bytes(&mut self, data: PyBackedBytes) {
        self.client.receive_bytes(&data);
    }

    fn receive_progress(&mut self) {
        self.client.receive_progress();
    }

    fn receive_eof(&mut self) {
        self.client.receive_eof();
    }

    fn tick(&mut self, now: u64) {
        self.client.tick(Timestamp::from_millis(now));
    }

    fn poll_event<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.client.poll_event().map(|event| crate::event::convert(py, event)).transpose()
    }

    fn poll_transmit<'py>(&mut self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.client.poll_transmit().map(|buffer| PyBytes::new(py, &buffer))
    }

    #[getter]
    fn next_deadline(&self) -> Option<u64> {
        self.client.next_deadline().map(Timestamp::as_millis)
    }

    #[getter]
    fn wants_read(&self) -> bool {
        self.client.wants_read()
    }

    #[getter]
    fn can_send(&self) -> bool {
        self.client.can_send()
    }

    #[getter]
    fn is_finished(&self) -> bool {
        self.client.is_finished()
    }

    #[getter]
    fn state(&self) -> &'static str {
        self.client.state().code()
    }

    #[getter]
    fn broker(&self) -> Option<&'static str> {
        self.client.broker().map(Broker::code)
    }

    #[getter]
    fn stats(&self) -> Stats {
        self.client.stats().into()
    }

    #[getter]
    fn queued_output(&self) -> u64 {
        self.client.queued_output()
    }

    fn subscription_state(&self, subscription: &Subscription) -> &'static str {
        self.client.subscription_state(&subscription.0).code()
    }

    fn observe_frames(&mut self, observer: Bound<'_, PyAny>) -> PyResult<()> {
        if !observer.is_callable() {
            return Err(PyTypeError::new_err("the observer must be callable"));
        }
        let observer = Arc::downgrade(self.observer.insert(Arc::new(observer.unbind())));
        self.client.observe_frames(move |direction, frame| notify(&observer, direction, frame));
        Ok(())
    }

    #[pyo3(signature = (destination, body, **options))]
    fn send(&mut self, destination: &str, body: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<()> {
        let body = arguments::body(body)?;
        with_options(options, |options| self.client.send_with(destination, &*body, options))
    }

    #[pyo3(signature = (destination, mode, **options))]
    fn subscribe(&mut self, destination: &str, mode: &str, options: Option<&Keywords>) -> PyResult<Subscription> {
        let mode = ack_mode(mode)?;
        with_options(options, |options| self.client.subscribe_with(destination, mode, options)).map(Subscription)
    }

    #[pyo3(signature = (id, destination, mode, **options))]
    fn subscribe_as(
        &mut self,
        id: &str,
        destination: &str,
        mode: &str,
        options: Option<&Keywords>,
    ) -> PyResult<Subscription> {
        let mode = ack_mode(mode)?;
        with_options(options, |options| self.client.subscribe_as(id, destination, mode, options)).map(Subscription)
    }

    #[pyo3(signature = (subscription, **options))]
    fn unsubscribe(&mut self, subscription: &Subscription, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.client.unsubscribe_with(&subscription.0, options))
    }

    #[pyo3(signature = (id, **options))]
    fn unsubscribe_id(&mut self, id: &str, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.client.unsubscribe_id(id, options))
    }

    #[pyo3(signature = (topic, name, **options))]
    fn remove_durable(&mut self, topic: &str, name: &str, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.client.remove_durable(topic, name, options))
    }

    fn flush(&mut self, tag: u64) -> PyResult<()> {
        self.client.flush(tag).map_err(raise)
    }

    #[pyo3(signature = (message, **options))]
    fn ack(&mut self, message: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<&'static str> {
        let token = token(message)?;
        Ok(with_options(options, |options| self.client.ack_with(token, options))?.code())
    }

    #[pyo3(signature = (message, **options))]
    fn nack(&mut self, message: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<&'static str> {
        let token = token(message)?;
        Ok(with_options(options, |options| self.client.nack_with(token, options))?.code())
    }

    #[pyo3(signature = (message, **options))]
    fn discard(&mut self, message: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<&'static str> {
        let token = token(message)?;
        Ok(with_options(options, |options| self.client.discard_with(token, options))?.code())
    }

    #[pyo3(signature = (**options))]
    fn begin(&mut self, options: Option<&Keywords>) -> PyResult<Transaction> {
        with_options(options, |options| self.client.begin_with(options)).map(Transaction)
    }

    #[pyo3(signature = (transaction, /, **options))]
    fn commit(&mut self, transaction: &Transaction, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.client.commit_with(&transaction.0, options))
    }

    #[pyo3(signature = (transaction, /, **options))]
    fn abort(&mut self, transaction: &Transaction, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.client.abort_with(&transaction.0, options))
    }

    fn set_credentials(&mut self, login: &str, passcode: &str) -> PyResult<()> {
        self.client.set_credentials(login, passcode).map_err(raise)
    }

    fn set_host(&mut self, host: Option<&str>) -> PyResult<()> {
        self.client.set_host(host).map_err(raise)
    }

    fn set_header(&mut self, name: &str, value: Option<&str>) -> PyResult<()> {
        self.client.set_header(name, value).map_err(raise)
    }

    #[pyo3(signature = (**settings))]
    fn reset_login(&mut self, settings: Option<&Keywords>) -> PyResult<()> {
        self.client.reset_login(&configure(Config::new(), settings)?).map_err(raise)
    }

    fn set_one_frame_per_buffer(&mut self, on: bool) {
        self.client.set_one_frame_per_buffer(on);
    }

    fn disconnect(&mut self) {
        self.client.disconnect();
    }

    fn reconnect(&mut self) -> Option<u128> {
        self.client.reconnect().map(|delay| delay.as_millis())
    }

    fn close(&mut self) {
        self.client.close();
    }
}
