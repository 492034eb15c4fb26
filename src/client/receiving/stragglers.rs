//! Hands back the messages that were on their way at UNSUBSCRIBE.

use crate::client::brokers::HandBack;
use crate::client::role::Client;
use crate::codec::Payload;
use crate::connection::{Connection, Slot, State, kind};
use crate::wire::{self, Command, Frame, Text};

impl Client {
    /// Takes a message of a subscription that has ended, or of none that is known.
    #[cold]
    pub(crate) fn note_late_message(&mut self, frame: &Frame<&[u8]>, subscription: Option<Slot<kind::Subscription>>) {
        if let Some(is_quiet) = subscription.and_then(|slot| self.subscriptions.table[slot].is_id_quiet.as_mut()) {
            *is_quiet = false;
        }
        let is_reply = |id: Text<'_>| id.as_wire().starts_with(self.profile.broker.reply_prefix().as_bytes());
        let was_ours = subscription.is_some() || !frame.header("subscription").is_none_or(is_reply);
        if self.stragglers.rules.is_none() || !was_ours {
            return;
        }
        let id = frame.header("message-id").unwrap_or_default().as_wire();
        let digits = id.iter().rposition(|&byte| byte == b'@').map(|at| &id[at + 1..]);
        let Some((number, [])) = digits.and_then(wire::leading_number) else { return };
        if let Some(slot) = subscription.filter(|&slot| self.subscriptions.table[slot].has_left) {
            self.subscriptions.table[slot].stream.advance(frame, self.profile);
        }
        self.stragglers.deliveries = number;
        self.note_straggler(subscription);
    }

    /// Takes an ERROR, and says whether it stood for a message that will be handed back.
    pub(crate) fn note_reported_straggler(&mut self, error: &Frame) -> bool {
        let Some(HandBack { report: (before, after), .. }) = self.stragglers.rules else { return false };
        let id = error.body().strip_prefix(before.as_bytes()).and_then(|rest| rest.strip_suffix(after.as_bytes()));
        let Some(id) = id else { return false };
        self.stragglers.deliveries += 1;
        self.note_straggler(self.subscriptions.find(Text::from_wire(id, false)))
    }

    /// A NACK for a message that needs no ack would make the broker close.
    fn note_straggler(&mut self, subscription: Option<Slot<kind::Subscription>>) -> bool {
        let is_held = match subscription {
            Some(slot) => self.subscriptions.table[slot].leaves_stragglers(self.profile),
            None => self.subscriptions.forgotten_leave_stragglers == Some(true),
        };
        self.stragglers.due.extend(is_held.then_some(self.stragglers.deliveries));
        is_held
    }
}

impl Connection<Client> {
    pub(crate) fn hand_back_stragglers(&mut self) {
        if self.role.stragglers.due.is_empty() {
            return;
        }
        let (due, link) = (core::mem::take(&mut self.role.stragglers.due), &mut self.link);
        // The end of the connection gives them back anyway.
        let Some(rules) = self.role.stragglers.rules.filter(|_| link.state == State::Open) else { return };
        link.write_own(Command::Subscribe, Payload::default(), &|writer| {
            writer.standard("id", rules.anchor_id);
            writer.standard("destination", rules.anchor_destination);
        });
        let id_header = if self.role.version == crate::Version::V1_2 { "id:" } else { "message-id:" };
        for number in due {
            link.write_own(Command::Nack, Payload::default(), &|writer| {
                writer.put(id_header.as_bytes());
                writer.put_number(rules.message_id, number, "\nrequeue:true\n");
            });
        }
        link.write_own(Command::Unsubscribe, Payload::default(), &|writer| writer.standard("id", rules.anchor_id));
    }
}
