//! What the client does with each frame from the server.

use alloc::boxed::Box;

use super::message::Duty;
use super::session::State;
use super::{AckToken, Client, EndReason, Event, Message, Outcome, UnknownReason};
use crate::connection::{AckMode, Cause, Connection, Key, Violation};
use crate::wire::{self, Command, Frame, Version};

impl Connection<Client> {
    #[inline(always)]
    pub(super) fn on_message(&mut self, len: usize) -> Event {
        let (role, frame) = (&mut self.role, self.link.decoder.peek(len));
        role.follows_error = false;
        let slot = match frame.header("subscription") {
            Some(id) => role.subscriptions.find(id),
            // A 1.0 broker need not name the subscription, and its messages still need their acks.
            None if role.version == Version::V1_0 => {
                role.subscriptions.find_by_destination(frame.header("destination"))
            }
            None => None,
        };
        let mut token =
            AckToken { owner: self.link.owner, subscription: Key::NONE, entry: Key::NONE, duty: Duty::Nothing };
        if let Some(slot) = slot {
            let subscription = &role.subscriptions.table[slot];
            token.subscription = role.subscriptions.table.key(slot);
            if subscription.mode == AckMode::Auto {
                token.duty = Duty::Auto;
            } else if subscription.has_ended {
                token.duty = Duty::Settle;
            } else if let Some(entry) = role.acks.open(slot, &frame, role.version) {
                (token.entry, token.duty) = (entry, Duty::Settle);
            }
        }
        let frame = self.link.decoder.take(len);
        if self.link.decoder.parser().is_in_pieces() {
            return Event::MessageHead(Message { frame, token });
        }
        Event::Message(Message { frame, token })
    }

    #[inline(never)]
    pub(super) fn on_other_frame(&mut self, len: usize) {
        let frame = self.link.decoder.take(len);
        let handled = match frame.command() {
            _ if self.role.state.is_handshake() => self.on_handshake_frame(frame),
            Command::Receipt => return self.on_receipt(&frame),
            Command::Error => return self.on_error(frame),
            command => Err(Violation::Unexpected(command).into()),
        };
        if let Err(cause) = handled {
            self.end(cause);
            self.link.drop_input();
        }
    }

    fn on_receipt(&mut self, frame: &Frame) {
        let follows_error = core::mem::take(&mut self.role.follows_error);
        let Some(serial) = receipt_serial(frame) else {
            return;
        };
        if self.role.state == State::Disconnecting(serial) {
            return self.end(Cause::Disconnected);
        }
        // An unknown id is a receipt that came after its time-out.
        let Some(slot) = self.role.receipts.find(serial) else {
            return;
        };
        match &self.role.last_error {
            // RabbitMQ answers a failed frame with an ERROR that names nothing, then its RECEIPT.
            Some(error) if follows_error => {
                self.resolve_receipt(slot, Outcome::Unknown(UnknownReason::Error(error.0.clone())))
            }
            _ => self.confirm_receipt(slot),
        }
    }

    fn on_error(&mut self, frame: Frame) {
        // A copy, since it is kept and must not hold a whole read buffer.
        let frame = frame.compact();
        self.emit(Event::Error(frame.clone()));
        let mut subscription = frame.header("subscription").and_then(|id| self.role.subscriptions.find(id));
        if let Some(slot) = receipt_serial(&frame).and_then(|serial| self.role.receipts.find(serial)) {
            let key = self.role.receipts.subscription_of(slot);
            subscription = subscription.or(self.role.subscriptions.table.get(key).map(|_| key.slot));
            self.resolve_receipt(slot, Outcome::Rejected(frame.clone()));
        }
        if let Some(slot) = subscription {
            self.end_subscription(slot, EndReason::Error(frame.clone()));
        }
        self.role.follows_error = frame.header("receipt-id").is_none();
        self.role.last_error = Some(Box::new((frame, self.link.timers.now())));
    }
}

/// The number in a `receipt-id` of our own making.
fn receipt_serial(frame: &Frame) -> Option<u64> {
    match frame.header("receipt-id")?.as_wire() {
        [b'r', digits @ ..] if !digits.starts_with(b"0") => match wire::leading_number(digits)? {
            (serial, []) => Some(serial),
            _ => None,
        },
        _ => None,
    }
}
