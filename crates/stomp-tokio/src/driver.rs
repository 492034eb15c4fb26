use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use stomp_proto::{Connection, Role, State};
use tokio::io::{self, AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};

use crate::io::{Clock, HANG_UP_TIME, Io};

/// After a failed write, how long the input may pause before it counts as ended.
const LAST_INPUT_TIME: Duration = Duration::from_millis(100);

/// Runs either end of a connection on any stream, in the caller's own task. Every method is safe to cancel.
///
/// Use it for a server, or for a client that wants the core's events. It does not dial or reconnect.
///
/// ```no_run
/// use stomp_proto::{AckMode, Connection, client};
///
/// async fn print_jobs() -> Result<(), Box<dyn std::error::Error>> {
///     let socket = tokio::net::TcpStream::connect("localhost:61613").await?;
///     stomp_tokio::configure_socket(&socket)?;
///     let connection = Connection::client(client::Config::new().credentials("guest", "guest"))?;
///     let mut driver = stomp_tokio::Driver::new(connection, socket);
///     driver.connection.subscribe("/queue/jobs", AckMode::ClientIndividual)?;
///     while let Some(event) = driver.next().await {
///         match event {
///             client::Event::Message(message) => {
///                 println!("{}", String::from_utf8_lossy(message.body()));
///                 driver.connection.ack(&message)?;
///             }
///             client::Event::Closed(reason) => println!("{reason}"),
///             _ => {}
///         }
///     }
///     Ok(())
/// }
/// ```
pub struct Driver<R: Role, S> {
    /// Give commands here. They are written together once the events run out.
    pub connection: Connection<R>,
    io: Io<S>,
    clock: Clock,
    hang_up_by: Option<Instant>,
    /// Set after a failed write, while nothing arrives.
    stop_reading_at: Option<Instant>,
}

impl<R: Role, S: AsyncRead + AsyncWrite + Unpin> Driver<R, S> {
    /// Nothing moves until [`next`](Self::next) or [`turn`](Self::turn) is awaited.
    pub fn new(connection: Connection<R>, stream: S) -> Self {
        Self { connection, io: Io::new(stream), clock: Clock::new(), hang_up_by: None, stop_reading_at: None }
    }

    /// Swaps in the stream for the next attempt, after `Connection::reconnect`.
    pub fn attach(&mut self, stream: S) {
        (self.io, self.hang_up_by, self.stop_reading_at) = (Io::new(stream), None, None);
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
        let deadline = *self.hang_up_by.get_or_insert_with(|| Instant::now() + HANG_UP_TIME);
        let hang_up = async {
            self.io.finish().await?;
            // Closing on unread input resets the connection, which can destroy our last frame.
            io::copy(&mut self.io.stream, &mut io::sink()).await
        };
        _ = timeout_at(deadline, hang_up).await;
        None
    }

    /// Waits until bytes move or a deadline comes. To wait for room to send, alternate it with `poll_event`.
    pub async fn turn(&mut self) {
        poll_fn(|cx| self.poll_turn(cx)).await;
    }

    /// [`turn`](Self::turn), for a future that is written by hand.
    pub fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_moves(cx, true)
    }

    /// [`poll_turn`](Self::poll_turn) for a caller that has nothing to do once its output has left. A write ends the
    /// wait only if it fails or leaves some output behind.
    pub fn poll_news(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_moves(cx, false)
    }

    /// Only reads, once. It is ready if bytes or EOF have come.
    pub fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.io.read_or_end(cx, &mut self.connection, false) {
            return Poll::Pending;
        }
        self.stop_reading_at = None;
        self.connection.tick(self.clock.timestamp(Instant::now()));
        Poll::Ready(())
    }

    fn poll_moves(&mut self, cx: &mut Context<'_>, reports_every_write: bool) -> Poll<()> {
        let Self { connection, io, clock, stop_reading_at, .. } = self;
        let has_written = io.write(cx, || connection.poll_transmit());
        // A peer that has gone may have left whole frames in the transport, also behind a pause.
        let is_closing = !matches!(connection.state(), State::Deciding | State::Open);
        let ends_if_idle =
            io.has_write_failed && (is_closing || stop_reading_at.is_some_and(|at| at <= Instant::now()));
        // It always reads too: writing without reading deadlocks with real brokers.
        let has_read = io.read_or_end(cx, connection, ends_if_idle);
        let is_waiting = io.has_write_failed && !io.has_ended && !has_read && connection.wants_read();
        *stop_reading_at = is_waiting.then(|| stop_reading_at.unwrap_or_else(|| Instant::now() + LAST_INPUT_TIME));
        let is_write_news = has_written && (reports_every_write || !io.is_flushed() || connection.is_finished());
        if !is_write_news && !has_read {
            let due = clock.instant(connection.next_deadline());
            ready!(clock.poll_until(cx, due.into_iter().chain(*stop_reading_at).min()));
        }
        connection.tick(clock.timestamp(Instant::now()));
        Poll::Ready(())
    }

    /// Why the transport failed, if it did. The connection itself learns only that it has ended.
    pub fn take_io_error(&mut self) -> Option<io::Error> {
        self.io.error.take()
    }
}

impl<R: Role, S> fmt::Debug for Driver<R, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("connection", &self.connection).finish_non_exhaustive()
    }
}
