//! The steps of the drive loop, which the driver and the client put together in their own ways.

use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use stomp_proto::bytes::{Buf, BufMut, Bytes};
use stomp_proto::{Connection, Role, Timestamp};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::io::poll_read_buf;

const FIRST_READ_SIZE: usize = 16 << 10;
const READ_SIZE: usize = 64 << 10;

/// How long the last bytes may take once the connection has finished.
pub(crate) const HANG_UP_TIME: Duration = Duration::from_secs(1);

/// A transport, with the buffer that is being written to it.
pub(crate) struct Io<S> {
    pub(crate) stream: S,
    /// Empty once written, `None` once flushed.
    outgoing: Option<Bytes>,
    is_busy: bool,
    pub(crate) has_write_failed: bool,
    pub(crate) has_ended: bool,
    pub(crate) error: Option<io::Error>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Io<S> {
    pub(crate) fn new(stream: S) -> Self {
        Self { stream, outgoing: None, is_busy: false, has_write_failed: false, has_ended: false, error: None }
    }

    /// Reads once, and says whether the connection has got bytes or EOF.
    pub(crate) fn read<R: Role>(&mut self, cx: &mut Context<'_>, connection: &mut Connection<R>) -> bool {
        // After a failed write, what has arrived is read first: it may be the ERROR that explains it.
        self.read_or_end(cx, connection, self.has_write_failed)
    }

    /// Like `read`. With `ends_if_idle`, having nothing to read counts as EOF.
    pub(crate) fn read_or_end<R: Role>(
        &mut self,
        cx: &mut Context<'_>,
        connection: &mut Connection<R>,
        ends_if_idle: bool,
    ) -> bool {
        if self.has_ended {
            return false;
        }
        match if connection.wants_read() { self.receive(cx, connection) } else { Poll::Pending } {
            Poll::Ready(Ok(1..)) => return true,
            Poll::Pending if !ends_if_idle => return false,
            Poll::Ready(Err(error)) => self.error = Some(error),
            Poll::Pending | Poll::Ready(Ok(0)) => {}
        }
        self.has_ended = true;
        connection.receive_eof();
        true
    }

    /// Only a busy stream is read in place, since that reserves a buffer which an idle connection would keep.
    fn receive<R: Role>(&mut self, cx: &mut Context<'_>, connection: &mut Connection<R>) -> Poll<io::Result<usize>> {
        let stream = Pin::new(&mut self.stream);
        let count = if mem::take(&mut self.is_busy) {
            ready!(
                connection.receive_with(READ_SIZE, |mut room: &mut dyn BufMut| poll_read_buf(stream, cx, &mut room))
            )?
        } else {
            let mut room = [MaybeUninit::uninit(); FIRST_READ_SIZE];
            let mut room = ReadBuf::uninit(&mut room);
            ready!(stream.poll_read(cx, &mut room))?;
            connection.receive_bytes(room.filled());
            room.filled().len()
        };
        // A WebSocket's own headers take a part of each read, so it never fills the room.
        self.is_busy = count >= FIRST_READ_SIZE / 8 * 7;
        Poll::Ready(Ok(count))
    }

    /// Writes and flushes the buffers that `take` gives, one at a time, and says whether anything has moved.
    pub(crate) fn write(&mut self, cx: &mut Context<'_>, mut take: impl FnMut() -> Option<Bytes>) -> bool {
        let mut has_moved = false;
        if self.has_write_failed {
            // Output that has nowhere to go must not hold up the close.
            return self.has_ended && take().is_some();
        }
        while !self.has_write_failed {
            if self.outgoing.as_ref().is_none_or(Bytes::is_empty) {
                self.outgoing = take().or(self.outgoing.take());
            }
            let (Some(outgoing), stream) = (&mut self.outgoing, Pin::new(&mut self.stream)) else { break };
            let is_flush = outgoing.is_empty();
            match if is_flush { stream.poll_flush(cx).map_ok(|()| 0) } else { stream.poll_write(cx, outgoing) } {
                Poll::Pending => break,
                Poll::Ready(Ok(_)) if is_flush => {
                    self.outgoing = None;
                    return true;
                }
                Poll::Ready(Ok(count @ 1..)) => outgoing.advance(count),
                Poll::Ready(failure) => {
                    self.error.get_or_insert(failure.err().unwrap_or(io::ErrorKind::WriteZero.into()));
                    (self.outgoing, self.has_write_failed) = (None, true);
                }
            }
            has_moved = true;
        }
        has_moved
    }

    /// Whether all that was taken has reached the stream.
    pub(crate) fn is_flushed(&self) -> bool {
        self.outgoing.is_none() && !self.has_write_failed
    }

    /// Writes the rest of the buffer in hand, and ends the output.
    pub(crate) async fn finish(&mut self) -> io::Result<()> {
        self.stream.write_all_buf(self.outgoing.get_or_insert_default()).await?;
        self.stream.shutdown().await
    }
}

/// Turns tokio's time into a connection's, and waits for deadlines.
pub(crate) struct Clock {
    origin: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self { origin: Instant::now(), timer: Box::pin(sleep(Duration::ZERO)) }
    }

    pub(crate) fn timestamp(&self, now: Instant) -> Timestamp {
        now.duration_since(self.origin).into()
    }

    pub(crate) fn instant(&self, timestamp: Option<Timestamp>) -> Option<Instant> {
        self.origin.checked_add(Duration::from_millis(timestamp?.as_millis()))
    }

    /// Ready at `due`, or earlier.
    pub(crate) fn poll_until(&mut self, cx: &mut Context<'_>, due: Option<Instant>) -> Poll<()> {
        let Some(due) = due else { return Poll::Pending };
        // Traffic keeps putting the deadline off, and an early tick is cheaper than a reset each time.
        if due < self.timer.deadline() || self.timer.is_elapsed() {
            self.timer.as_mut().reset(due);
        }
        self.timer.as_mut().poll(cx)
    }
}
