use alloc::collections::VecDeque;
use core::fmt;

use bytes::{BufMut, Bytes, BytesMut};

use super::link::Input;
use super::{Cause, Link, Role, Timestamp};
use crate::wire::DecodeError;

const MAX_READ: usize = 4 << 20;

/// One end of a STOMP connection: bytes and time go in, events and bytes come out.
///
/// Make one with [`Connection::client`] or [`Connection::server`], and drive it like this:
///
/// ```text
/// loop: tick(now), then handle each poll_event()
///       take a buffer from poll_transmit() only when the last one is written
///       if is_finished(): finish the buffer in hand, within a short time limit, and stop
///       wait together for: writable (if holding a buffer), readable (if wants_read()), next_deadline()
/// ```
///
/// A driver that writes everything before it reads deadlocks with real brokers, so a blocking one
/// sets a write time-out and reads in between. Beyond that, no order of calls panics or loses
/// data, and nothing has to be drained.
pub struct Connection<R: Role> {
    pub(crate) link: Link,
    pub(crate) role: R,
    pub(crate) events: VecDeque<R::Event>,
}

impl<R: Role> Connection<R> {
    pub(crate) fn new(link: Link, role: R) -> Self {
        Self { link, role, events: VecDeque::new() }
    }

    /// Stores bytes from the transport. [`poll_event`](Self::poll_event) parses them.
    /// No bytes are not EOF, and bytes after the close are ignored.
    pub fn receive_bytes(&mut self, bytes: &[u8]) {
        if self.link.input == Input::Open {
            self.link.decoder.feed(bytes);
            self.link.note_arrival(bytes.len());
        }
    }

    /// Lets `read` append up to `max` bytes straight to the connection's buffer, as tokio's
    /// `try_read_buf` does. Whatever it appends is received, and its result is passed on.
    /// It gets at most 4 MiB of room.
    pub fn receive_with<T>(&mut self, max: usize, read: impl FnOnce(&mut dyn BufMut) -> T) -> T {
        self.receive_in_place(max, |buffer, max| read(&mut buffer.limit(max)))
    }

    /// Like [`receive_with`](Self::receive_with), for a `read` that fills a slice and returns how
    /// much, as `std::io::Read` does. The slice has to be zeroed first. A count of 0 is not EOF.
    pub fn receive_into<E>(
        &mut self,
        max: usize,
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<usize, E> {
        self.receive_in_place(max, |buffer, max| {
            let start = buffer.len();
            buffer.resize(start + max, 0);
            let count = read(&mut buffer[start..]);
            buffer.truncate(start.saturating_add(*count.as_ref().unwrap_or(&0)));
            count
        })
    }

    fn receive_in_place<T>(&mut self, max: usize, read: impl FnOnce(&mut BytesMut, usize) -> T) -> T {
        let max = max.min(MAX_READ);
        let buffer = self.link.decoder.reserve(max);
        let start = buffer.len();
        let result = read(buffer, max);
        let len = buffer.len() - start;
        if self.link.input == Input::Open {
            self.link.note_arrival(len);
        } else {
            buffer.truncate(start);
        }
        result
    }

    /// Reports that the transport has ended, or that a dial or a write has failed.
    pub fn receive_eof(&mut self) {
        self.link.end_input();
    }

    /// Records the time, and queues a heart-beat if one is due. Time that runs backwards is ignored.
    ///
    /// Time-outs are judged by [`poll_event`](Self::poll_event), once it has seen all that arrived.
    pub fn tick(&mut self, now: Timestamp) {
        let previous = self.link.timers.now();
        self.link.timers.advance(now);
        R::on_tick(self);
        // Input that waits for us may be the peer's last word, so the silence after it is no fault.
        if !self.wants_read() || self.link.has_news() && R::is_paused(self) {
            self.link.restart_silence();
        }
        if self.link.tick(previous) {
            self.role.trim();
            if self.events.is_empty() {
                self.events = VecDeque::new();
            }
        }
    }

    /// When to call [`tick`](Self::tick) and [`poll_event`](Self::poll_event) at the latest.
    ///
    /// Any call can change it. After a tick, and polling until `None`, it is in the future or
    /// `None`. It is the time of the last tick when there is work to do at once.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let link = &self.link;
        let is_ending = !link.is_live() && !link.is_closed();
        if !self.events.is_empty() || is_ending || link.has_news() && self.can_parse() {
            return Some(link.timers.now());
        }
        if self.is_finished() {
            return None;
        }
        link.next_deadline().into_iter().chain(R::wanted_tick(self)).min()
    }

