//! The subscriptions, which are replayed in each session.

use alloc::{boxed::Box, string::String, vec, vec::Vec};

use super::commands::write_ids;
use super::profile::Profile;
use super::receipts::Purpose;
use super::streams::StreamPosition;
use super::unsubscribe::Leaving;
use super::{Client, EndReason, fingerprint, hash};
use crate::codec::Payload;
use crate::connection::{
    AckMode, Connection, Error, Headers, Index, Key, List, Options, Slot, State, SubscriptionId, Table, kind,
};
use crate::wire::{self, Command, EncodeError, Frame, Text, Writer};

type SubscriptionSlot = Slot<kind::Subscription>;

#[derive(Default)]
pub(super) struct Subscriptions {
    pub(super) table: Table<kind::Subscription, Subscription>,
    by_id: Index<kind::Subscription>,
    /// The latest to get a message, by the last byte of the id. That is found sooner than by `by_id`.
    recent: [SubscriptionSlot; 8],
    /// In the order in which they were made, and are replayed.
    live: List<kind::Subscription>,
    /// Remembered for the messages that were in flight when they ended.
    ended: List<kind::Subscription>,
    ended_count: usize,
    last_serial: u64,
    /// Those that a nameless ERROR may have been about.
    pub(super) suspects: Vec<Key<kind::Subscription>>,
    /// Whether one waits to be tried again.
    pub(super) has_refused: bool,
    /// The end of the last SUBSCRIBE that can still draw an ERROR, though it is no longer waited for.
    pub(super) ownerless_end: u64,
    pub(super) leaving: Vec<Leaving>,
}

#[derive(Default)]
pub(super) struct Subscription {
    pub(super) id: String,
    fingerprint: u64,
    pub(super) mode: Mode,
    pub(super) status: Status,
    pub(super) stream: StreamPosition,
    destination: String,
    pub(super) headers: Headers,
    prefetch: Option<u32>,
    /// The caller's tag for the first SUBSCRIBE, until that is queued, and then its receipt.
    pub(super) tag: Option<u64>,
    pub(super) open_receipt: Key<kind::Receipt>,
    /// Where its SUBSCRIBE ends in the output, and where the last frame before it that could fail does.
    pub(super) end: u64,
    pub(super) fallible_before: u64,
    pub(super) was_accepted: bool,
    /// Refusals since it was last accepted.
    pub(super) refusals: u32,
}

/// An [`AckMode`] with the default that a free slot needs.
#[derive(Clone, Copy)]
pub(super) struct Mode(AckMode);

impl Default for Mode {
    fn default() -> Self {
        Self(AckMode::Auto)
    }
}

impl PartialEq<AckMode> for Mode {
    #[inline]
    fn eq(&self, other: &AckMode) -> bool {
        self.0 == *other
    }
}

#[derive(Default)]
pub(super) enum Status {
    /// It waits for a session.
    #[default]
    Unsent,
    Asked,
    Suspected {
        /// `None` once a second ERROR has come that could be its own as well.
        error: Option<Box<Frame>>,
        has_receipt: bool,
    },
    Accepted,
    /// It will be tried again.
    Refused,
    /// The caller has unsubscribed, and UNSUBSCRIBE waits for a commit that holds some of its acks.
    Leaving,
    Ended,
}

impl Status {
    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self, Self::Asked | Self::Suspected { .. })
    }
}

impl Subscription {
    /// Whether it is still there for the caller.
    #[inline]
    pub(super) fn is_live(&self) -> bool {
        !matches!(self.status, Status::Leaving | Status::Ended)
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        matches!(self.status, Status::Ended)
    }

    /// A free slot has the fingerprint 0, which no id has.
    #[inline(always)]
    fn has_id(&self, id: &[u8], print: u64) -> bool {
        self.fingerprint == print && (id.len() < 8 || self.id.as_bytes() == id)
    }

    pub(super) fn accept(&mut self) {
        (self.status, self.was_accepted, self.refusals) = (Status::Accepted, true, 0);
    }

