//! One connection's task.

mod arrivals;

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use stomp_proto::server::{Connect, Event};
use stomp_proto::{Connection, Limits, Server, State, Timestamp};
use stomp_tokio::Driver;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::yield_now;
use tokio::time::{Sleep, sleep_until};

use super::gate::Gate;
use super::handlers::Handlers;
use super::hooks::{Attachment, HttpRequest, Login};
use super::lease::Lease;
use super::relay::RELAY_IS_DOWN;
use super::state::{Seat, Shared, unlock_and_wake};
use super::{Broker, Session};
use crate::User;

/// In frames, with a KiB counting as one. tokio makes a task yield only after 128 reads and writes,
/// and each can hold thousands of frames.
const WORK_PER_POLL: u64 = 1024;

/// How a connection came in.
pub(super) enum Entrance {
    Host,
    Stream,
    WebSocket(Option<HttpRequest>),
}

/// The client gets its seat at once, so that it can be cut before the future is first polled.
pub(super) fn run<S>(shared: Arc<Shared>, stream: S, entrance: Entrance) -> impl Future<Output = ()>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let is_host = matches!(entrance, Entrance::Host);
    let mut config = shared.settings.config.clone().discards_as_acks(true);
    config = config.one_frame_per_buffer(matches!(entrance, Entrance::WebSocket(_)));
    if is_host {
        // The connection would close on a frame that is too large, so the size is checked later.
        config = config.limits(Limits { max_head: usize::MAX, max_body: usize::MAX });
    }
    let seat = Seat::new(shared, is_host);
    let mut visit = Visit {
        seat,
        handlers: None,
        entrance,
        user: User::Anonymous,
        attachment: Attachment::default(),
        login: None,
        alarm: None,
        is_gate_shut: Arc::default(),
        has_input_left: false,
        may_have_sent: false,
    };
    // Each idle connection pays for the size of this future, so what is needed only at the start or the end is boxed.
    let parts = Box::new((config, Gate::new(stream, visit.is_gate_shut.clone())));
    async move {
        let mut driver = {
            let (config, gate) = *{ parts };
            Driver::new(Connection::server(config), gate)
        };
        if visit.drive(&mut driver).await == Step::Cut {
            return;
        }
        Box::pin(driver.next()).await;
        // The transport is closed here.
        let mut connection = Box::new({ driver }.connection);
        // The frames that the client had sent whole still reach their handlers.
        poll_fn(|cx| {
            let is_done = !visit.is_busy() || visit.step(cx, &mut connection) == Step::Cut || !visit.is_busy();
            if is_done { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

fn work_done(connection: &Connection<Server>) -> u64 {
    let stats = connection.stats();
    stats.frames_received + stats.frames_sent + (stats.bytes_received + stats.bytes_sent) / 1024
}

/// Who a client is, or `None` for a wrong login.
type Admission = Pin<Box<dyn Future<Output = Option<User>> + Send>>;

/// How a step leaves the connection.
#[derive(PartialEq)]
enum Step {
    /// The router has to hear when its output has left.
    Busy,
    AtRest,
    /// The last bytes are still to be written.
    Finished,
    Cut,
}

struct Visit {
    seat: Seat,
    /// Set once it is let in, if the broker has any. It is dropped after the seat, so `on_disconnect` finds it gone.
    handlers: Option<Handlers>,
    entrance: Entrance,
    user: User,
    attachment: Attachment,
    login: Option<Admission>,
    /// For the router's deadline.
    alarm: Option<Pin<Box<Sleep>>>,
    is_gate_shut: Arc<AtomicBool>,
    /// Whether the last step has left input unparsed. Only then can the gate be shut.
    has_input_left: bool,
    /// A guess at why it is woken, from why it was the last time.
    may_have_sent: bool,
}

impl Visit {
    /// Moves bytes until the connection is finished or cut.
    async fn drive(&mut self, driver: &mut Driver<Server, impl AsyncRead + AsyncWrite + Unpin>) -> Step {
        if let Some(observe) = self.seat.shared.settings.observer.clone() {
            let serial = self.seat.serial;
            driver.connection.observe_frames(move |direction, frame| observe(serial, direction, frame));
        }
        poll_fn(|cx| {
            let first = work_done(&driver.connection);
            if self.may_have_sent && !self.has_input_left && !self.is_busy() {
                // Otherwise a step would take the lock just to find that there is something to read.
                self.may_have_sent = driver.poll_input(cx).is_ready();
            }
            loop {
                match self.step(cx, &mut driver.connection) {
                    Step::Busy => ready!(driver.poll_turn(cx)),
                    Step::AtRest => ready!(driver.poll_news(cx)),
                    ending => return Poll::Ready(ending),
                }
                if work_done(&driver.connection) - first >= WORK_PER_POLL {
                    // Unlike a plain wake, this lets the runtime look at the other sockets first.
                    ready!(pin!(yield_now()).poll(cx));
                }
            }
        })
        .await
    }

    fn is_busy(&self) -> bool {
        self.handlers.as_ref().is_some_and(Handlers::is_running)
    }

    /// Does all that needs no I/O, and arranges to be woken when there is more.
    fn step(&mut self, cx: &mut Context<'_>, connection: &mut Connection<Server>) -> Step {
        let (shared, client) = (&*self.seat.shared, self.seat.client);
        let outcome = self.handlers.as_mut().map(|handlers| handlers.poll_outcome(cx));
        let (mut lease, now) = Lease::new(shared);
        // The router has to see a frame that came in parts before it is taken, since that may be a large one.
        let mut first = (!self.has_input_left && connection.unparsed_input() != 0)
            .then(|| self.parse(&mut lease, connection))
            .flatten();
        let state = lease.state();
        let task = state.task(client);
        if task.is_cut {
            return Step::Cut;
        }
        task.waker.clone_from(cx.waker());
        if let Some(Poll::Ready(outcome)) = outcome {
            state.router.finish_job(client, connection, outcome, now);
        }
        state.router.turn(client, connection, now);
        let (measured, mut connect, mut has_had_events) = (connection.memory(), None, false);
        while let Some(arrival) = first.take().or_else(|| self.next_arrival(&mut lease, connection)) {
            has_had_events = true;
            let router = &mut lease.state().router;
            match arrival.event {
                Event::Connect(request) => {
                    router.identify(client, &request);
                    connect = Some(request);
                }
                _ => router.handle_arrival(client, connection, arrival, now),
            }
        }
        let router = &mut lease.state().router;
        let is_gate_shut = !router.wants_read(client, connection);
        let (deadline, must_cut, job) = (router.deadline(client), router.must_cut(client), router.poll_job(client));
        let is_quiet = !has_had_events && connection.queued_output() == 0;
        let (batch, mut is_at_rest) = (router.take_batch(client), is_quiet && router.put_to_rest(client));
        drop(lease);
        self.may_have_sent |= has_had_events;

        if let Some(mut batch) = batch {
            batch.write(connection);
            if !batch.is_spent() {
                is_at_rest = false;
                let mut state = shared.lock();
                state.router.finish_batch(client, connection, &mut batch);
                unlock_and_wake(state);
            }
        }
        if mem::replace(&mut self.has_input_left, connection.unparsed_input() != 0) || self.has_input_left {
            self.is_gate_shut.store(is_gate_shut, Relaxed);
        }
        if let (Some(job), Some(handlers)) = (job, &mut self.handlers) {
            handlers.start(job);
            // The next step begins to wait for it. That comes after the other tasks, so their writes follow each other.
            cx.waker().wake_by_ref();
        }
        self.set_alarm(cx, deadline);
        if self.handlers.is_none() {
            self.check_login(cx, connection, connect);
            if self.is_busy() {
                cx.waker().wake_by_ref();
            }
        }
        match connection.is_finished() {
            true if must_cut => Step::Cut,
            true => Step::Finished,
            false if is_at_rest && connection.memory() == measured && connection.state() == State::Open => Step::AtRest,
            false => Step::Busy,
        }
    }

    fn set_alarm(&mut self, cx: &mut Context<'_>, deadline: Option<Timestamp>) {
        let origin = self.seat.shared.origin;
        let due = deadline.and_then(|deadline| origin.checked_add(Duration::from_millis(deadline.as_millis())));
        // Traffic keeps putting the deadline off, and an early turn is cheaper than a new alarm each time.
        self.alarm.take_if(|alarm| alarm.is_elapsed() || due.is_some_and(|due| due < alarm.deadline()));
        let Some(due) = due else { return };
        if self.alarm.get_or_insert_with(|| Box::pin(sleep_until(due))).as_mut().poll(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }

    /// Starts the check for a CONNECT that has just come, or goes on with the one under way.
    fn check_login(&mut self, cx: &mut Context<'_>, connection: &mut Connection<Server>, connect: Option<Connect>) {
        if let Some(connect) = connect {
            let http = match mem::replace(&mut self.entrance, Entrance::Stream) {
                Entrance::Host => return self.accept(connection, User::Host),
                Entrance::Stream => None,
                Entrance::WebSocket(http) => http,
            };
            let (settings, attachment) = (&self.seat.shared.settings, self.attachment.clone());
            let (check, relay) =
                (settings.login.as_ref().map(|hook| hook(Login { connect, attachment, http })), settings.relay.clone());
            self.login = Some(Box::pin(async move {
                let user = if let Some(check) = check { User::Named(check.await?) } else { User::Anonymous };
                if let Some(relay) = relay {
                    relay.await_up().await;
                }
                Some(user)
            }));
        }
        let Some(Poll::Ready(user)) = self.login.as_mut().map(|check| check.as_mut().poll(cx)) else { return };
        self.login = None;
        match user {
            Some(user) => self.accept(connection, user),
            // It fails only if the connection has closed meanwhile.
            None => _ = connection.reject("wrong login or passcode"),
        }
    }

    fn accept(&mut self, connection: &mut Connection<Server>, user: User) {
        let Seat { shared, client, serial, .. } = &self.seat;
        let (settings, is_host, mut state) = (&shared.settings, user == User::Host, shared.lock());
        // Under the lock, since the relay closes only the connections that were let in when it went down.
        if !is_host && settings.relay.as_ref().is_some_and(|relay| !relay.is_up()) {
            _ = connection.reject(RELAY_IS_DOWN);
            return;
        }
        state.router.accept(*client, connection, user.clone());
        state.task(*client).user = Some(user.clone());
        let is_announced = !is_host && connection.state() == State::Open;
        if is_announced && settings.on_connect.is_some() {
            state.router.begin_job(*client, connection);
        }
        drop(state);
        if settings.has_handlers() {
            let broker = Broker { shared: shared.clone() };
            let session = Session::new(broker, (*client, *serial), user.clone(), self.attachment.clone());
            let handlers = self.handlers.insert(Handlers::new(session));
            if is_announced {
                handlers.announce();
            }
        }
        self.user = user;
    }
}
