//! The messages that have yet to be settled.

use alloc::collections::VecDeque;

use crate::connection::{Key, Ledger, Slot, kind};
use crate::wire;

/// What the caller wants done with a message.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Settlement {
    #[default]
    Ack,
    Nack,
    Discard,
}

/// What the client notes about an unsettled message.
#[derive(Default)]
pub(crate) struct Note {
    /// Its place in a stream, if its subscription reads one.
    pub(crate) offset: u64,
    /// Its id came from the `ack` header rather than from `message-id`.
    pub(crate) has_ack_header: bool,
    pub(crate) names_subscription: bool,
    /// What the transaction that claims it will do.
    pub(crate) held: Settlement,
    pub(crate) reading: Reading,
}

/// Whether the caller has had a message, so that a cumulative ack may cover it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Reading {
    #[default]
    Readable,
    Unreadable,
    /// It is unreadable, and its frame waits until it would cover no earlier message.
    Discarded,
}

/// Consecutive unsettled messages of one subscription.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) first: Slot<kind::Delivery>,
    pub(crate) last: Slot<kind::Delivery>,
}

#[derive(Default)]
pub(crate) struct Acks {
    pub(crate) ledger: Ledger<Note>,
    pub(crate) last_serial: u64,
    /// Messages up to this serial came over an earlier transport.
    pub(crate) expired_through: u64,
    /// The latest nacks, to tell a second nack from one after an ack.
    pub(crate) nacked: VecDeque<u64>,
    pub(crate) nacks_forgotten_through: u64,
}

impl Acks {
    /// Notes a message as unsettled, if it has an id that an ack can carry.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn open(&mut self, of: Slot<kind::Subscription>, id: &[u8], note: Note) -> Option<Key<kind::Delivery>> {
        if wire::contains(id, 0) {
            return None;
        }
        self.last_serial += 1;
        Some(self.ledger.open(of, self.last_serial, id, note))
    }

    /// Forgets a message whose frame has been queued.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn close(&mut self, slot: Slot<kind::Delivery>, settlement: Settlement, remembered: usize) {
        if settlement == Settlement::Nack {
            self.note_nack(self.ledger.key(slot).serial, remembered);
        }
        self.ledger.remove(slot);
    }

    pub(crate) fn note_nack(&mut self, serial: u64, remembered: usize) {
        self.nacked.push_back(serial);
        if self.nacked.len() > remembered {
            self.nacks_forgotten_through = self.nacks_forgotten_through.max(self.nacked.pop_front().unwrap_or(0));
        }
    }

    pub(crate) fn may_have_nacked(&self, serial: u64) -> bool {
        serial <= self.nacks_forgotten_through || self.nacked.iter().any(|&nacked| nacked == serial)
    }

    /// The slot after `slot` in `span`, which passes over the unreadable messages that are left.
    #[inline]
    pub(crate) fn next_in(&self, span: Span, mut slot: Slot<kind::Delivery>) -> Option<Slot<kind::Delivery>> {
        while slot != span.last {
            slot = self.ledger.next(slot)?;
            if self.ledger[slot].note.reading != Reading::Unreadable {
                return Some(slot);
            }
        }
        None
    }

    pub(crate) fn expire_all(&mut self) {
        *self = Self { last_serial: self.last_serial, expired_through: self.last_serial, ..Self::default() };
    }
}
