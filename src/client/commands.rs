//! The steps that every command shares.

use super::Client;
use super::receipts::Purpose;
use crate::codec::Payload;
use crate::connection::{Connection, Error, Key, Options, kind};
use crate::wire::{Command, Writer};

impl Connection<Client> {
    /// Checks a command's options, and returns the open transaction that they name.
    #[inline(always)]
    pub(super) fn check_options(
        &self,
        command: Command,
        options: &Options<'_>,
    ) -> Result<Option<Key<kind::Transaction>>, Error> {
        options.check(command)?;
        options.transaction.as_ref().map(|id| self.open_transaction(id)).transpose()
    }

    /// Queues a frame with no body whose headers have been checked, and notes its receipt if it is
    /// to have one. The connection's headers come first, since the first of a name wins.
    pub(super) fn queue_command(
        &mut self,
        command: Command,
        receipt: Option<(Option<u64>, Purpose)>,
        own_headers: &dyn Fn(&mut Writer<'_>),
        other_headers: &dyn Fn(&mut Writer<'_>),
    ) {
        let serial = receipt.is_some().then(|| self.role.receipts.next_serial());
        self.link.write_own(command, Payload::default(), &|writer| {
            own_headers(writer);
            write_ids(writer, None, serial);
            other_headers(writer);
        });
        if let Some((tag, purpose)) = receipt {
            self.await_receipt(tag, purpose);
        }
    }
}

/// The receipt for a command whose outcome only its caller cares about.
pub(super) fn plain_receipt(tag: Option<u64>) -> Option<(Option<u64>, Purpose)> {
    tag.map(|tag| (Some(tag), Purpose::Plain))
}

/// Names a transaction and a receipt by their serials.
#[inline(always)]
pub(super) fn write_ids(writer: &mut Writer<'_>, transaction: Option<u64>, receipt: Option<u64>) {
    if let Some(serial) = transaction {
        writer.put_number("transaction:t", serial, "\n");
    }
    if let Some(serial) = receipt {
        writer.put_number("receipt:r", serial, "\n");
    }
}
