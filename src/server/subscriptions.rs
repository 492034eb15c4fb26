use alloc::{boxed::Box, vec::Vec};

use super::incoming::required;
use super::{Event, Message, Server, Tags};
use crate::connection::{AckMode, Cause, Connection, Limit, SubscriptionId, Violation};
use crate::wire::Frame;

pub(super) struct Subscription {
    pub(super) mode: AckMode,
    /// For an UNSUBSCRIBE that names no id.
    destination: Box<[u8]>,
}

impl Default for Subscription {
    fn default() -> Self {
        Self { mode: AckMode::Auto, destination: Box::default() }
    }
}

impl Connection<Server> {
    pub(super) fn on_subscribe(&mut self, frame: &Frame) -> Result<Event, Cause> {
        let destination = required(frame, "destination")?;
        // 1.0 needs no id, and Net::Stomp leaves it out in any version.
        let id = frame.header("id").unwrap_or(destination);
        let mode = match frame.header("ack") {
            Some(name) => AckMode::from_name(name.as_wire()).ok_or(Violation::InvalidHeader("ack"))?,
            None => AckMode::Auto,
        };
        let role = &mut self.role;
        if role.subscriptions.find(&role.hasher, id).is_some() {
            return Err(Violation::DuplicateSubscription.into());
        }
        if role.subscriptions.table.len() >= role.settings.max_subscriptions {
            return Err(Cause::Limit(Limit::Subscriptions(role.settings.max_subscriptions)));
        }
        let (serial, subscription) =
            (role.next_serial(), Subscription { mode, destination: destination.to_bytes().into() });
        let key = role.subscriptions.insert(&role.hasher, serial, id, subscription);
        let subscription = SubscriptionId { owner: self.link.owner, key };
        Ok(Event::Subscribe { subscription, mode, frame: Message(frame.clone()), receipt: self.note_receipt(frame) })
    }

    pub(super) fn on_unsubscribe(&mut self, frame: &Frame) -> Result<Event, Violation> {
        let subscriptions = &self.role.subscriptions;
        let (id, destination) = (required(frame, "id"), frame.header("destination"));
        let (Err(_), Some(destination)) = (id, destination) else {
            let slot = subscriptions.find(&self.role.hasher, id?).ok_or(Violation::UnknownSubscription)?;
            return Ok(self.end_subscription(slot, frame, true));
        };
        // As in 1.0, it ends every subscription to the destination. The receipt goes with the last.
        let slots: Vec<_> =
            subscriptions.slots().filter(|&slot| destination.is(&subscriptions.table[slot].1.destination)).collect();
        for &slot in &slots {
            let event = self.end_subscription(slot, frame, Some(&slot) == slots.last());
            self.events.push_back(event);
        }
        self.events.pop_front().ok_or(Violation::UnknownSubscription)
    }

    fn end_subscription(&mut self, slot: u32, frame: &Frame, has_receipt: bool) -> Event {
        let role = &mut self.role;
        let subscription = SubscriptionId { owner: self.link.owner, key: role.subscriptions.table.key(slot) };
        role.subscriptions.remove(&role.hasher, slot);
        let mut unsettled = Tags::default();
        if let Some(in_flight) = &mut role.in_flight {
            let (ledger, by_id) = (&mut in_flight.unsettled.ledger, &mut in_flight.unsettled.by_id);
            ledger.drain(slot, |key, entry| {
                by_id.remove(&role.hasher, key, entry);
                unsettled.0.push(entry.tag);
                role.newest_handed_back = role.newest_handed_back.max(key.serial);
            });
        }
        let receipt = if has_receipt { self.note_receipt(frame) } else { None };
        Event::Unsubscribe { subscription, unsettled, frame: frame.clone(), receipt }
    }
}
