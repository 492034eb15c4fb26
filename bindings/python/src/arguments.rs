//! Python values as the library's settings, options and handles, and its errors as exceptions.

use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyDict, PyInt, PyMapping, PyString};
use stomp_proto::{AckMode, Error, Options, SubscriptionId, TransactionId, client};

use crate::frame::{Frame, Message};

/// A subscription on one connection. It outlives `reconnect`.
#[pyclass(module = "stomp_proto", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Subscription(pub SubscriptionId);

/// A transaction on one connection.
#[pyclass(module = "stomp_proto", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct Transaction(pub TransactionId);

/// Stands for a message in `ack`, `nack` and `discard`, and holds none of its bytes.
#[pyclass(module = "stomp_proto", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub struct AckToken(pub client::AckToken);

pub fn raise(error: Error) -> PyErr {
    exception(error.code(), &error.to_string())
}

/// An instance of the class in `errors.py` that has this code.
pub fn exception(code: &str, text: &str) -> PyErr {
    Python::attach(|py| {
        let made = py.import("stomp_proto.errors")?.call_method1("_make", (code, text))?;
        Ok(PyErr::from_value(made))
    })
    .unwrap_or_else(|failure| failure)
}

pub fn token(message: &Bound<'_, PyAny>) -> PyResult<client::AckToken> {
    if let Ok(message) = message.cast::<Message>() {
        return Ok(message.get().token);
    }
    // `events.Unreadable` holds its token.
    let token = if message.is_instance_of::<AckToken>() { None } else { message.getattr_opt("token")? };
    Ok(token.as_ref().unwrap_or(message).cast::<AckToken>()?.get().0)
}

pub fn ack_mode(name: &str) -> PyResult<AckMode> {
    AckMode::from_name(name).ok_or_else(|| PyValueError::new_err("the mode must be auto, client or client-individual"))
}

pub fn body(value: &Bound<'_, PyAny>) -> PyResult<PyBackedBytes> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(text.encode_utf8()?.into()),
        Err(_) => Ok(value.extract()?),
    }
}

pub fn items<'py>(value: &Bound<'py, PyAny>) -> PyResult<impl Iterator<Item = PyResult<Bound<'py, PyAny>>> + use<'py>> {
    match value.cast::<PyMapping>() {
        Ok(mapping) => mapping.items()?.try_iter(),
        Err(_) => value.try_iter(),
    }
}

/// Writes a setting as the list of texts that `Config::set` takes.
fn flatten(value: &Bound<'_, PyAny>, depth: u8, texts: &mut Vec<String>) -> PyResult<()> {
    if let Ok(switch) = value.cast::<PyBool>() {
        texts.push(switch.is_true().to_string());
    } else if value.is_instance_of::<PyString>() || value.is_instance_of::<PyInt>() {
        texts.push(value.str()?.extract()?);
    } else if depth == 2 {
        return Err(PyTypeError::new_err("a setting holds only str, int and bool"));
    } else if depth > 0 || !value.is_none() {
        items(value)?.try_for_each(|item| flatten(&item?, depth + 1, texts))?;
    }
    Ok(())
}

pub fn configure(mut config: client::Config, settings: Option<&Bound<'_, PyDict>>) -> PyResult<client::Config> {
    for (name, value) in settings.into_iter().flatten() {
        let mut texts = Vec::new();
        flatten(&value, 0, &mut texts)?;
        config.set(name.extract()?, &texts.iter().map(String::as_str).collect::<Vec<_>>()).map_err(raise)?;
    }
    Ok(config)
}

/// Makes a call with the options that its keyword arguments name.
pub fn with_options<T>(
    keywords: Option<&Bound<'_, PyDict>>,
    call: impl FnOnce(&Options<'_>) -> Result<T, Error>,
) -> PyResult<T> {
    let mut forwarded = None;
    let mut options = Options::new();
    for (name, value) in keywords.into_iter().flatten() {
        match name.extract()? {
            "headers" | "receipt" | "transaction" | "forward" | "prefetch" | "durable" | "selector" | "ttl"
                if value.is_none() => {}
            "headers" => {
                for pair in items(&value)? {
                    let (name, value): (String, String) = pair?.extract()?;
                    options = options.header(name, value);
                }
            }
            "receipt" => options = options.receipt(value.extract()?),
            "prefetch" => options = options.prefetch(value.extract()?),
            "durable" => options = options.durable(value.extract::<String>()?),
            "selector" => options = options.selector(value.extract::<String>()?),
            "ttl" => {
                let (ttl, unix_time) = value.extract()?;
                options = options.ttl(Duration::from_millis(ttl), Duration::from_millis(unix_time));
            }
            "transaction" => options = options.transaction(&value.cast::<Transaction>()?.get().0),
            "forward" => forwarded = Some(value.cast_into::<Frame>()?),
            "without_content_length" if value.is_truthy()? => options = options.without_content_length(),
            "without_content_length" => {}
            name => return Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'"))),
        }
    }
    if let Some(frame) = &forwarded {
        options = options.forward(&frame.get().0);
    }
    call(&options).map_err(raise)
}
