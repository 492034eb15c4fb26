use alloc::{borrow::Cow, vec::Vec};
use core::{fmt, ops::Deref};

use smallvec::SmallVec;

use crate::codec::Body;
use crate::connection::{AckMode, CloseReason, Error, Key, Options, Owner, SubscriptionId, TransactionId, kind};
use crate::wire::{Command, Frame, Text, Version};

/// What a server connection has to tell. Headers and ids have been checked by then.
///
/// Pass each `receipt` to [`confirm`](crate::Connection::confirm) once the work is done;
/// [`Event::receipt`] gets it from any event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A client asks for a session. Nothing further is parsed until `accept` or `reject`.
    Connect(Connect),
    /// A client publishes.
    Send {
        /// What it publishes.
        message: Message,
        /// If this is set, the caller holds the message until `Commit` or `Abort`.
        transaction: Option<TransactionId>,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client subscribes.
    Subscribe {
        /// What to deliver to.
        subscription: SubscriptionId,
        /// Whether deliveries will be acked.
        mode: AckMode,
        /// The SUBSCRIBE, for its destination and other headers.
        frame: Message,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client ends a subscription.
    Unsubscribe {
        /// The one that has ended.
        subscription: SubscriptionId,
        /// Its deliveries that were not settled, oldest first. They are the caller's again.
        unsettled: Tags,
        /// The UNSUBSCRIBE, for its other headers.
        frame: Frame,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// An UNSUBSCRIBE has a `durable-subscription-name`, and so asks to remove that durable subscription.
    /// Its id may be any. If that is a subscription's, `Unsubscribe` comes first, and this event has the receipt.
    RemoveDurable {
        /// The UNSUBSCRIBE.
        frame: Frame,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client has consumed messages.
    Ack {
        /// The deliveries that are now settled, oldest first. In a transaction there are none yet.
        tags: Tags,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client gives messages back.
    Nack {
        /// The deliveries that are now settled, oldest first. In a transaction there are none yet.
        tags: Tags,
        /// The NACK, for headers such as `requeue`.
        frame: Frame,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client starts a transaction.
    Begin {
        /// The new transaction.
        transaction: TransactionId,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client applies a transaction. The tags are the caller's from here on, also if it refuses the
    /// commit: `Closed` does not name them again.
    Commit {
        /// The transaction, whose sends the caller now carries out.
        transaction: TransactionId,
        /// The deliveries that it acked.
        acked: Tags,
        /// The deliveries that it nacked.
        nacked: Tags,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client rolls a transaction back. What it acked or nacked is unsettled again.
    Abort {
        /// The transaction, whose sends the caller now drops.
        transaction: TransactionId,
        /// To confirm.
        receipt: Option<Receipt>,
    },
    /// A client leaves. `Closed` follows once every receipt is confirmed.
    Disconnect {
        /// To confirm. It goes out after all earlier ones.
        receipt: Option<Receipt>,
    },
    /// The connection is over, and its subscriptions with it. Output may remain to be transmitted.
    Closed {
        /// Why.
        reason: CloseReason,
        /// The deliveries that were not settled or not sent, oldest first.
        unsettled: Tags,
        /// The transactions that were still open, and count as aborted.
        transactions: Vec<TransactionId>,
    },
}

impl Event {
    /// The receipt that the client asked for with this event's frame.
    #[inline]
    pub fn receipt(&self) -> Option<Receipt> {
        match self {
            Self::Connect(_) | Self::Closed { .. } => None,
            Self::Send { receipt, .. }
            | Self::Subscribe { receipt, .. }
            | Self::Unsubscribe { receipt, .. }
            | Self::RemoveDurable { receipt, .. }
            | Self::Ack { receipt, .. }
            | Self::Nack { receipt, .. }
            | Self::Begin { receipt, .. }
            | Self::Commit { receipt, .. }
            | Self::Abort { receipt, .. }
            | Self::Disconnect { receipt } => *receipt,
        }
    }
}

/// A request for a session. It dereferences to the frame, for `login`, `passcode` and `host`.
#[derive(Clone, Debug)]
pub struct Connect {
    pub(super) frame: Frame,
    pub(super) version: Version,
}

impl Connect {
    /// The version that the session will have.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether the client gave this passcode, under either of its [`readings`](Self::readings).
    ///
    /// The time that it takes does not depend on where the texts differ.
    pub fn passcode_matches(&self, secret: &str) -> bool {
        let is_secret = |reading: &[u8]| {
            let pairs = reading.iter().zip(secret.bytes().cycle());
            let difference = pairs.fold(0, |all, (given, wanted)| core::hint::black_box(all | (given ^ wanted)));
            (difference == 0) & (reading.len() == secret.len())
        };
        self.readings("passcode").fold(false, |matches, reading| matches | is_secret(&reading))
    }

    /// What a header can mean: its text as it stands and, if that differs, its text unescaped.
    ///
    /// The specification has CONNECT written literally, but stomp.py 7 and go-stomp escape it.
    /// Use this to look up a login, or to check a passcode against a hash.
    pub fn readings(&self, name: &str) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let literal = self.header(name).map(|text| text.as_wire());
        let unescaped = literal.map(|wire| Text::from_wire(wire, true).to_bytes());
        literal.map(Cow::Borrowed).into_iter().chain(unescaped.filter(|text| Some(&**text) != literal))
    }
}

impl Deref for Connect {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}

/// A client's frame that has a destination. It dereferences to the [`Frame`].
///
/// It keeps the buffer that it was read into alive, so queue its [`compact`](Self::compact) copy.
#[derive(Clone, Debug)]
pub struct Message(pub(super) Frame);

impl Message {
    /// A SEND that no client sent, for a handler's unit test.
    pub fn new(destination: &str, body: impl Body, options: &Options<'_>) -> Result<Self, Error> {
        options.make_frame(Command::Send, destination, body.as_body()).map(Self)
    }

    /// The `destination` header. It is UTF-8, as all of a client's headers are.
    #[inline]
    pub fn destination(&self) -> Text<'_> {
        self.header("destination").unwrap_or_default()
    }

    /// A copy that holds only its own bytes.
    pub fn compact(&self) -> Self {
        Self(self.0.compact())
    }
}

impl Deref for Message {
    type Target = Frame;

    #[inline]
    fn deref(&self) -> &Frame {
        &self.0
    }
}

/// A receipt that a client is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receipt {
    pub(super) owner: Owner,
    pub(super) key: Key<kind::Receipt>,
}

/// The tags that the caller gave to some deliveries. It dereferences to a slice.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tags(pub(super) SmallVec<[u64; 2]>);

impl Deref for Tags {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl fmt::Debug for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
