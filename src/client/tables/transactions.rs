//! Open transactions, which collect their sends' receipts and hold their acks.

use alloc::vec::Vec;

use crate::client::events::Outcome;
use crate::client::outcomes::Position;
use crate::connection::{Headers, Key, List, Slot, Table, kind};

#[derive(Default)]
pub(crate) struct Transactions {
    pub(crate) table: Table<kind::Transaction, Transaction>,
    pub(crate) all: List<kind::Transaction>,
    pub(crate) last_serial: u64,
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) phase: Phase,
    /// Written only at the commit, since some brokers mix up the acks of open transactions, or
    /// apply them at once.
    pub(crate) acks: Vec<HeldAck>,
    /// An ack was refused because it could not take effect.
    pub(crate) has_lost_ack: bool,
    /// Every receipt that its frames have asked for, and how many of them are still open.
    pub(crate) receipts: Vec<Key<kind::Receipt>>,
    pub(crate) unanswered: u32,
    /// The caller's tags for its sends and acks, which all share its outcome.
    pub(crate) tags: Vec<u64>,
    /// The outcome, once it can no longer be `Confirmed`.
    pub(crate) failure: Option<Outcome>,
    pub(crate) commit_headers: Headers,
    pub(crate) commit_tag: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The slot is free. Only `disconnect` leaves claims behind that still name it.
    #[default]
    Abandoned,
    Open,
    /// `commit` was called, and COMMIT waits for the receipts of the sends.
    AwaitingSends,
    /// COMMIT is queued, and ends at this position in the output.
    Committed(Position),
    /// The sends are stored, and the acks that follow them are queued.
    AwaitingAcks,
}

pub(crate) struct HeldAck {
    pub(crate) entry: Key<kind::Delivery>,
    /// `None` if the frame of a later message covers this one.
    pub(crate) headers: Option<Headers>,
}

impl Transactions {
    pub(crate) fn is_abandoned(&self, slot: Slot<kind::Transaction>) -> bool {
        self.table[slot].phase == Phase::Abandoned
    }

    pub(crate) fn is_committing(&self, slot: Slot<kind::Transaction>) -> bool {
        !matches!(self.table[slot].phase, Phase::Abandoned | Phase::Open)
    }
}
