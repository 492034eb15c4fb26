//! What the client does with each MESSAGE.

mod acks;
mod durable;
mod stragglers;
mod subscribe;
mod unreadable;
mod unsubscribe;

use crate::client::events::{AckRequirement, AckToken, Event, Message};
use crate::client::role::Client;
use crate::client::tables::{Note, offset_of};
use crate::connection::{AckMode, Connection, Key, Owner};
use crate::wire::{Frame, Version};

impl Connection<Client> {
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn on_message(&mut self, len: usize) -> Event {
        let frame = self.link.decoder.take(len);
        let token = self.role.note_message(&frame.as_borrowed(), self.link.owner);
        if self.link.decoder.parser().is_in_pieces() {
            self.role.message_in_pieces = Some(token);
            return Event::MessageHead(Message { frame, token });
        }
        Event::Message(Message { frame, token })
    }

    /// Whether `first`, a subscription's first message in this session, shows that the broker
    /// delivers `earlier` again, an unsettled one of the session before. Only then is it safe to
    /// drop that one unread: a topic, `Auto` mode and a queue that has expired send nothing again.
    pub fn delivers_again(&self, earlier: &Message, first: &Message) -> bool {
        let subscription = first.subscription().and_then(|id| self.own_subscription(&id));
        let Some(subscription) = subscription.filter(|found| found.mode != Some(AckMode::Auto)) else { return false };
        if !subscription.has_resumed {
            let is_kept =
                |prefix| subscription.destination.starts_with(prefix) || subscription.is_durable(self.role.profile);
            let is_marked = first.header("redelivered").is_some_and(|value| value == "true");
            return is_marked && self.role.profile.acks.redelivers_only.copied().is_none_or(is_kept);
        }
        // A stream may have dropped its oldest messages meanwhile.
        let [earlier, first] = [earlier, first].map(|message| offset_of(&message.as_borrowed(), self.role.profile));
        first.is_some() && earlier >= first
    }
}

impl Client {
    /// Finds the message's subscription, and enters it in the ledger if it needs an ack.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn note_message(&mut self, frame: &Frame<&[u8]>, owner: Owner) -> AckToken {
        self.tracker.on_message();
        self.stragglers.deliveries += 1;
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
        if let Some(slot) = slot.filter(|&slot| self.subscriptions.table[slot].owns(frame)) {
            token.subscription = self.subscriptions.table.key(slot);
            let subscription = &mut self.subscriptions.table[slot];
            if subscription.mode == Some(AckMode::Auto) {
                token.entry = AckRequirement::Auto.without_entry();
            } else if subscription.has_ended() {
                token.entry = AckRequirement::Required.without_entry();
                self.note_late_message(frame, Some(slot));
            } else {
                let offset = subscription.stream.advance(frame, self.profile);
                let ack = match self.version {
                    Version::V1_2 if self.profile.acks.own_header_is_last => last_ack_header(frame),
                    Version::V1_2 => frame.header("ack").map(|id| id.as_wire()),
                    _ => None,
                };
                let (has_ack_header, names_subscription) = (ack.is_some(), id.is_some());
                if let Some(id) = ack.or_else(|| Some(frame.header("message-id")?.as_wire())) {
                    let note = Note { offset, has_ack_header, names_subscription, ..Note::default() };
                    token.entry = self.acks.open(slot, id, note).unwrap_or(token.entry);
                }
            }
        } else {
            self.note_late_message(frame, slot);
        }
        token
    }
}

#[cold]
fn last_ack_header<'a>(frame: &'a Frame<&[u8]>) -> Option<&'a [u8]> {
    frame.headers().filter(|(name, _)| name.as_wire() == b"ack").last().map(|(_, value)| value.as_wire())
}
