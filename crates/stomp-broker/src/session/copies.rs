//! Counts the deliveries that have no record, so that a topic's depth is zero only once they have left.

/// A client's. A round ends when none is left.
#[derive(Default)]
pub(crate) struct Copies {
    round: u64,
    pub(crate) pending: usize,
}

/// One subscription's, in the latest round that it had any.
#[derive(Default)]
pub(crate) struct Share {
    round: u64,
    dealt: usize,
}

impl Copies {
    pub(crate) fn add(&mut self, share: &mut Share) {
        self.round += u64::from(self.pending == 0);
        self.pending += 1;
        *share = Share { round: self.round, dealt: if share.round == self.round { share.dealt + 1 } else { 1 } };
    }

    /// It can be too high while several of the client's subscriptions are busy.
    pub(crate) fn pending_of(&self, share: &Share) -> usize {
        if share.round == self.round { share.dealt.min(self.pending) } else { 0 }
    }
}
