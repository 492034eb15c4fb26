//! The one task of a client: it dials, moves bytes and time, and dials again.

use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use stomp_proto::{Cause, CloseReason};
use tokio::task::{coop, yield_now};
use tokio::time::{Instant, sleep, timeout};

use super::deadlines::earliest;
use super::shutdown::Shutdown;
use super::{Dialer, Phase, Shared, remember};
use crate::io::{Clock, HANG_UP_TIME, Io};
use crate::transport::tls_advice;
use crate::{Disposition, Error, ErrorKind, Status, Transport};

type AnyIo = Io<Box<dyn Transport>>;

pub(crate) struct Plan {
    /// Which of the dialer's targets to take in turn.
    pub(crate) targets: Range<usize>,
    /// Whether the client stops if none can be reached in the first round.
    pub(crate) must_connect: bool,
}

pub(crate) fn run(shared: Arc<Shared>, dialer: Arc<Dialer>, plan: Plan) -> impl Future<Output = ()> + Send {
    // Made out here, so that it also answers the callers if the task is never polled.
    let owner = Owner(shared);
    async move {
        let task =
            Task { shared: &owner.0, clock: Clock::new(), address: String::new(), shutdown: Shutdown::default() };
        let (result, is_asked_for) = task.run(&dialer, plan).await;
        owner.stop(result, is_asked_for);
    }
}

/// Stops the client however the task ends.
struct Owner(Arc<Shared>);

impl Owner {
    fn stop(&self, result: Result<(), Error>, is_asked_for: bool) {
        let mut state = self.0.lock();
        if state.ending().is_none() {
            let failure = result.clone().err().filter(|_| !is_asked_for);
            state.stop(result, failure.as_ref());
            drop(state);
            self.0.status.send_replace(Status::Closed);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.stop(
            Err(Error::new(ErrorKind::Connect, "the client's runtime has stopped, or a hook has panicked")),
            false,
        );
    }
}

struct Task<'a> {
    shared: &'a Shared,
    clock: Clock,
    address: String,
    shutdown: Shutdown,
}

/// What a step found.
enum Step {
    Continue { should_yield: bool },
    Closed(CloseReason),
}

