//! What runs behind a client's handles.
//!
//! One lock guards the connection and the tables of its calls and subscriptions. Callers write their frames straight into the connection, and
//! one task moves its bytes, hands out its events and watches every deadline. A future therefore holds nothing but a
//! key into these tables, which makes it safe to cancel and lets it run on any executor.

mod actions;
mod calls;
mod deadlines;
mod dialer;
mod inboxes;
mod outcomes;
mod pause;
mod replies;
mod shutdown;
mod subscribing;
mod task;

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, mem};

use stomp_proto::client::{self, Broker, Connected, EndReason, Event, Pacing};
use stomp_proto::{Client, CloseReason, Connection};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::{Error, ErrorKind, Status};
pub(crate) use actions::{Action, Answer, Headers, Outgoing, Until, options_with};
pub(crate) use dialer::{BoxFuture, Dialer, Target};
pub(crate) use inboxes::{Inbox, UnreadableHook};
pub(crate) use task::{Plan, run};

/// The client's own settings, beside those of the core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) timeout: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) max_unconfirmed: Option<usize>,
    pub(crate) has_websocket: bool,
    /// It is a further connection of another client, which reports what goes wrong on it.
    pub(crate) is_sibling: bool,
}

pub(crate) struct Shared {
    state: Mutex<State>,
    pub(crate) status: watch::Sender<Status>,
}

pub(crate) struct State {
    pub(crate) connection: Connection<Client>,
    pub(crate) calls: calls::Calls,
    inboxes: inboxes::Inboxes,
    pause: pause::Pause,
    progress: deadlines::Progress,
    replies: Option<replies::Replies>,
    pub(crate) settings: Settings,
    phase: Phase,
    /// How many attempts have ended. It tells which one a message came in.
    pub(crate) attempt: u64,
    /// Which of the dialer's targets the latest attempt went to.
    pub(crate) target: usize,
    pub(crate) sessions: u64,
    pub(crate) session: Option<Connected>,
    pub(crate) counts: Counts,
    /// The broker's usual limit and its setting, and the latest unconfirmed send above it with the words for that.
    frame_limit: Option<(u64, &'static str)>,
    oversized: Option<(u64, String)>,
    /// A loss that the next `flush` has to report.
    unflushed: Option<Error>,
    /// Why there is no session, while there is none.
    outage: Option<Error>,
    /// What the transport has said about its end, while the events of that close are handed out.
    transport_error: Option<String>,
    /// Whether a caller has done something that the task has not seen.
    needs_poll: bool,
    last_step: Instant,
    task_waker: Option<Waker>,
    /// Woken once the lock is free, so that they do not run into it.
    to_wake: Vec<Waker>,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) messages: u64,
    pub(crate) acks: u64,
    pub(crate) failures: u64,
    pub(crate) dead_letters: u64,
}

enum Phase {
    Running,
    /// Open calls may finish until the deadline, and new ones are refused.
    Stopping(Option<Instant>),
    /// With what `shutdown` returns.
    Stopped(Result<(), Error>),
}

/// What a round of events leaves for the task to do outside the lock.
#[derive(Default)]
struct Findings {
    has_connected: bool,
    unreadable: Vec<client::Unreadable>,
    closed: Option<CloseReason>,
}

impl Shared {
    pub(crate) fn new(connection: Connection<Client>, settings: Settings) -> Self {
        let state = State {
            connection,
            calls: calls::Calls::default(),
            inboxes: inboxes::Inboxes::default(),
            pause: pause::Pause::default(),
            progress: deadlines::Progress::default(),
            replies: None,
            settings,
            phase: Phase::Running,
            attempt: 0,
            target: 0,
            sessions: 0,
            session: None,
            counts: Counts::default(),
            frame_limit: None,
            oversized: None,
            unflushed: None,
            outage: None,
            transport_error: None,
            needs_poll: false,
            last_step: Instant::now(),
            task_waker: None,
            to_wake: Vec::new(),
        };
        Self { state: Mutex::new(state), status: watch::Sender::new(Status::Connecting) }
    }

