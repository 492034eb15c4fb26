//! One client's subscriptions, deliveries and transactions.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use slab::Slab;
use stomp_proto::server::{Event, Receipt};
use stomp_proto::{AckMode, Connection, Options, Server, SubscriptionId, Timestamp, TransactionId};

use crate::destination::{User, name_in};
use crate::queue::{Entry, Stored};

/// What is dealt to a client before its output has to drain. It is enough for a full write, and
/// leaves the rest of a queue to consumers that read faster.
const BATCH: usize = 128 << 10;
/// What topics may bring a client between two of its turns. It is less than a turn can write, so a
/// publisher that gets more of the CPU cannot make a healthy subscriber fall behind.
const MAX_LEAD: usize = BATCH / 2;
/// An idle client keeps room for this many deliveries.
const IDLE_CAPACITY: usize = 32;
const MAX_UNACKED: usize = 8192;
/// The connection copies a smaller body anyway, and sharing one costs an allocation.
const SHARED_BODY: usize = 4096;

pub(crate) struct Session {
    pub(crate) user: User,
    pub(crate) subscriptions: BTreeMap<SubscriptionId, Subscription>,
    /// The subscriptions that were passed over because the client as a whole had no room.
    pub(crate) missed: VecDeque<SubscriptionId>,
    /// Keyed by the tag that the connection hands back.
    pub(crate) deliveries: Slab<Delivery>,
    /// Deliveries that were dealt to the client, and have yet to be given to its connection.
    pub(crate) outbox: VecDeque<u64>,
    /// Auto deliveries get no ack, but come back if the connection ends before they have left.
    pub(crate) unsent: Vec<u64>,
    pub(crate) batch_bytes: usize,
    unacked_count: usize,
    unacked_bytes: usize,
    /// The topic messages that are kept for this client, waiting or unsettled.
    pub(crate) topic_bytes: usize,
    /// The bytes that topics have brought since its last turn.
    lead: usize,
    transactions: BTreeMap<TransactionId, Vec<Stored>>,
    uncommitted_bytes: usize,
    /// A SEND or COMMIT that waits for room, and until when.
    pub(crate) parked: Option<Box<(Event, Timestamp)>>,
    /// What was decided while the connection was not at hand.
    pub(crate) answer: Option<Answer>,
    /// No more of the client's frames are applied.
    pub(crate) is_ending: bool,
    pub(crate) is_woken: bool,
}

pub(crate) struct Subscription {
    pub(crate) channel: usize,
    pub(crate) mode: AckMode,
    /// How many more deliveries its prefetch allows.
    pub(crate) credit: usize,
}

pub(crate) struct Delivery {
    pub(crate) entry: Entry,
    pub(crate) channel: usize,
    pub(crate) subscription: SubscriptionId,
    pub(crate) needs_ack: bool,
}

pub(crate) struct Answer {
    pub(crate) receipt: Option<Receipt>,
    pub(crate) outcome: Result<(), String>,
}

impl Answer {
    pub(crate) fn write(self, connection: &mut Connection<Server>) {
        // A receipt is refused only once the connection has closed, when nobody waits for it.
        match (self.outcome, self.receipt) {
            (Ok(()), None) => {}
            (Ok(()), Some(receipt)) => _ = connection.confirm(receipt),
            (Err(message), None) => connection.fail(&message),
            (Err(message), Some(receipt)) => _ = connection.fail_receipt(receipt, &message),
        }
    }
}

impl Session {
    pub(crate) fn new() -> Self {
        Self {
            user: User::Anonymous,
            subscriptions: BTreeMap::new(),
            missed: VecDeque::new(),
            deliveries: Slab::new(),
            outbox: VecDeque::new(),
            unsent: Vec::new(),
            batch_bytes: 0,
            unacked_count: 0,
            unacked_bytes: 0,
            topic_bytes: 0,
            lead: 0,
            transactions: BTreeMap::new(),
            uncommitted_bytes: 0,
            parked: None,
            answer: None,
            is_ending: false,
            is_woken: false,
        }
    }

    pub(crate) fn is_batch_full(&self) -> bool {
        self.batch_bytes >= BATCH
    }

    /// Takes the next entry for a subscription that has credit, and says whether any credit remains.
    /// `None` if the client has no room, and then the subscription is noted as missed.
    pub(crate) fn deal(&mut self, id: SubscriptionId, limit: usize, next: impl FnOnce() -> Entry) -> Option<bool> {
        let is_batch_full = self.is_batch_full();
        let subscription = self.subscriptions.get_mut(&id)?;
        let needs_ack = subscription.mode != AckMode::Auto;
        if is_batch_full || needs_ack && (self.unacked_bytes >= limit || self.unacked_count >= MAX_UNACKED) {
            self.missed.push_back(id);
            return None;
        }
        let entry = next();
        self.batch_bytes += entry.message.size();
        if needs_ack {
            self.unacked_count += 1;
            self.unacked_bytes += entry.message.size();
            subscription.credit -= 1;
        }
        let tag =
            self.deliveries.insert(Delivery { entry, channel: subscription.channel, subscription: id, needs_ack });
        self.outbox.push_back(tag as u64);
        Some(subscription.credit != 0)
    }

