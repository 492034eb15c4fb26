//! Received frames. Headers and bodies become Python objects only when they are read.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use stomp_proto::{SubscriptionId, Text, client};

use crate::arguments::{AckToken, Subscription};

/// A received frame.
#[pyclass(module = "stomp_proto", frozen, subclass)]
pub struct Frame(pub stomp_proto::Frame);

/// Brokers pass on headers that are not UTF-8, and this keeps their bytes.
pub fn decode<'py>(py: Python<'py>, text: Text<'_>) -> PyResult<Bound<'py, PyString>> {
    let bytes = text.to_bytes();
    PyString::from_bytes(py, &bytes)
        .or_else(|_| PyString::from_encoded_object(&PyBytes::new(py, &bytes), Some(c"utf-8"), Some(c"surrogateescape")))
}

/// Of a name that is repeated, the first value counts.
pub fn header_dict<'py>(py: Python<'py>, frame: &stomp_proto::Frame) -> PyResult<Bound<'py, PyDict>> {
    let headers = PyDict::new(py);
    for (name, value) in frame.headers() {
        let name = header_name(py, name)?;
        if !headers.contains(&name)? {
            headers.set_item(name, decode(py, value)?)?;
        }
    }
    Ok(headers)
}

/// The names that most messages have are made and hashed only once.
fn header_name<'py>(py: Python<'py>, name: Text<'_>) -> PyResult<Bound<'py, PyString>> {
    let usual = match &*name.to_bytes() {
        b"ack" => intern!(py, "ack"),
        b"content-length" => intern!(py, "content-length"),
        b"content-type" => intern!(py, "content-type"),
        b"destination" => intern!(py, "destination"),
        b"message-id" => intern!(py, "message-id"),
        b"redelivered" => intern!(py, "redelivered"),
        b"subscription" => intern!(py, "subscription"),
        _ => return decode(py, name),
    };
    Ok(usual.clone())
}

#[pymethods]
impl Frame {
    #[getter]
    fn command(&self) -> &'static str {
        self.0.command().as_str()
    }

    #[getter]
    fn body(&self) -> &[u8] {
        self.0.body()
    }

    fn header<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyString>>> {
        self.0.header(name).map(|value| decode(py, value)).transpose()
    }

    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Bound<'py, PyString>, Bound<'py, PyString>)>> {
        self.0.headers().map(|(name, value)| Ok((decode(py, name)?, decode(py, value)?))).collect()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A received message.
#[pyclass(module = "stomp_proto", frozen, extends = Frame)]
pub struct Message {
    pub token: client::AckToken,
    subscription: Option<SubscriptionId>,
}

impl Message {
    pub fn wrap(py: Python<'_>, message: client::Message) -> PyResult<Bound<'_, Self>> {
        let this = Self { token: message.token(), subscription: message.subscription() };
        this.with_frame(py, message.into())
    }

    fn with_frame(self, py: Python<'_>, frame: stomp_proto::Frame) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, PyClassInitializer::from(Frame(frame)).add_subclass(self))
    }
}

#[pymethods]
impl Message {
    #[getter]
    fn destination<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyString>> {
        decode(this.py(), this.as_super().get().0.header("destination").unwrap_or_default())
    }

    #[getter]
    fn id<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyString>> {
        decode(this.py(), this.as_super().get().0.header("message-id").unwrap_or_default())
    }

    #[getter]
    fn subscription(&self) -> Option<Subscription> {
        self.subscription.map(Subscription)
    }

    #[getter]
    fn token(&self) -> AckToken {
        AckToken(self.token)
    }

    fn compact<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self { ..*this.get() }.with_frame(this.py(), this.as_super().get().0.compact())
    }
}
