use core::ops::Range;

use super::acks::Tag;
use super::{Prepared, Server};
use crate::codec::{Body, Payload};
use crate::connection::{AckMode, Connection, Error, NO_OPTIONS, Options, SubscriptionId};
use crate::wire::{Command, Version};

/// A smaller body is copied anyway, and sharing one costs an allocation.
const SHARED_BODY: usize = 4096;

/// A MESSAGE that has not left whole through `poll_transmit`.
pub(super) struct Queued {
    output: Range<u64>,
    /// The serial and tag of a delivery that will get no ack, so that only this record knows it.
    pub(super) unacked: Option<(u64, Tag)>,
}

impl Connection<Server> {
    /// Queues a message for a subscription.
    ///
    /// `message_id` has to be unique among the subscription's unsettled messages.
    ///
    /// `tag` is the caller's own and is not sent. It comes back exactly once: in an `Ack`, `Nack`
    /// or `Commit`, or handed back by `Unsubscribe` or `Closed`. In `Auto` mode the delivery is
    /// done once it has left through `poll_transmit`, and its tag comes back only if it never does.
    #[inline]
    pub fn deliver(
        &mut self,
        subscription: &SubscriptionId,
        destination: &str,
        message_id: &str,
        body: impl Body,
        tag: u64,
    ) -> Result<(), Error> {
        self.deliver_with(subscription, destination, message_id, body, tag, &NO_OPTIONS)
    }

    /// [`deliver`](Self::deliver) with headers. [`Options::forward`] passes on a sender's, none of
    /// which can then pose as `subscription`, `message-id` or `ack`.
    #[inline]
    pub fn deliver_with(
        &mut self,
        subscription: &SubscriptionId,
        destination: &str,
        message_id: &str,
        body: impl Body,
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        self.deliver_payload(subscription, destination, message_id, Payload::of(&body), tag, options)
    }

    /// [`deliver_with`](Self::deliver_with) for a message that was [prepared](super::Message::prepare), whose
    /// headers then cost no more than a copy. Those of `options` go first, so prepare it without their names.
    pub fn deliver_prepared(
        &mut self,
        subscription: &SubscriptionId,
        destination: &str,
        message_id: &str,
        message: &Prepared,
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        self.write_prepared(Some(subscription), destination, message_id, message, tag, options)
    }

    /// Delivers a reply to a client that has named `reply_to` in a SEND and has not subscribed to it.
    ///
    /// As on RabbitMQ, that name stands in the `subscription` header, and the delivery is in `Auto` mode.
    pub fn deliver_reply(
        &mut self,
        reply_to: &str,
        message_id: &str,
        message: &Prepared,
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        self.write_prepared(None, reply_to, message_id, message, tag, options)
    }

    /// Whether a delivery to this subscription would be taken now.
    #[inline]
    pub fn can_deliver(&self, subscription: &SubscriptionId) -> bool {
        self.check_deliverable(subscription).is_ok()
    }

    /// How many of the latest deliveries have not left through `poll_transmit`. Those before them
    /// have, so the ones in `Auto` mode are done. `None` once the close has begun: `Closed` then
    /// names the ones that are not.
    pub fn unsent_deliveries(&self) -> Option<usize> {
        let count = self.role.in_flight.as_ref().map_or(0, |in_flight| in_flight.queued.len());
        self.link.is_live().then_some(count)
    }

    /// Whether the delivery will need an ack.
    #[inline]
    fn check_deliverable(&self, subscription: &SubscriptionId) -> Result<bool, Error> {
        self.link.owner.check(subscription.owner)?;
        self.link.state.check_open()?;
        let role = &self.role;
        let (_, subscription) = role.subscriptions.table.get(subscription.key).ok_or(Error::SubscriptionEnded)?;
        if self.link.is_output_full() {
            return Err(Error::OutputFull);
        }
        let needs_ack = subscription.mode != AckMode::Auto;
        let unsettled = role.in_flight.as_ref().map_or(0, |in_flight| in_flight.unsettled.ledger.len());
        if needs_ack && unsettled >= role.settings.max_unsettled {
            return Err(Error::TooManyUnsettled);
        }
        Ok(needs_ack)
    }

