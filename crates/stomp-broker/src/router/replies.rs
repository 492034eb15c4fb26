//! Reply queues. `/temp-queue/NAME` belongs to the connection that uses it, and others reach it by
//! the address that takes its place in `reply-to`.
//!
//! An address spells out the connection and the name, with a signature, so nothing is kept for it.

use std::hash::BuildHasher;

use stomp_proto::server::Message;

use super::Router;
use crate::channels::{Listening, Terms};
use crate::destination::{Destination, REPLY_PREFIX, ReplyAddress};

impl Router {
    /// What takes the place of a SEND's `reply-to`, if that names one of the sender's reply queues.
    pub(super) fn reply_address(&self, client: usize, send: &Message) -> Result<Option<String>, String> {
        let reply_to = send.header("reply-to").filter(|name| name.as_wire().starts_with(REPLY_PREFIX.as_bytes()));
        let Some(name) = reply_to.and_then(|name| name.to_str().ok()) else { return Ok(None) };
        if Destination::parse(&name, &self.rules)?.address.is_some() {
            return Ok(None);
        }
        let (is_subscribed, name) = (self.own_reply_queue(client, &name).is_some(), &name[REPLY_PREFIX.len()..]);
        Ok(Some(ReplyAddress { client, signature: self.sign(client, name, is_subscribed), name }.to_string()))
    }

    /// The topic that stands for a client's reply queue. No client can name it, since it starts with no slash.
    pub(super) fn reply_topic_name(client: usize, name: &str) -> String {
        format!("{client}{name}")
    }

    pub(super) fn own_reply_queue(&self, client: usize, name: &str) -> Option<usize> {
        self.channels.find_topic(&Self::reply_topic_name(client, name))
    }

    /// The topic that a reply goes to, if it is open.
    pub(super) fn find_reply_topic(&self, sender: usize, destination: &Destination<'_>) -> Option<usize> {
        let Some(address) = &destination.address else { return self.own_reply_queue(sender, &destination.name) };
        let was_subscribed = self.check(address)?;
        let subscribed = self.own_reply_queue(address.client, &address.own_name());
        subscribed.or_else(|| self.own_reply_queue(address.client, "").filter(|_| !was_subscribed))
    }

    /// The same, but opens it for an asker that expects its replies without a subscription.
    pub(super) fn open_reply_topic(&mut self, sender: usize, destination: &Destination<'_>) -> Option<usize> {
        self.find_reply_topic(sender, destination).or_else(|| {
            let asker = destination.address.as_ref().filter(|address| self.check(address) == Some(false))?.client;
            let terms = Terms { needs_ack: false, prefetch: usize::MAX, omits_user: false };
            Some(self.channels.subscribe_to_topic(
                Listening::to(&Self::reply_topic_name(asker, "")),
                asker,
                None,
                terms,
            ))
        })
    }

    /// Whether the asker had subscribed when it asked. `None` if it has gone, or never gave this address.
    fn check(&self, address: &ReplyAddress<'_>) -> Option<bool> {
        self.channels.sessions.all.get(address.client).filter(|asker| !asker.is_ending)?;
        let fits =
            |&was_subscribed: &bool| self.sign(address.client, address.name, was_subscribed) == address.signature;
        [true, false].into_iter().find(fits)
    }

    fn sign(&self, client: usize, name: &str, is_subscribed: bool) -> u64 {
        self.secret.hash_one((self.channels.sessions.all[client].serial, name, is_subscribed))
    }
}
