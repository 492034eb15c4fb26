//! Sending, with the headers that make a confirmation mean that the message is stored.

use super::Client;
use super::commands::write_ids;
use super::profile::Persistence;
use super::receipts::Purpose;
use crate::codec::{Body, Payload};
use crate::connection::{Connection, Error, ForwardIn, NO_OPTIONS, Options};
use crate::wire::Command;

impl Connection<Client> {
    /// Queues a message. Only a receipt tells that it arrived: see [`send_with`](Self::send_with).
    #[inline]
    pub fn send(&mut self, destination: &str, body: impl Body) -> Result<(), Error> {
        self.send_with(destination, body, &NO_OPTIONS)
    }

    /// Queues a message with headers, a receipt or a transaction.
    ///
    /// With a receipt or in a transaction it is persistent on the brokers that store messages,
    /// unless you set the `persistent` header. It is refused with [`Error::OutputFull`] while the
    /// queued output is above the mark.
    #[inline]
    pub fn send_with(&mut self, destination: &str, body: impl Body, options: &Options<'_>) -> Result<(), Error> {
        self.send_payload(destination, Payload::of(&body), options)
    }

    /// Whether the session is open and has room for a send.
    #[inline]
    pub fn can_send(&self) -> bool {
        self.link.state.check_open().is_ok() && !self.link.is_output_full()
    }

    fn send_payload(&mut self, destination: &str, body: Payload<'_>, options: &Options<'_>) -> Result<(), Error> {
        self.link.state.check_open()?;
        let transaction = self.check_options(Command::Send, options)?;
        if self.link.is_output_full() {
            return Err(Error::OutputFull);
        }
        let (role, profile) = (&self.role, self.role.profile);
        // A transaction depends on each of its sends, whether or not the caller asks about them.
        let receipt = (options.receipt.is_some() || transaction.is_some()).then(|| role.receipts.next_serial());
        let adds_persistent =
            receipt.is_some() && profile.persistence != Persistence::Nothing && !options.has("persistent");
        let queue_marker = profile.queue_marker.as_ref();
        let queue_marker =
            queue_marker.filter(|marker| destination.starts_with(marker.prefix) && !options.has(marker.in_send));
        let adds_binary_type = role.shared.one_frame_per_buffer && lacks_binary_type(body.bytes, options);
        let keeps = move |name: &str, value: &str| {
            !(name == "persistent" && profile.persistence == Persistence::OnOnly && value.eq_ignore_ascii_case("false"))
        };
        self.link.write(
            Command::Send,
            body,
            #[inline(always)]
            move |writer| {
                writer.standard("destination", destination);
                write_ids(writer, transaction.map(|key| key.serial), receipt);
                if adds_persistent {
                    writer.put(b"persistent:true\n");
                }
                if let Some(marker) = queue_marker {
                    writer.echo(marker.in_send, marker.value.as_bytes());
                }
                if adds_binary_type {
                    writer.put(b"content-type:application/octet-stream\n");
                }
                options.write_filtered(writer, keeps, ForwardIn::Send { adds_persistent });
            },
        )?;
        self.role.errors.note_fallible(self.link.outbox.written());
        if receipt.is_some() {
            self.await_receipt(options.receipt, Purpose::Send(transaction));
        }
        Ok(())
    }
}

/// A gateway that is not told otherwise passes a body on as WebSocket text, which damages it.
#[inline(never)]
fn lacks_binary_type(body: &[u8], options: &Options<'_>) -> bool {
    !options.has("content-type") && !options.forwards("content-type") && str::from_utf8(body).is_err()
}
