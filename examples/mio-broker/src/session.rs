//! One client's deliveries and transactions.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::{mem, rc::Rc};

use slab::Slab;
use stomp_proto::server::Event;
use stomp_proto::{AckMode, Connection, Options, Server, SubscriptionId, Timestamp, TransactionId};

use crate::queue::{Entry, Stored};

/// What is delivered before the output has to drain. It is enough for a few full writes, and
/// leaves the rest of a queue to consumers that read faster.
const BATCH: usize = 256 << 10;

pub struct Session {
    pub connection: Connection<Server>,
    /// A SEND or COMMIT that waits for room, and until when.
    pub parked: Option<(Event, Timestamp)>,
    /// The channels that had a message for this client when it could take none.
    pub missed: VecDeque<usize>,
    /// The channel of each subscription.
    pub subscriptions: BTreeMap<SubscriptionId, usize>,
    transactions: BTreeMap<TransactionId, Vec<Rc<Stored>>>,
    uncommitted_bytes: usize,
    /// Keyed by the tag that the connection hands back.
    deliveries: Slab<Delivery>,
    unacked_bytes: usize,
    /// Auto deliveries get no ack, but come back if the connection ends before they have left.
    unsent: Vec<u64>,
    batch_bytes: usize,
    is_awake: bool,
}

pub struct Delivery {
    pub entry: Entry,
    pub consumer: Consumer,
}

#[derive(Clone, Copy)]
pub struct Consumer {
    pub client: usize,
    pub subscription: SubscriptionId,
    pub mode: AckMode,
}

impl Session {
    pub fn has_room(&self, consumer: &Consumer, unacked_limit: usize) -> bool {
        self.batch_bytes < BATCH
            && (consumer.mode == AckMode::Auto || self.unacked_bytes < unacked_limit)
            && self.connection.can_deliver(&consumer.subscription)
    }

    /// Gives the entry back if this client cannot be sent it, and closes.
    pub fn deliver(&mut self, consumer: Consumer, to: &str, entry: Entry, is_redelivery: bool) -> Result<(), Entry> {
        let (frame, tag) = (&entry.message.frame, self.deliveries.vacant_key() as u64);
        // Set either way, so that a sender's header of that name is never passed on.
        let options = Options::new().header("redelivered", if is_redelivery { "true" } else { "false" }).forward(frame);
        let mut digits = itoa::Buffer::new();
        let (id, body) = (digits.format(entry.id), frame.body_bytes());
        let result = self.connection.deliver_with(&consumer.subscription, to, id, body, tag, &options);
        drop(options);
        if let Err(error) = result {
            self.fail(&error.to_string());
            return Err(entry);
        }
        self.batch_bytes += entry.message.size;
        match consumer.mode {
            AckMode::Auto => self.unsent.push(tag),
            _ => self.unacked_bytes += entry.message.size,
        }
        self.deliveries.insert(Delivery { entry, consumer });
        Ok(())
    }

    pub fn settle(&mut self, tag: u64) -> Delivery {
        let delivery = self.deliveries.remove(tag as usize);
        if delivery.consumer.mode != AckMode::Auto {
            self.unacked_bytes -= delivery.entry.message.size;
        }
        delivery
    }

    /// Makes room for the next batch if this one has left, and says whether it has.
    pub fn end_batch(&mut self) -> bool {
        let has_left = self.connection.unsent_deliveries() == Some(0);
        if has_left {
            self.batch_bytes = 0;
            self.unsent.drain(..).for_each(|tag| drop(self.deliveries.remove(tag as usize)));
        }
        has_left
    }

    pub fn hold(&mut self, transaction: TransactionId, message: Rc<Stored>) {
        self.uncommitted_bytes += message.size;
        self.transactions.entry(transaction).or_default().push(message);
    }

    pub fn held(&self, transaction: &TransactionId) -> &[Rc<Stored>] {
        self.transactions.get(transaction).map_or(&[], Vec::as_slice)
    }

    pub fn release(&mut self, transaction: &TransactionId) -> Vec<Rc<Stored>> {
        let messages = self.transactions.remove(transaction).unwrap_or_default();
        self.uncommitted_bytes -= messages.iter().map(|message| message.size).sum::<usize>();
        messages
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.uncommitted_bytes
    }

    /// A paused connection soon stops asking for input, and TCP then slows the producer.
    pub fn park(&mut self, event: Event, deadline: Timestamp) {
        self.parked = Some((event, deadline));
        self.connection.set_paused(true);
    }

    pub fn unpark(&mut self) -> Option<Event> {
        self.connection.set_paused(false);
        self.parked.take().map(|(event, _)| event)
    }

    /// Sends ERROR and closes. A parked frame is refused along with all that follows it.
    pub fn fail(&mut self, message: &str) {
        self.parked = None;
        self.connection.fail(message);
    }

    /// Drops what a closed connection left undone, and returns the tags to redeliver. Those are more
    /// than it hands back if a COMMIT was refused, since it counts that one's acks as settled.
    pub fn wind_up(&mut self, handed_back: &[u64]) -> Vec<u64> {
        self.parked = None;
        self.transactions.clear();
        let is_auto = |tag: &u64| self.deliveries[*tag as usize].consumer.mode == AckMode::Auto;
        let unacked = self.deliveries.iter().map(|(tag, _)| tag as u64).filter(|tag| !is_auto(tag));
        unacked.chain(handed_back.iter().copied().filter(is_auto)).collect()
    }
}

/// All sessions by client number, and the line of those that need a turn.
#[derive(Default)]
pub struct Sessions {
    all: Slab<Session>,
    awake: VecDeque<usize>,
}

impl Sessions {
    pub fn insert(&mut self, connection: Connection<Server>) -> usize {
        self.all.insert(Session {
            connection,
            parked: None,
            missed: VecDeque::new(),
            subscriptions: BTreeMap::new(),
            transactions: BTreeMap::new(),
            uncommitted_bytes: 0,
            deliveries: Slab::new(),
            unacked_bytes: 0,
            unsent: Vec::new(),
            batch_bytes: 0,
            is_awake: false,
        })
    }

    pub fn remove(&mut self, client: usize) {
        self.all.remove(client);
    }

    /// Puts a client in line, unless it is there already.
    pub fn wake(&mut self, client: usize) {
        if self.all.get_mut(client).is_some_and(|session| !mem::replace(&mut session.is_awake, true)) {
            self.awake.push_back(client);
        }
    }

    pub fn awake(&self) -> usize {
        self.awake.len()
    }

    pub fn next_awake(&mut self) -> Option<usize> {
        let client = self.awake.pop_front()?;
        self.all.get_mut(client)?.is_awake = false;
        Some(client)
    }
}

impl Index<usize> for Sessions {
    type Output = Session;

    fn index(&self, client: usize) -> &Session {
        &self.all[client]
    }
}

impl IndexMut<usize> for Sessions {
    fn index_mut(&mut self, client: usize) -> &mut Session {
        &mut self.all[client]
    }
}
