use alloc::boxed::Box;
use core::fmt;

use super::{AckToken, Message};
use crate::connection::SubscriptionId;
use crate::wire::{DecodeError, Frame, Text};

/// A message that is over a limit, or whose `content-length` is wrong. Its body is not delivered.
///
/// Pass it to `discard`, or leave it with the broker, which will deliver it again.
#[derive(Clone, Debug)]
pub struct Unreadable(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    head: Message,
    cause: DecodeError,
    ends_session: bool,
}

impl Unreadable {
    pub(crate) fn new(head: Message, cause: DecodeError, ends_session: bool) -> Self {
        Self(Box::new(Details { head, cause, ends_session }))
    }

    /// What is wrong with it.
    pub fn cause(&self) -> DecodeError {
        self.0.cause
    }

    /// The headers that could be read, as a frame with no body.
    pub fn head(&self) -> &Frame {
        &self.0.head
    }

    /// The `message-id` header, or empty text.
    pub fn id(&self) -> Text<'_> {
        self.0.head.id()
    }

    /// The subscription that it came for, if that was made here.
    pub fn subscription(&self) -> Option<SubscriptionId> {
        self.0.head.subscription()
    }

    /// All that `discard` needs of this message.
    pub fn token(&self) -> AckToken {
        self.0.head.token
    }

    /// Whether the place of the next frame is unknown, so that the session ends.
    ///
    /// Acks still work for a second, or until this message is settled. Unless it is discarded,
    /// it will end the next session too.
    pub fn ends_session(&self) -> bool {
        self.0.ends_session
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the message {:?} cannot be read: {}", self.id(), self.cause())
    }
}

impl From<&Unreadable> for AckToken {
    fn from(message: &Unreadable) -> Self {
        message.token()
    }
}
