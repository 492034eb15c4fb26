//! The broker's logic, without sockets, a clock or threads.

mod events;
mod pressure;

use std::time::Duration;
use std::{fmt, mem};

use stomp_proto::server::{Config, Event};
use stomp_proto::{Connection, Options, Server, Timestamp};

use self::pressure::Pressure;
use crate::channels::Channels;
use crate::destination::User;
use crate::session::{Answer, Session};

/// The shortest heart-beat interval that a client can ask for.
const HEART_BEAT: Duration = Duration::from_secs(1);
const SERVER: &str = concat!("stomp-broker/", env!("CARGO_PKG_VERSION"));

/// The queues, topics and transactions of all clients. It does no I/O and reads no clock.
///
/// The caller owns a [`Connection`] for each client, drives it as usual, and lends it to the router:
///
/// ```text
/// on a new transport: add_client(), and Connection::server(Router::connection_config())
/// each time that the connection was ticked, has transmitted or is woken:
///     turn()
///     for each event: accept() or Connection::reject for Connect, else handle() or refuse()
///     wake each client that poll_wake() names
///     wait as Connection says, but no longer than deadline()
/// when the transport is gone: remove_client(), and poll_wake() again
/// ```
///
/// A method panics if its client was removed, or if the events come from another client's connection.
pub struct Router {
    channels: Channels,
    pressure: Pressure,
    limit: usize,
}

impl Router {
    /// The queue limit of [`Router::default`], in bytes.
    pub const DEFAULT_QUEUE_LIMIT: usize = 64 << 20;

    /// A router whose queues each hold `queue_limit` bytes. All messages together may take eight times that.
    pub fn new(queue_limit: usize) -> Self {
        let limit = queue_limit.max(1);
        Self { channels: Channels::new(limit), pressure: Pressure::default(), limit }
    }

    /// The settings for a client's connection: the core's defaults, with heart-beats down to one second.
    pub fn connection_config() -> Config {
        Config::new().heart_beat(HEART_BEAT, HEART_BEAT)
    }

    /// Makes room for a client, and returns its number. Numbers are small, and are used again after removal.
    pub fn add_client(&mut self) -> usize {
        self.channels.sessions.all.insert(Session::new())
    }

    /// Forgets a client. If its `Closed` event was not handled, whatever it may not have received is queued again.
    pub fn remove_client(&mut self, client: usize) {
        let unsent = mem::take(&mut self.session(client).unsent);
        self.close(client, &unsent);
        self.channels.sessions.all.remove(client);
        self.relieve();
    }

    /// Answers `Connect` by letting the client in as `user`.
    pub fn accept(&mut self, client: usize, connection: &mut Connection<Server>, user: User) {
        self.session(client).user = user;
        // It fails only if the connection has closed during the login check, and `Closed` follows then.
        _ = connection.accept_with(&Options::new().header("server", SERVER));
    }

    /// Carries out an event and answers its receipt. If there is no room for it yet, the connection is paused.
    ///
    /// A `Connect` that is passed here is refused, since nobody has checked the login.
    pub fn handle(&mut self, client: usize, connection: &mut Connection<Server>, event: Event, now: Timestamp) {
        let session = self.session(client);
        if let Event::Closed { unsettled, .. } = &event {
            self.close(client, unsettled);
        } else if session.is_ending || session.parked.is_some() {
            // Only a close gets past the pause, and no frame may overtake the parked one.
            session.is_ending = true;
        } else if self.obstacle(client, &event).is_some() {
            // A paused connection soon stops asking for input, and TCP then slows the producer.
            connection.set_paused(true);
            self.park(client, event, now);
        } else {
            let outcome = self.apply(client, &event);
            // Deliveries go first, so that a receipt also tells that none was due before it.
            self.session(client).write_deliveries(connection);
            Answer { receipt: event.receipt(), outcome }.write(connection);
        }
        self.relieve();
    }

    /// Answers an event that the client has no permission for with an ERROR, which closes the connection.
    pub fn refuse(connection: &mut Connection<Server>, event: &Event, message: &str) {
        Answer { receipt: event.receipt(), outcome: Err(message.into()) }.write(connection);
    }

    /// Gives the connection the deliveries and answers that are due, and says whether there were any.
    ///
    /// A client is dealt a batch at a time, and this is where the router learns that the last one has left.
    pub fn turn(&mut self, client: usize, connection: &mut Connection<Server>, now: Timestamp) -> bool {
        self.channels.catch_up(client);
        self.give_up_waiting(client, now);
        if self.session(client).outbox.is_empty() && connection.unsent_deliveries() == Some(0) {
            self.session(client).batch_bytes = 0;
            while let Some(tag) = self.session(client).unsent.pop() {
                self.channels.consume(client, tag);
            }
        }
        self.channels.refill(client);
        self.relieve();
        let session = self.session(client);
        let has_delivered = session.write_deliveries(connection);
        session.trim();
        let Some(answer) = session.answer.take() else { return has_delivered };
        answer.write(connection);
        connection.set_paused(false);
        true
    }

    /// The next client that needs a [`turn`](Self::turn). Any call that changes the router can add some.
    pub fn poll_wake(&mut self) -> Option<usize> {
        self.channels.sessions.next_woken()
    }

    /// When the client needs a [`turn`](Self::turn) at the latest, because it has waited too long for room.
    pub fn deadline(&self, client: usize) -> Option<Timestamp> {
        self.channels.sessions.all[client].parked.as_ref().map(|parked| parked.1)
    }

    /// How many of a destination's messages have not been consumed: those that wait, and the
    /// [`unacked`](Self::unacked) ones. A topic counts a message once for each subscription.
    pub fn depth(&self, destination: &str) -> usize {
        let counts = self.channels.counts(destination);
        counts.waiting + counts.unsettled
    }

    /// How many of a destination's messages were dealt to a subscription and may yet come back.
    pub fn unacked(&self, destination: &str) -> usize {
        self.channels.counts(destination).unsettled
    }

    /// How many subscriptions a destination has.
    pub fn subscribers(&self, destination: &str) -> usize {
        self.channels.counts(destination).subscriptions
    }

    /// The bytes that all messages take, with their headers and bookkeeping.
    pub fn memory(&self) -> usize {
        self.channels.memory.bytes()
    }

    fn session(&mut self, client: usize) -> &mut Session {
        &mut self.channels.sessions.all[client]
    }
}

impl Default for Router {
    fn default() -> Self {
        Self::new(Self::DEFAULT_QUEUE_LIMIT)
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router")
            .field("clients", &self.channels.sessions.all.len())
            .field("memory", &self.memory())
            .field("queue_limit", &self.limit)
            .finish_non_exhaustive()
    }
}
