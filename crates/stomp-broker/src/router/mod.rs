//! The broker's logic, without sockets, a clock or threads.

#[cfg(feature = "tokio")]
mod apart;
mod buffers;
mod events;
mod eviction;
mod expiry;
mod inspect;
mod jobs;
mod large_frames;
mod output;
mod publishing;
mod replies;
mod sends;
mod subscribing;
mod waiting;

use std::fmt;
use std::hash::RandomState;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use stomp_proto::server::{Config, Connect, Event};
use stomp_proto::{Connection, Options, Server, State, Timestamp};

#[cfg(feature = "tokio")]
pub(crate) use self::apart::HeldWakes;
pub(crate) use self::events::Arrival;
use self::large_frames::Turns;
pub use self::publishing::Audience;
use self::waiting::{Patience, Waiting};
use crate::channels::Channels;
use crate::destination::{MAX_LEN, User};
use crate::rules::Rules;
use crate::session::{Answer, Session, Verdict};

/// The shortest heart-beat interval that a client can ask for.
const HEART_BEAT: Duration = Duration::from_secs(1);
const SERVER: &str = concat!("stomp-broker/", env!("CARGO_PKG_VERSION"));

/// One client of one [`Router`]. It never comes to mean another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId {
    serial: u64,
    slot: usize,
}

impl ClientId {
    /// A small number that no other of the router's present clients has, for a table of the caller's.
    pub fn index(self) -> usize {
        self.slot
    }
}

/// The queues, topics and transactions of all clients. It does no I/O and reads no clock.
///
/// The caller owns a [`Connection`] for each client, drives it as usual, and lends it to the router:
///
/// ```text
/// on a new transport: add_client(), and Connection::server(Router::connection_config())
/// each time that the connection was ticked, has transmitted or is woken:
///     turn()
///     for each event: for Connect, identify() and then accept() or Connection::reject
///                     for the others, handle() or refuse()
///     with routes or a relay: poll_job(), and finish_job() once that is done
///     wants_read(), and read only if that and the connection both say so
///     wake each client that poll_wake() names
///     wait as Connection says, but no longer than deadline()
/// when the connection is finished: linger, unless must_cut()
/// when the transport is gone: remove_client(), and poll_wake() again
/// ```
///
/// A client that was removed, or is another router's, changes nothing, and a connection that is lent in its
/// name gets an ERROR. Always lend a client's own connection: the events of another can make a method panic.
pub struct Router {
    channels: Channels,
    waiting: Waiting,
    /// By lane.
    turns: [Turns; 2],
    last_ticket: u64,
    /// What the evicted clients will give back when they are removed.
    owed_bytes: usize,
    counted_clients: usize,
    max_clients: usize,
    silence_limit_ms: Option<u64>,
    /// Whether there can be a user or a host to subscribe to a private destination.
    has_private_readers: bool,
    /// The key that signs the addresses of reply queues.
    secret: RandomState,
    /// One moment on the caller's clock, and in Unix milliseconds.
    wall_clock: Option<(Timestamp, u64)>,
    rules: Rules,
    /// The session of what the host publishes, once it has.
    host: Option<usize>,
}

impl Router {
    /// The queue limit of [`Router::default`], in bytes.
    pub const DEFAULT_QUEUE_LIMIT: usize = 64 << 20;
    /// The default of [`max_connections`](Self::max_connections).
    pub const DEFAULT_MAX_CONNECTIONS: usize = 20_000;
    /// The default of [`silence_limit`](Self::silence_limit).
    pub const DEFAULT_SILENCE_LIMIT: Duration = Duration::from_secs(15 * 60);

