use alloc::{string::String, vec, vec::Vec};

use super::broker::Broker;
use super::receipts::Purpose;
use super::{Client, EndReason, Event, fingerprint, hash};
use crate::connection::{AckMode, Chain, Connection, Error, Index, Key, Options, SubscriptionId, Table};
use crate::wire::{self, Command, EncodeError, Text, Writer};

#[derive(Default)]
pub(super) struct Subscriptions {
    pub(super) table: Table<Subscription>,
    by_id: Index,
    /// In the order in which they were made, and are replayed.
    live: Chain,
    /// Remembered for the messages that were in flight when they ended.
    ended: Chain,
    ended_count: usize,
    last_serial: u64,
}

pub(super) struct Subscription {
    pub(super) id: String,
    fingerprint: u64,
    pub(super) mode: AckMode,
    pub(super) has_ended: bool,
    destination: String,
    headers: Vec<(String, String)>,
    /// The tag of a receipt to ask for with the first SUBSCRIBE.
    receipt: Option<u64>,
}

impl Default for Subscription {
    fn default() -> Self {
        Self {
            id: String::new(),
            fingerprint: 0,
            mode: AckMode::Auto,
            has_ended: false,
            destination: String::new(),
            headers: Vec::new(),
            receipt: None,
        }
    }
}

impl Subscription {
    fn write(&self, writer: &mut Writer<'_>, broker: Broker) {
        let mode = if self.mode == AckMode::Client && !broker.has_cumulative_acks() {
            AckMode::ClientIndividual
        } else {
            self.mode
        };
        writer.standard("id", &self.id);
        writer.standard("destination", &self.destination);
        writer.standard("ack", mode.as_str());
        for (name, value) in &self.headers {
            writer.header(name, value);
        }
    }
}

impl Subscriptions {
    /// A live subscription or one that has lately ended.
    #[inline(always)]
    pub(super) fn find(&self, id: Text<'_>) -> Option<u32> {
        // Our ids hold no backslash, so one on the wire is an escape.
        self.find_plain(id.as_wire()).or_else(|| self.find_escaped(id))
    }

    #[inline(always)]
    fn find_plain(&self, id: &[u8]) -> Option<u32> {
        let print = fingerprint(id);
        self.by_id.find(hash(print), |slot| {
            let subscription = &self.table[slot];
            subscription.fingerprint == print && (id.len() < 8 || subscription.id.as_bytes() == id)
        })
    }

    #[inline(never)]
    fn find_escaped(&self, id: Text<'_>) -> Option<u32> {
        self.find_plain(&id.to_bytes())
    }

    pub(super) fn find_by_destination(&self, destination: Option<Text<'_>>) -> Option<u32> {
        let destination = destination?;
        self.table.slots(self.live).find(|&slot| destination == *self.table[slot].destination)
    }

    #[inline]
    pub(super) fn live(&self, key: Key) -> Option<&Subscription> {
        self.table.get(key).filter(|subscription| !subscription.has_ended)
    }

    pub(super) fn trim(&mut self) {
        self.table.trim();
        self.by_id.trim();
    }

    fn find_id(&self, id: &str) -> Option<u32> {
        self.find_escaped(id.into())
    }

    fn retire(&mut self, slot: u32, remembered: usize) {
        self.table[slot].has_ended = true;
        self.table.relink(&mut self.live, &mut self.ended, slot);
        self.ended_count += 1;
        self.forget_down_to(remembered);
    }

    fn forget_down_to(&mut self, count: usize) {
        while let Some(oldest) = self.ended.first().filter(|_| self.ended_count > count) {
            self.forget(oldest);
        }
    }

    fn forget(&mut self, slot: u32) {
        let subscription = self.table.remove(&mut self.ended, slot);
        self.by_id.remove(hash(subscription.fingerprint), slot);
        self.ended_count -= 1;
    }
}

impl Connection<Client> {
    /// Subscribes, now or as soon as the session is connected, and again after each `reconnect`.
    /// It is refused between `Closed` and `reconnect`.
    pub fn subscribe(&mut self, destination: &str, mode: AckMode) -> Result<SubscriptionId, Error> {
        self.subscribe_with(destination, mode, &Options::new())
    }

    /// [`subscribe`](Self::subscribe) with headers, such as the broker's prefetch, or a receipt.
    /// A replay has the headers but asks for no receipt.
    pub fn subscribe_with(
        &mut self,
        destination: &str,
        mode: AckMode,
        options: &Options<'_>,
    ) -> Result<SubscriptionId, Error> {
        let mut serial = self.role.subscriptions.last_serial;
        loop {
            serial += 1;
            let mut id = vec![b's'; 1 + wire::decimal_len(serial)];
            wire::write_decimal(serial, &mut id[1..]);
            let id = String::from_utf8(id).unwrap_or_default();
            if self.role.subscriptions.find_id(&id).is_none() {
                return self.add_subscription(serial, id, destination, mode, options);
            }
        }
    }

    /// [`subscribe_with`](Self::subscribe_with) under an id of the caller's, as durable
    /// subscriptions need.
    pub fn subscribe_as(
        &mut self,
        id: &str,
        destination: &str,
        mode: AckMode,
        options: &Options<'_>,
    ) -> Result<SubscriptionId, Error> {
        if id.is_empty() || id.contains(['\\', '\n', '\r']) {
            return Err(Error::InvalidSubscriptionId);
        }
        self.add_subscription(self.role.subscriptions.last_serial + 1, id.into(), destination, mode, options)
    }

