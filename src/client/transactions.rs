use alloc::vec::Vec;

use super::receipts::Purpose;
use super::{Client, UnknownReason};
use crate::connection::{Chain, Claims, Connection, Error, Key, Options, Table, TransactionId};
use crate::wire::Command;

#[derive(Default)]
pub(super) struct Transactions {
    pub(super) table: Table<Transaction>,
    open: Chain,
    last_serial: u64,
}

#[derive(Default)]
pub(super) struct Transaction {
    pub(super) claims: Claims,
    /// Held until the COMMIT is confirmed, since ActiveMQ confirms them at once.
    pub(super) receipts: Vec<Key>,
}

impl Transactions {
    pub(super) fn clear(&mut self) {
        (self.table, self.open) = Default::default();
    }

    pub(super) fn trim(&mut self) {
        self.table.trim();
    }
}

impl Connection<Client> {
    /// Starts a transaction. Pass it to sends and acks with [`Options::transaction`].
    pub fn begin(&mut self) -> Result<TransactionId, Error> {
        self.begin_with(&Options::new())
    }

    /// [`begin`](Self::begin) with headers or a receipt.
    pub fn begin_with(&mut self, options: &Options<'_>) -> Result<TransactionId, Error> {
        self.check_open()?;
        let serial = self.role.transactions.last_serial + 1;
        let request = self.request(Command::Begin, options)?;
        request.write(&mut self.link, &|writer| writer.put_number("transaction:t", serial, "\n"))?;
        self.await_receipt(&request, Purpose::Plain);
        let transactions = &mut self.role.transactions;
        transactions.last_serial = serial;
        let key = transactions.table.insert(&mut transactions.open, serial, Transaction::default());
        Ok(TransactionId { owner: self.link.owner, key })
    }

    /// Applies a transaction. Its receipts are confirmed once the server has confirmed this.
    pub fn commit(&mut self, transaction: &TransactionId) -> Result<(), Error> {
        self.commit_with(transaction, &Options::new())
    }

    /// [`commit`](Self::commit) with headers or a receipt.
    pub fn commit_with(&mut self, transaction: &TransactionId, options: &Options<'_>) -> Result<(), Error> {
        self.end_transaction(Command::Commit, transaction, options)
    }

    /// Rolls a transaction back. The messages that it acked or nacked are due again.
    pub fn abort(&mut self, transaction: &TransactionId) -> Result<(), Error> {
        self.abort_with(transaction, &Options::new())
    }

    /// [`abort`](Self::abort) with headers or a receipt.
    pub fn abort_with(&mut self, transaction: &TransactionId, options: &Options<'_>) -> Result<(), Error> {
        self.end_transaction(Command::Abort, transaction, options)
    }

    fn end_transaction(&mut self, command: Command, id: &TransactionId, options: &Options<'_>) -> Result<(), Error> {
        self.check_open()?;
        let key = self.open_transaction(id)?;
        let mut request = self.request(command, options)?;
        if command == Command::Commit && !self.role.transactions.table[key.slot].receipts.is_empty() {
            request.receipt = Some(self.role.receipts.next_serial());
        }
        request.write(&mut self.link, &|writer| writer.put_number("transaction:t", key.serial, "\n"))?;
        let role = &mut self.role;
        let Transaction { claims, receipts } = role.transactions.table.remove(&mut role.transactions.open, key.slot);
        if command == Command::Commit {
            role.acks.commit(claims, role.settings.remembered);
            self.give_up_orphaned_acks(&receipts);
            self.await_receipt(&request, Purpose::Commit(receipts));
        } else {
            role.acks.ledger.abort(claims);
            self.await_receipt(&request, Purpose::Plain);
            self.give_up_held(receipts, &UnknownReason::Aborted);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn open_transaction(&self, id: &TransactionId) -> Result<Key, Error> {
        self.link.owner.check(id.owner)?;
        self.role.transactions.table.get(id.key).map(|_| id.key).ok_or(Error::TransactionEnded)
    }

    /// DISCONNECT will abort them. Until then the broker holds their acks, so those stay claimed.
    pub(super) fn abandon_transactions(&mut self) {
        while let Some(slot) = self.role.transactions.open.first() {
            let transactions = &mut self.role.transactions;
            let Transaction { receipts, .. } = transactions.table.remove(&mut transactions.open, slot);
            self.give_up_held(receipts, &UnknownReason::Aborted);
        }
    }
}
