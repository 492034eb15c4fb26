use core::ops::Deref;

use crate::connection::{Key, Owner, SubscriptionId};
use crate::wire::{Frame, Text};

/// A received message. It dereferences to its [`Frame`], for the body and the headers.
///
/// It keeps the buffer that it was read into alive. To hold on to a message for long, store its
/// [`compact`](Self::compact) copy or only its [`token`](Self::token).
#[derive(Clone, Debug)]
pub struct Message {
    pub(super) frame: Frame,
    pub(super) token: AckToken,
}

impl Message {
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

    /// The subscription that it came for. `None` if that was not made here, as with a reply on one
    /// of RabbitMQ's temporary queues.
    #[inline]
    pub fn subscription(&self) -> Option<SubscriptionId> {
        let AckToken { owner, subscription: key, .. } = self.token;
        (key != Key::NONE).then_some(SubscriptionId { owner, key })
    }

    /// All that `ack` and `nack` need of this message.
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

/// Stands for a [`Message`] in `ack` and `nack`. It is small, `Copy`, and holds no buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AckToken {
    pub(super) owner: Owner,
    pub(super) subscription: Key,
    pub(super) entry: Key,
    pub(super) duty: Duty,
}

/// What the broker expects for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Duty {
    /// It has no subscription here, or no id that an ack could name.
    Nothing,
    Auto,
    Settle,
}

impl From<&Message> for AckToken {
    #[inline]
    fn from(message: &Message) -> Self {
        message.token
    }
}

impl From<&AckToken> for AckToken {
    #[inline]
    fn from(token: &AckToken) -> Self {
        *token
    }
}
