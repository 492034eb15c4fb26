use super::incoming::required;
use super::{Event, Server, Tags};
use crate::connection::{Cause, Claims, Connection, Key, Limit, TransactionId, Verdict, Violation};
use crate::wire::{Command, Frame, Text};

impl Connection<Server> {
    pub(super) fn on_begin(&mut self, frame: &Frame) -> Result<Event, Cause> {
        let id = required(frame, "transaction")?;
        let (serial, role) = (self.role.next_serial(), &mut self.role);
        let transactions = &mut role.in_flight.get_or_insert_default().transactions;
        if transactions.find(&role.hasher, id).is_some() {
            return Err(Violation::DuplicateTransaction.into());
        }
        if transactions.table.len() >= role.settings.max_transactions {
            return Err(Cause::Limit(Limit::Transactions(role.settings.max_transactions)));
        }
        let key = transactions.insert(&role.hasher, serial, id, Claims::default());
        Ok(Event::Begin { transaction: self.transaction_id(key), receipt: self.note_receipt(frame) })
    }

    pub(super) fn on_transaction_end(&mut self, frame: &Frame) -> Result<Event, Violation> {
        let key = self.find_transaction(frame.command(), required(frame, "transaction")?)?;
        let (transaction, receipt) = (self.transaction_id(key), self.note_receipt(frame));
        let (hasher, in_flight) = (&self.role.hasher, self.role.in_flight.get_or_insert_default());
        let claims = in_flight.transactions.remove(hasher, key.slot);
        let (ledger, by_id) = (&mut in_flight.unsettled.ledger, &mut in_flight.unsettled.by_id);
        if frame.command() == Command::Abort {
            ledger.abort(claims);
            return Ok(Event::Abort { transaction, receipt });
        }
        let (mut acked, mut nacked) = (Tags::default(), Tags::default());
        ledger.commit(claims, |key, entry| {
            by_id.remove(hasher, key, entry);
            let tags = if entry.pending == Some(Verdict::Ack) { &mut acked } else { &mut nacked };
            tags.0.push(entry.tag);
        });
        Ok(Event::Commit { transaction, acked, nacked, receipt })
    }

    /// The transaction that a SEND, ACK or NACK is part of.
    #[inline(always)]
    pub(super) fn named_transaction(&self, frame: &Frame) -> Result<Option<Key>, Violation> {
        frame.header("transaction").map(|id| self.find_transaction(frame.command(), id)).transpose()
    }

    fn find_transaction(&self, command: Command, id: Text<'_>) -> Result<Key, Violation> {
        let transactions = self.role.in_flight.as_ref().map(|in_flight| &in_flight.transactions);
        let key = transactions.and_then(|open| Some(open.table.key(open.find(&self.role.hasher, id)?)));
        key.ok_or(Violation::UnknownTransaction(command))
    }

    #[inline]
    pub(super) fn transaction_id(&self, key: Key) -> TransactionId {
        TransactionId { owner: self.link.owner, key }
    }
}
