//! What the client does with each MESSAGE.

use super::message::AckRequirement;
use super::{AckToken, Client, Event, Message};
use crate::connection::{AckMode, Connection, Key, Owner};
use crate::wire::{Frame, Version};

impl Connection<Client> {
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn on_message(&mut self, len: usize) -> Event {
        let frame = self.link.decoder.take(len);
        let token = self.role.note_message(&frame.as_borrowed(), self.link.owner);
        if self.link.decoder.parser().is_in_pieces() {
            self.role.message_in_pieces = Some(token);
            return Event::MessageHead(Message { frame, token });
        }
        Event::Message(Message { frame, token })
    }
}

impl Client {
    /// Finds the message's subscription, and enters it in the ledger if it needs an ack.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn note_message(&mut self, frame: &Frame<&[u8]>, owner: Owner) -> AckToken {
        self.errors.take_doubt();
        let id = frame.header("subscription");
        let slot = match id {
            Some(id) => self.subscriptions.find_and_remember(id),
            // A 1.0 broker need not name the subscription, and its messages still need their acks.
            None if self.version == Version::V1_0 => {
                self.subscriptions.find_by_destination(frame.header("destination"))
            }
            None => None,
        };
        let mut token = AckToken { owner, subscription: Key::NONE, entry: AckRequirement::Nothing.without_entry() };
        if let Some(slot) = slot {
            token.subscription = self.subscriptions.table.key(slot);
            let subscription = &mut self.subscriptions.table[slot];
            if subscription.mode == AckMode::Auto {
                token.entry = AckRequirement::Auto.without_entry();
            } else if subscription.has_ended() {
                token.entry = AckRequirement::Required.without_entry();
            } else {
                let offset = subscription.stream.advance(frame, self.profile);
                if let Some(entry) = self.acks.open(slot, frame, self.version, id.is_some(), offset) {
                    token.entry = entry;
                }
            }
        }
        token
    }
}