    /// Ends a delivery, and says whether that gave credit to a subscription that had none.
    pub(crate) fn settle(&mut self, tag: u64) -> (Delivery, bool) {
        let delivery = self.deliveries.remove(tag as usize);
        let mut has_new_credit = false;
        if delivery.needs_ack {
            self.unacked_count -= 1;
            self.unacked_bytes -= delivery.entry.message.size();
            if let Some(subscription) = self.subscriptions.get_mut(&delivery.subscription) {
                has_new_credit = subscription.credit == 0;
                subscription.credit += 1;
            }
        }
        (delivery, has_new_credit)
    }

    /// Gives the connection what was dealt, as far as it takes it, and says whether there was any.
    pub(crate) fn write_deliveries(&mut self, connection: &mut Connection<Server>) -> bool {
        let waiting = self.outbox.len();
        while let Some(&tag) = self.outbox.front() {
            let Delivery { entry, subscription, needs_ack, .. } = &mut self.deliveries[tag as usize];
            if !connection.can_deliver(subscription) {
                break;
            }
            if let Err(error) = write_delivery(connection, subscription, entry, tag) {
                connection.fail(&error.to_string());
                return true;
            }
            entry.was_delivered = true;
            if !*needs_ack {
                self.unsent.push(tag);
            }
            self.outbox.pop_front();
        }
        self.outbox.len() < waiting
    }

    /// Gives back the room that a burst took.
    pub(crate) fn trim(&mut self) {
        if self.deliveries.is_empty() && self.deliveries.capacity() > IDLE_CAPACITY {
            (self.deliveries, self.outbox, self.unsent) = Default::default();
        }
    }

    pub(crate) fn hold(&mut self, transaction: TransactionId, message: Stored) {
        self.uncommitted_bytes += message.size();
        self.transactions.entry(transaction).or_default().push(message);
    }

    pub(crate) fn held(&self, transaction: &TransactionId) -> &[Stored] {
        self.transactions.get(transaction).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn release(&mut self, transaction: &TransactionId) -> Vec<Stored> {
        let messages = self.transactions.remove(transaction).unwrap_or_default();
        self.uncommitted_bytes -= messages.iter().map(Stored::size).sum::<usize>();
        messages
    }

    pub(crate) fn release_all(&mut self) {
        (self.transactions, self.uncommitted_bytes) = (BTreeMap::new(), 0);
    }

    pub(crate) fn uncommitted_bytes(&self) -> usize {
        self.uncommitted_bytes
    }
}

fn write_delivery(
    connection: &mut Connection<Server>,
    subscription: &SubscriptionId,
    entry: &Entry,
    tag: u64,
) -> Result<(), stomp_proto::Error> {
    let frame = &entry.message.frame;
    // Set either way, so that a sender's header of that name is never passed on.
    let options =
        Options::new().header("redelivered", if entry.was_delivered { "true" } else { "false" }).forward(frame);
    let mut digits = itoa::Buffer::new();
    let (destination, id) = (name_in(frame), digits.format(entry.id));
    match frame.body() {
        body if body.len() < SHARED_BODY => {
            connection.deliver_with(subscription, &destination, id, body, tag, &options)
        }
        _ => connection.deliver_with(subscription, &destination, id, frame.body_bytes(), tag, &options),
    }
}

/// All sessions by client number, and the line of those that have something to write.
#[derive(Default)]
pub(crate) struct Sessions {
    pub(crate) all: Slab<Session>,
    woken: VecDeque<usize>,
    /// How many clients need a turn before topics may bring more. A turn never waits for the client itself.
    lagging: usize,
}

impl Sessions {
    /// Puts a client in line, unless it is there already.
    pub(crate) fn wake(&mut self, client: usize) {
        if !mem::replace(&mut self.all[client].is_woken, true) {
            self.woken.push_back(client);
        }
    }

    pub(crate) fn are_lagging(&self) -> bool {
        self.lagging != 0
    }

    /// Counts a topic's message that is kept for a client.
    pub(crate) fn add_topic_bytes(&mut self, client: usize, bytes: usize) {
        let session = &mut self.all[client];
        let was_lagging = session.lead > MAX_LEAD;
        session.topic_bytes += bytes;
        session.lead += bytes;
        if session.lead > MAX_LEAD && !was_lagging {
            self.lagging += 1;
            self.wake(client);
        }
    }

    /// Notes that a client has had its turn, and says whether it was the last that was lagging.
    pub(crate) fn catch_up(&mut self, client: usize) -> bool {
        let was_lagging = mem::take(&mut self.all[client].lead) > MAX_LEAD;
        self.lagging -= usize::from(was_lagging);
        was_lagging && self.lagging == 0
    }

    pub(crate) fn next_woken(&mut self) -> Option<usize> {
        loop {
            let client = self.woken.pop_front()?;
            let Some(session) = self.all.get_mut(client) else { continue };
            session.is_woken = false;
            // The client whose call put it in line has usually written everything by now.
            if !session.outbox.is_empty() || session.answer.is_some() || session.lead > MAX_LEAD {
                return Some(client);
            }
        }
    }
}
