//! The steps that every command shares.

use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::codec::Payload;
use crate::connection::{Connection, Error, Headers, Key, Options, kind};
use crate::wire::{Command, Writer};

pub(crate) type TransactionKey = Key<kind::Transaction>;
/// The transaction that a command is part of, if any.
type Within = Option<TransactionKey>;
type WantedReceipt = Option<(Option<u64>, Purpose)>;

/// What a command is about.
pub(crate) enum Id<'a> {
    Transaction(u64),
    Subscription(&'a str),
}

impl Connection<Client> {
    /// Checks a command's options, and returns the open transaction that they name.
    #[inline(always)]
    pub(crate) fn check_options(&self, command: Command, options: &Options<'_>) -> Result<Within, Error> {
        options.check(command)?;
        options.transaction.as_ref().map(|id| self.open_transaction(id)).transpose()
    }

    /// Queues a frame with no body, and notes its receipt if it is to have one. Its headers have been checked.
    pub(crate) fn queue_command(&mut self, command: Command, id: Id<'_>, headers: &Headers, receipt: WantedReceipt) {
        let serial = receipt.is_some().then(|| self.role.tracker.next_serial());
        self.link.write_own(command, Payload::default(), &|writer| {
            match id {
                Id::Transaction(serial) => write_ids(writer, Some(serial), None),
                Id::Subscription(id) => writer.standard("id", id),
            }
            write_ids(writer, None, serial);
            headers.write(writer);
        });
        receipt.inspect(|&(tag, purpose)| self.await_receipt(tag, purpose, 0));
    }
}

/// The receipt for a command whose outcome only its caller cares about.
pub(crate) fn plain_receipt(tag: Option<u64>) -> WantedReceipt {
    tag.map(|tag| (Some(tag), Purpose::Plain))
}

/// Names a transaction and a receipt by their serials.
#[inline(always)]
pub(crate) fn write_ids(writer: &mut Writer<'_>, transaction: Option<u64>, receipt: Option<u64>) {
    if let Some(serial) = transaction {
        writer.put_number("transaction:t", serial, "\n");
    }
    if let Some(serial) = receipt {
        writer.put_number("receipt:r", serial, "\n");
    }
}
