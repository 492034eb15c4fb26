//! Keyword arguments as the options of `stomp-tokio`'s builders. `_options.py` documents them.

use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyDict, PyInt, PyMemoryView, PyString};
use stomp_tokio::{Disposition, Frame, Publish, Request, Subscribe};

use super::Received;
use crate::arguments::{self, ack_mode, items};

pub type Keywords<'py> = Bound<'py, PyDict>;
pub type Value<'py> = Bound<'py, PyAny>;

/// Applies each keyword that is not `None`. `apply` gives `None` for a name that it does not know.
pub fn fold<T>(
    mut target: T,
    keywords: &Keywords<'_>,
    mut apply: impl FnMut(T, &str, &Value<'_>) -> PyResult<Option<T>>,
) -> PyResult<T> {
    for (name, value) in keywords.iter().filter(|(_, value)| !value.is_none()) {
        let name: &str = name.extract()?;
        let applied = apply(target, name, &value).map_err(|error| naming(name, value.py(), error))?;
        target = applied.ok_or_else(|| PyTypeError::new_err(format!("unexpected keyword argument '{name}'")))?;
    }
    Ok(target)
}

fn naming(name: &str, py: Python<'_>, error: PyErr) -> PyErr {
    let text = format!("argument '{name}': {}", error.value(py));
    if error.is_instance_of::<PyTypeError>(py) { PyTypeError::new_err(text) } else { PyValueError::new_err(text) }
}

/// A time that is too long to count, such as `math.inf`, is no limit.
pub fn seconds(value: &Value<'_>) -> PyResult<Duration> {
    match value.extract::<f64>()? {
        seconds if seconds >= 0.0 => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        _ => Err(PyValueError::new_err("a time is a number of seconds that is not negative")),
    }
}

pub fn positive<T: TryFrom<u64>>(value: &Value<'_>) -> PyResult<T> {
    let count = u64::try_from(value.extract::<i64>()?).ok().filter(|&count| count > 0);
    count.and_then(|count| count.try_into().ok()).ok_or_else(|| PyValueError::new_err("it is too large, or below 1"))
}

pub fn body(value: &Value<'_>) -> PyResult<PyBackedBytes> {
    if value.is_instance_of::<PyMemoryView>() {
        return Ok(value.call_method0("tobytes")?.extract()?);
    }
    arguments::body(value).or_else(|error| match error.is_instance_of::<PyTypeError>(value.py()) {
        true => Err(PyTypeError::new_err(format!("a body is str or bytes, not {}", value.get_type().name()?))),
        false => Err(error),
    })
}

pub fn headers(value: &Value<'_>) -> PyResult<Vec<(String, String)>> {
    let header = |pair: PyResult<Value<'_>>| {
        let (name, value): (String, Value<'_>) = pair?.extract()?;
        let text = if let Ok(switch) = value.cast::<PyBool>() {
            switch.is_true().to_string()
        } else if value.is_instance_of::<PyString>() {
            value.extract()?
        } else if value.is_instance_of::<PyInt>() {
            value.extract::<i128>()?.to_string()
        } else {
            let kind = value.get_type().name()?;
            return Err(PyTypeError::new_err(format!("the header {name:?} must be str, int or bool, not {kind}")));
        };
        Ok((name, text))
    };
    items(value)?.map(header).collect()
}

/// The options of a send or a request, read once for any number of messages.
#[derive(Default)]
pub struct SendOptions {
    headers: Vec<(String, String)>,
    forward: Option<Frame>,
    is_text: bool,
    ttl: Option<Duration>,
    timeout: Option<Duration>,
    is_unconfirmed: bool,
    retry: u32,
    allows_uncorrelated: bool,
}

/// `Publish` and `Request` have these methods by the same names, and no trait for them.
macro_rules! with_message_options {
    ($options:expr, $message:expr) => {{
        let mut message = $options.headers.iter().fold($message, |message, (name, value)| message.header(name, value));
        message = $options.forward.iter().fold(message, |message, frame| message.forward(frame));
        message = $options.ttl.iter().fold(message, |message, &ttl| message.ttl(ttl));
        message = $options.timeout.iter().fold(message, |message, &timeout| message.timeout(timeout));
        if $options.is_text { message.without_content_length() } else { message }
    }};
}

impl SendOptions {
    pub fn of_send(keywords: &Keywords<'_>) -> PyResult<Self> {
        Self::read(keywords, false)
    }

    pub fn of_request(keywords: &Keywords<'_>) -> PyResult<Self> {
        Self::read(keywords, true)
    }

    fn read(keywords: &Keywords<'_>, is_request: bool) -> PyResult<Self> {
        fold(Self::default(), keywords, |mut options, name, value| {
            match name {
                "headers" => options.headers = headers(value)?,
                "forward" => options.forward = Some(value.cast::<Received>()?.get().frame().clone()),
                "text" => options.is_text = value.extract()?,
                "ttl" => options.ttl = Some(seconds(value)?),
                "timeout" => options.timeout = Some(seconds(value)?),
                "confirm" if !is_request => options.is_unconfirmed = !value.extract::<bool>()?,
                "retry" if !is_request => options.retry = value.extract()?,
                "allow_uncorrelated" if is_request => options.allows_uncorrelated = value.extract()?,
                _ => return Ok(None),
            }
            Ok(Some(options))
        })
    }

    pub fn publish(&self, publish: Publish) -> Publish {
        let publish = with_message_options!(self, publish).retry(self.retry);
        if self.is_unconfirmed { publish.unconfirmed() } else { publish }
    }

    pub fn request(&self, request: Request) -> Request {
        let request = with_message_options!(self, request);
        if self.allows_uncorrelated { request.allow_uncorrelated() } else { request }
    }
}

pub fn subscribe(subscribe: Subscribe, keywords: &Keywords<'_>) -> PyResult<Subscribe> {
    fold(subscribe, keywords, |subscribe, name, value| {
        Ok(Some(match name {
            "ack" => subscribe.mode(ack_mode(value.extract()?)?),
            "prefetch" => subscribe.prefetch(positive(value)?),
            "durable" => subscribe.durable(value.extract::<String>()?),
            "selector" => subscribe.selector(value.extract::<String>()?),
            "id" => subscribe.id(value.extract::<String>()?),
            "headers" => headers(value)?.into_iter().fold(subscribe, |it, (name, value)| it.header(name, value)),
            "buffer_limit" => subscribe.buffer_limit(value.extract()?),
            "timeout" => subscribe.timeout(seconds(value)?),
            "discard_unreadable" if value.extract()? => subscribe.on_unreadable(|_| Disposition::Discard),
            "discard_unreadable" => subscribe,
            _ => return Ok(None),
        }))
    })
}
