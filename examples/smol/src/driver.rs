use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use smol::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use smol::{Timer, future::FutureExt};
use stomp_proto::bytes::{Buf, Bytes};
use stomp_proto::{Connection, Role};

/// Runs either end of a connection on any stream. `next` is safe to cancel.
pub struct Driver<R: Role, S> {
    /// Give commands here. They are written together once the events run out.
    pub connection: Connection<R>,
    stream: S,
    /// `AsyncRead` wants initialised memory, and one copy costs less than zeroing before each try.
    incoming: Box<[u8]>,
    /// Empty once written, `None` once flushed.
    outgoing: Option<Bytes>,
    origin: Instant,
    timer: Timer,
    timer_due: Option<Instant>,
    hang_up_by: Option<Instant>,
}

impl<R: Role, S: AsyncRead + AsyncWrite + Unpin> Driver<R, S> {
    pub fn new(connection: Connection<R>, stream: S) -> Self {
        let (incoming, origin, timer) = (vec![0; 32 << 10].into(), Instant::now(), Timer::never());
        Self { connection, stream, incoming, outgoing: None, origin, timer, timer_due: None, hang_up_by: None }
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
        async { _ = self.hang_up().await }.or(async { _ = Timer::at(deadline).await }).await;
        None
    }

    async fn turn(&mut self) {
        // `|`, so that both always run: writing without reading deadlocks with real brokers.
        poll_fn(|cx| if self.read(cx) | self.write(cx) { Poll::Ready(()) } else { self.poll_deadline(cx) }).await;
        self.connection.tick(self.origin.elapsed().into());
    }

    fn read(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.connection.wants_read() {
            return false;
        }
        match Pin::new(&mut self.stream).poll_read(cx, &mut self.incoming) {
            Poll::Pending => return false,
            Poll::Ready(Ok(0) | Err(_)) => self.connection.receive_eof(),
            Poll::Ready(Ok(count)) => self.connection.receive_bytes(&self.incoming[..count]),
        }
        true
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
        if self.timer_due.is_none_or(|set| due < set) {
            self.timer.set_at(*self.timer_due.insert(due));
        }
        self.timer.poll(cx).map(|_| self.timer_due = None)
    }

    async fn hang_up(&mut self) -> io::Result<u64> {
        while let Some(outgoing) = self.outgoing.as_mut().filter(|outgoing| !outgoing.is_empty()) {
            match self.stream.write(outgoing).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => outgoing.advance(count),
            }
        }
        self.stream.close().await?;
        // Closing on unread input resets the connection, which can destroy our last frame.
        io::copy(&mut self.stream, io::sink()).await
    }
}