    /// A router whose queues each hold `queue_limit` bytes. Messages and buffers together may take eight times that.
    pub fn new(queue_limit: usize) -> Self {
        Self {
            channels: Channels::new(queue_limit),
            waiting: Waiting::new(),
            turns: Default::default(),
            last_ticket: 0,
            owed_bytes: 0,
            counted_clients: 0,
            max_clients: Self::DEFAULT_MAX_CONNECTIONS,
            silence_limit_ms: None,
            has_private_readers: true,
            secret: RandomState::new(),
            wall_clock: None,
            rules: Rules::default(),
            host: None,
        }
        .silence_limit(Self::DEFAULT_SILENCE_LIMIT)
    }

    /// The open connections above which a new one gets an ERROR. 20,000 by default.
    #[must_use]
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_clients: count, ..self }
    }

    /// How long a client with unacked or uncommitted messages may send nothing, not even a heart-beat.
    /// 15 minutes by default, and `Duration::MAX` is for ever.
    #[must_use]
    pub fn silence_limit(self, limit: Duration) -> Self {
        Self { silence_limit_ms: limit.as_millis().try_into().ok(), ..self }
    }

    /// Sets the routes and the prefixes. Call it before the first client is added.
    #[must_use]
    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Says that no client will have a name. A send to a private destination is then refused, since
    /// nobody could read it, until a [`User::Host`] has been accepted.
    #[must_use]
    pub fn without_logins(self) -> Self {
        Self { has_private_readers: false, ..self }
    }

    /// The settings for a client's connection: the core's defaults, with heart-beats down to one
    /// second and `discards_as_acks`.
    pub fn connection_config() -> Config {
        Config::new().heart_beat(HEART_BEAT, HEART_BEAT).discards_as_acks(true)
    }

    /// Makes room for a client. One that is over the limit on connections gets an ERROR in its first turn.
    pub fn add_client(&mut self) -> ClientId {
        let client = self.add_uncounted_client();
        if self.counted_clients < self.max_clients {
            self.counted_clients += 1;
            self.session(client.slot).is_counted = true;
        } else {
            self.fail(client.slot, format!("the broker is at its limit of {} connections", self.max_clients));
        }
        client
    }

    pub(crate) fn add_uncounted_client(&mut self) -> ClientId {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = LAST_SERIAL.fetch_add(1, Relaxed);
        let session = Session::new(serial, &mut self.channels.memory);
        ClientId { serial, slot: self.channels.sessions.all.insert(session) }
    }

    /// Forgets a client. If its `Closed` event was not handled, whatever it may not have received is queued again.
    pub fn remove_client(&mut self, client: ClientId) {
        let Some(client) = self.find(client) else { return };
        self.retry(client, Patience::Orphaned);
        let unsent = self.session(client).unsent.clone();
        self.drop_too_slow();
        self.close(client, &unsent);
        self.owed_bytes -= self.channels.sessions.all.remove(client).owed_bytes;
        self.relieve();
    }

    /// Notes the `client-id` of a `Connect`, without which a client can have no durable subscriptions.
    pub fn identify(&mut self, client: ClientId, connect: &Connect) {
        let Some(client) = self.find(client) else { return };
        let id = connect.header("client-id").filter(|id| (1..=MAX_LEN).contains(&id.as_wire().len()));
        self.session(client).client_id = id.map(|id| id.to_string().into());
    }

    /// Answers `Connect` by letting the client in as `user`.
    pub fn accept(&mut self, client: ClientId, connection: &mut Connection<Server>, user: User) {
        let Some(client) = self.find_or_fail(client, connection) else { return };
        if let Some(refusal) = self.session(client).answer.take() {
            return refusal.write(connection);
        }
        self.has_private_readers |= user != User::Anonymous;
        if let Some(name) = user.name() {
            self.session(client).account = self.channels.memory.account(Some(name));
        }
        let headers = || Options::new().header("server", SERVER);
        // CONNECTED has no escapes, so a name with a line break is left out.
        if user.name().is_none_or(|name| connection.accept_with(&headers().header("user-name", name)).is_err()) {
            // It fails only if the connection has closed during the login check, and `Closed` follows then.
            _ = connection.accept_with(&headers());
        }
        self.session(client).user = Some(user);
    }

    /// Carries out an event and answers its receipt. If there is no room for it yet, the connection is paused.
    ///
    /// A `Connect` that is passed here is refused, since nobody has checked the login.
    pub fn handle(&mut self, client: ClientId, connection: &mut Connection<Server>, event: Event, now: Timestamp) {
        self.handle_arrival(client, connection, Arrival::from(event), now);
    }

    /// [`handle`](Self::handle), for a caller that has looked at the event first.
    pub(crate) fn handle_arrival(
        &mut self,
        client: ClientId,
        connection: &mut Connection<Server>,
        Arrival { event, objection, content }: Arrival,
        now: Timestamp,
    ) {
        let Some(client) = self.find_or_fail(client, connection) else { return };
        self.channels.advance(now);
        // Only a close gets past a pause. What the client had sent whole is still applied, in order.
        if self.session(client).parked.is_some() {
            self.retry(client, Patience::Orphaned);
            self.drop_too_slow();
        }
        if self.session(client).jobs.is_some() {
            self.defer(client, objection, event);
            return self.relieve();
        }
        self.session(client).last_frame_at = self.channels.now;
        self.write_answer(client, connection);
        let mut large_frame = self.finish_large_frame(client, connection);
        if large_frame.is_some() {
            // The input behind it was counted with it.
            self.measure(client, connection, false);
        }
        if let Event::Closed { unsettled, .. } = &event {
            self.close(client, unsettled);
            self.measure(client, connection, false);
        } else if !self.session(client).is_ending {
            let patience = if connection.state() == State::Open { Patience::Waits } else { Patience::Orphaned };
            let outcome = match objection {
                Some(message) => Ok(self.refusal(client, &event, message)),
                None => self.attempt(client, &event, content, patience),
            };
            match outcome {
                Ok(answer) => {
                    if let (Verdict::Declined(_), Event::Subscribe { subscription, .. }) = (&answer.verdict, &event) {
                        _ = connection.forget_subscription(subscription);
                    }
                    // Deliveries go first, so that a receipt also tells that none was due before it.
                    let is_plain_ack = matches!(event, Event::Ack { receipt: None, .. });
                    if !(is_plain_ack && self.session(client).takes_batches) {
                        self.write_deliveries(client, connection);
                    }
                    answer.write(connection);
                    if self.session(client).jobs.is_some() {
                        connection.set_paused(true);
                    }
                }
                Err(obstacle) => {
                    // A paused connection soon stops asking for input, and TCP then slows the producer.
                    connection.set_paused(true);
                    self.park(client, event, obstacle, large_frame.take());
                }
            }
        }
        // Its turn has to be free before the next is dealt.
        drop(large_frame);
        self.relieve();
    }

    /// Answers an event that the client has no permission for with an ERROR, which closes the connection.
    pub fn refuse(connection: &mut Connection<Server>, event: &Event, message: &str) {
        Answer { receipt: event.receipt(), verdict: Verdict::Failed(message.into()) }.write(connection);
    }

    /// Gives the connection the deliveries and answers that are due, and says whether there were any.
    ///
    /// A client is dealt a batch at a time, and this is where the router learns that the last one has left.
    pub fn turn(&mut self, client: ClientId, connection: &mut Connection<Server>, now: Timestamp) -> bool {
        let Some(client) = self.find_or_fail(client, connection) else { return false };
        self.channels.advance(now);
        let (is_stuck, batch_limit) = (connection.queued_output() != 0, self.batch_limit());
        self.channels.catch_up(client);
        self.retry_if_due(client, connection.has_input_ended());
        let session = self.session(client);
        session.batch_limit = batch_limit;
        if connection.unsent_deliveries() == Some(0) {
            (session.batch_bytes, session.copies.pending) = (session.outbox.bytes(), session.outbox.copies());
            while let Some(tag) = self.session(client).unsent.pop() {
                self.channels.consume(client, tag);
            }
        } else if session.copies.pending == 0 {
            // A client that was put to rest has not taken its batch after all.
            session.copies.pending =
                connection.unsent_deliveries().unwrap_or(0).saturating_sub(session.deliveries.len());
        }
        self.channels.refill(client);
        self.relieve();
        let writes_here = !self.session(client).takes_batches || self.session(client).answer.is_some();
        let has_written =
            (writes_here && self.write_deliveries(client, connection)) | self.write_answer(client, connection);
        self.session(client).trim();
        self.measure(client, connection, is_stuck);
        self.drop_if_silent(client);
        self.relieve();
        has_written | self.write_answer(client, connection)
    }

    /// Whether to read from the client, once its events have run out. False while a large frame waits for room.
    /// Others use the room up, so ask anew before each read.
    ///
    /// A caller that does not ask loses no frame, but its paused connections each read some 200 KiB further, so
    /// that fewer of them fit in the memory.
    pub fn wants_read(&mut self, client: ClientId, connection: &mut Connection<Server>) -> bool {
        let Some(client) = self.find(client) else { return true };
        if connection.unparsed_input() != 0 || self.session(client).large_frame.is_some() {
            self.pace_large_frame(client, connection);
            self.deal_turns();
        }
        self.session(client).large_frame.as_ref().is_none_or(|frame| !frame.is_held)
    }

    /// The next client that needs a [`turn`](Self::turn). Any call that changes the router can add some.
    pub fn poll_wake(&mut self) -> Option<ClientId> {
        let slot = self.channels.sessions.next_woken()?;
        Some(ClientId { serial: self.session(slot).serial, slot })
    }

    /// When the client needs a [`turn`](Self::turn) at the latest, because it waits for room or may have vanished.
    pub fn deadline(&self, client: ClientId) -> Option<Timestamp> {
        let session = &self.channels.sessions.all[self.find(client)?];
        let parked = session.parked.as_ref().map(|parked| parked.next_try);
        let expiry = parked.and(self.channels.next_expiry());
        let large_frame = session.large_frame.as_ref().map(|frame| frame.next_look());
        [parked, expiry, large_frame, self.silence_deadline(session)]
            .into_iter()
            .flatten()
            .filter(|_| !session.is_ending)
            .min()
    }

    /// Whether to drop a finished connection's transport at once, without waiting for its last bytes
    /// to leave. They are part of a large message, whose memory is needed.
    pub fn must_cut(&self, client: ClientId) -> bool {
        self.find(client).is_some_and(|client| self.channels.sessions.all[client].must_cut)
    }

    /// Acts on the room that the last call has made or used up.
    fn relieve(&mut self) {
        loop {
            self.drop_too_slow();
            self.evict_if_memory_is_full();
            if self.waiting.is_empty() {
                self.channels.cleared.clear();
            }
            let Some(obstacle) = self.channels.cleared.pop() else { return self.deal_turns() };
            self.serve_line(obstacle);
        }
    }

    fn find(&self, client: ClientId) -> Option<usize> {
        self.channels
            .sessions
            .all
            .get(client.slot)
            .filter(|session| session.serial == client.serial)
            .map(|_| client.slot)
    }

    fn find_or_fail(&self, client: ClientId, connection: &mut Connection<Server>) -> Option<usize> {
        let slot = self.find(client);
        if slot.is_none() {
            connection.fail("the broker does not know this client");
        }
        slot
    }

    fn session(&mut self, client: usize) -> &mut Session {
        &mut self.channels.sessions.all[client]
    }

    fn next_ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }
}

fn after(time: Timestamp, millis: u64) -> Timestamp {
    Timestamp::from_millis(time.as_millis().saturating_add(millis))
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
            .field("queue_limit", &self.channels.memory.queue_limit)
            .finish_non_exhaustive()
    }
}
