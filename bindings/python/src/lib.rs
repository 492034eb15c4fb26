//! The native half of the Python package: the sans-IO `Connection`, and what the clients in `stomp_proto/` stand on.
#![forbid(unsafe_code)]

mod arguments;
mod broker;
mod client;
mod connection;
mod event;
mod frame;
mod inspect;
mod runtime;

// The package counts on the GIL: no other Python thread is inside a call when one forks.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        arguments::{AckToken, Subscription, Transaction},
        broker::TestBroker,
        client::{Batch, Connector, Inbox, Question, Questions, Received, Session, StatusWatch, WorkerRun},
        connection::Connection,
        frame::{Frame, Message},
        inspect::Stats,
        runtime::{Bell, Call, after_fork, begin_exit, flush_all, take_records, trace_frames, wait_for_records},
    };
}
