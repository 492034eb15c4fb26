//! Open transactions, which collect their sends' receipts and hold their acks. `commit.rs` ends them.

use alloc::vec::Vec;

use super::acks::{Settlement, Span};
use super::commands::{plain_receipt, write_ids};
use super::receipts::Purpose;
use super::{Client, Outcome, UnknownReason};
use crate::connection::{Connection, Error, Headers, Key, List, Options, Slot, Table, TransactionId, kind};
use crate::wire::Command;

#[derive(Default)]
pub(super) struct Transactions {
    pub(super) table: Table<kind::Transaction, Transaction>,
    pub(super) all: List<kind::Transaction>,
    last_serial: u64,
    /// There from the first `begin` on.
    pub(super) handlers: Option<&'static Handlers>,
}

/// How the rest of the client calls into the code for transactions. Only `begin` names these
/// functions, so a linker leaves them out of firmware that has no transactions.
pub(super) struct Handlers {
    pub(super) hold_settlement: HoldSettlement,
    pub(super) note_answer: NoteAnswer,
    pub(super) abandon_open: fn(&mut Connection<Client>),
    pub(super) give_up_all: fn(&mut Connection<Client>),
    pub(super) trim: fn(&mut Table<kind::Transaction, Transaction>),
}

type HoldSettlement =
    fn(&mut Connection<Client>, Slot<kind::Transaction>, Span, Settlement, Command, &Options<'_>) -> Result<(), Error>;
type NoteAnswer = fn(&mut Connection<Client>, Key<kind::Transaction>, Purpose, Option<u64>, Outcome);

static HANDLERS: Handlers = Handlers {
    hold_settlement: Connection::hold_settlement,
    note_answer: Connection::note_answer,
    abandon_open: Connection::abandon_open,
    give_up_all: Connection::give_up_transactions,
    trim: Table::trim,
};

#[derive(Default)]
pub(super) struct Transaction {
    pub(super) phase: Phase,
    /// Written only at the commit, since some brokers mix up the acks of open transactions, or
    /// apply them at once.
    pub(super) acks: Vec<HeldAck>,
    /// An ack was refused because it could not take effect.
    pub(super) has_lost_ack: bool,
    /// Every receipt that its frames have asked for, and how many of them are still open.
    pub(super) receipts: Vec<Key<kind::Receipt>>,
    pub(super) unanswered: u32,
    /// The caller's tags for its sends and acks, which all share its outcome.
    pub(super) tags: Vec<u64>,
    /// The outcome, once it can no longer be `Confirmed`.
    pub(super) failure: Option<Outcome>,
    pub(super) commit_headers: Headers,
    pub(super) commit_tag: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// The slot is free. Only `disconnect` leaves claims behind that still name it.
    #[default]
    Abandoned,
    Open,
    /// `commit` was called, and COMMIT waits for the receipts of the sends.
    AwaitingSends,
    /// COMMIT is queued, and ends at this position in the output.
    Committed(u64),
    /// The sends are stored, and the acks that follow them are queued.
    AwaitingAcks,
}

pub(super) struct HeldAck {
    pub(super) entry: Key<kind::Delivery>,
    /// `None` if the frame of a later message covers this one.
    pub(super) headers: Option<Headers>,
}

impl Transactions {
    pub(super) fn is_abandoned(&self, slot: Slot<kind::Transaction>) -> bool {
        self.table[slot].phase == Phase::Abandoned
    }

    pub(super) fn is_committing(&self, slot: Slot<kind::Transaction>) -> bool {
        !matches!(self.table[slot].phase, Phase::Abandoned | Phase::Open)
    }
}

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
        self.queue_transaction_frame(Command::Begin, serial, &headers, options.receipt);
        let transactions = &mut self.role.transactions;
        transactions.handlers = Some(&HANDLERS);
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
        self.queue_transaction_frame(Command::Abort, key.serial, &headers, options.receipt);
        self.release_claims(key.slot);
        self.finish_transaction(key.slot, Outcome::Unknown(UnknownReason::Aborted));
        Ok(())
    }

    pub(super) fn checked_headers(&self, command: Command, options: &Options<'_>) -> Result<Headers, Error> {
        options.check(command)?;
        Ok(options.keep_headers(command, self.link.dialect)?)
    }

    pub(super) fn next_transaction_serial(&mut self) -> u64 {
        self.role.transactions.last_serial += 1;
        self.role.transactions.last_serial
    }

    pub(super) fn queue_transaction_frame(
        &mut self,
        command: Command,
        serial: u64,
        headers: &Headers,
        tag: Option<u64>,
    ) {
        self.queue_command(command, plain_receipt(tag), &|writer| write_ids(writer, Some(serial), None), &|writer| {
            headers.write(writer)
        });
    }

    #[inline]
    pub(super) fn open_transaction(&self, id: &TransactionId) -> Result<Key<kind::Transaction>, Error> {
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
    pub(super) fn release_claims(&mut self, slot: Slot<kind::Transaction>) {
        let role = &mut self.role;
        for HeldAck { entry, .. } in &role.transactions.table[slot].acks {
            if role.acks.ledger.get(*entry).is_some() {
                role.acks.ledger[entry.slot].claimed_by = None;
            }
        }
    }

    /// DISCONNECT will abort the open ones. Their messages stay claimed, so that no later
    /// cumulative ack consumes the input of work that was rolled back.
    pub(super) fn abandon_open_transactions(&mut self) {
        if let Some(handlers) = self.role.transactions.handlers {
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
