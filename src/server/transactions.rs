use alloc::vec::Vec;

use super::acks::Verdict;
use super::incoming::required;
use super::{Event, Server, Tags};
use crate::connection::{AckMode, Cause, Connection, Key, Limit, TransactionId, Violation, kind};
use crate::wire::{Command, Frame, Text};

/// An ACK or NACK in a transaction, by the delivery that it names.
pub(super) type Claim = (Key<kind::Delivery>, Verdict);
/// Those of one transaction, in order.
pub(super) type Claims = Vec<Claim>;

impl Connection<Server> {
    pub(super) fn on_begin(&mut self, frame: &Frame, receipt: Option<Text<'_>>) -> Result<Event, Cause> {
        let id = self.role.check_id("transaction", required(frame, "transaction")?)?;
        let (serial, role) = (self.role.next_serial(), &mut self.role);
        let transactions = &mut role.in_flight.get_or_insert_default().transactions;
        if transactions.find(&role.hasher, id).is_some() {
            return Err(Violation::DuplicateTransaction.into());
        }
        if transactions.table.len() >= role.settings.max_transactions {
            return Err(Limit::Transactions(role.settings.max_transactions).into());
        }
        let key = transactions.insert(&role.hasher, serial, id, Claims::new());
        Ok(Event::Begin { transaction: self.transaction_id(key), receipt: self.note_receipt(receipt) })
    }

    pub(super) fn on_transaction_end(&mut self, frame: &Frame, receipt: Option<Text<'_>>) -> Result<Event, Violation> {
        let key = self.find_transaction(frame.command(), required(frame, "transaction")?)?;
        let (transaction, receipt) = (self.transaction_id(key), self.note_receipt(receipt));
        let (role, is_commit) = (&mut self.role, frame.command() == Command::Commit);
        let in_flight = role.in_flight.get_or_insert_default();
        let (mut acked, mut nacked) = (Tags::default(), Tags::default());
        for (key, verdict) in in_flight.transactions.remove(&role.hasher, key.slot) {
            in_flight.claims -= 1;
            // An UNSUBSCRIBE may have handed it back.
            let Some(entry) = in_flight.unsettled.ledger.get(key) else { continue };
            let subscription = &mut role.subscriptions.table[entry.subscription].1;
            subscription.claimed = None;
            if is_commit {
                let tags = if verdict == Verdict::Ack { &mut acked } else { &mut nacked };
                in_flight.unsettled.settle(&role.hasher, key.slot, subscription.mode == AckMode::Client, tags);
            } else {
                in_flight.unsettled.ledger[key.slot].claimed_by = None;
            }
        }
        Ok(if is_commit {
            Event::Commit { transaction, acked, nacked, receipt }
        } else {
            Event::Abort { transaction, receipt }
        })
    }

    /// The transaction that a SEND, ACK or NACK is part of.
    #[inline(always)]
    pub(super) fn named_transaction(
        &self,
        frame: &Frame<impl AsRef<[u8]>>,
    ) -> Result<Option<Key<kind::Transaction>>, Violation> {
        frame.get("transaction").map(|id| self.find_transaction(frame.command(), id)).transpose()
    }

    fn find_transaction(&self, command: Command, id: Text<'_>) -> Result<Key<kind::Transaction>, Violation> {
        let transactions = self.role.in_flight.as_ref().map(|in_flight| &in_flight.transactions);
        let key = transactions.and_then(|open| Some(open.table.key(open.find(&self.role.hasher, id)?)));
        key.ok_or(Violation::UnknownTransaction(command))
    }

    #[inline]
    pub(super) fn transaction_id(&self, key: Key<kind::Transaction>) -> TransactionId {
        TransactionId { owner: self.link.owner, key }
    }
}
