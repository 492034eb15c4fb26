use alloc::{boxed::Box, string::String};
use core::fmt;

use crate::wire::{Command, DecodeError, Frame};

/// Why a connection ended, and what was in flight.
#[derive(Clone, Debug)]
pub struct CloseReason {
    pub(crate) cause: Cause,
    pub(crate) frame_cut_short: bool,
    pub(crate) output_unsent: bool,
    pub(crate) backslash_in_connect: bool,
    /// The close leads to `Stopped`.
    pub(crate) is_final: bool,
}

impl CloseReason {
    pub(super) fn new(cause: Cause) -> Self {
        Self { cause, frame_cut_short: false, output_unsent: false, backslash_in_connect: false, is_final: false }
    }

    /// Whether the session ended by DISCONNECT, with every receipt that it asked for.
    pub fn is_graceful(&self) -> bool {
        matches!(self.cause, Cause::Disconnected)
    }

    /// What ended it.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// Whether part of a frame had arrived.
    pub fn frame_cut_short(&self) -> bool {
        self.frame_cut_short
    }

    /// Whether queued output was dropped.
    pub fn output_unsent(&self) -> bool {
        self.output_unsent
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)?;
        if self.frame_cut_short {
            f.write_str("; a frame was cut short")?;
        }
        if self.output_unsent {
            f.write_str("; some output was not sent")?;
        }
        if self.backslash_in_connect {
            f.write_str("; CONNECT held a backslash, for which RabbitMQ needs the setting double_backslashes")?;
        }
        Ok(())
    }
}

impl core::error::Error for CloseReason {}

/// What ended a connection.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// DISCONNECT ran its course. The only graceful cause.
    #[error("disconnected gracefully")]
    Disconnected,
    /// The caller closed it, or disconnected before there was a session.
    #[error("closed by this end")]
    Local,
    /// The server answered CONNECT with this ERROR, as for a wrong password.
    #[error("the server refused the connection: {}", .0.summary())]
    Refused(Box<Frame>),
    /// The caller, a server, sent ERROR with this message.
    #[error("closed with an error: {0}")]
    Failed(String),
    /// The session was not agreed in time.
    #[error("the handshake timed out")]
    HandshakeTimeout,
    /// The peer sent nothing for too many heart-beat intervals.
    #[error("the peer has stopped sending heart-beats")]
    HeartBeatTimeout,
    /// A step of closing did not end in time.
    #[error("the close was not confirmed in time")]
    CloseTimeout,
    /// A server's output did not move for too long.
    #[error("the peer has stopped reading")]
    OutputStalled,
    /// A client stopped in the middle of a frame for too long.
    #[error("the rest of a frame did not come in time")]
    FrameTimeout,
    /// The peer broke the protocol.
    #[error("protocol violation: {0}")]
    Violation(Violation),
    /// The peer passed a limit.
    #[error("limit passed: {0}")]
    Limit(Limit),
    /// The transport ended, or never opened, before the session was agreed.
    #[error("the connection failed or ended before the handshake was over: check the address and port")]
    EofInHandshake,
    /// The transport ended during the session.
    #[error(fmt = eof)]
    Eof {
        /// An ERROR that came shortly before.
        error: Option<Box<Frame>>,
    },
    /// The transport ended after DISCONNECT, in place of its receipt.
    #[error("the connection ended without a receipt for DISCONNECT")]
    EofBeforeReceipt,
}

fn eof(error: &Option<Box<Frame>>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str("the connection ended without DISCONNECT")?;
    error.iter().try_for_each(|error| write!(f, ", after the error: {}", error.summary()))
}

impl Cause {
    /// The ERROR behind the close, if there was one.
    pub fn error_frame(&self) -> Option<&Frame> {
        match self {
            Self::Refused(error) | Self::Eof { error: Some(error) } => Some(error),
            _ => None,
        }
    }

    /// A stable name for the cause, for bindings, logs and metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Disconnected => "disconnected",
            Self::Local => "local",
            Self::Refused(_) => "refused",
            Self::Failed(_) => "failed",
            Self::HandshakeTimeout => "handshake-timeout",
            Self::HeartBeatTimeout => "heart-beat-timeout",
            Self::CloseTimeout => "close-timeout",
            Self::OutputStalled => "output-stalled",
            Self::FrameTimeout => "frame-timeout",
            Self::Violation(_) => "violation",
            Self::Limit(_) => "limit",
            Self::EofInHandshake => "eof-in-handshake",
            Self::Eof { .. } => "eof",
            Self::EofBeforeReceipt => "eof-before-receipt",
        }
    }
}

impl From<Violation> for Cause {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<Limit> for Cause {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

impl From<DecodeError> for Cause {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::HeadTooLarge { .. } | DecodeError::BodyTooLarge { .. } => Self::Limit(Limit::FrameSize(error)),
            _ => Self::Violation(Violation::Malformed(error)),
        }
    }
}

/// How the peer broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// Its bytes are no frame.
    #[error(transparent)]
    Malformed(DecodeError),
    /// It sent a frame of the session before the handshake.
    #[error("{0} came before the handshake")]
    BeforeHandshake(Command),
    /// It sent a second handshake, or a frame of the other role.
    #[error("{0} is not allowed here")]
    Unexpected(Command),
    /// A frame that cannot have a body had one.
    #[error("{0} must not have a body")]
    UnexpectedBody(Command),
    /// A required header is missing.
    #[error("{0} lacks the header {1}")]
    MissingHeader(Command, &'static str),
    /// A standard header has a value that is not defined.
    #[error("the {0} header has an invalid value")]
    InvalidHeader(&'static str),
    /// It speaks no version that this end allows.
    #[error("there is no version of STOMP in common")]
    NoCommonVersion,
    /// SUBSCRIBE used an id that is in use.
    #[error("SUBSCRIBE repeats the id of an open subscription")]
    DuplicateSubscription,
    /// BEGIN used an id that is in use.
    #[error("BEGIN repeats the id of an open transaction")]
    DuplicateTransaction,
    /// The `transaction` header named nothing.
    #[error("{0} names no open transaction")]
    UnknownTransaction(Command),
    /// ACK or NACK named a message that needs no ack or was never sent.
    #[error("{0} names no unsettled message")]
    UnknownMessage(Command),
    /// A cumulative ACK or NACK covered what another open transaction has settled.
    #[error("a cumulative {0} covers the acks of another transaction")]
    CoversOtherTransaction(Command),
}

/// The limit that the peer passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// A frame's head or body.
    #[error(transparent)]
    FrameSize(DecodeError),
    /// Open subscriptions.
    #[error("more than {0} subscriptions")]
    Subscriptions(u32),
    /// Open transactions.
    #[error("more than {0} open transactions")]
    Transactions(u32),
    /// The length of the id in this header.
    #[error("the {0} header is over the limit of {1} bytes")]
    IdLength(&'static str, u32),
}
