//! What the host sends itself, without a connection.

use std::collections::BTreeSet;
use std::mem;
use std::task::Poll;

use stomp_proto::server::Message;
use stomp_proto::{SubscriptionId, Timestamp};

use super::events::Setback;
use super::sends::{Sent, check_header_names};
use super::waiting::Patience;
use super::{ClientId, Router};
use crate::channels::{ConsumerKey, Obstacle};
use crate::destination::{Destination, User, home_of, name_in};
use crate::queue::{Entry, Reach, Stored, content_of};

/// Whom a message of the host's is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audience {
    /// Whoever would get a SEND to its destination.
    Subscribers,
    /// This user's subscriptions to `/user` and then its destination. No queue keeps it.
    User(String),
    /// The same on one connection.
    Client(ClientId),
    /// One subscription, which is no shared queue's. The destination is only shown to it.
    Subscription(ClientId, SubscriptionId),
}

impl Router {
    /// Delivers a message of the host's, or says why not. It never waits for room. For an [`Audience::User`] it
    /// gives the number of clients that it has reached, and otherwise zero.
    ///
    /// It is `Pending`, and has done nothing, while a subscriber needs a turn to keep up. Try again once
    /// [`poll_caught_up`](Self::poll_caught_up) says so.
    pub fn publish(&mut self, audience: &Audience, message: &Message, now: Timestamp) -> Poll<Result<usize, String>> {
        self.publish_content(audience, (message, None), now)
    }

    pub(crate) fn publish_content(
        &mut self,
        audience: &Audience,
        send: Sent<'_>,
        now: Timestamp,
    ) -> Poll<Result<usize, String>> {
        self.channels.advance(now);
        let outcome = self.try_publish(audience, send);
        self.relieve();
        match outcome {
            Ok(reached) => Poll::Ready(Ok(reached)),
            Err(Setback::Refusal(reason)) => Poll::Ready(Err(reason)),
            Err(Setback::Wait(_)) => Poll::Pending,
        }
    }

    /// Whether a [`publish`](Self::publish) that was `Pending` is worth another try.
    pub fn poll_caught_up(&mut self) -> bool {
        mem::take(&mut self.channels.has_caught_up)
    }

    /// Whether each of several instances could [`publish`](Self::publish) this message.
    pub fn check_for_relay(&mut self, audience: &Audience, message: &Message) -> Result<(), String> {
        let (host, name) = (self.host(), name_in(message));
        check_header_names(message)?;
        match audience {
            Audience::User(user) => Destination::in_home(&home_of(user), &name, &self.rules)?,
            _ => self.check_send(host, &name)?,
        };
        self.check_relayable(host, message)
    }

    /// Gives every client that was let in an ERROR, apart from the host's own.
    pub fn dismiss_clients(&mut self, reason: &str) {
        for (client, session) in &self.channels.sessions.all {
            if session.user.is_some() && !session.is_host() {
                self.channels.dismissed.push((client, reason.into()));
            }
        }
        self.relieve();
    }

    fn try_publish(&mut self, audience: &Audience, (message, content): Sent<'_>) -> Result<usize, Setback> {
        check_header_names(message)?;
        let (host, name) = (self.host(), name_in(message));
        if self.reply_address(host, message)?.is_some() {
            return Err(Setback::Refusal(
                "reply-to names a reply queue, which needs a connection; use a client".into(),
            ));
        }
        self.session(host).last_frame_at = self.channels.now;
        match audience {
            Audience::Subscribers => {
                let destination = self.check_send(host, &name)?;
                let storage = self.room_for_send(host, (&destination, message.body().len()), false, Patience::Waits)?;
                self.send(host, (message, content), &destination, None, storage)?;
            }
            Audience::User(user) => {
                let destination = Destination::in_home(&home_of(user), &name, &self.rules)?;
                let readers = self.readers(&destination);
                self.check_lag(&readers)?;
                let clients = BTreeSet::from_iter(readers.iter().map(|&key| self.channels.consumers[key].client));
                self.send(host, (message, content), &destination, None, None)?;
                return Ok(clients.len());
            }
            Audience::Client(client) => {
                let client = self.find(*client);
                // One that has left has no subscriptions, but a wrong destination is still a mistake.
                let home = self.session(client.unwrap_or(host)).home();
                let destination = Destination::in_home(&home, &name, &self.rules)?;
                let mut readers = self.readers(&destination);
                readers.retain(|&key| Some(self.channels.consumers[key].client) == client);
                self.hand_over((message, content), &destination.name, &readers)?;
            }
            Audience::Subscription(client, id) => {
                let found = self.find(*client).and_then(|client| self.session(client).subscriptions.get(&Some(*id)));
                let Some(&(key, _)) = found else { return Ok(0) };
                if self.channels.topic_of(key).is_none() {
                    return Err(format!("{name:.100} is shared, so one subscription cannot be answered alone").into());
                }
                let name = match self.rules.own_path(&name) {
                    Some(path) => format!("{}{path}", self.session(client.slot).home()).into(),
                    None => name,
                };
                self.hand_over((message, content), &name, &[key])?;
            }
        }
        Ok(0)
    }

    fn readers(&self, destination: &Destination<'_>) -> Vec<ConsumerKey> {
        self.channels.readers_of(&self.channels.topics_for(&destination.name)).collect()
    }

    fn hand_over(&mut self, (message, content): Sent<'_>, name: &str, readers: &[ConsumerKey]) -> Result<(), Setback> {
        let expires_at = self.expiry_of(message, self.channels.now)?;
        self.check_lag(readers)?;
        let content = content.unwrap_or_else(|| content_of(message, None));
        let stored = Stored::new(content, name.into(), self.channels.memory.topics.clone()).expiring(expires_at);
        let entry = Entry { reach: Reach::Direct, ..self.channels.numbered(stored) };
        readers.iter().for_each(|&key| self.channels.hand_to(key, entry.clone()));
        Ok(())
    }

    fn check_lag(&self, readers: &[ConsumerKey]) -> Result<(), Setback> {
        let mut topics = readers.iter().filter_map(|&key| self.channels.topic_of(key));
        topics
            .find(|&topic| self.channels.is_lagging(topic))
            .map_or(Ok(()), |topic| Err(Setback::Wait(Obstacle::Lag(topic))))
    }

    /// The session that the host's messages are sent in. It has no connection, and is never woken.
    fn host(&mut self) -> usize {
        let host = self.host.unwrap_or_else(|| self.add_uncounted_client().slot);
        self.session(host).user = Some(User::Host);
        *self.host.insert(host)
    }
}
