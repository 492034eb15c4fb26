//! Asks the broker for a receipt, to learn that it has got past the frames before.

use super::Client;
use super::commands::write_ids;
use super::receipts::Purpose;
use crate::connection::{Connection, Timer};
use crate::wire::Command;

/// What stands in for the receipt of DISCONNECT, where the broker may drop that.
#[derive(Default)]
pub(super) struct LastWord {
    /// The ends of the latest frame that was confirmed, and of the latest that only asked for a receipt.
    pub(super) confirmed_end: u64,
    asked_end: u64,
    /// The frame just before DISCONNECT was confirmed.
    pub(super) is_confirmed: bool,
}

impl Connection<Client> {
    /// STOMP has no ping that is answered, but an empty transaction has no effect.
    pub(super) fn queue_probe(&mut self) {
        let serial = Some(self.next_transaction_serial());
        for (command, receipt) in [(Command::Begin, None), (Command::Abort, Some((None, Purpose::Probe)))] {
            self.queue_command(command, receipt, &|writer| write_ids(writer, serial, None), &|_| {});
        }
    }

    /// Makes sure that the broker has confirmed the last frame, if DISCONNECT would not show that.
    /// Returns whether there is now a receipt to wait for.
    pub(super) fn ask_for_last_word(&mut self) -> bool {
        let (role, written) = (&mut self.role, self.link.outbox.written());
        if !role.profile.drops_last_receipt || role.lost_framing.is_some() {
            return false;
        }
        let last_word = &mut role.receipts.last_word;
        last_word.is_confirmed = last_word.confirmed_end == written;
        let is_settled = last_word.is_confirmed || last_word.asked_end == written;
        // An ERROR that the broker has gone on after does not explain its close.
        if last_word.is_confirmed && self.undoing_error().is_none() {
            self.role.errors.last = None;
        }
        if is_settled || self.link.timers.is_off(Timer::Closing) {
            return false;
        }
        self.queue_probe();
        self.role.receipts.last_word.asked_end = self.link.outbox.written();
        true
    }
}
