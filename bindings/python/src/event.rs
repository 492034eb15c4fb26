//! Events as instances of the classes in `events.py`.

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use stomp_proto::client::Event;

use crate::arguments::{AckToken, Subscription};
use crate::frame::{Frame, Message};

fn make<'py>(py: Python<'py>, class: &str, fields: impl PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
    static EVENTS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let events = EVENTS.get_or_try_init(py, || py.import("stomp_proto.events").map(Bound::unbind))?;
    events.bind(py).call_method1(class, fields)
}

pub fn convert(py: Python<'_>, event: Event) -> PyResult<Bound<'_, PyAny>> {
    let wrap = |frame: Option<&stomp_proto::Frame>| frame.cloned().map(Frame);
    match event {
        Event::Connected(session) => {
            let (send, receive) = session.heart_beat();
            let heart_beat = (send.as_millis(), receive.as_millis());
            make(
                py,
                "Connected",
                (session.version().as_str(), heart_beat, wrap(Some(&session)), session.broker().code()),
            )
        }
        Event::Message(message) => Ok(Message::wrap(py, message)?.into_any()),
        Event::MessageHead(message) => make(py, "MessageHead", (Message::wrap(py, message)?,)),
        Event::Chunk { bytes, is_last } => make(py, "Chunk", (&bytes[..], is_last)),
        Event::Unreadable(message) => {
            let (cause, head) = (message.cause().to_string(), wrap(Some(message.head())));
            let (token, subscription) = (AckToken(message.token()), message.subscription().map(Subscription));
            make(py, "Unreadable", (cause, head, token, subscription, message.ends_session()))
        }
        Event::Receipt { tag, outcome } => {
            make(py, "Receipt", (tag, outcome.code(), outcome.to_string(), wrap(outcome.error_frame())))
        }
        Event::Error(frame) => make(py, "Error", (frame.summary().to_string(), wrap(Some(&frame)))),
        Event::SubscriptionEnded { subscription, reason } => {
            let fields = (Subscription(subscription), reason.code(), reason.to_string(), wrap(reason.error_frame()));
            make(py, "SubscriptionEnded", fields)
        }
        Event::Closed(reason) => {
            let (code, frame) = (reason.cause().code(), wrap(reason.cause().error_frame()));
            let (is_graceful, cut_short, unsent) =
                (reason.is_graceful(), reason.frame_cut_short(), reason.output_unsent());
            make(py, "Closed", (code, reason.to_string(), frame, is_graceful, cut_short, unsent))
        }
        other => make(py, "Other", (format!("{other:?}"),)),
    }
}
