//! Which subscription gets which message.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use slab::Slab;
use stomp_proto::SubscriptionId;

use crate::queue::{Entry, Queue, Stored};
use crate::session::{Consumer, Delivery, Sessions};

/// A queue and the consumers that take turns at it. A `/queue/` has one for all its subscriptions,
/// and a `/topic/` has one for each.
struct Channel {
    destination: Rc<str>,
    queue: Queue,
    consumers: VecDeque<Consumer>,
}

#[derive(Default)]
pub struct Router {
    pub sessions: Sessions,
    /// Set when a queue stops being full.
    pub has_made_room: bool,
    channels: Slab<Channel>,
    destinations: HashMap<Rc<str>, Vec<usize>>,
    last_id: u64,
    limit: usize,
}

pub fn check_destination(destination: &str) -> Result<(), String> {
    match destination.strip_prefix("/queue/").or(destination.strip_prefix("/topic/")) {
        Some(name) if !name.is_empty() => Ok(()),
        _ => Err(format!("unknown destination '{destination:.100}'; use /queue/NAME or /topic/NAME")),
    }
}

fn is_queue(destination: &str) -> bool {
    destination.starts_with("/queue/")
}

impl Router {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// A topic is never full, since one subscriber must not hold up the others.
    pub fn is_full(&self, destination: &str) -> bool {
        is_queue(destination)
            && self.destinations.get(destination).is_some_and(|keys| self.channels[keys[0]].queue.bytes() >= self.limit)
    }

    pub fn publish(&mut self, destination: &str, message: Rc<Stored>) {
        self.last_id += 1;
        let entry = Entry { id: self.last_id, message };
        if is_queue(destination) {
            let key = self.open(destination);
            self.channels[key].queue.push(entry);
            return self.dispatch(key);
        }
        for key in self.destinations.get(destination).cloned().unwrap_or_default() {
            let Channel { queue, consumers, .. } = &mut self.channels[key];
            if queue.bytes() < self.limit {
                queue.push(entry.clone());
                self.dispatch(key);
            } else {
                let client = consumers[0].client;
                self.sessions[client].fail(&format!("too slow; over {} bytes behind on {destination}", self.limit));
                self.sessions.wake(client);
            }
        }
    }

    pub fn subscribe(&mut self, destination: &str, consumer: Consumer) {
        let key = self.open(destination);
        self.channels[key].consumers.push_back(consumer);
        self.sessions[consumer.client].subscriptions.insert(consumer.subscription, key);
        self.dispatch(key);
    }

    pub fn unsubscribe(&mut self, client: usize, subscription: SubscriptionId) {
        let session = &mut self.sessions[client];
        let Some(key) = session.subscriptions.remove(&subscription) else { return };
        let channel = &mut self.channels[key];
        channel.consumers.retain(|consumer| consumer.subscription != subscription);
        if channel.consumers.is_empty() && (channel.queue.is_empty() || !is_queue(&channel.destination)) {
            self.close(key);
        }
    }

    /// Puts deliveries back where they came from, all before any goes out again, to keep the order.
    pub fn redeliver(&mut self, client: usize, tags: &[u64]) {
        let mut keys = Vec::new();
        for &tag in tags {
            let Delivery { entry, consumer } = self.sessions[client].settle(tag);
            let destination = entry.message.frame.destination().to_string();
            let key = match self.sessions[client].subscriptions.get(&consumer.subscription) {
                Some(&key) => key,
                None if is_queue(&destination) => self.open(&destination),
                // A topic's copy ends with its subscription.
                None => continue,
            };
            self.channels[key].queue.put_back(entry);
            keys.push(key);
        }
        keys.into_iter().for_each(|key| self.dispatch(key));
    }

    /// Offers a client what it had no room for.
    pub fn refill(&mut self, client: usize) {
        let mut missed = std::mem::take(&mut self.sessions[client].missed);
        // Another one goes first each time, so that a busy subscription cannot starve the rest.
        missed.rotate_left(missed.len().min(1));
        for key in missed {
            // One that has closed since is gone or reused, and a needless dispatch does no harm.
            if self.channels.contains(key) {
                self.dispatch(key);
            }
        }
    }

    /// Deals messages out in turn, passing over the consumers that have no room.
    fn dispatch(&mut self, key: usize) {
        let Channel { destination, queue, consumers } = &mut self.channels[key];
        let was_full = queue.bytes() >= self.limit;
        let mut passed_over = 0;
        while !queue.is_empty() && passed_over < consumers.len() {
            let consumer = consumers[0];
            consumers.rotate_left(1);
            let session = &mut self.sessions[consumer.client];
            if !session.has_room(&consumer, self.limit) {
                passed_over += 1;
                if !session.missed.contains(&key) {
                    session.missed.push_back(key);
                }
            } else if let Some((entry, is_redelivery)) = queue.pop() {
                passed_over = 0;
                if let Err(entry) = session.deliver(consumer, destination, entry, is_redelivery) {
                    queue.put_back(entry);
                }
                self.sessions.wake(consumer.client);
            }
        }
        self.has_made_room |= was_full && queue.bytes() < self.limit;
    }

    /// A queue's channel, made on first use, or a new channel of a topic.
    fn open(&mut self, destination: &str) -> usize {
        if let Some(keys) = self.destinations.get(destination).filter(|_| is_queue(destination)) {
            return keys[0];
        }
        let destination = Rc::<str>::from(destination);
        let channel = Channel { destination: destination.clone(), queue: Queue::default(), consumers: VecDeque::new() };
        let key = self.channels.insert(channel);
        self.destinations.entry(destination).or_default().push(key);
        key
    }

    fn close(&mut self, key: usize) {
        let destination = self.channels.remove(key).destination;
        if let Some(keys) = self.destinations.get_mut(&destination) {
            keys.retain(|&other| other != key);
            if keys.is_empty() {
                self.destinations.remove(&destination);
            }
        }
    }
}