    pub(crate) fn lock(&self) -> Guard<'_> {
        // After a panic in a hook the task stops the client, and callers must still get that answer.
        Guard(Some(self.state.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl State {
    /// Has the task look at the connection, since there may be output or a new deadline.
    pub(crate) fn notify_task(&mut self) {
        self.needs_poll = true;
    }

    /// Whether the caller should yield. One that blocks between calls which never wait would otherwise keep the task,
    /// and with it the acks and the heart-beats, from running for as long as it has prefetched messages.
    pub(crate) fn is_task_behind(&self, now: Instant) -> bool {
        now.duration_since(self.last_step) > Duration::from_millis(5)
    }

    pub(crate) fn begin_shutdown(&mut self) {
        if let Phase::Running = self.phase {
            self.phase = Phase::Stopping(Instant::now().checked_add(self.settings.shutdown_timeout));
            self.notify_task();
        }
    }

    /// How the client has ended, if it has.
    pub(crate) fn ending(&self) -> Option<Result<(), Error>> {
        if let Phase::Stopped(result) = &self.phase { Some(result.clone()) } else { None }
    }

    pub(crate) fn check_running(&self) -> Result<(), Error> {
        match &self.phase {
            Phase::Running => Ok(()),
            Phase::Stopped(Err(error)) => Err(not_sent(format_args!("the client has stopped: {error}"))),
            _ => Err(not_sent("the client was shut down")),
        }
    }

    fn pacing(&self) -> &'static Pacing {
        self.connection.broker().unwrap_or(Broker::Plain).pacing()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.connection.state() == stomp_proto::State::Open
    }

    /// Where the output that is queued ends, counted in bytes sent.
    fn output_end(&self) -> u64 {
        self.connection.stats().bytes_sent + self.connection.queued_output()
    }

    /// Hands out the connection's events, until they run out or a subscription is too full to take more.
    fn dispatch(&mut self, now: Instant, is_input_over: bool) -> Findings {
        let mut findings = Findings::default();
        // What is left after the end of the input is bounded, and the close must not wait for a reader.
        while (is_input_over || !self.is_paused())
            && let Some(event) = self.connection.poll_event()
        {
            match event {
                Event::Message(message) => match message.subscription() {
                    Some(id) if !self.is_reply_subscription(id) => self.deliver(id, message, now),
                    _ => self.on_reply(message),
                },
                Event::MessageHead(head) => {
                    let error = Error::invalid("a stream has only whole messages: turn off `bodies_in_pieces_above`");
                    head.subscription().into_iter().for_each(|id| self.end_inbox(id, &error));
                }
                Event::Receipt { tag, outcome } => self.on_outcome(tag, outcome, now),
                Event::Unreadable(unreadable) => findings.unreadable.push(unreadable),
                Event::SubscriptionEnded { subscription, reason } => {
                    let kind = match reason {
                        EndReason::Unsupported(_) => ErrorKind::Unsupported,
                        EndReason::Removed => ErrorKind::Ended,
                        _ => ErrorKind::Refused,
                    };
                    let error = Error::with_frame(kind, &reason, reason.error_frame());
                    if self.is_reply_subscription(subscription) {
                        self.close_replies(format_args!("no reply can come, for lack of a subscription: {error}"));
                    } else {
                        self.end_inbox(subscription, &error);
                    }
                }
                Event::Connected(session) => {
                    (self.frame_limit, self.session) = (session.frame_limit(), Some(session.compact()));
                    (self.outage, findings.has_connected) = (None, true);
                    self.sessions += 1;
                    self.progress.start_at(self.output_end());
                }
                Event::Error(error) if !self.settings.is_sibling => {
                    tracing::warn!("the broker reports: {}", error.summary())
                }
                Event::Closed(reason) => {
                    self.attempt += 1;
                    self.close_replies("the connection ended before the reply came");
                    let had_session = self.session.take().is_some();
                    self.on_closed(had_session);
                    self.blame_close_on_pause(now);
                    findings.closed = Some(reason);
                    break;
                }
                _ => {}
            }
        }
        findings
    }

    /// Answers every open call and ends every stream. `failure` is why, unless the application has asked for this.
    fn stop(&mut self, result: Result<(), Error>, failure: Option<&Error>) {
        match failure {
            Some(failure) => self.give_up_calls(failure),
            None => self.give_up_calls(&"the client was shut down"),
        }
        self.end_inboxes(failure);
        self.session = None;
        self.connection.disconnect();
        self.connection.close();
        self.phase = Phase::Stopped(result);
    }
}

pub(crate) fn not_sent(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::NotSent, format_args!("not sent: {why}"))
}

/// Keeps the waker of the latest poll.
fn remember(slot: &mut Option<Waker>, waker: &Waker) {
    match slot {
        Some(old) => old.clone_from(waker),
        None => *slot = Some(waker.clone()),
    }
}

/// The lock, which wakes the waiting callers as it is released.
pub(crate) struct Guard<'a>(Option<MutexGuard<'a, State>>);

impl Deref for Guard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.0.as_ref().expect("it is held until the drop")
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("it is held until the drop")
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let task = if self.needs_poll { self.task_waker.take() } else { None };
        if task.is_some() || !self.to_wake.is_empty() {
            let callers = mem::take(&mut self.to_wake);
            self.0 = None;
            callers.into_iter().chain(task).for_each(Waker::wake);
        }
    }
}
