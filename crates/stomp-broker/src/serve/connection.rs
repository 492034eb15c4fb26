//! One connection's task.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use stomp_proto::server::{Connect, Event};
use stomp_proto::{Connection, Server, Timestamp};
use stomp_tokio::Driver;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Sleep, sleep_until};

use super::hooks::{HttpRequest, Login, LoginCheck, Request};
use super::state::{Seat, Shared, unlock_and_wake};
use crate::{Router, User};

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
    let config = shared.settings.config.clone().one_frame_per_buffer(matches!(entrance, Entrance::WebSocket(_)));
    let mut session = Session { seat: Seat::new(shared), entrance, user: User::Anonymous, login: None, alarm: None };
    async move {
        let mut driver = Driver::new(Connection::server(config), stream);
        if let Some(observe) = session.seat.shared.settings.observer.clone() {
            let serial = session.seat.serial;
            driver.connection.observe_frames(move |direction, frame| observe(serial, direction, frame));
        }
        let ending = poll_fn(|cx| {
            loop {
                if let Some(ending) = session.step(cx, &mut driver.connection) {
                    return Poll::Ready(ending);
                }
                ready!(driver.poll_turn(cx));
            }
        });
        if ending.await == Ending::Finished {
            driver.next().await;
        }
    }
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
}

impl Session {
    /// Does all that needs no I/O, and arranges to be woken when there is more.
    fn step(&mut self, cx: &mut Context<'_>, connection: &mut Connection<Server>) -> Option<Ending> {
        let (shared, client) = (&*self.seat.shared, self.seat.client);
        let now = Timestamp::from(shared.origin.elapsed());
        let mut state = shared.lock();
        let task = state.task(client);
        if task.is_cut {
            return Some(Ending::Cut);
        }
        task.waker.clone_from(cx.waker());
        state.router.turn(client, connection, now);
        let authorize = shared.settings.authorize.as_ref().filter(|_| self.user != User::Host);
        let mut connect = None;
        while let Some(event) = connection.poll_event() {
            if let Some((is_allowed, request)) =
                authorize.and_then(|hook| Some((hook, Request::of(&event, &self.user)?)))
            {
                drop(state);
                let is_allowed = is_allowed(&request);
                state = shared.lock();
                if !is_allowed {
                    Router::refuse(connection, &event, &request.refusal());
                    continue;
                }
            }
            if let Event::Closed { reason, .. } = &event {
                tracing::debug!(user = ?self.user, %reason, "a connection has closed");
            }
            match event {
                Event::Connect(request) => connect = Some(request),
                event => state.router.handle(client, connection, event, now),
            }
        }
        let deadline = state.router.deadline(client);
        unlock_and_wake(state);
        self.set_alarm(cx, deadline);
        self.check_login(cx, connection, connect);
        connection.is_finished().then_some(Ending::Finished)
    }

    fn set_alarm(&mut self, cx: &mut Context<'_>, deadline: Option<Timestamp>) {
        let Some(deadline) = deadline else { return self.alarm = None };
        let due = self.seat.shared.origin + Duration::from_millis(deadline.as_millis());
        self.alarm.take_if(|alarm| alarm.deadline() != due);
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
