//! Tells the tracker what is sent and what the broker answers, and acts on its verdicts.

use crate::client::brokers::{Broker, Identity};
use crate::client::commands::Id;
use crate::client::events::{EndReason, Event, Outcome, UnknownReason};
use crate::client::outcomes::{Moment, Position, Purpose};
use crate::client::role::Client;
use crate::client::tables::{Status, mark_of};
use crate::connection::{Connection, Error, Headers, Key, Slot, State, Timer, kind};
use crate::wire::{Command, Frame};

impl Connection<Client> {
    /// Whether the latest session has a send, an ack or a commit that the broker is not known to
    /// have read. After `Closed` this tells whether any may be lost, until the next `Connected`.
    pub fn has_unconfirmed_output(&self) -> bool {
        self.role.tracker.has_unanswered_work()
    }

    /// Asks for a receipt with this tag, which shows that the broker has read all that this session has queued so far.
    /// A send that it has read and refused is reported by [`Event::Error`].
    pub fn flush(&mut self, tag: u64) -> Result<(), Error> {
        self.link.state.check_open()?;
        self.queue_probe(Some(tag), Purpose::Probe);
        Ok(())
    }

    /// Stops waiting for the receipt with this tag, which ends as timed out if it is still open.
    ///
    /// It is for a driver that gives each call a time limit of its own, and has switched
    /// [`Config::receipt_timeout`](crate::client::Config::receipt_timeout) off.
    pub fn stop_waiting(&mut self, tag: u64) {
        if !self.role.tracker.give_up_tag(tag) {
            self.give_up_commit(tag);
        }
        self.apply_verdicts();
    }

