use alloc::vec::Vec;

use super::acks::Tag;
use super::incoming::required;
use super::{Event, Message, Server, Tags};
use crate::connection::{AckMode, Cause, Connection, Entry, Error, Key, Limit, Slot, SubscriptionId, Violation, kind};
use crate::wire::{Frame, Text};

pub(super) struct Subscription {
    pub(super) mode: AckMode,
    /// In `Client` mode, what an open transaction has acked or nacked.
    pub(super) claimed: Option<CumulativeClaim>,
    /// For an UNSUBSCRIBE that names no id. The text could be as long as a head.
    destination_fingerprint: u64,
}

/// One note stands for all the deliveries that a cumulative ack covers. Marking each would let a
/// client buy much work with a few bytes, by acking and aborting again and again.
#[derive(Clone, Copy)]
pub(super) struct CumulativeClaim {
    pub(super) transaction: Slot<kind::Transaction>,
    through_serial: u64,
}

impl Default for Subscription {
    fn default() -> Self {
        Self { mode: AckMode::Auto, claimed: None, destination_fingerprint: 0 }
    }
}

impl Subscription {
    pub(super) fn claim(&mut self, transaction: Slot<kind::Transaction>, last: Key<kind::Delivery>) {
        if self.mode == AckMode::Client {
            self.claimed = Some(CumulativeClaim { transaction, through_serial: last.serial });
        }
    }

    /// Whether an open transaction has settled this delivery of the subscription.
    #[inline]
    pub(super) fn has_claimed(&self, key: Key<kind::Delivery>, entry: &Entry<Tag>) -> bool {
        entry.claimed_by.is_some() || self.claimed.is_some_and(|claim| key.serial <= claim.through_serial)
    }
}

impl Connection<Server> {
    /// Forgets a subscription whose SUBSCRIBE you [`decline`](Self::decline), so that its id and its place are free.
    /// Once it has unsettled deliveries, it stays.
    pub fn forget_subscription(&mut self, subscription: &SubscriptionId) -> Result<(), Error> {
        self.link.owner.check(subscription.owner)?;
        let (role, slot) = (&mut self.role, subscription.key.slot);
        role.subscriptions.table.get(subscription.key).ok_or(Error::SubscriptionEnded)?;
        if role.in_flight.as_ref().is_some_and(|in_flight| in_flight.unsettled.ledger.oldest_of(slot).is_some()) {
            return Err(Error::TooManyUnsettled);
        }
        role.subscriptions.remove(&role.hasher, slot);
        Ok(())
    }

    pub(super) fn on_subscribe(&mut self, frame: &Frame, receipt: Option<Text<'_>>) -> Result<Event, Cause> {
        let (destination, role) = (required(frame, "destination")?, &mut self.role);
        let id = match frame.header("id") {
            Some(id) => role.check_id("id", id)?,
            // 1.0 needs no id, and Net::Stomp leaves it out in any version.
            None => role.check_id("destination", destination)?,
        };
        let mode = match frame.header("ack") {
            Some(name) => AckMode::from_name(name.as_wire()).ok_or(Violation::InvalidHeader("ack"))?,
            None => AckMode::Auto,
        };
        if role.subscriptions.find(&role.hasher, id).is_some() {
            return Err(Violation::DuplicateSubscription.into());
        }
        if role.subscriptions.table.len() >= role.settings.max_subscriptions {
            return Err(Limit::Subscriptions(role.settings.max_subscriptions).into());
        }
        let destination_fingerprint = role.hasher.fingerprint(&destination.to_bytes());
        let (serial, subscription) =
            (role.next_serial(), Subscription { mode, claimed: None, destination_fingerprint });
        let key = role.subscriptions.insert(&role.hasher, serial, id, subscription);
        let subscription = SubscriptionId { owner: self.link.owner, key };
        Ok(Event::Subscribe { subscription, mode, frame: Message(frame.clone()), receipt: self.note_receipt(receipt) })
    }

    pub(super) fn on_unsubscribe(
        &mut self,
        frame: &Frame,
        receipt: Option<Text<'_>>,
    ) -> Result<Option<Event>, Violation> {
        let Server { subscriptions, hasher, .. } = &self.role;
        let slots: Vec<_> = match (required(frame, "id"), frame.header("destination")) {
            // As in 1.0, it ends every subscription to the destination.
            (Err(_), Some(destination)) => {
                let wanted = hasher.fingerprint(&destination.to_bytes());
                subscriptions
                    .slots()
                    .filter(|&slot| subscriptions.table[slot].1.destination_fingerprint == wanted)
                    .collect()
            }
            (id, _) => subscriptions.find(hasher, id?).into_iter().collect(),
        };
        let removes_durable = frame.header("durable-subscription-name").is_some();
        for &slot in &slots {
            let is_last_event = !removes_durable && Some(&slot) == slots.last();
            let event = self.end_subscription(slot, frame, receipt.filter(|_| is_last_event));
            self.events.push_back(event);
        }
        if removes_durable {
            let event = Event::RemoveDurable { frame: frame.clone(), receipt: self.note_receipt(receipt) };
            self.events.push_back(event);
        } else if slots.is_empty() {
            // Browser apps unsubscribe twice, and what they ask for is already so.
            self.answer_receipt(receipt);
        }
        Ok(self.events.pop_front())
    }

    fn end_subscription(&mut self, slot: Slot<kind::Subscription>, frame: &Frame, receipt: Option<Text<'_>>) -> Event {
        let role = &mut self.role;
        let subscription = SubscriptionId { owner: self.link.owner, key: role.subscriptions.table.key(slot) };
        role.subscriptions.remove(&role.hasher, slot);
        let mut unsettled = Tags::default();
        if let Some(in_flight) = &mut role.in_flight {
            let (ledger, by_id) = (&mut in_flight.unsettled.ledger, &mut in_flight.unsettled.by_id);
            ledger.drain(slot, |key, entry| {
                by_id.remove(&role.hasher, key.slot, entry);
                unsettled.0.push(entry.note.0);
                role.newest_settled = role.newest_settled.max(key.serial);
            });
        }
        Event::Unsubscribe { subscription, unsettled, frame: frame.clone(), receipt: self.note_receipt(receipt) }
    }
}