    fn write(&self, writer: &mut Writer<'_>, profile: &Profile) {
        let is_emulated = self.mode == AckMode::Client && !profile.has_cumulative_acks;
        writer.standard("id", &self.id);
        writer.standard("destination", &self.destination);
        writer.standard("ack", if is_emulated { AckMode::ClientIndividual } else { self.mode.0 }.as_str());
        if let Some(marker) = profile.queue_marker
            && self.destination.starts_with(marker.prefix)
            && !self.headers.has(marker.in_subscribe)
        {
            writer.echo(marker.in_subscribe, marker.value.as_bytes());
        }
        if let (Some(count), Some(prefetch)) = (self.prefetch, profile.prefetch)
            && !self.headers.has(prefetch.header)
        {
            writer.put(prefetch.header.as_bytes());
            writer.put_number(":", count.saturating_mul(prefetch.unit).min(prefetch.max).into(), "\n");
        }
        let mut replaced = None;
        if let (StreamPosition::Next(offset), Some(stream)) = (self.stream, profile.stream) {
            writer.put(stream.header.as_bytes());
            writer.put(b":");
            writer.put_number(stream.start_prefix, offset, "\n");
            replaced = Some(stream.header);
        }
        for (name, value) in self.headers.0.iter().filter(|(name, _)| Some(&**name) != replaced) {
            writer.header(name, value);
        }
    }
}

impl Subscriptions {
    /// A live subscription or one that has lately ended.
    #[inline(never)]
    pub(super) fn find(&self, id: Text<'_>) -> Option<SubscriptionSlot> {
        // Our ids hold no backslash, so one on the wire is an escape.
        self.find_plain(id.as_wire()).or_else(|| self.find_escaped(id))
    }

    /// [`find`](Self::find) for the id in a MESSAGE.
    #[inline(always)]
    pub(super) fn find_and_remember(&mut self, id: Text<'_>) -> Option<SubscriptionSlot> {
        if !crate::wire::HAS_SHORT_CUTS {
            return self.find(id);
        }
        let place = usize::from(id.as_wire().last().copied().unwrap_or(0)) % self.recent.len();
        let (slot, print) = (self.recent[place], fingerprint(id.as_wire()));
        if !self.table.at(slot).is_some_and(|subscription| subscription.has_id(id.as_wire(), print)) {
            self.recent[place] = self.find(id.rebuilt())?;
        }
        Some(self.recent[place])
    }

    #[inline]
    fn find_plain(&self, id: &[u8]) -> Option<SubscriptionSlot> {
        let print = fingerprint(id);
        self.by_id.find(hash(print), |slot| self.table[slot].has_id(id, print))
    }

    #[inline(never)]
    fn find_escaped(&self, id: Text<'_>) -> Option<SubscriptionSlot> {
        self.find_plain(&id.to_bytes())
    }

    pub(super) fn find_id(&self, id: &str) -> Option<SubscriptionSlot> {
        self.find_escaped(id.into())
    }

    pub(super) fn find_by_destination(&self, destination: Option<Text<'_>>) -> Option<SubscriptionSlot> {
        let destination = destination?;
        self.table.slots(self.live).find(|&slot| destination == *self.table[slot].destination)
    }

    #[inline]
    pub(super) fn live(&self, key: Key<kind::Subscription>) -> Option<&Subscription> {
        self.table.get(key).filter(|subscription| subscription.is_live())
    }

    pub(super) fn live_keys(&self) -> impl Iterator<Item = Key<kind::Subscription>> {
        self.table.slots(self.live).map(|slot| self.table.key(slot))
    }

    #[inline]
    pub(super) fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Whether one waits for the end of the error window.
    pub(super) fn has_questions(&self) -> bool {
        self.has_suspects() || self.has_refused
    }

    pub(super) fn trim(&mut self) {
        self.table.trim();
        self.by_id.trim();
    }

    pub(super) fn retire(&mut self, slot: SubscriptionSlot, remembered: usize) {
        let subscription = &mut self.table[slot];
        if matches!(subscription.status, Status::Asked) {
            self.ownerless_end = self.ownerless_end.max(subscription.end);
        }
        subscription.status = Status::Ended;
        self.table.relink(&mut self.live, &mut self.ended, slot);
        self.ended_count += 1;
        self.forget_down_to(remembered);
    }

