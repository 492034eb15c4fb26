//! Frames that the host carries out. A client has one job at a time, so its frames take effect in order.

use stomp_proto::server::{Event, Message};
use stomp_proto::{Connection, Server, Timestamp, TransactionId};

use super::events::Setback;
use super::waiting::Patience;
use super::{Arrival, ClientId, Router};
use crate::queue::Stored;
use crate::session::{Answer, Deferred, Job, Running, Verdict, Work};

impl Router {
    /// The client's next job, which the [`Rules`](crate::Rules) bring about. Ask after each turn's events.
    ///
    /// The client's connection is paused until [`finish_job`](Self::finish_job). If it closes meanwhile, keep it and
    /// the client until there is no job left, since the frames that it had sent whole are still applied.
    pub fn poll_job(&mut self, client: ClientId) -> Option<Job> {
        let jobs = self.find(client).and_then(|client| self.session(client).jobs.as_mut())?;
        if jobs.running.is_some() {
            return None;
        }
        let (job, followers) = jobs.waiting.pop_front()?;
        jobs.running = Some(Running { is_relay: job.work == Work::Relay, followers });
        Some(job)
    }

    /// Holds back the frames of a client that was just accepted, as a job does, until [`finish_job`](Self::finish_job).
    pub fn begin_job(&mut self, client: ClientId, connection: &mut Connection<Server>) {
        let Some(client) = self.find_or_fail(client, connection) else { return };
        self.session(client).jobs.get_or_insert_default().running.get_or_insert_default();
        connection.set_paused(true);
    }

    /// Ends the client's job, and answers its receipt. The client gets the text of a failure in an ERROR if it has
    /// asked for a receipt, or if its message could not be relayed.
    pub fn finish_job(
        &mut self,
        client: ClientId,
        connection: &mut Connection<Server>,
        outcome: Result<(), String>,
        now: Timestamp,
    ) {
        let Some(slot) = self.find_or_fail(client, connection) else { return };
        self.channels.advance(now);
        self.write_answer(slot, connection);
        let Some(jobs) = self.session(slot).jobs.as_mut() else { return };
        let Some(Running { is_relay, followers }) = jobs.running.take() else { return };
        let failure = outcome.err().filter(|_| is_relay || jobs.receipt.is_some());
        let is_last = failure.is_some() || jobs.waiting.is_empty();
        if failure.is_none() {
            self.commit(slot, followers);
        }
        if is_last && let Some(jobs) = self.session(slot).jobs.take() {
            let verdict = failure.map_or(Verdict::Done, |message| self.verdict_for_refusal(slot, message));
            self.write_deliveries(slot, connection);
            Answer { receipt: jobs.receipt, verdict }.write(connection);
            connection.set_paused(false);
            self.resume(client, connection, jobs.deferred);
        }
        self.relieve();
    }

    /// Handles deferred events up to the next one that brings a job.
    fn resume(&mut self, client: ClientId, connection: &mut Connection<Server>, mut deferred: Deferred) {
        while let Some((objection, event)) = deferred.pop_front() {
            self.handle_arrival(client, connection, Arrival { objection, ..event.into() }, self.channels.now);
            if let Some(jobs) = &mut self.session(client.slot).jobs {
                jobs.deferred = deferred;
                return;
            }
        }
    }

    /// Keeps an event for after the client's jobs.
    pub(super) fn defer(&mut self, client: usize, objection: Option<String>, event: Event) {
        if matches!(event, Event::Closed { .. }) {
            self.session(client).has_left = true;
            self.channels.catch_up(client);
        }
        self.session(client).jobs.get_or_insert_default().deferred.push_back((objection, event));
    }

    pub(super) fn take_job(
        &mut self,
        client: usize,
        (work, frame): (Work, &Message),
        transaction: Option<TransactionId>,
        patience: Patience,
    ) -> Result<(), Setback> {
        let meter = self.storage_for(client, (frame.body().len(), || true), transaction.is_some(), patience)?;
        let job = Job::new(work, frame, meter, &self.rules);
        match transaction {
            Some(id) => self.session(client).transactions.hold_job(id, job),
            None => self.add_jobs(client, [(job, Vec::new())]),
        }
        Ok(())
    }

    pub(super) fn add_jobs(&mut self, client: usize, jobs: impl IntoIterator<Item = (Job, Vec<Stored>)>) {
        for job in jobs {
            self.session(client).jobs.get_or_insert_default().waiting.push_back(job);
        }
    }
}
