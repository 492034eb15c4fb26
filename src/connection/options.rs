use alloc::{borrow::Cow, boxed::Box, string::String, vec::Vec};
use core::fmt;

use smallvec::SmallVec;

use super::{Error, Terms, TransactionId, Ttl};
use crate::wire::{Command, EncodeError, Excerpt, Frame, Text, Version, Writer};

/// Extras for one command: headers, a receipt, a transaction, a prefetch limit, and the portable options.
///
/// ```
/// # use stomp_proto::Options;
/// let options = Options::new().header("type", "order").header("priority", 7.to_string()).receipt(1);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options<'a> {
    pub(crate) headers: SmallVec<[(Cow<'a, str>, Cow<'a, str>); 4]>,
    pub(crate) receipt: Option<u64>,
    pub(crate) transaction: Option<TransactionId>,
    pub(crate) prefetch: Option<u32>,
    pub(crate) is_prefetch_a_hint: bool,
    pub(crate) ttl: Option<Ttl>,
    pub(crate) terms: Option<Box<Terms>>,
    pub(crate) forwarded: Option<(&'a Frame, &'static Forwarding)>,
    omits_content_length: bool,
}

/// For the calls that take no options, which then need not build and drop any.
pub(crate) static NO_OPTIONS: Options<'static> = Options::new();

/// Only `forward` names these functions, so that firmware that never forwards does not link them.
pub(crate) struct Forwarding {
    pub(crate) write: fn(&Options<'_>, &Frame, &mut Writer<'_>, Passes<'_>),
    /// Whether a SEND to the broker with this number may pass a header on.
    pub(crate) suits_send: fn(broker: usize, name: &[u8], value: &[u8]) -> bool,
}

/// Whether a header of a forwarded message suits the frame.
type Passes<'a> = &'a dyn Fn(Text<'_>, Text<'_>) -> bool;

/// Headers that outlive their call, for a frame that is written later.
#[derive(Clone, Default)]
pub(crate) struct Headers(pub(crate) Vec<(String, String)>);

impl Headers {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(set, _)| set == name).map(|(_, value)| &**value)
    }

    pub(crate) fn write(&self, writer: &mut Writer<'_>) {
        for (name, value) in &self.0 {
            writer.header(name, value);
        }
    }
}

impl<'a> Options<'a> {
    /// No extras.
    #[inline]
    pub const fn new() -> Self {
        Self {
            headers: SmallVec::new_const(),
            receipt: None,
            transaction: None,
            prefetch: None,
            is_prefetch_a_hint: false,
            ttl: None,
            terms: None,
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

    /// Makes a send, ack, nack or discard part of a transaction.
    #[inline]
    pub fn transaction(mut self, transaction: &TransactionId) -> Self {
        self.transaction = Some(*transaction);
        self
    }

    /// Limits how many unacked messages the broker sends to a subscription. At least 1.
    ///
    /// It becomes the header that the broker reads, unless you set that one yourself. Artemis
    /// counts bytes, so there it is a hint, at 1 KiB a message. Vert.x and Spring have no limit.
    #[inline]
    pub fn prefetch(mut self, count: u32) -> Self {
        (self.prefetch, self.is_prefetch_a_hint) = (Some(count.max(1)), false);
        self
    }

    /// [`prefetch`](Self::prefetch), except where a limit would lose messages: ActiveMQ keeps only
    /// 1,000 messages of a topic beyond it. This is the one to use for a default.
    #[inline]
    pub fn prefetch_hint(self, count: u32) -> Self {
        Self { is_prefetch_a_hint: true, ..self.prefetch(count) }
    }

    /// Leaves `content-length` out unless the body holds a NUL. ActiveMQ then makes a text message.
    #[inline]
    pub fn without_content_length(mut self) -> Self {
        self.omits_content_length = true;
        self
    }

    #[inline(always)]
    pub(crate) fn has_only_headers(&self) -> bool {
        self.receipt.is_none() && self.transaction.is_none() && self.ttl.is_none() && self.forwarded.is_none()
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
        } else if self.prefetch.is_some() && command != Command::Subscribe {
            "prefetch"
        } else if self.ttl.is_some() && command != Command::Send {
            "ttl"
        } else if let Some(terms) = self.terms.as_ref().filter(|_| command != Command::Subscribe) {
            if terms.durable.is_some() { "durable" } else { "selector" }
        } else {
            return Ok(());
        };
        Err(Error::InapplicableOption { option, command })
    }

    #[inline(always)]
    pub(crate) fn write(&self, writer: &mut Writer<'_>) {
        self.write_filtered(writer, |_, _| true, |_, _| true);
    }

    /// Writes the caller's headers that `keeps` picks, and the forwarded ones that `passes` does.
    #[inline(always)]
    pub(crate) fn write_filtered(
        &self,
        writer: &mut Writer<'_>,
        keeps: impl Fn(&str, &str) -> bool,
        passes: impl Fn(Text<'_>, Text<'_>) -> bool,
    ) {
        for (name, value) in &self.headers {
            if keeps(name, value) {
                writer.header(name, value);
            }
        }
        if let Some((message, forwarding)) = self.forwarded {
            // A new value lets the usual path keep the closure's parts in registers.
            (forwarding.write)(self, message, writer, &{ passes });
        }
        if self.omits_content_length {
            writer.without_content_length();
        }
    }

    /// Whether the caller has set this header.
    #[inline]
    pub(crate) fn has(&self, name: &str) -> bool {
        self.headers.iter().any(|(set, _)| set == name)
    }

    pub(crate) fn forwards(&self, name: &str) -> bool {
        self.forwarded.is_some_and(|(message, _)| message.header(name).is_some())
    }

    /// The headers, for a frame that is written later. They are checked now.
    pub(crate) fn keep_headers(&self, command: Command, version: Version) -> Result<Headers, EncodeError> {
        let headers = Headers(self.headers.iter().map(|(name, value)| ((**name).into(), (**value).into())).collect());
        Writer::check(command, version, &|writer| headers.write(writer)).map(|()| headers)
    }

    /// A frame with these headers that no connection has received.
    pub(crate) fn make_frame(&self, command: Command, destination: &str, body: &[u8]) -> Result<Frame, Error> {
        let mut bytes = Vec::new();
        crate::encode(&mut bytes, command, Version::V1_2, body, |writer| {
            writer.standard("destination", destination);
            self.write(writer);
        })?;
        Ok(Frame::parse_own(bytes))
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

pub(crate) fn write_forwarded(options: &Options<'_>, message: &Frame, writer: &mut Writer<'_>, passes: Passes<'_>) {
    let is_free = |name: &Text<'_>| {
        !is_reserved(Command::Message, name.as_wire()) && !options.headers.iter().any(|(set, _)| *name == **set)
    };
    let mut headers: SmallVec<[_; 16]> = message.headers().filter(|(name, _)| is_free(name)).enumerate().collect();
    // Sorting finds the repeats among thousands of headers without comparing every pair.
    headers.sort_unstable_by_key(|(position, (name, _))| (name.as_wire(), *position));
    headers.dedup_by_key(|(_, (name, _))| name.as_wire());
    headers.sort_unstable_by_key(|(position, _)| *position);
    for (_, (name, value)) in headers {
        if passes(name, value) {
            // One header that cannot be carried must not hold the message back.
            let _ = writer.try_header(name, value);
        }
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
