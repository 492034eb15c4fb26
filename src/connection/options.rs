use alloc::borrow::Cow;
use core::fmt;

use smallvec::SmallVec;

use super::{Error, TransactionId};
use crate::wire::{Command, Excerpt, Frame, Text, Writer};

/// Extras for one command: headers, a receipt, a transaction.
///
/// ```
/// # use stomp_proto::Options;
/// let options = Options::new().header("persistent", "true").header("priority", 7.to_string()).receipt(1);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options<'a> {
    pub(crate) headers: SmallVec<[(Cow<'a, str>, Cow<'a, str>); 4]>,
    pub(crate) receipt: Option<u64>,
    pub(crate) transaction: Option<TransactionId>,
    /// With the function that writes it, so that firmware that never forwards does not link it.
    forwarded: Option<(&'a Frame, WriteForwarded)>,
    omits_content_length: bool,
}

type WriteForwarded = fn(&Options<'_>, &Frame, &mut Writer<'_>);

impl<'a> Options<'a> {
    /// No extras.
    #[inline]
    pub const fn new() -> Self {
        Self {
            headers: SmallVec::new_const(),
            receipt: None,
            transaction: None,
            forwarded: None,
            omits_content_length: false,
        }
    }

    /// Adds a header, from borrowed or owned text. A name that the command reserves is refused
    /// when the options are used.
    #[inline]
    pub fn header(mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Asks for a receipt. Exactly one `Receipt` event with this tag follows. The tag is the
    /// caller's own and is not sent.
    #[inline]
    pub fn receipt(mut self, tag: u64) -> Self {
        self.receipt = Some(tag);
        self
    }

    /// Makes a send, ack or nack part of a transaction.
    #[inline]
    pub fn transaction(mut self, transaction: &TransactionId) -> Self {
        self.transaction = Some(*transaction);
        self
    }

    /// Leaves `content-length` out unless the body holds a NUL. ActiveMQ then makes a text message.
    #[inline]
    pub fn without_content_length(mut self) -> Self {
        self.omits_content_length = true;
        self
    }

    /// Passes on a received message's headers in a send or a delivery.
    ///
    /// It leaves out the protocol's own, repeats, those set with [`header`](Self::header) and
    /// those that the version cannot carry.
    pub fn forward(mut self, message: &'a Frame) -> Self {
        self.forwarded = Some((message, write_forwarded));
        self
    }

    #[inline(always)]
    pub(crate) fn check(&self, command: Command) -> Result<(), Error> {
        for (name, _) in &self.headers {
            if is_reserved(command, name.as_bytes()) {
                return Err(Error::ReservedHeader { name: Excerpt::of(name.as_bytes()), command });
            }
        }
        let option = if self.transaction.is_some() && !matches!(command, Command::Send | Command::Ack | Command::Nack) {
            "transaction"
        } else if self.forwarded.is_some() && !command.has_body() {
            "forward"
        } else if self.receipt.is_some() && matches!(command, Command::Message | Command::Connected) {
            "receipt"
        } else {
            return Ok(());
        };
        Err(Error::InapplicableOption { option, command })
    }

    #[inline(always)]
    pub(crate) fn write(&self, writer: &mut Writer<'_>) {
        for (name, value) in &self.headers {
            writer.header(name, value);
        }
        if let Some((message, write)) = self.forwarded {
            write(self, message, writer);
        }
        if self.omits_content_length {
            writer.without_content_length();
        }
    }
}

/// Whether the connection writes this header itself in that command.
#[inline(always)]
pub(crate) fn is_reserved(command: Command, name: &[u8]) -> bool {
    let reserved: &[&str] = match command {
        Command::Send => &["destination"],
        Command::Subscribe => &["destination", "id", "ack"],
        Command::Unsubscribe => &["id"],
        Command::Ack | Command::Nack => &["id", "message-id", "subscription"],
        Command::Message => &["destination", "message-id", "subscription", "ack"],
        Command::Connect => &["accept-version", "host", "login", "passcode", "heart-beat"],
        Command::Connected => &["version", "heart-beat"],
        _ => &[],
    };
    let has = |names: &[&str]| names.iter().any(|reserved| reserved.as_bytes() == name);
    has(reserved) || has(&["content-length", "receipt", "transaction"])
}

fn write_forwarded(options: &Options<'_>, message: &Frame, writer: &mut Writer<'_>) {
    let is_wanted = |name: &Text<'_>| {
        !is_reserved(Command::Message, name.as_wire()) && !options.headers.iter().any(|(set, _)| *name == **set)
    };
    let mut headers: SmallVec<[_; 16]> = message.headers().filter(|(name, _)| is_wanted(name)).enumerate().collect();
    // Sorting finds the repeats among thousands of headers without comparing every pair.
    headers.sort_unstable_by_key(|(position, (name, _))| (name.as_wire(), *position));
    headers.dedup_by_key(|(_, (name, _))| name.as_wire());
    headers.sort_unstable_by_key(|(position, _)| *position);
    for (_, (name, value)) in headers {
        // One header that cannot be carried must not hold the message back.
        let _ = writer.try_header(name, value);
    }
}

/// Values are left out, since they may be secrets.
impl fmt::Debug for Options<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: SmallVec<[_; 4]> = self.headers.iter().map(|(name, _)| name).collect();
        f.debug_struct("Options")
            .field("headers", &names)
            .field("receipt", &self.receipt)
            .field("transaction", &self.transaction)
            .finish_non_exhaustive()
    }
}
