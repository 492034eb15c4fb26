//! What a call can ask for, and the frame that each kind of call writes.

use std::time::{Duration, SystemTime};

use stomp_proto::bytes::Bytes;
use stomp_proto::client::{AckToken, Settled};
use stomp_proto::{Frame, Options, SubscriptionId, TransactionId, client};
use tokio::time::Instant;

use super::{State, not_sent};
use crate::{Error, ErrorKind};

pub(crate) enum Action {
    Send(Outgoing),
    Begin,
    Commit(TransactionId),
    /// Waits until the broker has accepted the subscription.
    Subscribe(SubscriptionId),
    Unsubscribe(SubscriptionId, Headers),
    RemoveDurable {
        topic: String,
        name: String,
    },
    Ack(AckToken),
    Flush,
}

pub(crate) enum Answer {
    Done,
    Transaction(TransactionId),
    Reply(client::Message),
}

pub(crate) type Headers = Vec<(String, String)>;

pub(crate) struct Outgoing {
    pub(crate) destination: String,
    pub(crate) body: Bytes,
    pub(crate) headers: Headers,
    pub(crate) forwarded: Option<Box<Frame>>,
    pub(crate) has_content_length: bool,
    pub(crate) transaction: Option<TransactionId>,
    pub(crate) expires: Option<Instant>,
    pub(crate) until: Until,
    pub(crate) retries: u32,
}

/// What a send waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Queued,
    Confirmed,
    Replied {
        /// A reply with no `correlation-id` counts as its own.
        takes_any: bool,
    },
}

impl Action {
    /// Whether it belongs to one session, and so cannot wait for the next.
    pub(super) fn is_transactional(&self) -> bool {
        matches!(self, Self::Commit(_) | Self::Send(Outgoing { transaction: Some(_), .. }))
    }

    pub(super) fn is_request(&self) -> bool {
        matches!(self, Self::Send(Outgoing { until: Until::Replied { .. }, .. }))
    }
}

pub(crate) fn options_with(headers: &Headers) -> Options<'_> {
    headers.iter().fold(Options::new(), |options, (name, value)| options.header(name, value))
}

impl State {
    /// The serial is the tag of the receipt, if the frame asks for one.
    pub(super) fn write_frame(&mut self, serial: u64, action: &Action) -> Result<Written, Error> {
        let written = match action {
            Action::Send(outgoing) => return self.write_send(serial, outgoing),
            Action::Ack(token) => return self.write_ack(serial, *token),
            Action::Flush => self.connection.flush(serial).map(|()| Written::AwaitsReceipt),
            Action::RemoveDurable { topic, name } => {
                let options = Options::new().receipt(serial);
                self.connection.remove_durable(topic, name, &options).map(|()| Written::AwaitsReceipt)
            }
            Action::Begin => Ok(Written::Answered(Answer::Transaction(self.connection.begin()?))),
            Action::Commit(id) => {
                self.connection.commit_with(id, &Options::new().receipt(serial)).map(|()| Written::AwaitsReceipt)
            }
            Action::Unsubscribe(id, headers) if self.expects_receipts() => {
                let options = options_with(headers).receipt(serial);
                self.connection.unsubscribe_with(id, &options).map(|()| Written::AwaitsReceipt)
            }
            Action::Unsubscribe(id, headers) => {
                self.connection.unsubscribe_with(id, &options_with(headers)).map(|()| Written::Answered(Answer::Done))
            }
            Action::Subscribe(_) => unreachable!("the connection writes subscriptions by itself"),
        };
        Ok(written?)
    }

    /// An ack that cannot be written gets its receipt too, as never sent.
    fn write_ack(&mut self, serial: u64, token: AckToken) -> Result<Written, Error> {
        if !self.expects_receipts() {
            return Err(Error::new(ErrorKind::Unsupported, "this broker does not seem to confirm acks"));
        }
        let settled = self.connection.ack_with(token, &Options::new().receipt(serial))?;
        self.counts.acks += u64::from(settled == Settled::Queued);
        Ok(Written::AwaitsReceipt)
    }

    fn write_send(&mut self, serial: u64, outgoing: &Outgoing) -> Result<Written, Error> {
        let mut options = options_with(&outgoing.headers);
        if let Some(frame) = &outgoing.forwarded {
            options = options.forward(frame);
        }
        if !outgoing.has_content_length {
            options = options.without_content_length();
        }
        if let Some(expires) = outgoing.expires {
            // Whole milliseconds, rounded up, so that a message that has not waited keeps the time that it was given.
            let left = expires.duration_since(Instant::now());
            if left.is_zero() {
                return Err(not_sent("its time to live ran out first"));
            }
            let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            options = options.ttl(left + Duration::from_nanos(999_999), unix_time);
        }
        if let Some(id) = &outgoing.transaction {
            options = options.transaction(id);
        }
        if let Until::Replied { .. } = outgoing.until {
            options = self.ask_for_reply(serial, options)?;
        }
        let written = match outgoing.until {
            Until::Queued => Written::Answered(Answer::Done),
            Until::Replied { .. } if !self.expects_receipts() => Written::AwaitsReply,
            Until::Confirmed | Until::Replied { .. } => {
                options = options.receipt(serial);
                Written::AwaitsReceipt
            }
        };
        self.connection.send_with(&outgoing.destination, &outgoing.body, &options)?;
        Ok(written)
    }

    pub(super) fn expects_receipts(&self) -> bool {
        self.connection.broker().is_none_or(|broker| broker.sends_receipts())
    }
}

/// What a call waits for once its frame is queued.
pub(super) enum Written {
    AwaitsReceipt,
    AwaitsReply,
    Answered(Answer),
}
