use core::ops::Deref;

use crate::codec::Body;
use crate::connection::{Error, Key, Options, Owner, Slot, SubscriptionId, kind};
use crate::wire::{Command, Frame, Text};

/// A received message. It dereferences to its [`Frame`], for the body and the headers.
///
/// It keeps the buffer that it was read into alive. To hold on to a message for long, store its
/// [`compact`](Self::compact) copy or only its [`token`](Self::token).
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) frame: Frame,
    pub(crate) token: AckToken,
}

impl Message {
    /// A message that no broker sent, for a handler's unit test. It can have any headers, and
    /// settling it on any connection does nothing.
    ///
    /// ```
    /// # use stomp_proto::{Options, client::Message};
    /// let message = Message::new("/queue/jobs", "hello", &Options::new().header("message-id", "7"))?;
    /// assert!(message.id() == "7" && message.body() == b"hello");
    /// # Ok::<(), stomp_proto::Error>(())
    /// ```
    pub fn new(destination: &str, body: impl Body, options: &Options<'_>) -> Result<Self, Error> {
        let token =
            AckToken { owner: Owner::NOBODY, subscription: Key::NONE, entry: AckRequirement::Nothing.without_entry() };
        Ok(Self { frame: options.make_frame(Command::Message, destination, body.as_body())?, token })
    }

    /// The `destination` header, or empty text.
    #[inline]
    pub fn destination(&self) -> Text<'_> {
        self.header("destination").unwrap_or_default()
    }

    /// The `message-id` header, or empty text.
    #[inline]
    pub fn id(&self) -> Text<'_> {
        self.header("message-id").unwrap_or_default()
    }

    /// The subscription that it came for. `None` if that was not made here, as with a reply on a
    /// broker that [needs no subscription](crate::client::Broker::subscribes_to_replies) for one.
    #[inline]
    pub fn subscription(&self) -> Option<SubscriptionId> {
        let AckToken { owner, subscription: key, .. } = self.token;
        (key != Key::NONE).then_some(SubscriptionId { owner, key })
    }

    /// All that `ack`, `nack` and `discard` need of this message.
    #[inline]
    pub fn token(&self) -> AckToken {
        self.token
    }

    /// A copy that holds only its own bytes. It is acked like the original.
    pub fn compact(&self) -> Self {
        Self { frame: self.frame.compact(), token: self.token }
    }
}

impl Deref for Message {
    type Target = Frame;

    #[inline]
    fn deref(&self) -> &Frame {
        &self.frame
    }
}

/// Stands for a [`Message`] in `ack`, `nack` and `discard`. It is small, `Copy`, and holds no buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AckToken {
    pub(crate) owner: Owner,
    pub(crate) subscription: Key<kind::Subscription>,
    /// Also holds the [`AckRequirement`], which keeps an `Event` within the 128 bytes that are moved
    /// without a call to memcpy.
    pub(crate) entry: Key<kind::Delivery>,
}

impl AckToken {
    /// The length of the plain form.
    pub const LEN: usize = 33;

    #[inline]
    pub(crate) fn requirement(&self) -> AckRequirement {
        match self.entry {
            entry if entry == AckRequirement::Nothing.without_entry() => AckRequirement::Nothing,
            entry if entry == AckRequirement::Auto.without_entry() => AckRequirement::Auto,
            _ => AckRequirement::Required,
        }
    }

    /// A plain form for bindings, valid in this process only. Equal tokens give equal bytes.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let mut bytes = [self.requirement() as u8; _];
        let mut room = &mut bytes[1..];
        self.owner.write(&mut room);
        self.subscription.write(&mut room);
        self.entry.write(&mut room);
        bytes
    }

    /// The token that gave these bytes. Other bytes give `None`, or a token that settles nothing.
    #[inline]
    pub fn from_bytes(bytes: [u8; Self::LEN]) -> Option<Self> {
        let mut rest = &bytes[1..];
        let token =
            Self { owner: Owner::read(&mut rest)?, subscription: Key::read(&mut rest), entry: Key::read(&mut rest) };
        (token.requirement() as u8 == bytes[0]).then_some(token)
    }
}

/// What the broker expects for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AckRequirement {
    /// It has no subscription here, or no id that an ack could name.
    Nothing,
    Auto,
    Required,
}

impl AckRequirement {
    /// A token's `entry` for a message that is not in the ledger. No entry has the serial 0.
    #[inline]
    pub(crate) const fn without_entry(self) -> Key<kind::Delivery> {
        Key { serial: 0, slot: Slot::new(self as u32) }
    }
}

impl From<Message> for Frame {
    #[inline]
    fn from(message: Message) -> Self {
        message.frame
    }
}

impl From<&Message> for AckToken {
    #[inline]
    fn from(message: &Message) -> Self {
        message.token
    }
}

impl From<&&Message> for AckToken {
    #[inline]
    fn from(message: &&Message) -> Self {
        message.token
    }
}

impl From<&AckToken> for AckToken {
    #[inline]
    fn from(token: &AckToken) -> Self {
        *token
    }
}
