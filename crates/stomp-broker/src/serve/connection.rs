//! One connection's task.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, UNIX_EPOCH};

use stomp_proto::server::{Connect, Event};
use stomp_proto::{Connection, Limits, Server, Timestamp};
use stomp_tokio::Driver;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::yield_now;
use tokio::time::{Sleep, sleep_until};

use super::gate::Gate;
use super::hooks::{HttpRequest, Login, LoginCheck, Request};
use super::state::{Seat, Shared, unlock_and_wake};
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
    let mut session =
        Session { seat, entrance, user: User::Anonymous, login: None, alarm: None, is_gate_shut: Arc::default() };
    async move {
        let mut driver = Driver::new(Connection::server(config), Gate::new(stream, session.is_gate_shut.clone()));
        if let Some(observe) = session.seat.shared.settings.observer.clone() {
            let serial = session.seat.serial;
            driver.connection.observe_frames(move |direction, frame| observe(serial, direction, frame));
        }
        let ending = poll_fn(|cx| {
            let first = work_done(&driver.connection);
            loop {
                if let Some(ending) = session.step(cx, &mut driver.connection) {
                    return Poll::Ready(ending);
                }
                ready!(driver.poll_turn(cx));
                if work_done(&driver.connection) - first >= WORK_PER_POLL {
                    // Unlike a plain wake, this lets the runtime look at the other sockets first.
                    ready!(pin!(yield_now()).poll(cx));
                }
            }
        });
        if ending.await == Ending::Finished {
            driver.next().await;
        }
    }
}

fn work_done(connection: &Connection<Server>) -> u64 {
    let stats = connection.stats();
    stats.frames_received + stats.frames_sent + (stats.bytes_received + stats.bytes_sent) / 1024
}

#[derive(PartialEq)]
enum Ending {
    /// The last bytes are still to be written.
    Finished,
    Cut,
}

struct Session {
    seat: Seat,
    entrance: Entrance,
    user: User,
    login: Option<LoginCheck>,
    /// For the router's deadline.
    alarm: Option<Pin<Box<Sleep>>>,
    is_gate_shut: Arc<AtomicBool>,
}

impl Session {
    /// Does all that needs no I/O, and arranges to be woken when there is more.
    fn step(&mut self, cx: &mut Context<'_>, connection: &mut Connection<Server>) -> Option<Ending> {
        let (shared, client) = (&*self.seat.shared, self.seat.client);
        let now = shared.now();
        let mut state = shared.lock();
        state.router.set_wall_clock(now, UNIX_EPOCH.elapsed().unwrap_or_default());
        let task = state.task(client);
        if task.is_cut {
            return Some(Ending::Cut);
        }
        task.waker.clone_from(cx.waker());
        state.router.turn(client, connection, now);
        let (is_host, mut connect, mut has_said_goodbye) = (self.user == User::Host, None, false);
        let authorize = shared.settings.authorize.as_ref().filter(|_| !is_host);
        loop {
            let Some(event) = connection.poll_event() else {
                // An EOF is no reason to leave it out: a frame may be parked, and its sender listening.
                if !state.is_shutting_down || mem::replace(&mut has_said_goodbye, true) {
                    break;
                }
                connection.fail("the broker is shutting down");
                continue;
            };
            let mut objection = if is_host { oversize(&event, shared.settings.config.frame_limits()) } else { None };
            if let Some((is_allowed, request)) =
                authorize.and_then(|hook| Some((hook, Request::of(&event, &self.user)?)))
            {
                drop(state);
                objection = (!is_allowed(&request)).then(|| request.refusal());
                state = shared.lock();
            }
            if let Event::Closed { reason, .. } = &event {
                tracing::debug!(user = ?self.user, %reason, "a connection has closed");
            }
            match event {
                Event::Connect(request) => {
                    state.router.identify(client, &request);
                    connect = Some(request);
                }
                event => state.router.handle_unless(objection, client, connection, event, now),
            }
        }
        self.is_gate_shut.store(!state.router.wants_read(client, connection), Relaxed);
        let (deadline, must_cut) = (state.router.deadline(client), state.router.must_cut(client));
        unlock_and_wake(state);
        self.set_alarm(cx, deadline);
        self.check_login(cx, connection, connect);
        connection.is_finished().then_some(if must_cut { Ending::Cut } else { Ending::Finished })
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
            let Some(hook) = &self.seat.shared.settings.login else { return self.accept(connection, User::Anonymous) };
            self.login = Some(hook(Login { connect, http }));
        }
        let Some(Poll::Ready(name)) = self.login.as_mut().map(|check| check.as_mut().poll(cx)) else { return };
        self.login = None;
        match name {
            Some(name) => self.accept(connection, User::Named(name)),
            // It fails only if the connection has closed meanwhile.
            None => _ = connection.reject("wrong login or passcode"),
        }
    }

    fn accept(&mut self, connection: &mut Connection<Server>, user: User) {
        let mut state = self.seat.shared.lock();
        state.router.accept(self.seat.client, connection, user.clone());
        state.task(self.seat.client).user = Some(user.clone());
        self.user = user;
    }
}

/// Why a SEND of the host's is too large.
fn oversize(event: &Event, limits: Limits) -> Option<String> {
    let Event::Send { message, .. } = event else { return None };
    let body = message.body().len();
    let sizes = [("head", message.as_wire().len() - body - 1, limits.max_head), ("body", body, limits.max_body)];
    let (part, _, limit) = sizes.into_iter().find(|(_, size, limit)| size > limit)?;
    Some(format!("the {part} is over the limit of {limit} bytes"))
}
