//! SEND and COMMIT. Nothing here needs the connection, so a parked frame can be applied at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use stomp_proto::TransactionId;
use stomp_proto::server::{Message, Prepared};

use super::Router;
use super::events::Setback;
use super::waiting::Patience;
use crate::channels::Topics;
use crate::destination::{Destination, Kind, check_length, name_in};
use crate::memory::Meter;
use crate::queue::{Entry, Stored, content_of};
use crate::rules::{Action, Rules};
use crate::session::Work;

/// A COMMIT deals this many of its topics' messages itself, in the order of its SENDs. The rest is a
/// backlog, of which each subscription takes its own.
const DEALT_BY_COMMIT: usize = 4096;

/// A SEND, and what [`content_of`] gives for it with its own `reply-to`, if the caller has that ready.
pub(crate) type Sent<'a> = (&'a Message, Option<Prepared>);

impl Router {
    pub(super) fn apply_send(
        &mut self,
        client: usize,
        (message, content): Sent<'_>,
        transaction: Option<TransactionId>,
        patience: Patience,
    ) -> Result<(), Setback> {
        check_header_names(message)?;
        let name = name_in(message);
        if self.rules.has_routes() && !self.session(client).is_host() {
            let route = self.rules.find_route(Action::Send, &name).map(Work::Send);
            let unknown = || Destination::parse(&name, &self.rules).is_err().then_some(Work::UnknownRoute);
            if let Some(work) = route.or_else(unknown) {
                check_length(&name)?;
                return self.take_job(client, (work, message), transaction, patience);
            }
            if !self.rules.lets_clients_send_to(&name) {
                return Err(format!("not allowed to send to {name:.100}, which is no route").into());
            }
        }
        let destination = self.check_send(client, &name)?;
        if self.rules.is_relayed() && destination.kind == Kind::Topic {
            self.check_relayable(client, message)?;
            return self.take_job(client, (Work::Relay, message), transaction, patience);
        }
        let storage =
            self.room_for_send(client, (&destination, message.body().len()), transaction.is_some(), patience)?;
        Ok(self.send(client, (message, content), &destination, transaction, storage)?)
    }

    /// Whether a SEND may be taken, room aside.
    pub(super) fn check_send<'a>(&self, client: usize, name: &'a str) -> Result<Destination<'a>, String> {
        let destination = Destination::parse(name, &self.rules)?;
        if destination.is_private() && !self.has_private_readers {
            return Err(format!("nobody could read {name:.100}, since this broker has no logins"));
        }
        if destination.kind == Kind::Queue && self.rules.is_relayed() {
            return Err(nothing_can_wait(name));
        }
        if destination.kind == Kind::Reply
            && destination.address.is_none()
            && self.own_reply_queue(client, name).is_none()
        {
            return Err(format!(
                "this connection has not subscribed to {name:.100}; to answer another, send to its message's reply-to"
            ));
        }
        Ok(destination)
    }

    /// The other instances have to be able to publish it, since they could not tell its sender otherwise.
    pub(super) fn check_relayable(&self, client: usize, message: &Message) -> Result<(), String> {
        if message.as_wire().len() > Rules::MAX_RELAYED {
            return Err(format!("the message is over the relay's limit of {} bytes", Rules::MAX_RELAYED));
        }
        if self.reply_address(client, message)?.is_some() {
            return Err(
                "a reply queue belongs to one instance, so reply-to cannot name one in a relayed message".into()
            );
        }
        self.expiry_of(message, self.channels.now).map(drop)
    }

    /// `storage` pays for the message, unless it goes to a topic.
    pub(super) fn send(
        &mut self,
        client: usize,
        (message, content): Sent<'_>,
        destination: &Destination<'_>,
        transaction: Option<TransactionId>,
        storage: Option<Meter>,
    ) -> Result<(), String> {
        let reply_to = self.reply_address(client, message)?;
        let expires_at = self.expiry_of(message, self.channels.sessions.all[client].last_frame_at)?;
        let store = |name, meter: Meter| {
            let content = content.filter(|_| reply_to.is_none());
            let content = content.unwrap_or_else(|| content_of(message, reply_to.as_deref()));
            Stored::new(content, name, meter).expiring(expires_at)
        };
        match (storage, transaction) {
            (Some(meter), Some(id)) => {
                self.session(client).transactions.hold(id, &destination.name, |name| store(name, meter))
            }
            (Some(meter), None) => self.channels.enqueue(destination, |name| store(name, meter)),
            (None, _) => {
                if let Some((topics, name)) = self.open_topics(client, destination) {
                    let entry = self.share(store(name, self.channels.memory.topics.clone()));
                    let copies = std::iter::repeat_n(entry, topics.len());
                    topics.into_iter().zip(copies).for_each(|(topic, entry)| self.channels.publish(topic, [entry]));
                }
            }
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, client: usize, messages: Vec<Stored>) {
        let (mut dealt, mut backlogs) = (0, BTreeMap::<usize, Vec<Entry>>::new());
        for message in messages {
            let name = message.destination.clone();
            let destination = Destination::parse(&name, &self.rules).expect("it was checked at its SEND");
            if destination.kind == Kind::Queue {
                self.channels.enqueue(&destination, |_| message);
            } else if let Some((topics, name)) = self.open_topics(client, &destination) {
                let entry = self.share(message.moved_to(name, &self.channels.memory.topics));
                for topic in topics {
                    dealt = self.channels.audience(topic).saturating_add(dealt);
                    if dealt <= DEALT_BY_COMMIT {
                        self.channels.publish(topic, [entry.clone()]);
                    } else {
                        backlogs.entry(topic).or_default().push(entry.clone());
                    }
                }
            }
        }
        for (topic, entries) in backlogs {
            self.channels.publish(topic, entries);
        }
    }

    /// Gives the durable subscriptions their copies of a topic's message, and readies it for the others.
    fn share(&mut self, message: Stored) -> Entry {
        self.channels.collect(&message);
        self.channels.numbered(message)
    }

    /// The topics that get what is sent to a destination without being stored.
    pub(super) fn find_topics(&self, client: usize, destination: &Destination<'_>) -> Topics {
        match destination.kind {
            Kind::Reply => self.find_reply_topic(client, destination).into_iter().collect(),
            _ => self.channels.topics_for(&destination.name),
        }
    }

    /// The same, with the name that their subscribers know it by. `None` if nobody listens.
    fn open_topics(&mut self, client: usize, destination: &Destination<'_>) -> Option<(Topics, Arc<str>)> {
        let name = &*destination.name;
        if destination.kind == Kind::Reply {
            let name = destination.address.as_ref().map_or(name.into(), |address| address.own_name().into());
            return Some((Topics::from_elem(self.open_reply_topic(client, destination)?, 1), name));
        }
        let topics = self.channels.topics_for(name);
        let is_heard = !topics.is_empty() || self.channels.has_durables(name);
        is_heard.then(|| self.channels.shared_name(name, &topics)).map(|name| (topics, name))
    }
}

pub(super) fn nothing_can_wait(name: &str) -> String {
    format!(
        "{name:.100} would keep messages, and nothing can wait in one of several instances; use a topic or send_to_user"
    )
}

pub(super) fn check_header_names(frame: &Message) -> Result<(), String> {
    let Some(name) = frame.padded_header() else { return Ok(()) };
    Err(format!("the header name '{:.100}' has white space at an end", name.to_string().escape_debug().to_string()))
}
