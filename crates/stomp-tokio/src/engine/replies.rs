//! One reply queue for each session, which all of its requests share.

use std::fmt;

use stomp_proto::client::{Broker, Message};
use stomp_proto::{AckMode, Frame, Options, SubscriptionId};

use super::State;
use super::actions::{Action, Answer, Outgoing, Until};
use super::calls::{Call, Stage};
use crate::{Error, ErrorKind};

pub(super) struct Replies {
    /// Unique in the world, since some brokers have no queues that are private to a connection.
    name: String,
    address: String,
    subscription: Option<SubscriptionId>,
    /// The latest request that was open when a reply with no `correlation-id` came.
    uncorrelated_through: u64,
}

impl State {
    /// Adds the headers that bring the reply back to this call. The first request of a session opens the queue.
    pub(super) fn ask_for_reply<'a>(
        &mut self,
        serial: u64,
        options: Options<'a>,
    ) -> Result<Options<'a>, stomp_proto::Error> {
        let replies = match &mut self.replies {
            Some(replies) => replies,
            empty => {
                let broker = self.connection.broker().unwrap_or(Broker::Plain);
                let name = format!("{:032x}", rand::random::<u128>());
                let address = format!("{}{name}", broker.reply_prefix());
                let subscribe = || self.connection.subscribe(&address, AckMode::Auto);
                let subscription = broker.subscribes_to_replies().then(subscribe).transpose()?;
                empty.insert(Replies { name, address, subscription, uncorrelated_through: 0 })
            }
        };
        let id = format!("{}-{serial}", replies.name);
        Ok(options.header("reply-to", replies.address.clone()).header("correlation-id", id))
    }

    pub(super) fn is_reply_subscription(&self, id: SubscriptionId) -> bool {
        self.replies.as_ref().is_some_and(|replies| replies.subscription == Some(id))
    }

    pub(super) fn on_reply(&mut self, message: Message) {
        let has_id = message.header("correlation-id").is_some();
        let serial = if has_id { self.request_answered_by(&message) } else { self.take_uncorrelated() };
        let fault = if has_id { "it is late, or has another's correlation-id" } else { "it has no correlation-id" };
        match serial {
            Some(serial) => self.finish(serial, Ok(Answer::Reply(message))),
            None => tracing::warn!(destination = %message.destination(), "dropped a reply to no open request: {fault}"),
        }
    }

    /// The oldest request that takes any reply. If there is none, the open ones are to report this one.
    fn take_uncorrelated(&mut self) -> Option<u64> {
        let open = || self.calls.table.iter().filter(|(_, call)| call.awaits_reply());
        let takes_any = |call: &Call| {
            matches!(call.action, Action::Send(Outgoing { until: Until::Replied { takes_any: true }, .. }))
        };
        let taker = open().filter(|(_, call)| takes_any(call)).map(|(&serial, _)| serial).min();
        if taker.is_none() {
            self.replies.as_mut()?.uncorrelated_through = open().map(|(&serial, _)| serial).max()?;
        }
        taker
    }

    /// What may explain that a request has had no reply.
    pub(super) fn reply_words(&self, serial: u64) -> &'static str {
        let is_concerned = self.replies.as_ref().is_some_and(|replies| serial <= replies.uncorrelated_through);
        if is_concerned {
            "; a reply with no correlation-id was dropped, so have the other end copy that header"
        } else {
            ""
        }
    }

    pub(super) fn request_answered_by(&self, reply: &Frame) -> Option<u64> {
        let id = reply.header("correlation-id")?.to_bytes();
        let serial = id.strip_prefix(self.replies.as_ref()?.name.as_bytes())?.strip_prefix(b"-")?;
        let serial = str::from_utf8(serial).ok()?.parse().ok()?;
        self.calls.table.get(&serial)?.awaits_reply().then_some(serial)
    }

    /// Fails the requests that have gone out, since their replies have nowhere to go any more.
    pub(super) fn close_replies(&mut self, why: impl fmt::Display) {
        let Some(replies) = self.replies.take() else { return };
        if let Some(id) = replies.subscription {
            _ = self.connection.unsubscribe(&id);
        }
        let error = Error::new(ErrorKind::NoReply, why);
        self.fail_where(Call::awaits_reply, &error);
    }
}

impl Call {
    fn awaits_reply(&self) -> bool {
        self.action.is_request() && matches!(self.stage, Stage::Queued(_))
    }
}