    fn add_subscription(
        &mut self,
        serial: u64,
        id: String,
        destination: &str,
        mode: AckMode,
        options: &Options<'_>,
    ) -> Result<SubscriptionId, Error> {
        let is_open = self.check_open_or_handshake()?;
        options.check(Command::Subscribe)?;
        let headers =
            options.headers.iter().map(|(name, value)| (String::from(&**name), String::from(&**value))).collect();
        let subscription = Subscription {
            fingerprint: fingerprint(id.as_bytes()),
            id,
            mode,
            has_ended: false,
            destination: destination.into(),
            headers,
            receipt: options.receipt,
        };
        let dialect = if is_open { self.link.dialect } else { self.role.version };
        Writer::check(Command::Subscribe, dialect, &|writer| subscription.write(writer, self.role.broker))?;

        let subscriptions = &mut self.role.subscriptions;
        match subscriptions.find_id(&subscription.id) {
            Some(slot) if subscriptions.table[slot].has_ended => subscriptions.forget(slot),
            Some(_) => return Err(Error::SubscriptionIdInUse),
            None => {}
        }
        let id_hash = hash(subscription.fingerprint);
        let key = subscriptions.table.insert(&mut subscriptions.live, serial, subscription);
        subscriptions.by_id.insert(id_hash, key.slot);
        subscriptions.last_serial = serial;
        if is_open {
            self.queue_subscribe(key.slot)?;
        }
        Ok(SubscriptionId { owner: self.link.owner, key })
    }

    fn queue_subscribe(&mut self, slot: u32) -> Result<(), EncodeError> {
        let table = &self.role.subscriptions.table;
        let mut options = Options::new();
        options.receipt = table[slot].receipt;
        let request = self.plain_request(Command::Subscribe, &options);
        request.write(&mut self.link, &|writer| table[slot].write(writer, self.role.broker))?;
        self.await_receipt(&request, Purpose::Subscribe(table.key(slot)));
        self.role.subscriptions.table[slot].receipt = None;
        Ok(())
    }

    /// Ends a subscription. Its unsettled messages expire, and those in flight are still delivered.
    pub fn unsubscribe(&mut self, subscription: &SubscriptionId) -> Result<(), Error> {
        self.unsubscribe_with(subscription, &Options::new())
    }

    /// [`unsubscribe`](Self::unsubscribe) with headers or a receipt. Headers need an open session.
    pub fn unsubscribe_with(&mut self, subscription: &SubscriptionId, options: &Options<'_>) -> Result<(), Error> {
        self.link.owner.check(subscription.owner)?;
        let id = self.role.subscriptions.live(subscription.key).ok_or(Error::SubscriptionEnded)?.id.clone();
        self.unsubscribe_id(&id, options)
    }

    /// Unsubscribes by id, also one that was never used here: that removes a durable subscription.
    pub fn unsubscribe_id(&mut self, id: &str, options: &Options<'_>) -> Result<(), Error> {
        let subscriptions = &self.role.subscriptions;
        let slot = subscriptions.find_id(id).filter(|&slot| !subscriptions.table[slot].has_ended);
        let request = self.request(Command::Unsubscribe, options)?;
        match self.check_open() {
            Ok(()) => {
                request.write(&mut self.link, &|writer| writer.standard("id", id))?;
                self.await_receipt(&request, Purpose::Plain);
            }
            // Between sessions it is enough not to replay it, unless the broker was to be told more.
            Err(_) if slot.is_some() && options.headers.is_empty() && self.role.backoff.may_go_on() => {
                self.decline_receipt(options.receipt)
            }
            Err(refusal) => return Err(refusal),
        }
        if let Some(slot) = slot {
            self.retire_subscription(slot);
        }
        Ok(())
    }

    /// Whether the session is open, as against still to come.
    fn check_open_or_handshake(&self) -> Result<bool, Error> {
        match self.check_open() {
            Err(Error::NotConnected) => Ok(false),
            other => other.map(|()| true),
        }
    }

    pub(super) fn replay_subscriptions(&mut self) {
        self.role.subscriptions.forget_down_to(0);
        let mut next = self.role.subscriptions.live.first();
        while let Some(slot) = next {
            next = self.role.subscriptions.table.next(slot);
            if let Err(refusal) = self.queue_subscribe(slot) {
                self.end_subscription(slot, EndReason::Unwritable(refusal));
            }
        }
    }

    /// Answers the receipts of subscriptions that the attempt never got to send.
    pub(super) fn suspend_subscriptions(&mut self) {
        let mut next = self.role.subscriptions.live.first();
        while let Some(slot) = next {
            next = self.role.subscriptions.table.next(slot);
            let receipt = self.role.subscriptions.table[slot].receipt.take();
            self.decline_receipt(receipt);
        }
    }

    pub(super) fn end_subscription(&mut self, slot: u32, reason: EndReason) {
        let key = self.role.subscriptions.table.key(slot);
        if self.role.subscriptions.live(key).is_some() {
            self.retire_subscription(slot);
            self.emit(Event::SubscriptionEnded {
                subscription: SubscriptionId { owner: self.link.owner, key },
                reason,
            });
        }
    }

    fn retire_subscription(&mut self, slot: u32) {
        let receipt = self.role.subscriptions.table[slot].receipt.take();
        self.decline_receipt(receipt);
        self.role.acks.ledger.drain(slot, |_, _| {});
        self.role.subscriptions.retire(slot, self.role.settings.remembered);
    }
}
