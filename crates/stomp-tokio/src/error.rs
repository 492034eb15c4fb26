use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use stomp_proto::Frame;

/// Any error of the application's, as a hook returns it.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a call failed. [`kind`](Self::kind) says what that means for the message.
///
/// Its text holds the whole cause, and never a passcode or a token.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    text: String,
    frame: Option<Frame>,
    cause: Option<BoxError>,
}

/// What an [`Error`] means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, a header or the call itself cannot be used. Nothing was sent, and repeating it will not help.
    Invalid,
    /// There is no connection: DNS, TCP, TLS or the handshake failed, or the client has given up reconnecting.
    Connect,
    /// The broker said no, to a WebSocket handshake, a login, a send, a subscription or a commit. [`Error::frame`] has its words.
    Refused,
    /// The call certainly had no effect, so it is safe to repeat.
    NotSent,
    /// The call may or may not have had its effect. Repeating it risks a duplicate, not a loss.
    Unknown,
    /// A request went out, and no reply came in time or before the connection ended.
    NoReply,
    /// A subscription was ended because its unread messages held up the rest of the connection, or cost it.
    Overflow,
    /// A message could not be read, and that ended its subscription, or failed its request or a cumulative ack.
    Unreadable,
    /// This broker would drop the message or ignore what the call asks for. Nothing was sent.
    Unsupported,
    /// A subscription has ended because it was removed, or a blocking one was waited for after its end.
    Ended,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, text: impl fmt::Display) -> Self {
        Self::with_frame(kind, text, None)
    }

    pub(crate) fn invalid(text: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, text)
    }

    pub(crate) fn with_frame(kind: ErrorKind, text: impl fmt::Display, frame: Option<&Frame>) -> Self {
        Self(Arc::new(Details { kind, text: text.to_string(), frame: frame.cloned(), cause: None }))
    }

    pub(crate) fn with_cause(kind: ErrorKind, context: impl fmt::Display, cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        Self(Arc::new(Details { kind, text: format!("{context}: {cause}"), frame: None, cause: Some(cause) }))
    }

    /// Joins the failures of several addresses. A refusal says most, since that server was reached.
    pub(crate) fn of_all(failures: Vec<Self>) -> Self {
        if let [only] = &failures[..] {
            return only.clone();
        }
        let text = Vec::from_iter(failures.iter().map(|failure| &*failure.0.text)).join("; ");
        match failures.iter().find(|failure| failure.kind() == ErrorKind::Refused) {
            Some(refusal) => Self::with_frame(ErrorKind::Refused, text, refusal.frame()),
            None => Self::new(ErrorKind::Connect, text),
        }
    }

    /// What this means for the caller.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broker's ERROR frame, if one is behind this.
    pub fn frame(&self) -> Option<&Frame> {
        self.0.frame.as_ref()
    }

    /// The error of the transport, the core or a hook that is behind this, for `downcast_ref`.
    pub fn get_ref(&self) -> Option<&(dyn StdError + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }
}

/// The core refused the call, so nothing was written.
impl From<stomp_proto::Error> for Error {
    fn from(refusal: stomp_proto::Error) -> Self {
        use stomp_proto::Error::*;
        let kind = match refusal {
            NotConnected | Closing | Closed | SubscriptionEnded | TransactionEnded | CannotSettle
            | TransactionFailed => ErrorKind::NotSent,
            Unsupported(_) | NackWouldDrop | NackUnsupported | NackInTransaction => ErrorKind::Unsupported,
            QueueGone => ErrorKind::Refused,
            CoversUnreadable => ErrorKind::Unreadable,
            _ => ErrorKind::Invalid,
        };
        Self(Arc::new(Details { kind, text: refusal.to_string(), frame: None, cause: Some(refusal.into()) }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

/// One line, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {
    /// The cause's own text is part of this error's, so the chain goes on below it.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.cause.as_ref()?.source()
    }
}
