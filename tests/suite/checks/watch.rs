//! The rules of driving that hold in both roles.

use std::fmt::{Arguments, Debug};

use arbitrary::Unstructured;
use stomp_proto::{Connection, Decoder, Error, Frame, Limits, Role, Timestamp, Version};

/// A connection with its clock, and a reader of what it transmits.
pub struct Watched<R: Role> {
    pub connection: Connection<R>,
    pub now: u64,
    output: Decoder,
}

impl<R: Role> Watched<R> {
    pub fn new(connection: Connection<R>) -> Self {
        Self { connection: traced(connection), now: 0, output: reader() }
    }

    /// Makes a call. If it is refused, it must have written nothing and left the state as it was.
    pub fn call<T: Debug>(
        &mut self,
        name: Arguments<'_>,
        call: impl FnOnce(&mut Connection<R>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outside = |connection: &Connection<R>| (connection.state(), connection.stats(), connection.queued_output());
        let (before, result) = (outside(&self.connection), call(&mut self.connection));
        trace!("{name} → {result:?}");
        assert!(result.is_ok() || outside(&self.connection) == before, "the refused call {name} had an effect");
        result
    }

    pub fn restart_output(&mut self) {
        self.output = reader();
    }

    pub fn tick_anywhere(&mut self, u: &mut Unstructured<'_>) -> arbitrary::Result<()> {
        let time = match u.int_in_range(0..=200)? {
            200 => u64::MAX - u.int_in_range(0..=20_000)?,
            190.. => self.now / 2,
            180.. => self.now.saturating_add(u.int_in_range(0..=40_000)?),
            170.. => self.connection.next_deadline().map_or(0, Timestamp::as_millis),
            _ => self.now.saturating_add(u.int_in_range(0..=200)?),
        };
        self.now = self.now.max(time);
        trace!("tick {time}");
        self.connection.tick(Timestamp::from_millis(time));
        Ok(())
    }

    /// A driver that sleeps until the deadline misses no event, and one that has polled never spins.
    pub fn poll(&mut self) -> Option<R::Event> {
        let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|due| due.as_millis() <= self.now);
        let was_due = is_due(self.connection.next_deadline());
        let event = self.connection.poll_event();
        trace!("poll_event → {event:?}");
        assert!(event.is_none() || was_due, "next_deadline hid {event:?}");
        assert!(event.is_some() || !is_due(self.connection.next_deadline()), "the driver would spin");
        event
    }

    /// The frames that the next buffer completes. The output always parses.
    pub fn transmit(&mut self) -> Option<Vec<Frame>> {
        let buffer = self.connection.poll_transmit()?;
        assert!(!buffer.is_empty());
        self.output.feed(&buffer);
        Some(std::iter::from_fn(|| self.output.next_frame().unwrap()).collect())
    }
}

/// Has the connection print its frames, if this run is traced.
pub fn traced<R: Role>(mut connection: Connection<R>) -> Connection<R> {
    if super::IS_TRACED.get() {
        let role = std::any::type_name::<R>().rsplit(':').next().unwrap();
        connection.observe_frames(move |direction, frame| println!("{role} {direction:?} {frame:?}"));
    }
    connection
}

pub fn header(frame: &Frame, name: &str) -> Option<String> {
    frame.header(name).map(|value| value.to_string())
}

/// 1.0 reads whatever any version writes.
fn reader() -> Decoder {
    let mut decoder = Decoder::new(Limits::default());
    decoder.set_version(Version::V1_0);
    decoder
}