    /// The next event, parsing input as far as it needs to.
    ///
    /// Receiving, ticking and any command can make one ready.
    #[inline(always)]
    pub fn poll_event(&mut self) -> Option<R::Event> {
        R::poll_event(self)
    }

    /// The next buffer to write: joined small frames, or a large body as it was given.
    ///
    /// Take one only when the last is written, so that back-pressure and time-outs see the truth.
    /// Ticking, polling events and any command can make one ready.
    pub fn poll_transmit(&mut self) -> Option<Bytes> {
        let was_full = self.link.is_output_full();
        let bytes = self.link.outbox.take()?;
        self.link.note_traffic();
        R::on_transmit(self, was_full);
        Some(bytes)
    }

    /// Whether to read from the transport. False while too much input waits for
    /// [`poll_event`](Self::poll_event), and once no more is of use.
    pub fn wants_read(&self) -> bool {
        self.link.wants_read()
    }

    /// Closes at once, from any state, and drops the queued output.
    /// Messages that arrived whole still come out before `Closed`.
    pub fn close(&mut self) {
        self.end(Cause::Local);
        self.link.outbox.clear();
    }

    /// Whether `Closed` was polled and no output remains.
    pub fn is_finished(&self) -> bool {
        self.link.is_closed() && self.events.is_empty() && self.link.outbox.is_empty()
    }

    /// Begins to close, unless that has begun: the first cause stands.
    pub(crate) fn end(&mut self, cause: Cause) {
        if self.link.is_live() {
            R::end(self, cause);
        }
    }

    /// The body of `poll_event`. Each role compiles it once, inside this crate.
    #[inline(always)]
    pub(crate) fn next_event(&mut self) -> Option<R::Event> {
        loop {
            if !self.events.is_empty() {
                return self.events.pop_front();
            }
            if self.can_parse() {
                match self.link.decoder.measure() {
                    Ok(Some(len)) => match R::on_frame(self, len) {
                        None => continue,
                        event => return event,
                    },
                    Ok(None) => self.run_out_of_frames(),
                    Err(error) => self.refuse_input(error),
                }
            }
            if self.events.is_empty() && !self.judge() {
                return None;
            }
        }
    }

    #[inline]
    fn can_parse(&self) -> bool {
        self.link.input != Input::Dropped && !R::is_paused(self)
    }

    #[inline(never)]
    fn run_out_of_frames(&mut self) {
        match self.link.decoder.next_piece() {
            Ok(Some((bytes, is_last))) => return R::on_piece(self, bytes, is_last),
            Ok(None) => self.link.note_parsed(),
            Err(error) => return self.refuse_input(error),
        }
        R::on_parsed(self);
        if self.link.input == Input::Ended && self.link.is_live() {
            match self.link.decoder.finish() {
                Ok(()) | Err(DecodeError::CutShort) => R::on_eof(self),
                Err(error) => self.refuse_input(error),
            }
        }
    }

    #[cold]
    fn refuse_input(&mut self, error: DecodeError) {
        R::on_malformed(self, error);
        self.link.drop_input();
    }

    /// Acts on a close that was decided or a wait that has ended, and says whether there was one.
    #[inline(never)]
    fn judge(&mut self) -> bool {
        if let Some(reason) = self.link.take_close_reason() {
            R::on_closed(self, reason);
        } else if let Some(timer) = self.link.timers.take_due() {
            R::on_timeout(self, timer);
        } else {
            return false;
        }
        true
    }
}

/// Buffers are left out, since they may hold a passcode.
impl<R: Role> fmt::Debug for Connection<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("role", &self.role)
            .field("is_live", &self.link.is_live())
            .field("queued_output", &self.link.outbox.queued())
            .field("timers", &self.link.timers)
            .finish_non_exhaustive()
    }
}
