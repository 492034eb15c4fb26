//! Ending a subscription without stranding its unsettled messages.

use crate::client::commands::{Id, plain_receipt, write_ids};
use crate::client::events::{EndReason, Event};
use crate::client::role::Client;
use crate::client::tables::{Leaving, Settlement, Status};
use crate::connection::{Connection, Error, Headers, Options, Slot, State, SubscriptionId, kind};
use crate::wire::{Command, Writer};

impl Connection<Client> {
    /// Ends a subscription. Its unsettled messages expire and go back to the broker, and those in
    /// flight are still delivered. An open transaction that has settled one of them can then only
    /// be aborted.
    pub fn unsubscribe(&mut self, subscription: &SubscriptionId) -> Result<(), Error> {
        self.unsubscribe_with(subscription, &Options::new())
    }

    /// [`unsubscribe`](Self::unsubscribe) with headers or a receipt. Headers need an open session.
    pub fn unsubscribe_with(&mut self, subscription: &SubscriptionId, options: &Options<'_>) -> Result<(), Error> {
        self.link.owner.check(subscription.owner)?;
        let id = self.role.subscriptions.live(subscription.key).ok_or(Error::SubscriptionEnded)?.id.clone();
        self.unsubscribe_id(&id, options)
    }

    /// Unsubscribes by id, also one that was never used here.
    pub fn unsubscribe_id(&mut self, id: &str, options: &Options<'_>) -> Result<(), Error> {
        let subscriptions = &self.role.subscriptions;
        let slot = subscriptions.find_id(id).filter(|&slot| !subscriptions.table[slot].has_ended());
        let status = slot.map(|slot| &subscriptions.table[slot].status);
        if let Some(Status::Leaving) = status {
            return Err(Error::SubscriptionEnded);
        }
        let headers = self.checked_headers(Command::Unsubscribe, options)?;
        // Where the broker does not have it, or soon will not, it is enough not to replay it.
        let is_local = matches!(status, Some(Status::Refused | Status::Unsent))
            || self.link.state != State::Open && self.awaits_session();
        if let Some(slot) = slot.filter(|_| is_local && headers.0.is_empty()) {
            self.decline_receipt(options.receipt);
            self.retire_subscription(slot);
            return Ok(());
        }
        self.link.state.check_open()?;
        Writer::check(Command::Unsubscribe, self.link.dialect, &|writer| writer.standard("id", id))?;
        match slot {
            Some(slot) => self.leave(Leaving { slot, headers, tag: options.receipt }),
            None => self.queue_unsubscribe(id, &headers, options.receipt),
        }
        Ok(())
    }

    fn leave(&mut self, leaving: Leaving) {
        let (role, slot) = (&mut self.role, leaving.slot);
        let mut claims = role.acks.ledger.slots_of(slot).filter_map(|message| role.acks.ledger[message].claimed_by);
        if claims.any(|transaction| role.transactions.is_committing(transaction)) {
            role.subscriptions.table[slot].status = Status::Leaving;
            role.tracker.forget_subscription(role.subscriptions.table.key(slot));
            return role.subscriptions.leaving.push(leaving);
        }
        drop(claims);
        // Nacked before UNSUBSCRIBE they would come back to this subscription, and after it a NACK
        // is refused. A transaction around both makes the nacks take effect afterwards.
        let has_unsettled = role.acks.ledger.oldest_of(slot).is_some();
        let hands_back = has_unsettled && role.profile.acks.hand_back.is_some() && role.can_write_nack(slot);
        let id = role.subscriptions.table[slot].id.clone();
        let transaction = hands_back.then(|| self.next_transaction_serial());
        if let Some(serial) = transaction {
            self.queue_command(Command::Begin, Id::Transaction(serial), &Headers::default(), None);
            while let Some(message) = self.role.acks.ledger.oldest_of(slot) {
                self.write_own_settlement(message, Settlement::Nack, &|writer| write_ids(writer, transaction, None));
                self.role.acks.ledger.remove(message);
            }
        }
        self.queue_unsubscribe(&id, &leaving.headers, leaving.tag);
        if let Some(serial) = transaction {
            self.queue_command(Command::Commit, Id::Transaction(serial), &Headers::default(), None);
        }
        self.role.subscriptions.table[slot].has_left = true;
        self.retire_subscription(slot);
    }

    fn queue_unsubscribe(&mut self, id: &str, headers: &Headers, tag: Option<u64>) {
        self.queue_command(Command::Unsubscribe, Id::Subscription(id), headers, plain_receipt(tag));
        if !headers.0.is_empty() || self.role.subscriptions.find_id(id).is_none() {
            self.role.tracker.note_risk(self.written());
        }
    }

    /// Goes on with the UNSUBSCRIBEs that no commit holds up any more.
    pub(crate) fn unsubscribe_those_done(&mut self) {
        for leaving in core::mem::take(&mut self.role.subscriptions.leaving) {
            if self.link.is_live() {
                self.leave(leaving);
            } else {
                self.decline_receipt(leaving.tag);
                self.retire_subscription(leaving.slot);
            }
        }
    }

    /// Ends a subscription that the caller still counts on, and tells the caller.
    pub(crate) fn end_subscription(&mut self, slot: Slot<kind::Subscription>, reason: EndReason) {
        let key = self.role.subscriptions.table.key(slot);
        if self.role.subscriptions.live(key).is_some() {
            self.retire_subscription(slot);
            let subscription = SubscriptionId { owner: self.link.owner, key };
            self.events.push_back(Event::SubscriptionEnded { subscription, reason });
        } else if let Some(position) = self.role.subscriptions.leaving.iter().position(|leaving| leaving.slot == slot) {
            let leaving = self.role.subscriptions.leaving.remove(position);
            self.decline_receipt(leaving.tag);
            self.retire_subscription(slot);
        }
    }

    fn retire_subscription(&mut self, slot: Slot<kind::Subscription>) {
        let tag = self.role.subscriptions.table[slot].tag.take();
        self.decline_receipt(tag);
        self.role.tracker.forget_subscription(self.role.subscriptions.table.key(slot));
        self.role.acks.ledger.drain(slot, |_, _| {});
        self.role.subscriptions.retire(slot, self.role.settings.remembered, self.role.profile);
    }
}
