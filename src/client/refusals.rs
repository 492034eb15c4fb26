//! Finds out whether the broker has taken a SUBSCRIBE, so that none dies silently.
//!
//! Each SUBSCRIBE asks for a receipt. A nameless ERROR is blamed on the oldest unanswered one if no
//! earlier frame can still fail. Otherwise that one becomes a suspect: if the connection goes on,
//! its receipt or that of a later frame decides, and if it closes, the replay tells.

use alloc::boxed::Box;

use super::errors::Doubt;
use super::subscriptions::Status;
use super::{Broker, Client, EndReason, Outcome};
use crate::connection::{Connection, Key, SubscriptionId, kind};
use crate::wire::Frame;

type SubscriptionKey = Key<kind::Subscription>;

/// What is known about the broker's side of a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubscriptionState {
    /// The broker has not answered in this session yet.
    Pending,
    /// The broker has taken it.
    Accepted,
    /// It was sent to a broker that sends no receipts, so no answer is to be expected.
    Unverified,
    /// It was refused, ended or unsubscribed, or it belongs to another connection.
    Ended,
}

impl SubscriptionState {
    /// A stable name for the state, for bindings, logs and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Accepted => "accepted",
            Self::Unverified => "unverified",
            Self::Ended => "ended",
        }
    }
}

impl Connection<Client> {
    /// Whether the broker has taken a subscription. Only `poll_event` changes the answer.
    /// A refusal is also reported by [`Event::SubscriptionEnded`](super::Event::SubscriptionEnded).
    pub fn subscription_state(&self, subscription: &SubscriptionId) -> SubscriptionState {
        let found = self.role.subscriptions.live(subscription.key).filter(|_| subscription.owner == self.link.owner);
        match found.map(|found| &found.status) {
            None => SubscriptionState::Ended,
            Some(Status::Accepted) => SubscriptionState::Accepted,
            Some(Status::Asked) if !self.role.profile.sends_receipts => SubscriptionState::Unverified,
            Some(_) => SubscriptionState::Pending,
        }
    }

    /// A server that confirms is not the one that it was guessed to be.
    #[inline]
    pub(super) fn note_that_it_confirms(&mut self) {
        if !self.role.profile.sends_receipts && self.role.settings.broker.is_none() {
            self.role.profile = Broker::Plain.profile();
        }
    }

    /// The end of its SUBSCRIBE in the output, if that has left and is still unanswered.
    pub(super) fn unanswered_end(&self, key: SubscriptionKey) -> Option<u64> {
        let subscription = self.role.subscriptions.table.get(key).filter(|found| found.status.is_unanswered())?;
        Some(subscription.end).filter(|&end| end <= self.link.outbox.taken())
    }

    pub(super) fn on_subscribe_receipt(&mut self, key: SubscriptionKey, doubt: Doubt) {
        let Some(end) = self.unanswered_end(key) else { return };
        self.note_that_it_confirms();
        match self.role.errors.behind(doubt, end, false) {
            Some(error) => self.suspect_subscription(key, Box::new(error.clone()), true),
            None => {
                self.role.subscriptions.table[key.slot].accept();
                self.note_processed_through(end);
            }
        }
    }

    /// Looks for the SUBSCRIBE that a nameless ERROR is about, and says whether it is certain of one.
    pub(super) fn blame_subscription(&mut self, error: &Frame) -> bool {
        let subscriptions = &mut self.role.subscriptions;
        for &key in &subscriptions.suspects {
            if subscriptions.table.contains(key)
                && let Status::Suspected { error, .. } = &mut subscriptions.table[key.slot].status
            {
                *error = None;
            }
        }
        let (role, subscriptions) = (&self.role, &self.role.subscriptions);
        // Where nothing is answered, every SUBSCRIBE looks refused.
        let asked = subscriptions.live_keys().filter(|_| role.profile.sends_receipts);
        let asked = asked.filter(|key| matches!(subscriptions.table[key.slot].status, Status::Asked));
        let Some((_, key)) = asked.filter_map(|key| Some((self.unanswered_end(key)?, key))).min() else {
            return false;
        };
        let fallible_end = subscriptions.table[key.slot].fallible_before.max(subscriptions.ownerless_end);
        let is_certain = role.errors.has_processed_through(fallible_end) && !subscriptions.has_suspects();
        if is_certain {
            // The broker may be closing, and fail the next one for that reason alone.
            self.role.subscriptions.ownerless_end = subscriptions.table[key.slot].end;
            self.refuse_subscription(key, error);
        } else {
            self.suspect_subscription(key, Box::new(error.clone()), false);
        }
        is_certain
    }

