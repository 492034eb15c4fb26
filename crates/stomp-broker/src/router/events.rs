//! What each event means. Nothing here needs the connection, so a parked frame can be applied at any time.

use std::collections::HashSet;
use std::mem;

use stomp_proto::server::{Event, Message};
use stomp_proto::{AckMode, SubscriptionId, TransactionId};

use super::Router;
use crate::destination::{Destination, Kind, User, name_in};
use crate::queue::Stored;

impl Router {
    pub(super) fn apply(&mut self, client: usize, event: &Event) -> Result<(), String> {
        match event {
            Event::Connect(_) => return Err("this server has not checked the login".into()),
            Event::Send { message, transaction, .. } => self.send(client, message, *transaction)?,
            Event::Subscribe { subscription, mode, frame, .. } => {
                self.subscribe(client, *subscription, *mode, frame)?
            }
            Event::Unsubscribe { subscription, unsettled, .. } => self.unsubscribe(client, *subscription, unsettled),
            Event::Ack { tags, .. } => self.consume(client, tags),
            Event::Nack { tags, frame, .. } => match frame.header("requeue") {
                Some(requeue) if requeue == "false" => self.consume(client, tags),
                _ => self.channels.requeue(client, tags),
            },
            Event::Commit { transaction, acked, nacked, .. } => {
                // Those that come back go first, or the acks' credit would be spent on newer messages.
                self.channels.requeue(client, nacked);
                self.consume(client, acked);
                for message in self.session(client).release(transaction) {
                    let name = name_in(&message.frame).into_owned();
                    self.channels.publish(&Destination::parse(&name)?, |_| message);
                    self.drop_too_slow();
                }
            }
            Event::Abort { transaction, .. } => drop(self.session(client).release(transaction)),
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, client: usize, message: &Message, transaction: Option<TransactionId>) -> Result<(), String> {
        let name = name_in(message);
        let destination = Destination::parse(&name)?;
        let Some(transaction) = transaction else {
            self.channels.publish(&destination, |memory| Stored::new(message, &memory.queues));
            self.drop_too_slow();
            return Ok(());
        };
        // Waiting would not help, since only this client's COMMIT can make room.
        if self.session(client).uncommitted_bytes() >= self.limit {
            return Err(format!("open transactions hold over {} bytes", self.limit));
        }
        let message = Stored::new(message, &self.channels.memory.queues);
        self.session(client).hold(transaction, message);
        Ok(())
    }

    fn subscribe(&mut self, client: usize, id: SubscriptionId, mode: AckMode, frame: &Message) -> Result<(), String> {
        let name = name_in(frame);
        let destination = Destination::parse(&name)?;
        let user = &self.channels.sessions.all[client].user;
        // The same user may join a reply queue, since its last connection may not be known to be dead yet.
        let asker = self.channels.first_subscriber(&name).filter(|_| destination.kind == Kind::Reply);
        if !destination.is_open_to(user) || asker.is_some_and(|asker| asker != user && *user != User::Host) {
            return Err(format!("{name} is private to another user"));
        }
        self.channels.subscribe(&destination, client, id, (mode, prefetch(frame)?));
        Ok(())
    }

    fn unsubscribe(&mut self, client: usize, id: SubscriptionId, unsettled: &[u64]) {
        self.channels.unsubscribe(client, id);
        let (session, mut tags) = (self.session(client), unsettled.to_vec());
        session.outbox.retain(|&tag| {
            let has_ended = session.deliveries[tag as usize].subscription == id;
            tags.extend(has_ended.then_some(tag));
            !has_ended
        });
        self.channels.requeue(client, &tags);
    }

    fn consume(&mut self, client: usize, tags: &[u64]) {
        tags.iter().for_each(|&tag| self.channels.consume(client, tag));
    }

    /// Stops applying a client's frames, and dealing to it.
    pub(super) fn stop(&mut self, client: usize) {
        self.unpark(client);
        self.channels.catch_up(client);
        let session = self.session(client);
        session.is_ending = true;
        session.missed.clear();
        session.release_all();
        while let Some((&id, _)) = self.session(client).subscriptions.first_key_value() {
            self.channels.unsubscribe(client, id);
        }
    }

    /// Requeues all that a client has not consumed. That is more than its connection hands back if a
    /// COMMIT was refused, since the connection counts that one's acks as settled.
    pub(super) fn close(&mut self, client: usize, handed_back: &[u64]) {
        self.stop(client);
        self.pressure.forget(client);
        let handed_back: HashSet<&u64> = handed_back.iter().collect();
        for tag in mem::take(&mut self.session(client).unsent) {
            if !handed_back.contains(&tag) {
                self.channels.consume(client, tag);
            }
        }
        let session = self.session(client);
        session.outbox.clear();
        let tags: Vec<u64> = session.deliveries.iter().map(|(tag, _)| tag as u64).collect();
        self.channels.requeue(client, &tags);
    }
}

/// How many messages a subscription may have unacked. Zero, like no header, sets no limit of its own.
fn prefetch(subscribe: &Message) -> Result<usize, String> {
    let Some(text) = subscribe.header("prefetch-count").map(|text| text.to_string()) else { return Ok(usize::MAX) };
    match text.trim().parse() {
        Ok(0) => Ok(usize::MAX),
        Ok(count) => Ok(count),
        Err(_) => Err(format!("prefetch-count is '{text:.100}', which is not a number of messages")),
    }
}
