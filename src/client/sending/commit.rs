//! Carries a transaction from `commit` to its one outcome, in the broker's `CommitOrder`.

use crate::client::commands::{Id, TransactionKey, write_ids};
use crate::client::events::{Event, Outcome, UnknownReason};
use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::client::tables::{HeldAck, Phase};
use crate::connection::{Connection, Error, Headers, Key, Options, Slot, TransactionId, kind};
use crate::wire::Command;

impl Connection<Client> {
    /// Applies a transaction: its sends and its acks. Only a receipt tells that it took effect.
    ///
    /// It is refused with [`Error::TransactionFailed`] if one of the acks can no longer take
    /// effect. COMMIT may have to wait for receipts, so a later send can overtake it, while
    /// `unsubscribe` and `disconnect` wait for it.
    pub fn commit(&mut self, transaction: &TransactionId) -> Result<(), Error> {
        self.commit_with(transaction, &Options::new())
    }

    /// [`commit`](Self::commit) with headers or a receipt. The receipt's outcome is that of the
    /// whole transaction. Unless it is `Confirmed`, treat the input as not consumed.
    pub fn commit_with(&mut self, transaction: &TransactionId, options: &Options<'_>) -> Result<(), Error> {
        self.link.state.check_open()?;
        let key = self.open_transaction(transaction)?;
        let headers = self.checked_headers(Command::Commit, options)?;
        let role = &mut self.role;
        let is_live = |ack: &HeldAck| {
            role.acks.ledger.get(ack.entry).is_some_and(|entry| role.subscriptions.table[entry.subscription].is_live())
        };
        let transaction = &role.transactions.table[key.slot];
        if transaction.has_lost_ack || !transaction.acks.iter().all(is_live) {
            return Err(Error::TransactionFailed);
        }
        let transaction = &mut role.transactions.table[key.slot];
        (transaction.commit_headers, transaction.commit_tag) = (headers, options.receipt);
        transaction.phase = Phase::AwaitingSends;
        self.advance_transaction(key);
        self.apply_verdicts();
        Ok(())
    }

    /// Takes the answer to one of a transaction's frames. `tag` is the caller's for that frame.
    pub(crate) fn note_answer(&mut self, key: TransactionKey, purpose: Purpose, tag: Option<u64>, outcome: Outcome) {
        let transaction = &mut self.role.transactions.table[key.slot];
        transaction.unanswered -= 1;
        match outcome {
            Outcome::Rejected(_) => self.events.extend(tag.map(|tag| Event::Receipt { tag, outcome: outcome.clone() })),
            _ => transaction.tags.extend(tag),
        }
        let is_undone = matches!(transaction.phase, Phase::Open | Phase::AwaitingSends);
        let failure = match outcome {
            Outcome::Confirmed => None,
            // Behind COMMIT the other frames may have taken effect.
            Outcome::Rejected(error) if !is_undone && !matches!(purpose, Purpose::Commit(_)) => {
                Some(Outcome::Unknown(UnknownReason::Error(error)))
            }
            failure => Some(failure),
        };
        transaction.failure = transaction.failure.take().or(failure);
        self.advance_transaction(key);
    }

    /// Takes each step that is no longer waiting for a receipt.
    fn advance_transaction(&mut self, key: TransactionKey) {
        let (profile, ledger) = (self.role.profile, &self.role.acks.ledger);
        let transaction = &mut self.role.transactions.table[key.slot];
        if transaction.phase == Phase::Open {
            return;
        }
        let is_answered = transaction.unanswered == 0;
        let is_ready = is_answered || transaction.phase == Phase::AwaitingSends && !profile.commit.waits_for_sends();
        if transaction.failure.is_none() && !is_ready {
            return;
        }
        // The broker has taken back the messages of a subscription that it ended.
        let has_lost_ack = transaction.acks.iter().any(|ack| ledger.get(ack.entry).is_none());
        let lost_ack = has_lost_ack.then_some(Outcome::Unknown(UnknownReason::SubscriptionEnded));
        let failure = transaction.failure.take().or(lost_ack);
        let has_acks = !transaction.acks.is_empty();
        match (transaction.phase, failure) {
            (phase, Some(failure)) => {
                if phase == Phase::AwaitingSends && self.link.is_live() {
                    self.queue_command(Command::Abort, Id::Transaction(key.serial), &Headers::default(), None);
                }
                self.release_claims(key.slot);
                self.finish_transaction(key.slot, failure);
            }
            // Receipts that are parsed after the close was decided lead to no more frames.
            (Phase::AwaitingSends, None) if !self.link.is_live() => {}
            (Phase::AwaitingSends, None) => self.queue_commit(key),
            (_, None) if !has_acks => self.finish_transaction(key.slot, Outcome::Confirmed),
            (_, None) if self.link.is_live() => {
                self.role.transactions.table[key.slot].phase = Phase::AwaitingAcks;
                self.queue_held_acks(key, None, true);
            }
            (_, None) => {}
        }
        self.unsubscribe_those_done();
    }