    fn suspect_subscription(&mut self, key: SubscriptionKey, error: Box<Frame>, has_receipt: bool) {
        let subscriptions = &mut self.role.subscriptions;
        subscriptions.table[key.slot].status = Status::Suspected { error: Some(error), has_receipt };
        if !subscriptions.suspects.contains(&key) {
            subscriptions.suspects.push(key);
        }
        self.start_error_window();
    }

    /// The connection has outlived the SUBSCRIBEs up to `position` in the output, so a receipt was an
    /// acceptance. The lack of one may only be a slow broker, until it has answered a later frame.
    pub(super) fn question_suspects(&mut self, position: u64) {
        let subscriptions = &mut self.role.subscriptions;
        let table = &mut subscriptions.table;
        subscriptions.suspects.retain(|&key| match table.get(key).map(|found| (&found.status, found.end)) {
            Some((Status::Suspected { has_receipt: true, .. }, end)) if end <= position => {
                table[key.slot].accept();
                false
            }
            found => matches!(found, Some((Status::Suspected { .. }, _))),
        });
        if subscriptions.has_suspects() && self.link.state.check_open().is_ok() {
            self.queue_probe();
        }
    }

    /// The broker has got past the SUBSCRIBEs up to `position` in the output, so the ones that it has
    /// taken have their receipts by now.
    pub(super) fn decide_suspects(&mut self, position: u64) {
        for key in core::mem::take(&mut self.role.subscriptions.suspects) {
            let subscriptions = &mut self.role.subscriptions;
            let Some(subscription) = subscriptions.table.get(key) else { continue };
            match &subscription.status {
                Status::Suspected { .. } if subscription.end > position => subscriptions.suspects.push(key),
                Status::Suspected { has_receipt: true, .. } => subscriptions.table[key.slot].accept(),
                Status::Suspected { error: Some(error), .. } => {
                    let error = Frame::clone(error);
                    self.refuse_subscription(key, &error);
                }
                // It was refused, but in which words? Asking again will tell.
                Status::Suspected { error: None, .. } => {
                    (subscriptions.table[key.slot].status, subscriptions.has_refused) = (Status::Refused, true);
                }
                _ => {}
            }
        }
        if self.role.subscriptions.has_refused {
            self.start_error_window();
        }
    }

    /// One that was accepted before is tried again: its queue may be locked only until the broker
    /// notices that our last connection is gone.
    pub(super) fn refuse_subscription(&mut self, key: SubscriptionKey, error: &Frame) {
        let Some(subscription) = self.role.subscriptions.table.get(key) else { return };
        let receipt = subscription.open_receipt;
        if self.role.receipts.contains(receipt) {
            self.resolve_receipt(receipt.slot, Outcome::Rejected(error.clone()));
        }
        if self.unanswered_end(key).is_none() {
            return;
        }
        let subscription = &mut self.role.subscriptions.table[key.slot];
        subscription.refusals += 1;
        subscription.status = Status::Refused;
        subscription.doubt_stream(self.role.profile, error);
        if subscription.was_accepted && subscription.refusals < self.role.settings.max_refusals {
            self.role.subscriptions.has_refused = true;
            self.start_error_window();
        } else {
            self.end_subscription(key.slot, EndReason::Error(error.clone()));
        }
    }

    /// Tries the refused ones again, on a connection that has stayed open.
    pub(super) fn retry_subscriptions(&mut self) {
        if core::mem::take(&mut self.role.subscriptions.has_refused) && self.link.state.check_open().is_ok() {
            self.queue_subscriptions(|status| matches!(status, Status::Refused));
        }
    }
}
