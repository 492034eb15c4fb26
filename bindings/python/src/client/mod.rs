//! The handles of `stomp-tokio`. A method that may wait returns a `Call`, so both Python clients share it.

mod batch;
mod connector;
mod inbox;
mod options;
mod questions;
mod received;
mod send_many;
mod session;
mod worker;

use pyo3::prelude::*;
use stomp_tokio::{Error, ErrorKind};

use crate::arguments::exception;
use crate::frame::Frame;
use crate::runtime::Call;
pub use batch::Batch;
pub use connector::Connector;
pub use inbox::Inbox;
pub use questions::{Question, Questions};
pub use received::Received;
pub use session::{Session, StatusWatch};
pub use worker::WorkerRun;

/// The exception of the error's kind, from `errors.py`.
fn raise(error: Error) -> PyErr {
    let code = match error.kind() {
        ErrorKind::Invalid => "invalid",
        ErrorKind::Connect => "connect",
        ErrorKind::Refused => "refused",
        ErrorKind::NotSent => "not-sent",
        ErrorKind::NoReply => "no-reply",
        ErrorKind::Overflow => "overflow",
        ErrorKind::Unreadable => "unreadable",
        ErrorKind::Unsupported => "unsupported",
        ErrorKind::Ended => "ended",
        // A kind that is newer than this binding must promise nothing.
        _ => "unknown",
    };
    let raised = exception(code, &error.to_string());
    Python::attach(|py| raised.value(py).setattr("frame", error.frame().cloned().map(Frame)).err()).unwrap_or(raised)
}

fn call<T>(future: impl Future<Output = Result<T, Error>> + Send + 'static) -> Call
where
    T: for<'py> IntoPyObject<'py>,
{
    Call::new(async { future.await.map_err(raise) })
}
