//! Runs the host's handlers for one session, one at a time.
//!
//! Each has a task of its own, so that the connection's heart-beats and deliveries go on, and a cut does not
//! leave a handler half done.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::state::Presence;
use super::{BoxError, Call, Session};
use crate::destination::name_in;
use crate::{Audience, Job, Work};

pub(super) type Handler<T> = Box<dyn Fn(T) -> Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>> + Send + Sync>;

/// In characters.
const MAX_LOGGED_NAME: usize = 100;

/// What the client may be told.
type Outcome = Result<(), String>;

pub(super) struct Handlers {
    session: Session,
    runtime: Handle,
    running: Option<JoinHandle<Outcome>>,
    /// Makes a shutdown wait for the last of them.
    presence: Option<Presence>,
    owes_disconnect: bool,
}

impl Handlers {
    pub(super) fn new(session: Session) -> Self {
        let presence = Some(Presence::new(session.broker().shared.clone()));
        Self { session, runtime: Handle::current(), running: None, presence, owes_disconnect: false }
    }

    /// Runs `on_connect`, and arranges for `on_disconnect`.
    pub(super) fn announce(&mut self) {
        self.owes_disconnect = true;
        if self.session.broker().shared.settings.on_connect.is_some() {
            let session = self.session.clone();
            self.running = Some(self.runtime.spawn(async move {
                let handler = session.broker().shared.settings.on_connect.as_ref().expect("it was there just now");
                run_logged(handler, session.clone(), &session, "on_connect").await
            }));
        }
    }

    pub(super) fn start(&mut self, job: Job) {
        self.running = Some(self.runtime.spawn(carry_out(job, self.session.clone())));
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// The outcome of the one that was running, once it has ended.
    pub(super) fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Outcome> {
        let Some(running) = &mut self.running else { return Poll::Pending };
        let outcome = ready!(Pin::new(running).poll(cx));
        self.running = None;
        Poll::Ready(outcome.unwrap_or_else(|_| Err("the broker is shutting down".into())))
    }
}

/// This is the one way to `on_disconnect`, so it runs once, also after a cut or a panic.
impl Drop for Handlers {
    fn drop(&mut self) {
        let (session, running, presence) = (self.session.clone(), self.running.take(), self.presence.take());
        let owes_disconnect = self.owes_disconnect;
        self.runtime.spawn(async move {
            if let Some(running) = running {
                _ = running.await;
            }
            if let Some(handler) = session.broker().shared.settings.on_disconnect.as_ref().filter(|_| owes_disconnect) {
                _ = run_logged(handler, session.clone(), &session, "on_disconnect").await;
            }
            drop(presence);
        });
    }
}

async fn carry_out(job: Job, session: Session) -> Outcome {
    let (shared, mut name) = (&session.broker().shared, name_in(&job.frame).into_owned());
    if let Some((end, _)) = name.char_indices().nth(MAX_LOGGED_NAME) {
        name.truncate(end);
    }
    match &job.work {
        Work::Send(found) | Work::Subscribe(found, _) => {
            let handler = &shared.settings.routes[found.route];
            run_logged(handler, Call { session: session.clone(), job }, &session, &name).await
        }
        Work::UnknownRoute => {
            tracing::warn!(user = session.user(), destination = name, command = %job.frame.command(), "unknown route");
            Err(format!("there is no route or destination '{name}'"))
        }
        Work::Relay => {
            let relay = shared.settings.relay.as_ref().expect("the rules are relayed only if there is a relay");
            // Boxed, since it would make the task of every job several times as large.
            Box::pin(relay.send(&Audience::Subscribers, &job.frame)).await.map(drop).map_err(|error| {
                tracing::warn!(user = session.user(), destination = name, %error, "cannot relay a client's message");
                // The error names the broker behind, which is no business of a browser's.
                let doubt = if error.may_have_arrived() { "may not have been" } else { "was not" };
                format!("the message to {name} {doubt} sent, since the relay to the other instances has failed")
            })
        }
    }
}

/// The cause of a failure is only logged, since a handler's error may hold anything.
async fn run_logged<T>(handler: &Handler<T>, argument: T, session: &Session, name: &str) -> Outcome {
    let limit = session.broker().shared.settings.handler_timeout;
    let mut running = pin!(async { handler(argument).await });
    let caught = poll_fn(|cx| {
        catch_unwind(AssertUnwindSafe(|| running.as_mut().poll(cx))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Poll::Ready(Err(format!("it panicked: {}", text.unwrap_or("without a message")).into()))
        })
    });
    let outcome = timeout(limit, caught)
        .await
        .unwrap_or_else(|_| Err(format!("it took over {limit:?}; see handler_timeout").into()));
    outcome.map_err(|error| {
        tracing::error!(user = session.user(), handler = name, error = ?error.to_string(), "a handler has failed");
        format!("the handler of {name} has failed")
    })
}
