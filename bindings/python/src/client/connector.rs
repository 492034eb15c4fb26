//! A client's settings, up to its first session.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use stomp_tokio::{Attempt, Client, ClientBuilder, Config};

use super::options::{Keywords, fold, headers, positive, seconds};
use super::questions::{self, Changes, Questions, Subject};
use super::{Session, call};
use crate::arguments::configure;
use crate::runtime::{Call, Process, lock};

const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Connector {
    builder: Mutex<Option<ClientBuilder>>,
    shutdown_timeout: Duration,
}

#[pymethods]
impl Connector {
    /// `settings` are the core's, and `options` the builder's.
    #[new]
    fn new(urls: Vec<String>, settings: &Keywords<'_>, options: &Keywords<'_>) -> PyResult<Self> {
        let builder = Client::builder(urls).config(configure(Config::new(), Some(settings))?);
        let mut shutdown_timeout = DEFAULT_SHUTDOWN_TIMEOUT;
        let builder = fold(builder, options, |builder, name, value| {
            Ok(Some(match name {
                "credentials" => {
                    let (login, passcode): (String, String) = value.extract()?;
                    builder.credentials(login, passcode)
                }
                "client_id" => builder.client_id(value.extract::<String>()?),
                "http_headers" => {
                    headers(value)?.into_iter().fold(builder, |it, (name, text)| it.http_header(name, text))
                }
                "timeout" => builder.timeout(seconds(value)?),
                "shutdown_timeout" => {
                    shutdown_timeout = seconds(value)?;
                    builder
                }
                "max_unconfirmed" => builder.max_unconfirmed(positive(value)?),
                "server_name" => builder.server_name(value.extract::<String>()?),
                "_roots" => builder.root_certificates(value.extract::<&[u8]>()?),
                "_identity" => {
                    let (chain, key): (PyBackedBytes, PyBackedBytes) = value.extract()?;
                    builder.client_certificate(&*chain, &*key)
                }
                "key_passphrase" => builder.client_key_passphrase(&*crate::arguments::body(value)?),
                _ => return Ok(None),
            }))
        })?;
        Ok(Self { builder: Mutex::new(Some(builder.shutdown_timeout(shutdown_timeout))), shutdown_timeout })
    }

    /// Has each attempt wait for an answer to its address.
    fn ask_before_connect(&self) -> PyResult<Questions> {
        let (asker, questions) = questions::channel();
        let builder = self.take()?.before_connect(move |attempt| {
            let answer = asker.ask(Subject::Address(attempt.address().into()));
            async move { Ok(answer.await.ok_or("it gave no answer")??.into_iter().fold(attempt, apply)) }
        });
        *lock(&self.builder) = Some(builder);
        Ok(questions)
    }

    fn connect(&self, is_lazy: bool) -> PyResult<Call> {
        let (process, shutdown_timeout) = (Process::current(), self.shutdown_timeout);
        let builder = self.take()?.on_socket(|socket| Ok(process.sockets.add(socket)));
        Ok(call(async move {
            let client = Arc::new(if is_lazy { builder.connect_lazily() } else { builder.connect().await }?);
            process.clients.add(&client, shutdown_timeout);
            Ok(Session::new(client))
        }))
    }
}

impl Connector {
    fn take(&self) -> PyResult<ClientBuilder> {
        lock(&self.builder).take().ok_or_else(|| PyRuntimeError::new_err("a connector is used once"))
    }
}

fn apply(mut attempt: Attempt, changes: Changes) -> Attempt {
    attempt = changes.url.into_iter().fold(attempt, Attempt::url);
    attempt = changes.virtual_host.into_iter().fold(attempt, Attempt::host);
    attempt = changes.credentials.into_iter().fold(attempt, |it, (login, passcode)| it.credentials(login, passcode));
    attempt = changes.headers.into_iter().fold(attempt, |it, (name, value)| it.header(name, value));
    changes.http_headers.into_iter().fold(attempt, |it, (name, value)| it.http_header(name, value))
}
