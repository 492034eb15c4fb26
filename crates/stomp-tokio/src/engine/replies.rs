//! One reply queue for each session, which all of its requests share.

use std::fmt;

use stomp_proto::client::{Broker, Message};
use stomp_proto::{AckMode, Frame, Options, SubscriptionId};

use super::State;
use super::actions::Answer;
use super::calls::Stage;
use crate::{Error, ErrorKind};

pub(super) struct Replies {
    /// Unique in the world, since some brokers have no queues that are private to a connection.
    name: String,
    address: String,
    subscription: Option<SubscriptionId>,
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
                empty.insert(Replies { name, address, subscription })
            }
        };
        let id = format!("{}-{serial}", replies.name);
        Ok(options.header("reply-to", replies.address.clone()).header("correlation-id", id))
    }

    pub(super) fn is_reply_subscription(&self, id: SubscriptionId) -> bool {
        self.replies.as_ref().is_some_and(|replies| replies.subscription == Some(id))
    }

    pub(super) fn on_reply(&mut self, message: Message) {
        match self.request_answered_by(&message) {
            Some(serial) => self.finish(serial, Ok(Answer::Reply(message))),
            None => tracing::warn!(
                destination = %message.destination(),
                "dropped a message that answers no open request: it is late, or lacks the request's correlation-id"
            ),
        }
    }

    pub(super) fn request_answered_by(&self, reply: &Frame) -> Option<u64> {
        let id = reply.header("correlation-id")?.to_bytes();
        let serial = id.strip_prefix(self.replies.as_ref()?.name.as_bytes())?.strip_prefix(b"-")?;
        let serial = str::from_utf8(serial).ok()?.parse().ok()?;
        let call = self.calls.table.get(&serial)?;
        (call.action.is_request() && matches!(call.stage, Stage::Queued(_))).then_some(serial)
    }

    /// Fails the requests that have gone out, since their replies have nowhere to go any more.
    pub(super) fn close_replies(&mut self, why: impl fmt::Display) {
        let Some(replies) = self.replies.take() else { return };
        if let Some(id) = replies.subscription {
            _ = self.connection.unsubscribe(&id);
        }
        let error = Error::new(ErrorKind::NoReply, why);
        self.fail_where(|call| call.action.is_request() && matches!(call.stage, Stage::Queued(_)), &error);
    }
}
