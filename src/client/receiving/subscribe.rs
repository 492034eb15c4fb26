//! Subscribing, in this session and again in each later one.

use alloc::{string::String, vec};

use crate::client::commands::write_ids;
use crate::client::events::{EndReason, SubscriptionState};
use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::client::tables::{Status, StreamPosition, Subscription};
use crate::codec::Payload;
use crate::connection::{AckMode, Connection, Error, Key, Options, Slot, State, SubscriptionId};
use crate::connection::{fingerprint, hash, kind};
use crate::wire::{self, Command, EncodeError, Writer};

impl Connection<Client> {
    /// Whether the broker has taken a subscription. Only `poll_event` changes the answer.
    /// A refusal is also reported by [`Event::SubscriptionEnded`](crate::client::Event::SubscriptionEnded).
    pub fn subscription_state(&self, subscription: &SubscriptionId) -> SubscriptionState {
        match self.own_subscription(subscription).map(|found| &found.status) {
            None => SubscriptionState::Ended,
            Some(Status::Accepted) => SubscriptionState::Accepted,
            Some(Status::Asked) if !self.role.profile.answers.sends_receipts => SubscriptionState::Unverified,
            Some(_) => SubscriptionState::Pending,
        }
    }

    pub(crate) fn own_subscription(&self, id: &SubscriptionId) -> Option<&Subscription> {
        self.role.subscriptions.live(id.key).filter(|_| id.owner == self.link.owner)
    }

    /// The limit on a subscription's unacked messages that the latest session's broker was given, if
    /// any, or the [hint](crate::Options::prefetch_hint) that it was spared.
    ///
    /// A driver that buffers messages has to keep reading that many, since RabbitMQ drops a
    /// connection that is not read. A broker that is not recognised may ignore the limit.
    pub fn prefetch_of(&self, subscription: &SubscriptionId) -> Option<u32> {
        let (found, profile) = (self.own_subscription(subscription)?, self.role.profile);
        let prefetch = profile.destinations.prefetch.filter(|_| found.mode != Some(AckMode::Auto))?;
        let Some(value) = found.headers.get(prefetch.header) else { return found.prefetch };
        Some(value.parse::<u32>().ok().filter(|&value| value != 0)?.div_ceil(prefetch.unit))
    }

    /// Subscribes, now or as soon as there is a session, and again after each `reconnect`.
    ///
    /// If the broker refuses, [`Event::SubscriptionEnded`](crate::client::Event::SubscriptionEnded) follows.
    pub fn subscribe(&mut self, destination: &str, mode: AckMode) -> Result<SubscriptionId, Error> {
        self.subscribe_with(destination, mode, &Options::new())
    }

    /// [`subscribe`](Self::subscribe) with a prefetch limit, a durable name, a selector, headers or a receipt.
    /// The receipt is for the first SUBSCRIBE only.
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

    /// [`subscribe_with`](Self::subscribe_with) under an id of the caller's.
    /// If the id was given up in this session, SUBSCRIBE waits for a quiet round trip.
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
        let is_open = self.link.state == State::Open;
        if !is_open && !self.awaits_session() {
            self.link.state.check_open()?;
        }
        options.check(Command::Subscribe)?;
        let dialect = if is_open { self.link.dialect } else { self.role.shared.versions.newest() };
        let mut subscription = Subscription {
            fingerprint: fingerprint(id.as_bytes()),
            id: id.into(),
            mode: Some(mode),
            destination: destination.into(),
            headers: options.keep_headers(Command::Subscribe, dialect)?,
            terms: options.terms.as_deref().map(|terms| (terms.keep)(terms, options.headers.len())),
            prefetch: options.prefetch,
            is_prefetch_a_hint: options.is_prefetch_a_hint,
            tag: options.receipt,
            ..Subscription::default()
        };
        subscription.adapt(is_open.then_some(self.role.profile), &self.role.settings)?;
        Writer::check(Command::Subscribe, dialect, &|writer| subscription.write(writer, self.role.profile))?;