    /// Where the frame that was just queued ends.
    #[inline]
    pub(crate) fn written(&self) -> Position {
        Position(self.link.outbox.written())
    }

    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        Moment { now: self.link.timers.now(), sent: Position(self.link.outbox.taken()) }
    }

    /// Notes the receipt of the frame that was just queued, which has the next serial.
    pub(crate) fn await_receipt(&mut self, tag: Option<u64>, purpose: Purpose, queue: u32) {
        let key = self.role.tracker.await_receipt(self.written(), tag, purpose, queue);
        if let Purpose::Send(Some(id)) | Purpose::Settle(Some(id)) | Purpose::Commit(id) = purpose {
            let transaction = &mut self.role.transactions.table[id.slot];
            transaction.receipts.push(key);
            transaction.unanswered += 1;
        }
    }

    /// Answers a receipt, if any, for which no frame was written.
    #[inline]
    pub(crate) fn decline_receipt(&mut self, tag: Option<u64>) {
        self.report(tag, Outcome::Unknown(UnknownReason::NeverSent));
    }

    #[inline]
    pub(crate) fn report(&mut self, tag: Option<u64>, outcome: Outcome) {
        if let Some(tag) = tag {
            self.events.push_back(Event::Receipt { tag, outcome });
        }
    }

    /// STOMP has no ping that is answered, but an empty transaction has no effect.
    pub(crate) fn queue_probe(&mut self, tag: Option<u64>, purpose: Purpose) {
        let serial = self.next_transaction_serial();
        for (command, receipt) in [(Command::Begin, None), (Command::Abort, Some((tag, purpose)))] {
            self.queue_command(command, Id::Transaction(serial), &Headers::default(), receipt);
        }
    }

    pub(crate) fn on_error(&mut self, frame: Frame) {
        let message = frame.header("message").unwrap_or_default();
        let is_harmless = self.role.profile.answers.harmless_error.is_some_and(|harmless| message == harmless);
        if self.role.note_reported_straggler(&frame) || is_harmless && self.link.state == State::Disconnecting {
            return;
        }
        let starts_so = |words: &&str| message.as_wire().starts_with(words.as_bytes());
        if self.role.profile.answers.nothing_to_remove.is_some_and(starts_so)
            && self.role.tracker.on_nothing_to_remove(&frame, self.moment().sent)
        {
            return self.apply_verdicts();
        }
        // A copy, since it is kept and must not hold a whole read buffer.
        let frame = frame.compact();
        self.events.push_back(Event::Error(frame.clone()));
        if is_harmless {
            return;
        }
        self.role.tracker.on_error(&frame, self.moment());
        self.apply_verdicts();
        let slot = frame.header("subscription").and_then(|id| self.role.subscriptions.find(id));
        if let Some(slot) = slot.filter(|&slot| self.role.subscriptions.table[slot].is_id_quiet.is_none()) {
            self.note_queue_gone(slot, &frame);
            self.apply_verdicts();
            self.end_subscription(slot, EndReason::Error(frame));
        }
    }

    /// `error` has ended this subscription for lack of its queue, so the sends on their way there are in doubt.
    fn note_queue_gone(&mut self, subscription: Slot<kind::Subscription>, error: &Frame) {
        let role = &mut self.role;
        if let Some(name) = role.profile.queue_in(&role.subscriptions.table[subscription].destination) {
            role.gone_queues.note_gone(name, role.settings.remembered);
            role.tracker.doubt_queue(mark_of(name), error);
        }
    }

    pub(crate) fn end_error_window(&mut self) {
        let (needs_probe, is_open) = (self.role.tracker.end_window(), self.link.state.check_open().is_ok());
        let has_retries = core::mem::take(&mut self.role.subscriptions.has_refused);
        if needs_probe && is_open {
            self.queue_probe(None, Purpose::Probe);
        }
        if has_retries && is_open {
            self.queue_subscriptions(&|_, status| *status == Status::Refused);
        }
    }

    /// Call it after anything that the tracker was told of the broker or of the time.
    pub(crate) fn apply_verdicts(&mut self) {
        // A server that confirms is not the one that it was guessed to be.
        if matches!(self.role.profile.identity, Identity::Guessed) && self.role.tracker.has_confirmed() {
            self.role.profile = Broker::Plain.profile();
        }
        while let Some((tag, purpose, outcome)) = self.role.tracker.poll_verdict() {
            match (purpose, self.role.handlers) {
                (Purpose::Subscription(key), _) => self.on_subscribe_verdict(key, outcome),
                (Purpose::FreesId(key), _) => self.on_id_probe(key),
                (Purpose::Send(Some(id)) | Purpose::Settle(Some(id)) | Purpose::Commit(id), Some(handlers)) => {
                    (handlers.note_answer)(self, id, purpose, tag, outcome);
                }
                _ => self.report(tag, outcome),
            }
        }
        let (sent, has_retries) = (self.moment().sent, self.role.subscriptions.has_refused);
        if self.link.is_live() && self.role.tracker.open_window(sent, has_retries) {
            self.link.timers.start(Timer::Error, self.role.settings.error_window);
        }
        self.follow_first_deadline();
        self.disconnect_if_drained();
    }

    pub(crate) fn follow_first_deadline(&mut self) {
        if self.link.is_live() {
            self.link.timers.set(Timer::Progress, self.role.tracker.first_deadline());
        }
    }

    /// One that was accepted before is tried again: its queue may be locked only until the broker
    /// notices that our last connection is gone. So is one whose refusal has no words yet.
    fn on_subscribe_verdict(&mut self, key: Key<kind::Subscription>, outcome: Outcome) {
        let (profile, subscription) = (self.role.profile, &mut self.role.subscriptions.table[key.slot]);
        if let Outcome::Confirmed = outcome {
            (subscription.status, subscription.was_accepted, subscription.refusals) = (Status::Accepted, true, 0);
            let queue = profile.queue_in(&subscription.destination);
            return queue.into_iter().for_each(|name| self.role.gone_queues.note_present(name));
        }
        subscription.status = Status::Refused;
        if let Outcome::Rejected(error) = outcome {
            subscription.refusals += 1;
            subscription.doubt_stream(profile, &error);
            let is_final = !subscription.was_accepted || subscription.refusals >= self.role.settings.max_refusals;
            let message = error.header("message").unwrap_or_default();
            if profile.destinations.queues.is_some_and(|queues| message == queues.missing) {
                self.note_queue_gone(key.slot, &error);
            }
            if is_final {
                return self.end_subscription(key.slot, EndReason::Error(error));
            }
        }
        self.role.subscriptions.has_refused = true;
    }
}
