use core::fmt;

use super::{HAS_SHORT_CUTS, Version};

/// The first line of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub enum Command {
    /// Opens a session.
    Connect,
    /// Another name for [`Connect`](Self::Connect).
    Stomp,
    /// The server accepts the session.
    Connected,
    /// Publishes a message.
    Send,
    /// Starts a subscription.
    Subscribe,
    /// Ends a subscription.
    Unsubscribe,
    /// A message was consumed.
    Ack,
    /// A message was not consumed.
    Nack,
    /// Starts a transaction.
    Begin,
    /// Applies a transaction.
    Commit,
    /// Rolls a transaction back.
    Abort,
    /// Ends the session.
    Disconnect,
    /// The server delivers a message.
    Message,
    /// The server has processed a frame.
    Receipt,
    /// The server reports a failure.
    Error,
}

impl Command {
    /// Every command.
    pub const ALL: [Self; 15] = [
        Self::Message,
        Self::Send,
        Self::Ack,
        Self::Receipt,
        Self::Nack,
        Self::Begin,
        Self::Commit,
        Self::Abort,
        Self::Subscribe,
        Self::Unsubscribe,
        Self::Error,
        Self::Connect,
        Self::Stomp,
        Self::Connected,
        Self::Disconnect,
    ];

    /// The command as it is written on the wire.
    #[inline]
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Connect => "CONNECT",
            Self::Stomp => "STOMP",
            Self::Connected => "CONNECTED",
            Self::Send => "SEND",
            Self::Subscribe => "SUBSCRIBE",
            Self::Unsubscribe => "UNSUBSCRIBE",
            Self::Ack => "ACK",
            Self::Nack => "NACK",
            Self::Begin => "BEGIN",
            Self::Commit => "COMMIT",
            Self::Abort => "ABORT",
            Self::Disconnect => "DISCONNECT",
            Self::Message => "MESSAGE",
            Self::Receipt => "RECEIPT",
            Self::Error => "ERROR",
        }
    }

    /// The reverse of `command as u8`. Unlike a table, a `match` compiles to nothing.
    #[inline(always)]
    pub(super) const fn from_number(number: u8) -> Self {
        match number {
            0 => Self::Connect,
            1 => Self::Stomp,
            2 => Self::Connected,
            3 => Self::Send,
            4 => Self::Subscribe,
            5 => Self::Unsubscribe,
            6 => Self::Ack,
            7 => Self::Nack,
            8 => Self::Begin,
            9 => Self::Commit,
            10 => Self::Abort,
            11 => Self::Disconnect,
            12 => Self::Message,
            13 => Self::Receipt,
            _ => Self::Error,
        }
    }

    /// The command that `input` starts with, and the length of its line, EOL included.
    #[inline(always)]
    pub(super) fn read_line(input: &[u8]) -> Option<(Self, usize)> {
        if !HAS_SHORT_CUTS {
            return Self::read_any_line(input);
        }
        // Named one by one, the busy commands compile to a comparison of integers each.
        (Self::Message.line_of(input))
            .or_else(|| Self::Send.line_of(input))
            .or_else(|| Self::Ack.line_of(input))
            .or_else(|| Self::Receipt.line_of(input))
            .or_else(|| Self::read_any_line(input))
    }

    #[inline(never)]
    fn read_any_line(input: &[u8]) -> Option<(Self, usize)> {
        let could_match = |command: &&Self| command.as_str().as_bytes().first() == input.first();
        Self::ALL.iter().filter(could_match).find_map(|command| command.line_of(input))
    }

    #[inline(always)]
    fn line_of(self, input: &[u8]) -> Option<(Self, usize)> {
        let name = self.as_str().as_bytes();
        match input.strip_prefix(name)? {
            [b'\n', ..] => Some((self, name.len() + 1)),
            [b'\r', b'\n', ..] => Some((self, name.len() + 2)),
            _ => None,
        }
    }

    /// Whether more bytes could make `start` a command line.
    pub(super) fn could_start_with(start: &[u8]) -> bool {
        Self::ALL.iter().any(|command| {
            let name = command.as_str().as_bytes();
            name.starts_with(start) || start.strip_suffix(b"\r") == Some(name)
        })
    }

    /// The handshake is never escaped, since it comes before a version is agreed.
    #[inline]
    pub(super) fn is_escaped_in(self, version: Version) -> bool {
        version != Version::V1_0 && !matches!(self, Self::Connect | Self::Stomp | Self::Connected)
    }

    /// Brokers pass on whatever headers a publisher wrote. Refusing them would let one message
    /// stop a consumer for good.
    #[inline]
    pub(super) fn has_foreign_headers(self) -> bool {
        matches!(self, Self::Message | Self::Error)
    }

    #[inline]
    pub(crate) fn has_body(self) -> bool {
        matches!(self, Self::Send | Self::Message | Self::Error)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