    fn forget_down_to(&mut self, count: usize) {
        while let Some(oldest) = self.ended.first().filter(|_| self.ended_count > count) {
            self.forget(oldest);
        }
    }

    fn forget(&mut self, slot: SubscriptionSlot) {
        let subscription = self.table.remove(&mut self.ended, slot);
        self.by_id.remove(hash(subscription.fingerprint), slot);
        self.ended_count -= 1;
    }
}

impl Connection<Client> {
    /// Subscribes, now or as soon as there is a session, and again after each `reconnect`.
    ///
    /// If the broker refuses, [`Event::SubscriptionEnded`](super::Event::SubscriptionEnded) follows.
    pub fn subscribe(&mut self, destination: &str, mode: AckMode) -> Result<SubscriptionId, Error> {
        self.subscribe_with(destination, mode, &Options::new())
    }

    /// [`subscribe`](Self::subscribe) with a prefetch limit, headers or a receipt.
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
        let is_open = self.link.state == State::Open;
        if !is_open && !self.awaits_session() {
            self.link.state.check_open()?;
        }
        options.check(Command::Subscribe)?;
        let dialect = if is_open { self.link.dialect } else { self.role.shared.versions.newest() };
        let subscription = Subscription {
            fingerprint: fingerprint(id.as_bytes()),
            id,
            mode: Mode(mode),
            destination: destination.into(),
            headers: options.keep_headers(Command::Subscribe, dialect)?,
            prefetch: options.prefetch,
            tag: options.receipt,
            ..Subscription::default()
        };
        Writer::check(Command::Subscribe, dialect, &|writer| subscription.write(writer, self.role.profile))?;

        let subscriptions = &mut self.role.subscriptions;
        match subscriptions.find_id(&subscription.id) {
            Some(slot) if subscriptions.table[slot].has_ended() => subscriptions.forget(slot),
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

    fn queue_subscribe(&mut self, slot: SubscriptionSlot) -> Result<(), EncodeError> {
        let (role, key) = (&self.role, self.role.subscriptions.table.key(slot));
        let subscription = &role.subscriptions.table[slot];
        let headers = |writer: &mut Writer<'_>| {
            subscription.write(writer, role.profile);
            match subscription.tag {
                Some(_) => write_ids(writer, None, Some(role.receipts.next_serial())),
                None => key.write_header("receipt:s", writer),
            }
        };
        Writer::check(Command::Subscribe, self.link.dialect, &headers)?;
        self.link.write_own(Command::Subscribe, Payload::default(), &headers);
        let receipt = subscription.tag.map(|tag| self.await_receipt(Some(tag), Purpose::Subscribe(key)));
        let subscription = &mut self.role.subscriptions.table[slot];
        (subscription.status, subscription.tag, subscription.open_receipt) =
            (Status::Asked, None, receipt.unwrap_or_default());
        (subscription.end, subscription.fallible_before) =
            (self.link.outbox.written(), self.role.errors.fallible_end());
        Ok(())
    }

    pub(super) fn queue_subscriptions(&mut self, is_due: fn(&Status) -> bool) {
        let mut next = self.role.subscriptions.live.first();
        while let Some(slot) = next {
            next = self.role.subscriptions.table.next(slot);
            if is_due(&self.role.subscriptions.table[slot].status)
                && let Err(refusal) = self.queue_subscribe(slot)
            {
                self.end_subscription(slot, EndReason::Unwritable(refusal));
            }
        }
    }

    pub(super) fn replay_subscriptions(&mut self) {
        self.role.subscriptions.forget_down_to(0);
        self.queue_subscriptions(|_| true);
    }

    /// Readies the subscriptions for the next session, and answers the receipts of those that this
    /// attempt never got to send.
    pub(super) fn suspend_subscriptions(&mut self) {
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
        let subscriptions = &mut self.role.subscriptions;
        (subscriptions.suspects, subscriptions.has_refused, subscriptions.ownerless_end) = (Vec::new(), false, 0);
    }
}
