//! Sending, with the headers that make a confirmation mean that the message is stored.

mod commit;
mod transactions;

use crate::client::brokers::{Broker, Persistence};
use crate::client::commands::write_ids;
use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::client::tables::mark_of;
use crate::codec::{Body, Payload};
use crate::connection::{Connection, Error, NO_OPTIONS, Options};
use crate::wire::{Command, EncodeError, HAS_SHORT_CUTS, Text, Writer};

impl Connection<Client> {
    /// Queues a message. Only a receipt tells that it arrived: see [`send_with`](Self::send_with).
    #[inline]
    pub fn send(&mut self, destination: &str, body: impl Body) -> Result<(), Error> {
        self.send_with(destination, body, &NO_OPTIONS)
    }

    /// Queues a message with headers, a time to live, a receipt or a transaction.
    ///
    /// With a receipt or in a transaction it is persistent on the brokers that store messages,
    /// unless you set the `persistent` header. It is refused with [`Error::OutputFull`] while the
    /// queued output is above the mark, and with [`Error::Unsupported`] or [`Error::QueueGone`] if
    /// the broker is known to drop such a message.
    #[inline]
    pub fn send_with(&mut self, destination: &str, body: impl Body, options: &Options<'_>) -> Result<(), Error> {
        self.send_payload(destination, Payload::of(&body), options)
    }

    /// Whether the session is open and has room for a send.
    #[inline]
    pub fn can_send(&self) -> bool {
        self.link.state.check_open().is_ok() && !self.link.is_output_full()
    }

    /// A send with nothing but headers gets a copy of the code from which the compiler drops the rest.
    fn send_payload(&mut self, destination: &str, body: Payload<'_>, options: &Options<'_>) -> Result<(), Error> {
        if HAS_SHORT_CUTS && options.has_only_headers() && self.role.gone_queues.is_empty() {
            self.write_send(destination, body, options)
        } else {
            self.write_any_send(destination, body, options)
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(never))]
    fn write_any_send(&mut self, destination: &str, body: Payload<'_>, options: &Options<'_>) -> Result<(), Error> {
        self.write_send(destination, body, options)
    }

    #[inline(always)]
    fn write_send(&mut self, destination: &str, body: Payload<'_>, options: &Options<'_>) -> Result<(), Error> {
        self.link.state.check_open()?;
        let transaction = self.check_options(Command::Send, options)?;
        if self.link.is_output_full() {
            return Err(Error::OutputFull);
        }
        let (role, profile) = (&self.role, self.role.profile);
        // Its name is needed only to refuse the send, or to put it in doubt later.
        let needs_queue = options.receipt.is_some() || transaction.is_some() || !role.gone_queues.is_empty();
        let queue = needs_queue.then(|| profile.queue_in(destination)).flatten();
        if let Some(name) = queue {
            role.gone_queues.check_send(profile, destination, name)?;
        }
        if profile.sends.max_priority.is_some() {
            check_headers(profile.broker, options)?;
        }
        let expiry = match options.ttl {
            Some(ttl) => (ttl.header_for)(ttl, options, profile.code)?,
            None => None,
        };
        // A transaction depends on each of its sends, whether or not the caller asks about them.
        let receipt = (options.receipt.is_some() || transaction.is_some()).then(|| role.tracker.next_serial());
        let adds_persistent =
            receipt.is_some() && profile.sends.persistence != Persistence::Nothing && !options.has("persistent");
        let queue_marker = profile.marker_for(destination).filter(|marker| !options.has(marker.in_send));
        let adds_binary_type = role.shared.one_frame_per_buffer && lacks_binary_type(body.bytes, options);
        let omits_off = profile.sends.persistence == Persistence::OnOnly;
        let keeps =
            move |name: &str, value: &str| !(name == "persistent" && omits_off && value.eq_ignore_ascii_case("false"));
        let passes = move |name: Text<'_>, value: Text<'_>| match name.as_wire() {
            b"persistent" => !adds_persistent && value == "true",
            name => {
                options.forwarded.is_some_and(|(_, to)| (to.suits_send)(profile.broker as usize, name, value.as_wire()))
            }
        };
        // An attribute is allowed on a closure only as an argument.
        let headers = core::convert::identity(
            #[inline(always)]
            move |writer: &mut Writer<'_>| {
                writer.standard("destination", destination);
                write_ids(writer, transaction.map(|key| key.serial), receipt);
                if adds_persistent {
                    writer.put(b"persistent:true\n");
                }
                if let Some(marker) = queue_marker {
                    writer.echo(marker.in_send, marker.value.as_bytes());
                }
                if let Some((name, millis)) = expiry {
                    writer.put(name.as_bytes());
                    writer.put_number(":", millis, "\n");
                }
                if adds_binary_type {
                    writer.put(b"content-type:application/octet-stream\n");
                }
                options.write_filtered(writer, keeps, passes);
            },
        );
        if let Some(max) = role.max_text_frame {
            self.check_text_frame(max as usize, body.bytes, &{ headers })?;
        }
        self.link.write(Command::Send, body, headers)?;
        self.role.tracker.note_risk(self.written());
        self.role.tracker.note_work(self.written());
        if receipt.is_some() {
            self.await_receipt(options.receipt, Purpose::Send(transaction), queue.map_or(0, mark_of));
        }
        queue.inspect(|name| self.role.gone_queues.note_present(name));
        Ok(())
    }

    #[cold]
    fn check_text_frame(&self, max: usize, body: &[u8], headers: &dyn Fn(&mut Writer<'_>)) -> Result<(), Error> {
        let mut writer = Writer::new(&mut [], Command::Send, self.link.dialect);
        writer.allow_for(self.link.outbox.quirks, body);
        headers(&mut writer);
        match writer.finish(body) {
            Err(EncodeError::BufferTooSmall { needed }) if needed > max => Err(Error::Unsupported(TOO_LONG)),
            _ if str::from_utf8(body).is_err() => Err(Error::Unsupported(NOT_TEXT)),
            _ => Ok(()),
        }
    }
}

const TOO_LONG: &str =
    "this broker's WebSocket closes on a frame over 64 KiB: use TCP, or set spring_relay if this is Spring's relay";
const NOT_TEXT: &str =
    "this broker's WebSocket drops a body that is not UTF-8: use TCP, or set spring_relay if this is Spring's relay";

#[inline(never)]
fn check_headers(broker: Broker, options: &Options<'_>) -> Result<(), Error> {
    let refusal =
        options.headers.iter().find_map(|(name, value)| broker.refusal_of_header(name.as_bytes(), value.as_bytes()));
    refusal.map_or(Ok(()), |why| Err(Error::Unsupported(why)))
}

/// A gateway that is not told otherwise passes a body on as WebSocket text, which damages it.
#[inline(never)]
fn lacks_binary_type(body: &[u8], options: &Options<'_>) -> bool {
    !options.has("content-type") && !options.forwards("content-type") && str::from_utf8(body).is_err()
}
