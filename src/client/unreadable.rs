//! Messages that cannot be delivered, and must not stop the consumer for good.

use alloc::boxed::Box;
use core::fmt;

use super::{AckToken, Client, Event, Message};
use crate::codec::Salvaged;
use crate::connection::{Connection, Millis, State, SubscriptionId};
use crate::wire::{DecodeError, Frame, Text};

/// How long a session that can read no more waits for the caller's `discard`.
const DISCARD_WAIT: Millis = Millis(1000);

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

/// Why a session that can read no more is ending.
pub(super) struct LostFraming {
    pub(super) cause: DecodeError,
    pub(super) token: AckToken,
    /// `disconnect` was called too.
    pub(super) is_final: bool,
}

impl Connection<Client> {
    pub(super) fn on_unreadable(&mut self, cause: DecodeError) {
        let salvaged = self.link.decoder.take_unreadable().filter(|_| !self.link.state.is_handshake());
        let Some(Salvaged { head, is_framing_lost }) = salvaged else {
            self.link.drop_input();
            return self.end(cause.into());
        };
        let token = match self.role.message_in_pieces.take() {
            Some(token) => token,
            None => self.role.note_message(&head.as_borrowed(), self.link.owner),
        };
        let details = Details { head: Message { frame: head, token }, cause, ends_session: is_framing_lost };
        self.events.push_back(Event::Unreadable(Unreadable(Box::new(details))));
        if !is_framing_lost {
            return;
        }
        // Searching for the next frame would let a publisher forge one.
        self.link.discard_input();
        let is_final = self.link.state != State::Open;
        self.role.lost_framing = Some(Box::new(LostFraming { cause, token, is_final }));
        if self.link.has_input_ended() {
            self.end(cause.into());
        } else if self.link.state != State::Disconnecting {
            self.link.state = State::Draining;
            self.link.start_closing_step(DISCARD_WAIT);
            self.abandon_open_transactions();
            self.disconnect_if_drained();
        }
    }
}
