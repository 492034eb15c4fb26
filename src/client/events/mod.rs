//! What the client hands to its caller.

mod message;
mod unreadable;

use core::{fmt, ops::Deref, time::Duration};

use bytes::Bytes;

use crate::client::brokers::Broker;
use crate::connection::{CloseReason, HeartBeat, SubscriptionId};
use crate::wire::{EncodeError, Frame, Version};
pub(crate) use message::AckRequirement;
pub use message::{AckToken, Message};
pub use unreadable::Unreadable;

/// What a client connection has to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The session is agreed, and the subscriptions have been queued.
    Connected(Connected),
    /// A message.
    Message(Message),
    /// A message whose body follows in [`Chunk`](Self::Chunk)s, with no other message between.
    /// Only with [`Config::bodies_in_pieces_above`](crate::client::Config::bodies_in_pieces_above).
    MessageHead(Message),
    /// The next part of a body. If `Closed` comes before the last, the message was cut short.
    Chunk {
        /// The bytes, which in the last chunk may be none.
        bytes: Bytes,
        /// Whether the message is now complete.
        is_last: bool,
    },
    /// A message that cannot be delivered. Discard it, or the broker will send it again.
    /// After `MessageHead` it is about that message, whose chunks then do not count.
    Unreadable(Unreadable),
    /// What became of a command that asked for a receipt. Exactly one comes for each.
    Receipt {
        /// The caller's tag from [`Options::receipt`](crate::Options::receipt).
        tag: u64,
        /// What is known.
        outcome: Outcome,
    },
    /// The server sent ERROR. Brokers usually stay open; [`Frame::summary`] reads it.
    Error(Frame),
    /// A subscription was refused or has ended without `unsubscribe`, and will not be replayed.
    SubscriptionEnded {
        /// The one that has ended.
        subscription: SubscriptionId,
        /// Why.
        reason: EndReason,
    },
    /// This attempt is over. It comes once, after every whole message and every receipt's outcome.
    Closed(CloseReason),
}

/// The agreed session. It dereferences to the CONNECTED frame, for `server` and `session`.
#[derive(Clone, Debug)]
pub struct Connected {
    pub(crate) frame: Frame,
    pub(crate) version: Version,
    pub(crate) heart_beat: HeartBeat,
    pub(crate) broker: Broker,
}

impl Connected {
    /// The agreed version.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The kind of broker, as it was recognised or set.
    pub fn broker(&self) -> Broker {
        self.broker
    }

    /// The largest frame that this broker takes as it is installed, and the setting that changes it, if known.
    pub fn frame_limit(&self) -> Option<(u64, &'static str)> {
        self.broker.frame_limit(self.header("server").unwrap_or_default().as_wire())
    }

    /// A copy that holds only its own bytes.
    pub fn compact(&self) -> Self {
        Self { frame: self.frame.compact(), ..*self }
    }

    /// The agreed intervals for sending and for receiving heart-beats. Zero is none.
    pub fn heart_beat(&self) -> (Duration, Duration) {
        (self.heart_beat.send.into(), self.heart_beat.receive.into())
    }
}

impl Deref for Connected {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

/// What became of a command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The server has processed it. In a transaction, it has processed every send and ack of that.
    Confirmed,
    /// The server refused it with this ERROR, so it had no effect.
    Rejected(Frame),
    /// It may or may not have taken effect. Sending it again risks a duplicate, not a loss.
    Unknown(UnknownReason),
}

impl Outcome {
    /// The ERROR behind the outcome, if there was one.
    pub fn error_frame(&self) -> Option<&Frame> {
        match self {
            Self::Rejected(error) | Self::Unknown(UnknownReason::Error(error)) => Some(error),
            _ => None,
        }
    }

    /// A stable name for the outcome, or for the reason that it is unknown.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Confirmed => "confirmed",
            Self::Rejected(_) => "rejected",
            Self::Unknown(UnknownReason::TimedOut) => "timed-out",
            Self::Unknown(UnknownReason::Closed) => "closed",
            Self::Unknown(UnknownReason::Aborted) => "aborted",
            Self::Unknown(UnknownReason::SubscriptionEnded) => "subscription-ended",
            Self::Unknown(UnknownReason::NeverSent) => "never-sent",
            Self::Unknown(UnknownReason::Error(_)) => "after-error",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Confirmed => f.write_str("confirmed"),
            Self::Rejected(error) => write!(f, "rejected: {}", error.summary()),
            Self::Unknown(reason) => write!(f, "unknown: {reason}"),
        }
    }
}

/// Why a command was not confirmed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UnknownReason {
    /// No receipt came in time, for it or for its transaction's COMMIT.
    #[error("no receipt came in time")]
    TimedOut,
    /// The connection ended after the frame had left.
    #[error("the connection ended first")]
    Closed,
    /// Its transaction was aborted, or was still open at `disconnect`.
    #[error("its transaction was aborted")]
    Aborted,
    /// The broker ended the subscription of one of its transaction's acks during the commit.
    #[error("its subscription ended before the commit")]
    SubscriptionEnded,
    /// The frame never left whole through `poll_transmit`, or none had to be written.
    #[error("it was never sent")]
    NeverSent,
    /// This ERROR named no frame but may have been about it, or was about its transaction.
    #[error("the server reported an error: {}", .0.summary())]
    Error(Frame),
}

/// Why a subscription has ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EndReason {
    /// This ERROR named it, or refused its SUBSCRIBE.
    #[error("the server ended it: {}", .0.summary())]
    Error(Frame),
    /// The agreed version cannot carry its SUBSCRIBE.
    #[error(transparent)]
    Unwritable(EncodeError),
    /// The broker would ignore one of its headers, and deliver what was not asked for.
    #[error("{0}")]
    Unsupported(&'static str),
    /// [`remove_durable`](crate::Connection::remove_durable) was called for it.
    #[error("its durable subscription was removed")]
    Removed,
}

impl EndReason {
    /// The ERROR that ended the subscription, if one did.
    pub fn error_frame(&self) -> Option<&Frame> {
        match self {
            Self::Error(error) => Some(error),
            Self::Unwritable(_) | Self::Unsupported(_) | Self::Removed => None,
        }
    }

    /// A stable name for the reason, for bindings, logs and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Error(_) => "error",
            Self::Unwritable(_) => "unwritable",
            Self::Unsupported(_) => "unsupported",
            Self::Removed => "removed",
        }
    }
}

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

/// What came of an ack, a nack or a discard. Outside a transaction, races with the broker are not errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settled {
    /// The frame is queued, or is held for its transaction's commit.
    Queued,
    /// Nothing is due: the mode is `Auto`, the message has no subscription here, or it was settled.
    NotNeeded,
    /// The subscription or the connection is gone. The broker redelivers the message, at the
    /// latest when the connection ends.
    Expired,
}

impl Settled {
    /// A stable name for the result, for bindings, logs and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::NotNeeded => "not-needed",
            Self::Expired => "expired",
        }
    }
}