    fn deliver_payload(
        &mut self,
        subscription: &SubscriptionId,
        destination: &str,
        message_id: &str,
        body: Payload<'_>,
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        self.write_message(Some(subscription), destination, message_id, (&[], body), tag, options)
    }

    fn write_prepared(
        &mut self,
        subscription: Option<&SubscriptionId>,
        destination: &str,
        message_id: &str,
        message: &Prepared,
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        let shared = (message.body().len() >= SHARED_BODY).then(|| message.shared_body());
        let body = shared.as_ref().map_or(Payload::of(message.body()), Payload::of);
        self.write_message(subscription, destination, message_id, (message.lines(self.version()), body), tag, options)
    }

    /// `lines` are further headers, already encoded.
    #[inline(always)]
    fn write_message(
        &mut self,
        subscription: Option<&SubscriptionId>,
        destination: &str,
        message_id: &str,
        (lines, body): (&[u8], Payload<'_>),
        tag: u64,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        let needs_ack = match subscription {
            Some(subscription) => self.check_deliverable(subscription)?,
            None if self.link.state.check_open().map(|()| self.link.is_output_full())? => {
                return Err(Error::OutputFull);
            }
            None => false,
        };
        options.check(Command::Message)?;
        let has_ack_header = needs_ack && self.version() == Version::V1_2;
        let (link, role, slot) = (&mut self.link, &mut self.role, subscription.map(|id| id.key.slot));
        let in_flight = role.in_flight.get_or_insert_default();
        let key = in_flight.unsettled.ledger.next_key(role.last_serial + 1);
        let id = slot.map(|slot| role.subscriptions.table[slot].0.text().as_wire());
        let start = link.outbox.written();
        link.write(
            Command::Message,
            body,
            #[inline(always)]
            move |writer| {
                match id {
                    Some(id) => writer.echo("subscription", id),
                    None => writer.standard("subscription", destination),
                }
                writer.standard("destination", destination);
                writer.standard("message-id", message_id);
                if has_ack_header {
                    key.write_header("ack:a", writer);
                }
                options.write(writer);
                if !lines.is_empty() {
                    writer.put(lines);
                }
            },
        )?;
        role.last_serial = key.serial;
        let unacked = (!needs_ack).then_some((key.serial, Tag(tag)));
        in_flight.queued.push_back(Queued { output: start..link.outbox.written(), unacked });
        if let Some(slot) = slot.filter(|_| needs_ack) {
            in_flight.unsettled.ledger.open(slot, key.serial, message_id.as_bytes(), Tag(tag));
            in_flight.unsettled.by_id.insert(&role.hasher, key.slot, message_id.as_bytes());
        }
        Ok(())
    }

    #[inline]
    pub(super) fn forget_transmitted(&mut self) {
        // From the decision to close on, what is still listed is to be handed back.
        if let Some(in_flight) = self.role.in_flight.as_mut().filter(|_| self.link.is_live()) {
            while in_flight.queued.front().is_some_and(|queued| queued.output.end <= self.link.outbox.taken()) {
                in_flight.queued.pop_front();
            }
        }
    }

    /// Takes the queued deliveries out of the output, so that none is both sent and handed back,
    /// and says whether there were any. One that has begun to leave has to stay, to keep the
    /// framing whole. It is handed back too, since a duplicate is better than a loss.
    pub(super) fn withdraw_deliveries(&mut self) -> bool {
        let Some(in_flight) = self.role.in_flight.as_ref().filter(|in_flight| !in_flight.queued.is_empty()) else {
            return false;
        };
        let taken = self.link.outbox.taken();
        let ranges = in_flight.queued.iter().map(|queued| queued.output.clone());
        self.link.outbox.withdraw(ranges.filter(|range| range.start >= taken));
        true
    }
}
