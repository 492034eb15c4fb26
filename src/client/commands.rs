//! Sending, and the steps that every command shares.

use super::Client;
use super::receipts::Purpose;
use crate::codec::{Body, Payload};
use crate::connection::{Connection, Error, Key, Link, Options};
use crate::wire::{Command, EncodeError, Writer};

impl Connection<Client> {
    /// Queues a message. Only a receipt tells that it arrived: see [`send_with`](Self::send_with).
    #[inline]
    pub fn send(&mut self, destination: &str, body: impl Body) -> Result<(), Error> {
        self.send_with(destination, body, &Options::new())
    }

    /// Queues a message with headers, a receipt or a transaction.
    ///
    /// It is refused with [`Error::OutputFull`] while the queued output is above the mark.
    #[inline]
    pub fn send_with(&mut self, destination: &str, body: impl Body, options: &Options<'_>) -> Result<(), Error> {
        self.send_payload(destination, Payload::of(&body), options)
    }

    /// Whether the session is open and has room for a send.
    #[inline]
    pub fn can_send(&self) -> bool {
        self.check_open().is_ok() && !self.link.is_output_full()
    }

    fn send_payload(&mut self, destination: &str, body: Payload<'_>, options: &Options<'_>) -> Result<(), Error> {
        self.check_open()?;
        let request = Request { body, ..self.request(Command::Send, options)? };
        if self.link.is_output_full() {
            return Err(Error::OutputFull);
        }

        request.write(&mut self.link, &|writer| writer.standard("destination", destination))?;
        self.await_receipt(&request, Purpose::Plain);
        Ok(())
    }

    /// Checks the options of a command.
    #[inline(always)]
    pub(super) fn request<'a, 'o>(&self, command: Command, options: &'a Options<'o>) -> Result<Request<'a, 'o>, Error> {
        options.check(command)?;
        let transaction = options.transaction.as_ref().map(|id| self.open_transaction(id)).transpose()?;
        Ok(Request { transaction, ..self.plain_request(command, options) })
    }

    /// For options that are known to be in order, and to name no transaction.
    #[inline]
    pub(super) fn plain_request<'a, 'o>(&self, command: Command, options: &'a Options<'o>) -> Request<'a, 'o> {
        let receipt = options.receipt.map(|_| self.role.receipts.next_serial());
        Request { command, options, body: Payload::default(), transaction: None, receipt }
    }
}

/// A command whose options have been checked.
#[derive(Clone, Copy)]
pub(super) struct Request<'a, 'o> {
    command: Command,
    pub(super) options: &'a Options<'o>,
    body: Payload<'a>,
    pub(super) transaction: Option<Key>,
    /// The serial of the receipt to ask for.
    pub(super) receipt: Option<u64>,
}

impl Request<'_, '_> {
    /// Queues the frame. The connection's headers come first, since the first of a name wins.
    #[inline(always)]
    pub(super) fn write(
        &self,
        link: &mut Link,
        own_headers: &(impl Fn(&mut Writer<'_>) + ?Sized),
    ) -> Result<(), EncodeError> {
        link.write(
            self.command,
            self.body,
            #[inline(always)]
            |writer| {
                own_headers(writer);
                if let Some(transaction) = self.transaction {
                    writer.put_number("transaction:t", transaction.serial, "\n");
                }
                if let Some(serial) = self.receipt {
                    writer.put_number("receipt:r", serial, "\n");
                }
                self.options.write(writer);
            },
        )
    }
}