        let subscriptions = &mut self.role.subscriptions;
        if let Some(slot) = subscriptions.find_id(&subscription.id) {
            subscriptions.table[slot].has_ended().then_some(()).ok_or(Error::SubscriptionIdInUse)?;
            let earlier = subscriptions.forget(slot);
            if is_open {
                subscription.succeed(&earlier, self.role.profile);
            }
        }
        let id_hash = hash(subscription.fingerprint);
        let key = subscriptions.table.insert(&mut subscriptions.live, serial, subscription);
        subscriptions.by_id.insert(id_hash, key.slot);
        subscriptions.last_serial = serial;
        if subscriptions.table[key.slot].is_id_quiet.is_some() {
            self.queue_probe(None, Purpose::FreesId(key));
        } else if is_open {
            self.queue_subscribe(key.slot)?;
        }
        Ok(SubscriptionId { owner: self.link.owner, key })
    }

    /// Takes the end of a round trip for a subscription that waits for its id.
    pub(crate) fn on_id_probe(&mut self, key: Key<kind::Subscription>) {
        if self.link.state != State::Open || self.role.subscriptions.live(key).is_none() {
            return;
        }
        match self.role.subscriptions.table[key.slot].is_id_quiet.replace(true) {
            Some(false) => self.queue_probe(None, Purpose::FreesId(key)),
            _ => self.queue_subscriptions(&|due, _| due == key),
        }
    }

    fn queue_subscribe(&mut self, slot: Slot<kind::Subscription>) -> Result<(), EncodeError> {
        let (role, key) = (&self.role, self.role.subscriptions.table.key(slot));
        let subscription = &role.subscriptions.table[slot];
        let headers = |writer: &mut Writer<'_>| {
            subscription.write(writer, role.profile);
            match subscription.tag {
                Some(_) => write_ids(writer, None, Some(role.tracker.next_serial())),
                None => key.write_header("receipt:s", writer),
            }
        };
        Writer::check(Command::Subscribe, self.link.dialect, &headers)?;
        self.link.write_own(Command::Subscribe, Payload::default(), &headers);
        self.role.tracker.await_subscription(self.written(), key, subscription.tag);
        let subscription = &mut self.role.subscriptions.table[slot];
        self.role.stragglers.note_subscribe(&subscription.id, &subscription.destination);
        subscription.has_resumed = subscription.stream.has_offsets();
        (subscription.status, subscription.tag, subscription.is_id_quiet) = (Status::Asked, None, None);
        Ok(())
    }

    pub(crate) fn queue_subscriptions(&mut self, is_due: &dyn Fn(Key<kind::Subscription>, &Status) -> bool) {
        let mut next = self.role.subscriptions.live.first();
        while let Some(slot) = next {
            next = self.role.subscriptions.table.next(slot);
            let subscription = &self.role.subscriptions.table[slot];
            if !is_due(self.role.subscriptions.table.key(slot), &subscription.status) {
                continue;
            }
            let ignored = match self.role.subscriptions.table[slot].adapt(Some(self.role.profile), &self.role.settings)
            {
                Err(Error::Unsupported(why) | Error::InvalidDurable(why)) => Some(EndReason::Unsupported(why)),
                _ => None,
            };
            if let Some(reason) = ignored.or_else(|| self.queue_subscribe(slot).err().map(EndReason::Unwritable)) {
                self.end_subscription(slot, reason);
            }
        }
    }

    pub(crate) fn replay_subscriptions(&mut self) {
        self.role.subscriptions.forget_down_to(0, self.role.profile);
        self.role.subscriptions.forgotten_leave_stragglers = None;
        self.queue_subscriptions(&|_, _| true);
    }

    /// Readies the subscriptions for the next session, and answers the receipts of those that this
    /// attempt never got to send.
    pub(crate) fn suspend_subscriptions(&mut self) {
        let mut next = self.role.subscriptions.live.first();
        while let Some(slot) = next {
            next = self.role.subscriptions.table.next(slot);
            let (ledger, subscription) = (&self.role.acks.ledger, &mut self.role.subscriptions.table[slot]);
            if let Some(oldest) = ledger.oldest_of(slot).filter(|_| subscription.stream.has_offsets()) {
                subscription.stream = StreamPosition::Next(ledger[oldest].note.offset);
            }
            subscription.status = Status::Unsent;
            let tag = subscription.tag.take();
            self.decline_receipt(tag);
        }
        self.role.subscriptions.has_refused = false;
    }
}
