//! The messages that a worker holds, and which of them may run next.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::Message;

pub(super) struct Job {
    pub(super) message: Message,
    pub(super) key: Option<u64>,
    /// How many attempts have started.
    pub(super) attempts: u32,
}

/// A job holds its key from its turn until [`finish`](Self::finish), wherever it is in between.
#[derive(Default)]
pub(super) struct Schedule {
    ready: VecDeque<Job>,
    /// For each key that is held, the jobs that wait for it.
    keys: HashMap<u64, VecDeque<Job>>,
    /// The number keeps those with one deadline apart.
    delayed: BTreeMap<(Instant, u64), Job>,
    delays_so_far: u64,
    /// The jobs that are not finished, and their size.
    pub(super) count: usize,
    pub(super) bytes: usize,
}

impl Schedule {
    /// Counts a job that stays with the caller.
    pub(super) fn hold(&mut self, job: &Job) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + job.message.as_wire().len());
    }

    pub(super) fn add(&mut self, job: Job) {
        self.hold(&job);
        match job.key.map(|key| self.keys.entry(key)) {
            Some(Entry::Occupied(mut waiting)) => return waiting.get_mut().push_back(job),
            Some(Entry::Vacant(free)) => _ = free.insert(VecDeque::new()),
            None => {}
        }
        self.ready.push_back(job);
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn next(&mut self) -> Option<Job> {
        self.ready.pop_front()
    }

    pub(super) fn delay(&mut self, job: Job, until: Instant) {
        self.delays_so_far += 1;
        self.delayed.insert((until, self.delays_so_far), job);
    }

    pub(super) fn first_deadline(&self) -> Option<Instant> {
        self.delayed.first_key_value().map(|((until, _), _)| *until)
    }

    pub(super) fn end_delays(&mut self, now: Instant) {
        while let Some(due) = self.delayed.first_entry().filter(|first| first.key().0 <= now) {
            self.ready.push_back(due.remove());
        }
    }

    pub(super) fn finish(&mut self, job: Job) {
        (self.count, self.bytes) = (self.count - 1, self.bytes - job.message.as_wire().len());
        if let Some(Entry::Occupied(mut waiting)) = job.key.map(|key| self.keys.entry(key)) {
            match waiting.get_mut().pop_front() {
                Some(next) => self.ready.push_back(next),
                None => _ = waiting.remove(),
            }
        }
    }

    /// Forgets the jobs that wait and are meant.
    pub(super) fn remove(&mut self, is_meant: impl Fn(&Job) -> bool) {
        let mut removed = Vec::new();
        for waiting in self.keys.values_mut() {
            let gone: VecDeque<Job>;
            (gone, *waiting) = mem::take(waiting).into_iter().partition(&is_meant);
            // These do not hold their key.
            removed.extend(gone.into_iter().map(|job| Job { key: None, ..job }));
        }
        let (ready, delayed): (VecDeque<_>, BTreeMap<_, _>);
        (ready, self.ready) = mem::take(&mut self.ready).into_iter().partition(&is_meant);
        (delayed, self.delayed) = mem::take(&mut self.delayed).into_iter().partition(|(_, job)| is_meant(job));
        removed.into_iter().chain(ready).chain(delayed.into_values()).for_each(|job| self.finish(job));
    }
}