impl Task<'_> {
    /// Returns how the client has ended, and whether the application asked for that.
    async fn run(mut self, dialer: &Dialer, Plan { targets, must_connect }: Plan) -> (Result<(), Error>, bool) {
        let (mut delay, mut first_round) = (Duration::ZERO, Vec::new());
        let (mut sessions, mut failures) = (0, 0);
        for index in targets.clone().cycle() {
            self.shared.lock().target = index;
            self.address = dialer.targets[index].to_string();
            let (reason, failure) = self.attempt(dialer, index, delay).await;
            let mut state = self.shared.lock();
            if let Some(result) = self.shutdown.result(&state, &reason, &failure) {
                return (result, true);
            }
            if must_connect && state.sessions == 0 {
                first_round.push(failure);
                match dialer.new_connection() {
                    // A new one, so that the first round does not count as reconnects.
                    Ok(connection) if first_round.len() < targets.len() => state.connection = connection,
                    _ => break,
                }
                continue;
            }
            let has_retried = state.outage.is_some();
            failures = if mem::replace(&mut sessions, state.sessions) == sessions { failures + 1 } else { 0 };
            let may_retry = !state.settings.is_sibling && !dialer.is_out_of_attempts(failures, sessions > 0);
            let Some(next_delay) = may_retry.then(|| state.connection.reconnect()).flatten() else {
                let text = format_args!("{}{failure}", if has_retried { "gave up reconnecting: " } else { "" });
                return (Err(Error::with_frame(ErrorKind::Connect, text, failure.frame())), false);
            };
            (delay, state.outage) = (next_delay, Some(failure.clone()));
            drop(state);
            tracing::warn!(?delay, "{failure}; reconnecting");
            self.shared.status.send_replace(Status::Reconnecting(failure));
        }
        (Err(Error::of_all(first_round)), false)
    }

    /// Dials after the delay, and runs the session to its end. The error describes that end.
    async fn attempt(&mut self, dialer: &Dialer, index: usize, delay: Duration) -> (CloseReason, Error) {
        let shared = self.shared;
        let mut dial = pin!(async {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            dialer.dial(index, shared).await
        });
        let (mut io, mut dial_error) = (None::<AnyIo>, None);
        let reason = loop {
            match self.step(io.as_ref()) {
                Step::Closed(reason) => break reason,
                Step::Continue { should_yield: true } => yield_now().await,
                Step::Continue { should_yield: false } => coop::consume_budget().await,
            }
            let mut has_waited = false;
            poll_fn(|cx| {
                let has_moved = match &mut io {
                    _ if mem::replace(&mut has_waited, true) => true,
                    // The write is made outside the lock, as it is what takes longest.
                    Some(io) => io.write(cx, || shared.lock().connection.poll_transmit()) | read(io, cx, shared),
                    None if dial_error.is_some() => false,
                    None => dial
                        .as_mut()
                        .poll(cx)
                        .map(|stream| match stream {
                            Ok((stream, address)) => (io, self.address) = (Some(Io::new(stream)), address),
                            Err(error) => {
                                dial_error = Some(error);
                                shared.lock().connection.receive_eof();
                            }
                        })
                        .is_ready(),
                };
                if has_moved { Poll::Ready(()) } else { self.poll_wakeup(cx) }
            })
            .await;
        };
        if let Some(io) = io.as_mut().filter(|_| reason.is_graceful()) {
            _ = timeout(HANG_UP_TIME, io.finish()).await;
        }
        let failure = dial_error.unwrap_or_else(|| self.describe(&reason, io.and_then(|io| io.error)));
        (reason, failure)
    }

    /// Does all that needs no transport.
    fn step(&mut self, io: Option<&AnyIo>) -> Step {
        let (now, mut state) = (Instant::now(), self.shared.lock());
        // A waker left here would let the first caller cut the yield short.
        (state.needs_poll, state.task_waker, state.last_step) = (false, None, now);
        state.connection.tick(self.clock.timestamp(now));
        state.end_overflow(now);
        state.transport_error = io.and_then(|io| io.error.as_ref()).map(ToString::to_string);
        let findings = state.dispatch(now, io.is_none_or(|io| io.has_ended));
        state.answer_subscribers(now);
        state.expire_calls(now);
        state.write_waiting(now);
        if findings.closed.is_none() {
            self.shutdown.go_on(&mut state, now);
        }
        // tokio runs a woken task next, so without a yield each caller's frame would get a write of its own.
        let is_crowded = state.calls.table.len() > 1 && state.connection.queued_output() > 0;
        let should_yield = is_crowded || state.to_wake.len() > 1;
        let is_sibling = state.settings.is_sibling;
        drop(state);

        if findings.has_connected {
            if !is_sibling {
                tracing::info!(address = self.address, "connected");
            }
            self.shared.status.send_replace(Status::Connected { address: self.address.clone() });
        }
        for unreadable in &findings.unreadable {
            let hook = self.shared.lock().hook_for(unreadable);
            let disposition = hook.map_or(Disposition::Leave, |hook| hook(unreadable));
            self.shared.lock().dispose(unreadable, disposition);
        }
        findings.closed.map_or(Step::Continue { should_yield }, Step::Closed)
    }

    /// Ready when a caller has done something or a deadline comes.
    fn poll_wakeup(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.shared.lock();
        if state.needs_poll {
            return Poll::Ready(());
        }
        remember(&mut state.task_waker, cx.waker());
        let tick = match state.is_paused() {
            true => earliest([self.clock.instant(state.connection.next_tick()), state.end_of_grace()]),
            false => self.clock.instant(state.connection.next_deadline()),
        };
        let stop = if let Phase::Stopping(deadline) = state.phase { deadline } else { None };
        let calls = &state.calls;
        let due = earliest([tick, stop, calls.next_sweep, calls.no_repeat_until, calls.subscribing.next_search]);
        drop(state);
        self.clock.poll_until(cx, due)
    }

    fn describe(&self, reason: &CloseReason, io_error: Option<std::io::Error>) -> Error {
        let kind = if let Cause::Refused(_) = reason.cause() { ErrorKind::Refused } else { ErrorKind::Connect };
        let size_words = self.shared.lock().oversized.take().map(|(_, words)| words).unwrap_or_default();
        let context = format_args!("{}: {reason}{size_words}", self.address);
        match (reason.cause().error_frame(), io_error) {
            (None, Some(cause)) => match tls_advice(&cause) {
                // The core sees only an early end, and would blame the address.
                Some(advice) => Error::with_cause(kind, format_args!("{}: {advice}", self.address), cause),
                None => Error::with_cause(kind, context, cause),
            },
            (frame, _) => Error::with_frame(kind, context, frame),
        }
    }
}

/// Reads once, and says whether that gave bytes or EOF.
fn read(io: &mut AnyIo, cx: &mut Context<'_>, shared: &Shared) -> bool {
    let mut state = shared.lock();
    let has_read = io.read(cx, &mut state.connection);
    // A task that has used up its budget is given no input either.
    if !has_read && coop::has_budget_remaining() {
        state.note_no_input();
    }
    has_read
}
