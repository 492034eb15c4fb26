//! Messages that cannot be delivered, and must not stop the consumer for good.

use alloc::boxed::Box;

use crate::client::events::{Event, Message, Unreadable};
use crate::client::role::{Client, LostFraming};
use crate::client::tables::{Reading, Settlement, Span};
use crate::codec::Salvaged;
use crate::connection::{Connection, Millis, Options, Slot, State, kind};
use crate::wire::DecodeError;

/// How long a session that can read no more waits for the caller's `discard`.
const DISCARD_WAIT: Millis = Millis(1000);

impl Connection<Client> {
    /// Puts off a plain discard of an unreadable message, whose cumulative frame would consume the
    /// messages before it. Says whether the call was one.
    pub(crate) fn defer_discard(&mut self, span: Span, what: Settlement, options: &Options<'_>) -> bool {
        let is_plain = options.receipt.is_none() && options.transaction.is_none() && options.headers.is_empty();
        let reading = &mut self.role.acks.ledger[span.last].note.reading;
        let can_wait = is_plain && what == Settlement::Discard && *reading == Reading::Unreadable;
        if can_wait {
            *reading = Reading::Discarded;
        }
        can_wait
    }

    pub(crate) fn queue_discards_that_waited(&mut self, subscription: Slot<kind::Subscription>) {
        while let Some(slot) = self.role.acks.ledger.oldest_of(subscription)
            && let entry = &self.role.acks.ledger[slot]
            && (entry.note.reading, entry.claimed_by, self.link.state) == (Reading::Discarded, None, State::Open)
        {
            self.write_own_settlement(slot, Settlement::Discard, &|_| {});
            self.role.acks.ledger.remove(slot);
        }
    }

    pub(crate) fn on_unreadable(&mut self, cause: DecodeError) {
        let salvaged = self.link.decoder.take_unreadable().filter(|_| !self.link.state.is_handshake());
        let Some(Salvaged { head, is_framing_lost }) = salvaged else {
            self.link.drop_input();
            return self.end(cause.into());
        };
        let token = match self.role.message_in_pieces.take() {
            Some(token) => token,
            None => self.role.note_message(&head.as_borrowed(), self.link.owner),
        };
        if self.role.acks.ledger.get(token.entry).is_some() {
            self.role.acks.ledger[token.entry.slot].note.reading = Reading::Unreadable;
        }
        let unreadable = Unreadable::new(Message { frame: head, token }, cause, is_framing_lost);
        self.events.push_back(Event::Unreadable(unreadable));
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
