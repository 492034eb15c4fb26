//! SEND and COMMIT. Nothing here needs the connection, so a parked frame can be applied at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use stomp_proto::TransactionId;
use stomp_proto::server::Message;

use super::Router;
use crate::destination::{Destination, Kind};
use crate::memory::Meter;
use crate::queue::Stored;

/// A COMMIT deals this many of its topics' messages itself, in the order of its SENDs. The rest is a
/// backlog, of which each subscription takes its own.
const DEALT_BY_COMMIT: usize = 4096;

impl Router {
    /// Whether a SEND may be taken, room aside.
    pub(super) fn check_send<'a>(
        &self,
        client: usize,
        message: &Message,
        name: &'a str,
    ) -> Result<Destination<'a>, String> {
        check_header_names(message)?;
        let destination = Destination::parse(name)?;
        if destination.is_private() && !self.has_private_readers {
            return Err(format!("nobody could read {name:.100}, since this broker has no logins"));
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

    /// `storage` pays for the message, unless it goes to a topic.
    pub(super) fn send(
        &mut self,
        client: usize,
        (message, destination): (&Message, &Destination<'_>),
        transaction: Option<TransactionId>,
        storage: Option<Meter>,
    ) -> Result<(), String> {
        let reply_to = self.reply_address(client, message)?;
        let expires_at = self.expiry_of(message, self.channels.sessions.all[client].last_frame_at)?;
        let store = |name, meter: Meter| Stored::new(message, name, reply_to.as_deref(), meter).expiring(expires_at);
        match (storage, transaction) {
            (Some(meter), Some(id)) => {
                self.session(client).transactions.hold(id, destination.name, |name| store(name, meter))
            }
            (Some(meter), None) => self.channels.enqueue(destination.name, |name| store(name, meter)),
            (None, _) => {
                if self.channels.has_durables(destination.name) {
                    self.channels.collect(&store(destination.name.into(), Meter::default()));
                }
                if let Some((topic, name)) = self.open_topic(client, destination) {
                    self.channels.publish(topic, [store(name, self.channels.memory.topics.clone())]);
                }
            }
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, client: usize, messages: Vec<Stored>) {
        let (mut dealt, mut backlogs) = (0, BTreeMap::<usize, Vec<Stored>>::new());
        for message in messages {
            let name = message.destination.clone();
            let destination = Destination::parse(&name).expect("it was checked at its SEND");
            self.channels.collect(&message);
            if destination.kind == Kind::Queue {
                self.channels.enqueue(&name, |_| message);
            } else if let Some((topic, name)) = self.open_topic(client, &destination) {
                let message = message.moved_to(name, &self.channels.memory.topics);
                dealt = self.channels.audience(topic).saturating_add(dealt);
                if dealt <= DEALT_BY_COMMIT {
                    self.channels.publish(topic, [message]);
                } else {
                    backlogs.entry(topic).or_default().push(message);
                }
            }
        }
        for (topic, messages) in backlogs {
            self.channels.publish(topic, messages);
        }
    }

    /// The topic behind a destination that is no queue, if anyone listens.
    pub(super) fn find_topic(&self, client: usize, destination: &Destination<'_>) -> Option<usize> {
        match destination.kind {
            Kind::Reply => self.find_reply_topic(client, destination),
            _ => self.channels.find_topic(destination.name),
        }
    }

    /// The same, with the name that its subscribers know it by.
    fn open_topic(&mut self, client: usize, destination: &Destination<'_>) -> Option<(usize, Arc<str>)> {
        if destination.kind == Kind::Topic {
            return self.channels.find_topic(destination.name).map(|topic| (topic, self.channels.topic_name(topic)));
        }
        let name = destination.address.as_ref().map_or(destination.name.into(), |address| address.own_name().into());
        Some((self.open_reply_topic(client, destination)?, name))
    }
}

pub(super) fn check_header_names(frame: &Message) -> Result<(), String> {
    let Some(name) = frame.padded_header() else { return Ok(()) };
    Err(format!("the header name '{:.100}' has white space at an end", name.to_string().escape_debug().to_string()))
}
