use std::{future::poll_fn, pin::Pin, task::Context, task::Poll, time::Duration};

use stomp_proto::{Connection, Role, bytes::Buf, bytes::BufMut, bytes::Bytes};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep, timeout_at};
use tokio_util::io::poll_read_buf;

/// Runs either end of a connection on any stream. Every method is safe to cancel.
pub struct Driver<R: Role, S> {
    /// Give commands here. They are written together once the events run out.
    pub connection: Connection<R>,
    stream: S,
    outgoing: Option<Bytes>, // Empty once written, `None` once flushed.
    origin: Instant,
    timer: Pin<Box<Sleep>>,
    hang_up_by: Option<Instant>,
}

impl<R: Role, S: AsyncRead + AsyncWrite + Unpin> Driver<R, S> {
    pub fn new(connection: Connection<R>, stream: S) -> Self {
        let timer = Box::pin(sleep(Duration::ZERO));
        Self { connection, stream, outgoing: None, origin: Instant::now(), timer, hang_up_by: None }
    }

    /// Swaps in the stream for the next attempt, after `Connection::reconnect`.
    pub fn attach(&mut self, stream: S) {
        (self.stream, self.outgoing, self.hang_up_by) = (stream, None, None);
    }

    /// The next event, or `None` at the end. Heart-beats need this to be awaited: do slow work elsewhere.
    pub async fn next(&mut self) -> Option<R::Event> {
        loop {
            match self.connection.poll_event() {
                None if self.connection.is_finished() => break,
                None => self.turn().await,
                event => return event,
            }
        }
        let deadline = *self.hang_up_by.get_or_insert_with(|| Instant::now() + Duration::from_secs(1));
        let hang_up = async {
            self.stream.write_all_buf(self.outgoing.get_or_insert_default()).await?;
            self.stream.shutdown().await?;
            // Closing on unread input resets the connection, which can destroy our last frame.
            io::copy(&mut self.stream, &mut io::sink()).await
        };
        _ = timeout_at(deadline, hang_up).await;
        None
    }

    /// Waits until bytes move or a deadline comes. To wait for room to send, alternate it with `poll_event`.
    pub async fn turn(&mut self) {
        // `|`, so that both always run: writing without reading deadlocks with real brokers.
        poll_fn(|cx| if self.read(cx) | self.write(cx) { Poll::Ready(()) } else { self.poll_deadline(cx) }).await;
        self.connection.tick(self.origin.elapsed().into());
    }

    fn read(&mut self, cx: &mut Context<'_>) -> bool {
        let connection = &mut self.connection;
        let read = |mut buffer: &mut dyn BufMut| poll_read_buf(Pin::new(&mut self.stream), cx, &mut buffer);
        let count = if connection.wants_read() { connection.receive_with(32 << 10, read) } else { Poll::Pending };
        if let Poll::Ready(Ok(0) | Err(_)) = count {
            connection.receive_eof();
        }
        count.is_ready()
    }

    fn write(&mut self, cx: &mut Context<'_>) -> bool {
        let mut has_moved = false;
        loop {
            if self.outgoing.as_ref().is_none_or(Bytes::is_empty) {
                self.outgoing = self.connection.poll_transmit().or(self.outgoing.take());
            }
            let (Some(outgoing), stream) = (&mut self.outgoing, Pin::new(&mut self.stream)) else { return has_moved };
            let is_flush = outgoing.is_empty();
            match if is_flush { stream.poll_flush(cx).map_ok(|()| 0) } else { stream.poll_write(cx, outgoing) } {
                Poll::Pending => return has_moved,
                Poll::Ready(Ok(_)) if is_flush => self.outgoing = None,
                Poll::Ready(Ok(count @ 1..)) => outgoing.advance(count),
                Poll::Ready(_) => break,
            }
            has_moved = true;
        }
        self.outgoing = None;
        self.connection.receive_eof();
        true
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(due) = self.connection.next_deadline() else { return Poll::Pending };
        let due = self.origin + Duration::from_millis(due.as_millis());
        // Traffic keeps putting the deadline off, and an early tick is cheaper than a reset each time.
        if due < self.timer.deadline() || self.timer.is_elapsed() {
            self.timer.as_mut().reset(due);
        }
        self.timer.as_mut().poll(cx)
    }
}
