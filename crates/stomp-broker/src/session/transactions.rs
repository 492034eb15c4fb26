//! The SENDs of a client's open transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use stomp_proto::TransactionId;

use super::Job;
use crate::queue::Stored;

#[derive(Default)]
pub(crate) struct Transactions {
    open: BTreeMap<TransactionId, Held>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Held {
    /// Those before the first job.
    pub(crate) messages: Vec<Stored>,
    /// Each with the messages that follow it.
    pub(crate) jobs: Vec<(Job, Vec<Stored>)>,
    bytes: usize,
    /// Each once, so that a COMMIT that waits is quick to check again.
    pub(crate) destinations: BTreeSet<Arc<str>>,
    /// Why one of its SENDs was declined. It can then not be committed.
    pub(crate) fault: Option<String>,
}

impl Transactions {
    /// `store` is given the name to keep.
    pub(crate) fn hold(&mut self, id: TransactionId, destination: &str, store: impl FnOnce(Arc<str>) -> Stored) {
        let held = self.open.entry(id).or_default();
        let name = held.destinations.get(destination).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(destination);
            held.destinations.insert(name.clone());
            name
        });
        let message = store(name);
        self.bytes += message.size;
        held.bytes += message.size;
        held.jobs.last_mut().map_or(&mut held.messages, |(_, followers)| followers).push(message);
    }

    pub(crate) fn hold_job(&mut self, id: TransactionId, job: Job) {
        let held = self.open.entry(id).or_default();
        self.bytes += job.size();
        held.bytes += job.size();
        held.jobs.push((job, Vec::new()));
    }

    pub(crate) fn spoil(&mut self, id: TransactionId, fault: &str) {
        self.open.entry(id).or_default().fault.get_or_insert_with(|| fault.into());
    }

    pub(crate) fn get(&self, id: &TransactionId) -> Option<&Held> {
        self.open.get(id)
    }

    pub(crate) fn release(&mut self, id: &TransactionId) -> Held {
        let held = self.open.remove(id).unwrap_or_default();
        self.bytes -= held.bytes;
        held
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}
