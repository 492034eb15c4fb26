//! The calls that wait for the broker to accept a subscription.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use stomp_proto::SubscriptionId;
use stomp_proto::client::SubscriptionState;
use tokio::time::Instant;

use super::{Answer, State};
use crate::ErrorKind;

/// Up to this many are all looked at in each step. Doing that for a crowd would take quadratic time.
const FEW: usize = 64;
/// In a crowd, how long an answer that has overtaken another can go unnoticed.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Subscribing {
    /// Each with its call's serial, in the order in which brokers nearly always answer.
    pub(super) line: VecDeque<(SubscriptionId, u64)>,
    pub(super) next_search: Option<Instant>,
}

impl State {
    pub(super) fn answer_subscribers(&mut self, now: Instant) {
        let Subscribing { mut line, mut next_search } = mem::take(&mut self.calls.subscribing);
        while line.front().is_some_and(|&call| self.answer_subscriber(call)) {
            line.pop_front();
        }
        if line.len() <= FEW || next_search.take_if(|due| *due <= now).is_some() {
            line.retain(|&call| !self.answer_subscriber(call));
        }
        let next_search = (line.len() > FEW).then(|| next_search.unwrap_or(now + SEARCH_INTERVAL));
        self.calls.subscribing = Subscribing { line, next_search };
    }

    /// Says whether the broker has decided.
    fn answer_subscriber(&mut self, (id, serial): (SubscriptionId, u64)) -> bool {
        let result = match (self.connection.subscription_state(&id), self.inbox_error(&id)) {
            (_, Some(error)) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unsupported) => Err(error),
            (SubscriptionState::Pending, _) => return false,
            // Any other end is the stream's to report, after the messages that came before it.
            _ => Ok(Answer::Done),
        };
        self.finish(serial, result);
        true
    }
}