    fn queue_commit(&mut self, key: TransactionKey) {
        let (role, profile) = (&self.role, self.role.profile);
        let transaction = &role.transactions.table[key.slot];
        let has_tag = |&receipt: &Key<kind::Receipt>| role.tracker.has_tag(receipt);
        // A server that may never answer is waited for only if the caller wants to know.
        let is_watched = profile.answers.sends_receipts
            || transaction.commit_tag.is_some()
            || !transaction.tags.is_empty()
            || transaction.receipts.iter().any(has_tag);
        let sends = transaction.receipts.len();
        if !profile.commit.has_acks_last() {
            self.queue_held_acks(key, Some(key.serial), is_watched);
        }
        let headers = core::mem::take(&mut self.role.transactions.table[key.slot].commit_headers);
        let receipt = is_watched.then_some((None, Purpose::Commit(key)));
        self.queue_command(Command::Commit, Id::Transaction(key.serial), &headers, receipt);
        let end = self.written();
        self.role.tracker.note_risk(end);
        self.role.tracker.note_work(end);
        self.role.transactions.table[key.slot].phase = Phase::Committed(end);
        if !is_watched {
            return self.finish_transaction(key.slot, Outcome::Unknown(UnknownReason::TimedOut));
        }
        for position in 0..sends {
            self.role.tracker.release(self.role.transactions.table[key.slot].receipts[position]);
        }
    }

    /// Each ack gets a receipt, since a broker that refuses one goes on with the rest.
    fn queue_held_acks(&mut self, key: TransactionKey, within: Option<u64>, asks_for_receipts: bool) {
        for HeldAck { entry, headers } in core::mem::take(&mut self.role.transactions.table[key.slot].acks) {
            let settlement = self.role.acks.ledger[entry.slot].note.held;
            if let Some(headers) = headers {
                let receipt = asks_for_receipts.then(|| self.role.tracker.next_serial());
                self.write_own_settlement(entry.slot, settlement, &|writer| {
                    write_ids(writer, within, receipt);
                    headers.write(writer);
                });
                if asks_for_receipts {
                    self.await_receipt(None, Purpose::Settle(Some(key)), 0);
                }
            }
            self.role.acks.close(entry.slot, settlement, self.role.settings.remembered);
            self.role.tracker.note_work(self.written());
        }
    }

    /// Ends the transaction whose commit has this tag as unknown, if there is one.
    pub(crate) fn give_up_commit(&mut self, tag: u64) {
        let (table, all) = (&mut self.role.transactions.table, self.role.transactions.all);
        let Some(slot) = table.slots(all).find(|&slot| table[slot].commit_tag == Some(tag)) else { return };
        let (key, outcome) = (table.key(slot), Outcome::Unknown(UnknownReason::TimedOut));
        table[slot].failure.get_or_insert(outcome);
        self.role.tracker.spoil_acks(&UnknownReason::TimedOut);
        self.advance_transaction(key);
    }

    /// Removes a transaction, and gives its outcome to each tag that is in it.
    pub(crate) fn finish_transaction(&mut self, slot: Slot<kind::Transaction>, outcome: Outcome) {
        let transactions = &mut self.role.transactions;
        let mut transaction = transactions.table.remove(&mut transactions.all, slot);
        for receipt in transaction.receipts {
            transaction.tags.extend(self.role.tracker.forget(receipt));
        }
        self.follow_first_deadline();
        // The broker has refused the transaction, but not these frames.
        let shared = match &outcome {
            Outcome::Rejected(error) => Outcome::Unknown(UnknownReason::Error(error.clone())),
            other => other.clone(),
        };
        transaction.tags.into_iter().for_each(|tag| self.report(Some(tag), shared.clone()));
        self.report(transaction.commit_tag, outcome);
    }

    /// Ends every transaction of a connection that has closed.
    pub(crate) fn give_up_transactions(&mut self) {
        while let Some(slot) = self.role.transactions.all.first() {
            let reason = match self.role.transactions.table[slot].phase {
                Phase::Committed(end) if end > self.moment().sent => UnknownReason::NeverSent,
                _ => self.role.tracker.reason_for_close(self.moment().now),
            };
            let failure = self.role.transactions.table[slot].failure.take();
            self.finish_transaction(slot, failure.unwrap_or(Outcome::Unknown(reason)));
        }
        self.unsubscribe_those_done();
    }
}
