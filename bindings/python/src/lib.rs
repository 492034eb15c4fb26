//! A Python binding of the client role. Exceptions and the rarer events are classes in `stomp_proto/`.

mod arguments;
mod connection;
mod event;
mod frame;
mod inspect;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        arguments::{AckToken, Subscription, Transaction},
        connection::Connection,
        frame::{Frame, Message},
        inspect::Stats,
    };
}
