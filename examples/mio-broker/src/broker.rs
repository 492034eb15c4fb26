//! What each event means, and when a producer has to wait.

use std::borrow::Cow;
use std::time::Duration;

use stomp_proto::server::{Config, Event, Message};
use stomp_proto::{Connection, Options, Timestamp};

use crate::queue::{Stored, Usage};
use crate::router::{Router, check_destination};
use crate::session::Consumer;

/// How long a producer waits for room. It has to end: the queue may have no consumer, or the acks
/// that would make room may be stuck behind the very frame that waits.
const PATIENCE_MS: u64 = 10_000;
/// The shortest heart-beat interval that a client can ask for.
const HEART_BEAT: Duration = Duration::from_secs(1);
/// All messages together may take the room of this many queues.
const QUEUES_IN_MEMORY: usize = 8;

pub struct Broker {
    pub router: Router,
    /// The clients with a parked frame, longest wait first.
    waiting: Vec<usize>,
    usage: Usage,
    was_full: bool,
    limit: usize,
}

impl Broker {
    pub fn new(limit: usize) -> Self {
        Self { router: Router::new(limit), waiting: Vec::new(), usage: Usage::default(), was_full: false, limit }
    }

    pub fn add_client(&mut self) -> usize {
        let config = Config::new().heart_beat(HEART_BEAT, HEART_BEAT).max_unsettled(8192);
        self.router.sessions.insert(Connection::server(config))
    }

    pub fn handle_events(&mut self, client: usize, now: Timestamp) {
        self.retry_parked(client, now);
        while let Some(event) = self.router.sessions[client].connection.poll_event() {
            if self.router.sessions[client].parked.is_some() && !matches!(event, Event::Closed { .. }) {
                // Only a close gets past the pause, and no frame may overtake the parked one.
                continue;
            }
            if self.obstacle(client, &event).is_some() {
                self.router.sessions[client].park(event, Timestamp::from_millis(now.as_millis() + PATIENCE_MS));
                self.waiting.push(client);
            } else {
                let outcome = self.apply(client, &event);
                self.answer(client, &event, outcome);
            }
        }
    }

    fn retry_parked(&mut self, client: usize, now: Timestamp) {
        let Some((event, deadline)) = &self.router.sessions[client].parked else { return };
        let obstacle = self.obstacle(client, event);
        if obstacle.is_some() && now < *deadline {
            return;
        }
        self.waiting.retain(|&other| other != client);
        if let Some(event) = self.router.sessions[client].unpark() {
            let outcome = obstacle.map_or_else(|| self.apply(client, &event), Err);
            self.answer(client, &event, outcome);
        }
    }

    /// The waiting producers, if room was made since the last call.
    pub fn worth_retrying(&mut self) -> Vec<usize> {
        let is_full = self.is_full();
        let has_made_room = std::mem::take(&mut self.router.has_made_room) || self.was_full && !is_full;
        self.was_full = is_full;
        if has_made_room { self.waiting.clone() } else { Vec::new() }
    }

    fn is_full(&self) -> bool {
        self.usage.get() >= self.limit.saturating_mul(QUEUES_IN_MEMORY)
    }

    /// Why this event cannot be applied yet.
    fn obstacle(&self, client: usize, event: &Event) -> Option<String> {
        let full_queue = |message: &Message| {
            let destination = destination(message);
            self.router.is_full(&destination).then(|| format!("{destination} is full"))
        };
        match event {
            Event::Send { .. } if self.is_full() => Some("the broker's memory is full".into()),
            Event::Send { message, transaction: None, .. } => full_queue(message),
            Event::Commit { transaction, .. } => {
                self.router.sessions[client].held(transaction).iter().find_map(|held| full_queue(&held.frame))
            }
            _ => None,
        }
    }

    fn apply(&mut self, client: usize, event: &Event) -> Result<(), String> {
        let router = &mut self.router;
        let session = &mut router.sessions[client];
        match event {
            Event::Connect(_) => {
                let options = Options::new().header("server", "mio-broker");
                session.connection.accept_with(&options).map_err(|error| error.to_string())?;
            }
            Event::Send { message, transaction, .. } => {
                let destination = destination(message);
                check_destination(&destination)?;
                match transaction {
                    None => router.publish(&destination, Stored::new(message, &self.usage)),
                    // Waiting would not help, since only this client's COMMIT can make room.
                    Some(_) if session.uncommitted_bytes() >= self.limit => {
                        return Err(format!("open transactions hold over {} bytes", self.limit));
                    }
                    Some(transaction) => session.hold(*transaction, Stored::new(message, &self.usage)),
                }
            }
            &Event::Subscribe { subscription, mode, ref frame, .. } => {
                let destination = destination(frame);
                check_destination(&destination)?;
                router.subscribe(&destination, Consumer { client, subscription, mode });
            }
            Event::Unsubscribe { subscription, unsettled, .. } => {
                router.unsubscribe(client, *subscription);
                router.redeliver(client, unsettled);
            }
            Event::Ack { tags, .. } => tags.iter().for_each(|&tag| drop(session.settle(tag))),
            Event::Nack { tags, .. } => router.redeliver(client, tags),
            Event::Commit { transaction, acked, nacked, .. } => {
                acked.iter().for_each(|&tag| drop(session.settle(tag)));
                let messages = session.release(transaction);
                router.redeliver(client, nacked);
                for message in messages {
                    router.publish(&destination(&message.frame), message.clone());
                }
            }
            Event::Abort { transaction, .. } => drop(session.release(transaction)),
            Event::Begin { .. } | Event::Disconnect { .. } => {}
            Event::Closed { unsettled, .. } => {
                let tags = session.wind_up(unsettled);
                for subscription in session.subscriptions.keys().copied().collect::<Vec<_>>() {
                    router.unsubscribe(client, subscription);
                }
                router.redeliver(client, &tags);
                self.waiting.retain(|&other| other != client);
            }
        }
        Ok(())
    }

    fn answer(&mut self, client: usize, event: &Event, outcome: Result<(), String>) {
        let connection = &mut self.router.sessions[client].connection;
        // A receipt is refused only once the connection has closed, when nobody waits for it.
        match (outcome, event.receipt()) {
            (Ok(()), None) => {}
            (Ok(()), Some(receipt)) => _ = connection.confirm(receipt),
            (Err(message), None) => connection.fail(&message),
            (Err(message), Some(receipt)) => _ = connection.fail_receipt(receipt, &message),
        }
    }
}

fn destination(message: &Message) -> Cow<'_, str> {
    // The connection has checked that a client's headers are UTF-8.
    message.destination().to_str().unwrap_or_default()
}
