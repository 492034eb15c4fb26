//! A connection's counters, and the observer of its frames.

use std::sync::Weak;

use pyo3::prelude::*;
use stomp_proto::Direction;

use crate::frame::Frame;

/// What a connection has read and written over all its transports.
#[pyclass(module = "stomp_proto", frozen, get_all)]
#[derive(Debug)]
pub struct Stats {
    frames_received: u64,
    frames_sent: u64,
    bytes_received: u64,
    bytes_sent: u64,
}

#[pymethods]
impl Stats {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

impl From<stomp_proto::Stats> for Stats {
    fn from(stats: stomp_proto::Stats) -> Self {
        let stomp_proto::Stats { frames_received, frames_sent, bytes_received, bytes_sent, .. } = stats;
        Self { frames_received, frames_sent, bytes_received, bytes_sent }
    }
}

pub fn notify(observer: &Weak<Py<PyAny>>, direction: Direction, frame: stomp_proto::Frame<&[u8]>) {
    let Some(observer) = observer.upgrade() else { return };
    let direction = match direction {
        Direction::Received => "received",
        Direction::Sent => "sent",
    };
    Python::attach(|py| {
        // Raising it from the poll would lose the event or the buffer in hand.
        if let Err(error) = observer.call1(py, (direction, Frame(frame.compact()))) {
            error.write_unraisable(py, Some(observer.bind(py)));
        }
    });
}
