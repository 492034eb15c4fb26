//! The connection. `_native.pyi` documents its methods.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use stomp_proto::client::Config;
use stomp_proto::{Client, Timestamp};

use crate::arguments::{self, Subscription, Transaction, ack_mode, configure, raise, token, with_options};

type Keywords<'py> = Bound<'py, PyDict>;

/// The client's end of a STOMP connection: bytes and time go in, events and bytes come out.
#[pyclass(module = "stomp_proto")]
pub struct Connection(stomp_proto::Connection<Client>);

#[pymethods]
impl Connection {
    #[new]
    #[pyo3(signature = (*, small_device = false, **settings))]
    fn new(small_device: bool, settings: Option<&Keywords>) -> PyResult<Self> {
        let mut config = if small_device { Config::small_device() } else { Config::new() };
        settings.map_or(Ok(()), |settings| configure(&mut config, settings))?;
        stomp_proto::Connection::client(config).map(Self).map_err(raise)
    }

    fn receive_bytes(&mut self, data: PyBackedBytes) {
        self.0.receive_bytes(&data);
    }

    fn receive_eof(&mut self) {
        self.0.receive_eof();
    }

    fn tick(&mut self, now: u64) {
        self.0.tick(Timestamp::from_millis(now));
    }

    fn poll_event<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.poll_event().map(|event| crate::event::convert(py, event)).transpose()
    }

    fn poll_transmit<'py>(&mut self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        self.0.poll_transmit().map(|buffer| PyBytes::new(py, &buffer))
    }

    #[getter]
    fn next_deadline(&self) -> Option<u64> {
        self.0.next_deadline().map(Timestamp::as_millis)
    }

    #[getter]
    fn wants_read(&self) -> bool {
        self.0.wants_read()
    }

    #[getter]
    fn can_send(&self) -> bool {
        self.0.can_send()
    }

    #[getter]
    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    #[pyo3(signature = (destination, body, **options))]
    fn send(&mut self, destination: &str, body: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<()> {
        let body = arguments::body(body)?;
        with_options(options, |options| self.0.send_with(destination, &*body, options))
    }

    #[pyo3(signature = (destination, mode, **options))]
    fn subscribe(&mut self, destination: &str, mode: &str, options: Option<&Keywords>) -> PyResult<Subscription> {
        let mode = ack_mode(mode)?;
        with_options(options, |options| self.0.subscribe_with(destination, mode, options)).map(Subscription)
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
        with_options(options, |options| self.0.subscribe_as(id, destination, mode, options)).map(Subscription)
    }

    #[pyo3(signature = (subscription, **options))]
    fn unsubscribe(&mut self, subscription: &Subscription, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.0.unsubscribe_with(&subscription.0, options))
    }

    #[pyo3(signature = (id, **options))]
    fn unsubscribe_id(&mut self, id: &str, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.0.unsubscribe_id(id, options))
    }

    #[pyo3(signature = (message, **options))]
    fn ack(&mut self, message: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<&'static str> {
        let token = token(message)?;
        Ok(with_options(options, |options| self.0.ack_with(token, options))?.code())
    }

    #[pyo3(signature = (message, **options))]
    fn nack(&mut self, message: &Bound<'_, PyAny>, options: Option<&Keywords>) -> PyResult<&'static str> {
        let token = token(message)?;
        Ok(with_options(options, |options| self.0.nack_with(token, options))?.code())
    }

    #[pyo3(signature = (**options))]
    fn begin(&mut self, options: Option<&Keywords>) -> PyResult<Transaction> {
        with_options(options, |options| self.0.begin_with(options)).map(Transaction)
    }

    #[pyo3(signature = (transaction, /, **options))]
    fn commit(&mut self, transaction: &Transaction, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.0.commit_with(&transaction.0, options))
    }

    #[pyo3(signature = (transaction, /, **options))]
    fn abort(&mut self, transaction: &Transaction, options: Option<&Keywords>) -> PyResult<()> {
        with_options(options, |options| self.0.abort_with(&transaction.0, options))
    }

    fn set_credentials(&mut self, login: &str, passcode: &str) -> PyResult<()> {
        self.0.set_credentials(login, passcode).map_err(raise)
    }

    fn disconnect(&mut self) {
        self.0.disconnect();
    }

    fn reconnect(&mut self) -> Option<u128> {
        self.0.reconnect().map(|delay| delay.as_millis())
    }

    fn close(&mut self) {
        self.0.close();
    }
}
