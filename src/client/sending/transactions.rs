//! Opening a transaction, giving it acks, and aborting it. `commit.rs` has the other way to end one.

use crate::client::commands::{Id, plain_receipt};
use crate::client::events::{Outcome, UnknownReason};
use crate::client::role::{Client, Handlers};
use crate::client::tables::{HeldAck, Phase, Settlement, Span, Transaction};
use crate::connection::{Connection, Error, Headers, Key, Options, Slot, Table, TransactionId, kind};
use crate::wire::Command;

static HANDLERS: Handlers = Handlers {
    hold_settlement: Connection::hold_settlement,
    note_answer: Connection::note_answer,
    abandon_open: Connection::abandon_open,
    give_up_all: Connection::give_up_transactions,
    trim: Table::trim,
};

impl Connection<Client> {
    /// Starts a transaction. Pass it to sends and acks with [`Options::transaction`].
    pub fn begin(&mut self) -> Result<TransactionId, Error> {
        self.begin_with(&Options::new())
    }

    /// [`begin`](Self::begin) with headers or a receipt.
    pub fn begin_with(&mut self, options: &Options<'_>) -> Result<TransactionId, Error> {
        self.link.state.check_open()?;
        let headers = self.checked_headers(Command::Begin, options)?;
        let serial = self.next_transaction_serial();
        self.queue_command(Command::Begin, Id::Transaction(serial), &headers, plain_receipt(options.receipt));
        self.role.handlers = Some(&HANDLERS);
        let transactions = &mut self.role.transactions;
        let transaction = Transaction { phase: Phase::Open, ..Transaction::default() };
        let key = transactions.table.insert(&mut transactions.all, serial, transaction);
        Ok(TransactionId { owner: self.link.owner, key })
    }

    /// Rolls a transaction back. The messages that it settled are due again.
    pub fn abort(&mut self, transaction: &TransactionId) -> Result<(), Error> {
        self.abort_with(transaction, &Options::new())
    }

    /// [`abort`](Self::abort) with headers or a receipt.
    pub fn abort_with(&mut self, transaction: &TransactionId, options: &Options<'_>) -> Result<(), Error> {
        self.link.state.check_open()?;
        let key = self.open_transaction(transaction)?;
        let headers = self.checked_headers(Command::Abort, options)?;
        self.queue_command(Command::Abort, Id::Transaction(key.serial), &headers, plain_receipt(options.receipt));
        self.release_claims(key.slot);
        self.finish_transaction(key.slot, Outcome::Unknown(UnknownReason::Aborted));
        Ok(())
    }

    pub(crate) fn checked_headers(&self, command: Command, options: &Options<'_>) -> Result<Headers, Error> {
        options.check(command)?;
        Ok(options.keep_headers(command, self.link.dialect)?)
    }

    pub(crate) fn next_transaction_serial(&mut self) -> u64 {
        self.role.transactions.last_serial += 1;
        self.role.transactions.last_serial
    }

    #[inline]
    pub(crate) fn open_transaction(&self, id: &TransactionId) -> Result<Key<kind::Transaction>, Error> {
        self.link.owner.check(id.owner)?;
        let is_open = self.role.transactions.table.get(id.key).is_some_and(|found| found.phase == Phase::Open);
        if is_open { Ok(id.key) } else { Err(Error::TransactionEnded) }
    }

    /// Leaves a span of messages to a transaction.
    fn hold_settlement(
        &mut self,
        slot: Slot<kind::Transaction>,
        span: Span,
        settlement: Settlement,
        command: Command,
        options: &Options<'_>,
    ) -> Result<(), Error> {
        let headers = options.keep_headers(command, self.link.dialect)?;
        let (is_one_by_one, role) = (self.role.settles_one_by_one(settlement), &mut self.role);
        let transaction = &mut role.transactions.table[slot];
        let mut next = Some(span.first);
        while let Some(message) = next {
            next = role.acks.next_in(span, message);
            let headers = (is_one_by_one || next.is_none()).then(|| headers.clone());
            transaction.acks.push(HeldAck { entry: role.acks.ledger.key(message), headers });
            let entry = &mut role.acks.ledger[message];
            (entry.claimed_by, entry.note.held) = (Some(slot), settlement);
        }
        transaction.tags.extend(options.receipt);
        Ok(())
    }

    /// Makes the messages whose acks a transaction still holds due again.
    pub(crate) fn release_claims(&mut self, slot: Slot<kind::Transaction>) {
        let role = &mut self.role;
        for HeldAck { entry, .. } in &role.transactions.table[slot].acks {
            if role.acks.ledger.get(*entry).is_some() {
                role.acks.ledger[entry.slot].claimed_by = None;
            }
        }
    }

    /// DISCONNECT will abort the open ones. Their messages stay claimed, so that no later
    /// cumulative ack consumes the input of work that was rolled back.
    pub(crate) fn abandon_open_transactions(&mut self) {
        if let Some(handlers) = self.role.handlers {
            (handlers.abandon_open)(self);
        }
    }

    fn abandon_open(&mut self) {
        let mut next = self.role.transactions.all.first();
        while let Some(slot) = next {
            next = self.role.transactions.table.next(slot);
            if !self.role.transactions.is_committing(slot) {
                self.finish_transaction(slot, Outcome::Unknown(UnknownReason::Aborted));
            }
        }
    }
}
