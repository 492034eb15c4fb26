//! The frames that wait for an answer, in one list for each stage.

use alloc::boxed::Box;

use crate::client::events::Outcome;
use crate::connection::{Index, Key, List, Slot, Table, Timestamp, hash, kind};

pub(crate) type ReceiptKey = Key<kind::Receipt>;
pub(super) type FrameSlot = Slot<kind::Receipt>;
/// The caller's, or `None` if only the connection wants to know.
pub(super) type Tag = Option<u64>;

/// A frame is known by the position at which it ends, counted over all output that was ever queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub(crate) u64);

/// What a frame was, with the transaction that it is part of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Plain,
    Send(Option<Key<kind::Transaction>>),
    Settle(Option<Key<kind::Transaction>>),
    Commit(Key<kind::Transaction>),
    /// Whether the broker has taken a SUBSCRIBE. This has no time limit.
    Subscription(Key<kind::Subscription>),
    /// The caller's own receipt for that SUBSCRIBE, which has one.
    SubscribeReceipt(Key<kind::Subscription>),
    /// The end of a durable subscription, which is as good as done if there was none.
    Removal,
    /// It only shows how far the broker has got.
    Probe,
    /// It shows that nothing more is on its way to the earlier holder of this subscription's id.
    FreesId(Key<kind::Subscription>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// In the order in which their waits start, which is also the order of their deadlines.
    #[default]
    Awaited,
    /// A send that the broker may answer only after its transaction's COMMIT.
    Held,
    /// A SUBSCRIBE that has had no answer.
    Asked,
    /// A SUBSCRIBE that an ERROR may have been about.
    Suspected,
    /// Its verdict waits to be polled.
    Decided,
}

#[derive(Default)]
pub(super) struct Sent {
    pub(super) tag: Tag,
    pub(super) purpose: Purpose,
    pub(super) end: Position,
    pub(super) stage: Stage,
    pub(super) deadline: Option<Timestamp>,
    /// Its RECEIPT has come, and does not count yet.
    pub(super) has_receipt: bool,
    /// What speaks against it. Once it is decided, `None` means that it is confirmed.
    pub(super) failure: Option<Box<Outcome>>,
    /// Of a SEND, the mark of its queue.
    pub(super) queue: u32,
    /// Of a SUBSCRIBE, the last frame before it that can fail, and the serial of the caller's own receipt.
    pub(super) risk_before: Position,
    pub(super) own_receipt: u64,
}

#[derive(Default)]
pub(super) struct InFlight {
    pub(super) table: Table<kind::Receipt, Sent>,
    pub(super) by_serial: Index<kind::Receipt>,
    lists: [List<kind::Receipt>; Stage::Decided as usize + 1],
    /// The first of the awaited ones whose wait has not started.
    pub(super) first_unstarted: Option<FrameSlot>,
}

impl InFlight {
    pub(super) fn insert(&mut self, serial: u64, frame: Sent) -> ReceiptKey {
        let stage = frame.stage;
        let key = self.table.insert(&mut self.lists[stage as usize], serial, frame);
        self.by_serial.insert(hash(serial), key.slot);
        if stage == Stage::Awaited {
            self.first_unstarted.get_or_insert(key.slot);
        }
        key
    }

    pub(super) fn find(&self, serial: u64) -> Option<FrameSlot> {
        self.by_serial.find(hash(serial), |slot| self.table.key(slot).serial == serial)
    }

    #[inline]
    pub(super) fn first(&self, stage: Stage) -> Option<FrameSlot> {
        self.lists[stage as usize].first()
    }

    pub(super) fn move_to(&mut self, slot: FrameSlot, stage: Stage) {
        let from = self.leave_stage(slot);
        if let Ok([from, to]) = self.lists.get_disjoint_mut([from, stage as usize]) {
            self.table.relink(from, to, slot);
        }
        self.table[slot].stage = stage;
    }

    pub(super) fn remove(&mut self, slot: FrameSlot) -> Sent {
        let from = self.leave_stage(slot);
        self.by_serial.remove(hash(self.table.key(slot).serial), slot);
        self.table.remove(&mut self.lists[from], slot)
    }

    #[inline]
    fn leave_stage(&mut self, slot: FrameSlot) -> usize {
        if self.first_unstarted == Some(slot) {
            self.first_unstarted = self.table.next(slot);
        }
        self.table[slot].stage as usize
    }
}
