use alloc::collections::VecDeque;
use core::fmt;

use bytes::{BufMut, Bytes, BytesMut};

use super::link::Input;
use super::{Cause, Link, Role, State, Timer, Timestamp};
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

    /// Where the connection is in its life.
    pub fn state(&self) -> State {
        self.link.state
    }

    /// Stores bytes from the transport. [`poll_event`](Self::poll_event) parses them.
    /// No bytes are not EOF, and bytes after the close are ignored.
    pub fn receive_bytes(&mut self, bytes: &[u8]) {
        match self.link.input {
            Input::Stored => self.link.decoder.feed(bytes),
            Input::Discarded => {}
            Input::Ended => return,
        }
        self.link.note_arrival(bytes.len());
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
        if self.link.input != Input::Stored {
            buffer.truncate(start);
        }
        if self.link.input != Input::Ended {
            self.link.note_arrival(len);
        }
        result
    }

    /// Reports that bytes have arrived which the transport cannot hand over yet, such as part of a
    /// large WebSocket message. The peer then counts as alive, and receipts that may stand behind
    /// that message do not time out.
    pub fn receive_progress(&mut self) {
        self.link.restart_silence();
        self.link.note_busy_for(super::Millis::ZERO);
    }

    /// Reports that the transport has ended, or that a dial or a write has failed.
    pub fn receive_eof(&mut self) {
        self.link.end_input();
    }

    /// Records the time, and queues a heart-beat if one is due. Time that runs backwards is ignored.
    ///
    /// Time-outs are reported by [`poll_event`](Self::poll_event), once it has seen all that arrived.
    pub fn tick(&mut self, now: Timestamp) {
        let previous = self.link.timers.now();
        self.link.timers.advance(now);
        R::on_tick(self);
        // The peer cannot be heard while we are not reading.
        if !self.wants_read() {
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
        if !self.events.is_empty() || link.state == State::Closing || link.input_pending() && !R::is_paused(self) {
            return Some(link.timers.now());
        }
        if self.is_finished() {
            return None;
        }
        link.timers.next_deadline().into_iter().chain(self.next_tick()).min()
    }

    /// When to call [`tick`](Self::tick) at the latest, for a driver that is not polling events
    /// because its reader is full. Ticks keep heart-beats going, and time-outs wait for the next poll.
    pub fn next_tick(&self) -> Option<Timestamp> {
        self.link.next_tick().into_iter().chain(R::wanted_tick(self)).min()
    }

    /// The next event, parsing input as far as it needs to.
    ///
    /// Receiving, ticking and any command can make one ready.
    #[inline(always)]
    pub fn poll_event(&mut self) -> Option<R::Event> {
        R::poll_event(self)
    }

    /// The next buffer to write: small frames joined, or a part of a large one.
    ///
    /// Take one only when the last is written, so that back-pressure and time-outs see the truth.
    /// Ticking, polling events and any command can make one ready.
    pub fn poll_transmit(&mut self) -> Option<Bytes> {
        let was_full = self.link.is_output_full();
        let bytes = self.link.take_output()?;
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
        self.link.state.is_closed() && self.events.is_empty() && self.link.outbox.is_empty()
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
            if !R::is_paused(self) {
                match self.link.decoder.measure() {
                    Ok(Some(len)) => {
                        self.link.frames_received += 1;
                        if let Some(observer) = &mut self.link.observer {
                            observer.see_received(self.link.decoder.peek(len));
                        }
                        match R::on_frame(self, len) {
                            None => continue,
                            event => return event,
                        }
                    }
                    Ok(None) => self.run_out_of_frames(),
                    Err(error) => {
                        R::on_malformed(self, error);
                        continue;
                    }
                }
            }
            if self.events.is_empty() && !self.poll_close_or_timeout() {
                return None;
            }
        }
    }

    #[inline(never)]
    fn run_out_of_frames(&mut self) {
        match self.link.decoder.next_piece() {
            Ok(Some((bytes, is_last))) => return R::on_piece(self, bytes, is_last),
            Ok(None) => self.link.note_parsed(),
            Err(error) => return R::on_malformed(self, error),
        }
        R::on_parsed(self);
        if self.link.has_input_ended() && self.link.is_live() {
            match self.link.decoder.finish() {
                Ok(()) | Err(DecodeError::CutShort) => R::on_eof(self),
                Err(error) => R::on_malformed(self, error),
            }
        }
    }

    /// Acts on a close that was decided or a wait that has ended, and says whether there was one.
    #[inline(never)]
    fn poll_close_or_timeout(&mut self) -> bool {
        if self.link.state == State::Closing {
            R::wind_up(self);
            // `Closed` is queued only when it will be returned next, so that the state changes with it.
            if self.events.is_empty()
                && let Some(reason) = self.link.finish_close()
            {
                let closed = R::on_closed(self, reason);
                self.events.push_back(closed);
            }
            return true;
        }
        let Some(timer) = self.link.timers.take_due() else { return false };
        if timer != Timer::Closing || !self.link.postpone_if_busy(timer, self.link.close_timeout) {
            R::on_timeout(self, timer);
        }
        true
    }
}

/// Buffers are left out, since they may hold a passcode.
impl<R: Role> fmt::Debug for Connection<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("state", &self.link.state)
            .field("role", &self.role)
            .field("queued_output", &self.link.outbox.queued())
            .field("timers", &self.link.timers)
            .finish_non_exhaustive()
    }
}
