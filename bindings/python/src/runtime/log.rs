//! Events of `tracing` on their way to `logging`.
//!
//! `stomp-tokio` logs under its lock, where waiting for the GIL would deadlock. So records go into a bounded queue,
//! which a Python thread empties.

use std::fmt::{self, Write};
use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use tokio::sync::Notify;
use tracing::field::{Field, Visit};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

use super::{Call, Process, lock};

const CAPACITY: usize = 4096;
const FRAMES: &str = "stomp_tokio::frames";

static TRACES_FRAMES: AtomicBool = AtomicBool::new(false);

/// The logger's name, the level as `logging` counts it, and the text.
type Record = (&'static str, u8, String);

#[derive(Default)]
pub struct Records {
    queue: Mutex<Queue>,
    arrival: Notify,
}

#[derive(Default)]
struct Queue {
    records: Vec<Record>,
    dropped: u64,
}

pub(super) fn install() {
    // It fails in the child of a fork, which has inherited it.
    _ = tracing::subscriber::set_global_default(Forwarder);
}

/// Whether the sessions that start from now on log each frame.
#[pyfunction]
pub fn trace_frames(is_wanted: bool) {
    TRACES_FRAMES.store(is_wanted, Ordering::Relaxed);
}

/// Ends when there may be records to take.
#[pyfunction]
pub fn wait_for_records() -> Call {
    let arrival = &Process::current().records.arrival;
    Call::new(async {
        arrival.notified().await;
        Ok(())
    })
}

#[pyfunction]
pub fn take_records() -> Vec<Record> {
    let Queue { mut records, dropped } = mem::take(&mut *lock(&Process::current().records.queue));
    if dropped > 0 {
        records.push(("stomp_proto", 30, format!("{dropped} log records were dropped, since Python was busy")));
    }
    records
}

struct Forwarder;

impl Subscriber for Forwarder {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.is_span() { Interest::never() } else { Interest::sometimes() }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        match metadata.target() {
            FRAMES => TRACES_FRAMES.load(Ordering::Relaxed),
            _ => !metadata.is_span() && *metadata.level() <= Level::DEBUG,
        }
    }

    fn event(&self, event: &Event<'_>) {
        let logger = match event.metadata().target() {
            FRAMES => "stomp_proto.frames",
            target if target.starts_with("stomp_broker") => "stomp_proto.testing",
            _ => "stomp_proto",
        };
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => 20,
            Level::DEBUG => 10,
            Level::TRACE => 5,
        };
        let mut text = Text::default();
        event.record(&mut text);
        let records = &Process::current().records;
        let mut queue = lock(&records.queue);
        if queue.records.len() < CAPACITY {
            queue.records.push((logger, level, (text.message + &text.fields).trim_start().into()));
        } else {
            queue.dropped += 1;
        }
        drop(queue);
        records.arrival.notify_one();
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
}

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
