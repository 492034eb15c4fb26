//! Compares what is left in the queues with what the library reported.

use stomp_proto::AckMode;
use stomp_proto::client::{Broker, Outcome, UnknownReason};

use super::history::{Call, History, Removal, Sent};

/// Artemis moves a message to its dead-letter queue after this many deliveries.
const ARTEMIS_DELIVERY_LIMIT: usize = 10;

/// What no client can prevent. `docs/brokers.md` lists the same.
#[derive(Clone, Copy, Debug)]
pub enum Allowance {
    /// In `Auto` mode, a message on its way is lost when the subscription or the connection ends.
    AutoMode,
    /// A SEND with neither a receipt nor a transaction is not persistent, and is lost at a restart.
    NotPersistent,
    /// Artemis counts each connection that ends with a message unacked toward that message's limit.
    DeliveryLimit,
    /// RabbitMQ confirms an ACK that follows a SEND with no receipt for which it is about to close, and drops it.
    AckBehindRefusal,
    /// RabbitMQ sends an ERROR for each message of an `Auto` subscription that was in flight at UNSUBSCRIBE.
    InFlightAtUnsubscribe,
    /// A broker that is closing for one refusal also refuses the frames behind it.
    WhileClosing,
    /// Artemis can leave a SUBSCRIBE behind such a refusal with a consumer, which holds messages until a restart.
    HeldUntilRestart,
}

#[derive(Default)]
pub struct Verdict {
    /// These may be mended by a message that the broker has yet to put back.
    pub missing: Vec<String>,
    pub wrong: Vec<String>,
    pub allowances: Vec<Allowance>,
}

impl History {
    pub fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::default();
        for (number, message) in self.messages.iter().enumerate() {
            self.check_not_lost(number, message, &mut verdict);
            self.check_not_revived(number, message, &mut verdict);
        }
        self.check_outcomes(&mut verdict);
        verdict
    }

    fn check_not_lost(&self, number: usize, message: &Sent, verdict: &mut Verdict) {
        let is_confirmed = self.confirmed_at(message.call).is_some();
        if message.queue.is_none() && is_confirmed {
            return verdict.wrong.push(format!("m{number} was refused by the broker, yet confirmed"));
        }
        let was_consumed = message.last_delivery.is_some() && self.mode_of(message) == Some(AckMode::Auto);
        if message.is_left || was_consumed || !(is_confirmed || message.last_delivery.is_some()) {
            return;
        }
        let effective = Vec::from_iter(message.removals.iter().filter(|removal| self.may_have_removed(removal)));
        if effective.iter().any(|removal| self.has_all_output(removal.call.transaction)) {
            return;
        }
        match (self.excuse_for_loss(message), effective.first().and_then(|removal| removal.call.transaction)) {
            (Some(allowance), _) => verdict.allowances.push(allowance),
            (None, Some(lossy)) => {
                verdict.missing.push(format!("t{lossy} took m{number}, and lacks some of its output"))
            }
            (None, None) => verdict.missing.push(format!("m{number} is gone, with no ack or discard that took effect")),
        }
    }

    fn may_have_removed(&self, removal: &Removal) -> bool {
        !(self.is_rolled_back(removal.call) || removal.is_named && self.is_denied(removal.call.receipt))
    }

    fn has_all_output(&self, transaction: Option<usize>) -> bool {
        let mut output = self.messages.iter().filter(|message| message.call.transaction == transaction);
        transaction.is_none() || output.all(|message| message.was_seen() || self.excuse_for_loss(message).is_some())
    }

    fn excuse_for_loss(&self, message: &Sent) -> Option<Allowance> {
        let queue = &self.queues[message.queue?];
        if queue.mode == AckMode::Auto && queue.was_interrupted {
            Some(Allowance::AutoMode)
        } else if self.has_restarted && message.call.receipt.or(message.call.transaction).is_none() {
            Some(Allowance::NotPersistent)
        } else if self.broker == Broker::Artemis && self.sessions.len() >= ARTEMIS_DELIVERY_LIMIT {
            Some(Allowance::DeliveryLimit)
        } else {
            None
        }
    }

    fn check_not_revived(&self, number: usize, message: &Sent, verdict: &mut Verdict) {
        if message.was_seen() && (self.is_denied(message.call.receipt) || self.is_rolled_back(message.call)) {
            verdict.wrong.push(format!("m{number} arrived, though its send was said to have no effect"));
        }
        for Removal { call, .. } in message.removals.iter().filter(|removal| removal.is_covered) {
            if self.confirmed_at(*call).is_none_or(|time| !message.is_left && message.last_delivery < Some(time)) {
                continue;
            }
            if self.broker == Broker::RabbitMq && self.follows_unwatched_refusal(*call) {
                verdict.allowances.push(Allowance::AckBehindRefusal);
            } else {
                verdict.wrong.push(format!("m{number} came again after a confirmed ack or discard"));
            }
        }
    }

    /// The client confirms no ack behind a send that has a receipt, as each one in a transaction has.
    fn follows_unwatched_refusal(&self, ack: Call) -> bool {
        let is_unwatched = |send: Call| send.receipt.or(send.transaction).is_none() && send.session == ack.session;
        // A transaction's acks are written later than they were called for.
        let is_before = |send: Call| send.time < ack.time || ack.transaction.is_some();
        self.messages
            .iter()
            .any(|message| message.makes_broker_close && is_unwatched(message.call) && is_before(message.call))
    }

    /// Each receipt has an outcome, and is in doubt only if something disturbed its session.
    fn check_outcomes(&self, verdict: &mut Verdict) {
        use UnknownReason::{Closed, Error, TimedOut};
        for (tag, receipt) in self.receipts.iter().enumerate() {
            let session = &self.sessions[receipt.session];
            let is_calm = !session.was_cut && session.refusals.is_empty();
            match receipt.outcome.as_ref().map(|(outcome, _)| outcome) {
                None => verdict.wrong.push(format!("receipt {tag} had no outcome")),
                Some(outcome @ (Outcome::Rejected(_) | Outcome::Unknown(Closed | Error(_) | TimedOut))) if is_calm => {
                    verdict.wrong.push(format!("nothing went wrong, yet receipt {tag} was {outcome}"));
                }
                Some(_) => {}
            }
        }
    }

    fn mode_of(&self, message: &Sent) -> Option<AckMode> {
        Some(self.queues[message.queue?].mode)
    }
}

impl Sent {
    fn was_seen(&self) -> bool {
        self.is_left || self.last_delivery.is_some()
    }
}
