use crate::wire::{Command, EncodeError, Excerpt};

/// Why a call was refused. A refused call writes nothing, and only [`CannotSettle`](Self::CannotSettle)
/// changes anything: its transaction can then only be aborted.
///
/// These are about the caller's side. What the peer gets wrong ends the connection, with a
/// [`CloseReason`](super::CloseReason).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The handshake is not over.
    #[error("the session is not connected yet")]
    NotConnected,
    /// A graceful close has begun.
    #[error("the connection is closing")]
    Closing,
    /// The connection has ended.
    #[error("the connection is closed")]
    Closed,
    /// The queued output is above the mark. Retry after `poll_transmit`.
    #[error("too much output is queued: transmit some and try again")]
    OutputFull,
    /// The client has too many messages unsettled. Retry after an ack.
    #[error("the client has too many unsettled messages: try again after an ack")]
    TooManyUnsettled,
    /// A header cannot be written in the agreed version.
    #[error(transparent)]
    Unwritable(#[from] EncodeError),
    /// The header is one that the connection writes itself for this command.
    #[error("the header {name:?} is reserved in {command}")]
    ReservedHeader {
        /// The header's name.
        name: Excerpt,
        /// The command that reserves it.
        command: Command,
    },
    /// The command has no use for one of the options.
    #[error("the option {option} does not apply to {command}")]
    InapplicableOption {
        /// The name of the method on [`Options`](super::Options).
        option: &'static str,
        /// The command that it was given to.
        command: Command,
    },
    /// The handle or message belongs to another connection.
    #[error("the handle belongs to another connection")]
    ForeignHandle,
    /// The subscription is no longer there.
    #[error("the subscription has ended")]
    SubscriptionEnded,
    /// The transaction was committed or aborted, or its transport is gone.
    #[error("the transaction has ended")]
    TransactionEnded,
    /// The receipt was confirmed before.
    #[error("the receipt was confirmed before")]
    AlreadyConfirmed,
    /// Another subscription has this id.
    #[error("another subscription has this id")]
    SubscriptionIdInUse,
    /// RabbitMQ copies a subscription's id into message ids without escaping it.
    #[error("a subscription's id must not be empty or hold a backslash or a line break")]
    InvalidSubscriptionId,
    /// The broker already counts a message as consumed in this mode.
    #[error("a message of an auto subscription cannot be nacked")]
    NackInAutoMode,
    /// The session is STOMP 1.0.
    #[error("STOMP 1.0 has no NACK")]
    NackUnsupported,
    /// The message was acked.
    #[error("the message was acked, so it cannot be nacked")]
    NackAfterAck,
    /// This broker would not deliver a nacked message again.
    #[error("this broker would not deliver a nacked message again: use discard to drop it, or leave it unacked")]
    NackWouldDrop,
    /// This broker would roll the transaction back.
    #[error("this broker takes no NACK in a transaction: discard the message outside it")]
    NackInTransaction,
    /// The message is no longer this session's to settle, so the transaction can only be aborted.
    /// This is the one refusal that changes something: `commit` is refused afterwards.
    #[error("the message has expired or was settled before, so the transaction can only be aborted")]
    CannotSettle,
    /// An ack of the transaction cannot take effect. It stays open until it is aborted.
    #[error("an ack of this transaction cannot take effect: abort it")]
    TransactionFailed,
    /// An earlier message of the subscription is settled in another, open transaction.
    #[error("a cumulative ack or nack would cover the acks of another transaction: end that one first")]
    CoversOtherTransaction,
    /// The broker's cumulative ack would also consume another message: an unreadable one that was
    /// left with it, or the readable ones before one that is discarded.
    #[error(
        "the broker would settle an unreadable message along with the others: discard it, or use client-individual"
    )]
    CoversUnreadable,
    /// The broker would take the frame, and then drop the message or ignore a header. The text says which.
    #[error("{0}")]
    Unsupported(&'static str),
    /// The broker has said that the queue is gone, and would confirm a send to it all the same.
    #[error(
        "the broker has said that this queue is gone, and would drop the message: reconnect, or make it and subscribe"
    )]
    QueueGone,
    /// A durable subscription lacks a client id, a name or a topic. The text says which.
    #[error("{0}")]
    InvalidDurable(&'static str),
    /// There is no setting of that name, or the values do not suit it.
    #[error("{name:?} is no setting, or its values do not suit it")]
    InvalidSetting {
        /// The name that was given.
        name: Excerpt,
    },
    /// The configuration allows no version.
    #[error("the configuration allows no version of STOMP")]
    NoVersions,
    /// No `Connect` event is waiting for its answer.
    #[error("no CONNECT is waiting for an answer")]
    NoConnectWaiting,
}

impl Error {
    /// Whether this is back-pressure, so that the same call will work later on this connection.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::OutputFull | Self::TooManyUnsettled)
    }

    /// A stable name for the kind of error, for bindings, logs and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotConnected => "not-connected",
            Self::Closing => "closing",
            Self::Closed => "closed",
            Self::OutputFull => "output-full",
            Self::TooManyUnsettled => "too-many-unsettled",
            Self::Unwritable(_) => "unwritable",
            Self::ReservedHeader { .. } => "reserved-header",
            Self::InapplicableOption { .. } => "inapplicable-option",
            Self::ForeignHandle => "foreign-handle",
            Self::SubscriptionEnded => "subscription-ended",
            Self::TransactionEnded => "transaction-ended",
            Self::AlreadyConfirmed => "already-confirmed",
            Self::SubscriptionIdInUse => "subscription-id-in-use",
            Self::InvalidSubscriptionId => "invalid-subscription-id",
            Self::NackInAutoMode => "nack-in-auto-mode",
            Self::NackUnsupported => "nack-unsupported",
            Self::NackAfterAck => "nack-after-ack",
            Self::NackWouldDrop => "nack-would-drop",
            Self::NackInTransaction => "nack-in-transaction",
            Self::CannotSettle => "cannot-settle",
            Self::TransactionFailed => "transaction-failed",
            Self::CoversOtherTransaction => "covers-other-transaction",
            Self::CoversUnreadable => "covers-unreadable",
            Self::Unsupported(_) => "unsupported",
            Self::QueueGone => "queue-gone",
            Self::InvalidDurable(_) => "invalid-durable",
            Self::InvalidSetting { .. } => "invalid-setting",
            Self::NoVersions => "no-versions",
            Self::NoConnectWaiting => "no-connect-waiting",
        }
    }
}
