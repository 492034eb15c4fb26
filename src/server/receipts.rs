//! Receipts that the client has asked for and the caller has yet to confirm.

use alloc::vec::Vec;

use super::named::StoredText;
use super::{Receipt, Server};
use crate::codec::Payload;
use crate::connection::{Cause, Connection, Error, Key, Limit, Link, List, Slot, Table, kind};
use crate::wire::{Command, Frame, Text};

#[derive(Default)]
pub(super) struct Receipts {
    ids: Table<kind::Receipt, StoredText>,
    all: List<kind::Receipt>,
    /// That of DISCONNECT, and whether it is confirmed and only waits for the others.
    last: Option<(Key<kind::Receipt>, bool)>,
}

impl Receipts {
    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.ids.len()
    }

    fn check_open(&self, key: Key<kind::Receipt>) -> Result<&StoredText, Error> {
        self.ids.get(key).filter(|_| self.last != Some((key, true))).ok_or(Error::AlreadyConfirmed)
    }

    fn send(&mut self, slot: Slot<kind::Receipt>, link: &mut Link) {
        write_receipt(link, self.ids.free(&mut self.all, slot).text());
    }
}

fn write_receipt(link: &mut Link, id: Text<'_>) {
    if link.is_live() {
        link.write_own(Command::Receipt, Payload::default(), &|writer| writer.echo("receipt-id", id.as_wire()));
    }
}

impl Connection<Server> {
    /// Sends RECEIPT. Call it once the frame's work is done, in any order, and also after the
    /// client has stopped sending.
    pub fn confirm(&mut self, receipt: Receipt) -> Result<(), Error> {
        self.check_receipt(receipt)?;
        let receipts = &mut self.role.in_flight.get_or_insert_default().receipts;
        match &mut receipts.last {
            Some((last, is_confirmed)) if *last == receipt.key => *is_confirmed = true,
            _ => receipts.send(receipt.key.slot, &mut self.link),
        }
        self.finish_if_answered();
        Ok(())
    }

    /// Refuses one frame with an ERROR, and keeps the connection open, as ActiveMQ and RabbitMQ do.
    ///
    /// The specification has a server close, so do this only for a client that is known to go on.
    /// Without a receipt the ERROR has an empty `receipt-id`, so that it casts no doubt on other frames.
    pub fn decline(&mut self, receipt: Option<Receipt>, message: &str) -> Result<(), Error> {
        self.link.check_live()?;
        let mut id = Vec::new();
        if let Some(receipt) = receipt {
            id.extend(self.check_receipt(receipt)?.text().as_wire());
            let receipts = &mut self.role.in_flight.get_or_insert_default().receipts;
            receipts.ids.free(&mut receipts.all, receipt.key.slot);
        }
        self.write_error(message, Some(&id), false);
        self.finish_if_answered();
        Ok(())
    }

    #[inline]
    fn finish_if_answered(&mut self) {
        let receipts = &mut self.role.in_flight.get_or_insert_default().receipts;
        if let (Some((last, true)), 1) = (receipts.last, receipts.len()) {
            receipts.send(last.slot, &mut self.link);
        }
        self.close_if_drained();
    }

    /// [`fail`](Self::fail) for the frame that asked for this receipt, so that the client knows
    /// which one was refused.
    pub fn fail_receipt(&mut self, receipt: Receipt, message: &str) -> Result<(), Error> {
        let id = self.check_receipt(receipt)?.text().as_wire().to_vec();
        self.refuse(Cause::Failed(message.into()), Some(&id));
        Ok(())
    }

    fn check_receipt(&self, receipt: Receipt) -> Result<&StoredText, Error> {
        self.link.owner.check(receipt.owner)?;
        self.link.check_live()?;
        self.role.in_flight.as_ref().ok_or(Error::AlreadyConfirmed)?.receipts.check_open(receipt.key)
    }

    /// The id of the receipt that a frame asks for. It is checked before the frame has any effect.
    #[inline(always)]
    pub(super) fn receipt_id<'a>(&self, frame: &'a Frame<impl AsRef<[u8]>>) -> Result<Option<Text<'a>>, Limit> {
        frame.get("receipt").map(|id| self.role.check_id("receipt", id)).transpose()
    }

    #[inline(always)]
    pub(super) fn note_receipt(&mut self, id: Option<Text<'_>>) -> Option<Receipt> {
        id.map(|id| self.add_receipt(id))
    }

    /// Answers at once for a frame that leaves nothing to do.
    pub(super) fn answer_receipt(&mut self, id: Option<Text<'_>>) {
        if let Some(id) = id {
            write_receipt(&mut self.link, id);
        }
    }

    pub(super) fn note_last_receipt(&mut self, id: Option<Text<'_>>) -> Option<Receipt> {
        let receipt = self.note_receipt(id)?;
        self.role.in_flight.get_or_insert_default().receipts.last = Some((receipt.key, false));
        Some(receipt)
    }

    fn add_receipt(&mut self, id: Text<'_>) -> Receipt {
        let serial = self.role.next_serial();
        let receipts = &mut self.role.in_flight.get_or_insert_default().receipts;
        let (key, stored) = receipts.ids.occupy(&mut receipts.all, serial);
        stored.set(id);
        Receipt { owner: self.link.owner, key }
    }
}
