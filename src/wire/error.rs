use core::fmt;

/// Why input is not a frame. Offsets count from the first byte of the frame's command.
///
/// No error shows a passcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The first line is no STOMP command.
    #[error(fmt = unknown_command)]
    UnknownCommand {
        /// The start of the line.
        found: Excerpt,
    },
    /// A header is not UTF-8.
    #[error("the frame's head is not UTF-8 at byte {offset}")]
    HeadNotUtf8 {
        /// The first byte that is not.
        offset: usize,
    },
    /// A header line is not `name:value`.
    #[error("malformed header at byte {offset} of the frame: {fault}")]
    MalformedHeader {
        /// The NUL, or the start of the line.
        offset: usize,
        /// What is wrong with it.
        fault: HeaderFault,
    },
    /// A backslash is followed by something other than `n`, `r`, `c` or a backslash.
    #[error("undefined escape at byte {offset} of the frame: a backslash must be doubled")]
    UndefinedEscape {
        /// The backslash.
        offset: usize,
    },
    /// `content-length` is not all digits.
    #[error("content-length is {found:?}, not a number of bytes")]
    InvalidContentLength {
        /// The start of the value.
        found: Excerpt,
    },
    /// The byte after `content-length` bytes of body is not NUL.
    #[error("no NUL terminator follows the {content_length} bytes that content-length declares")]
    MissingTerminator {
        /// The declared length.
        content_length: u64,
    },
    /// The head is longer than [`Limits::max_head`](super::Limits::max_head).
    #[error("the frame's head is over the limit of {limit} bytes")]
    HeadTooLarge {
        /// The limit in force.
        limit: usize,
    },
    /// The body is longer than [`Limits::max_body`](super::Limits::max_body).
    #[error("the frame's body is over the limit of {limit} bytes")]
    BodyTooLarge {
        /// The limit in force.
        limit: usize,
    },
    /// The input ended inside a frame.
    #[error("the input ended in the middle of a frame")]
    CutShort,
}

/// What a SockJS server and a SockJS client say first.
pub(super) const SOCKJS_OPENINGS: [&[u8]; 2] = [b"o", b"[\""];

fn unknown_command(found: &Excerpt, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if SOCKJS_OPENINGS.contains(&found.as_bytes()) {
        return f.write_str(
            "the peer speaks SockJS, not plain STOMP: use a plain WebSocket (on Spring, add /websocket to the path)",
        );
    }
    let protocol = match found.as_bytes() {
        [b'A', b'M', b'Q', b'P', ..] => "AMQP",
        [b'H', b'T', b'T', b'P', b'/', ..] | [b'G', b'E', b'T', b' ', ..] | [b'P', b'O', b'S', b'T', b' ', ..] => {
            "HTTP"
        }
        [0x15 | 0x16, 0x03, ..] => "TLS",
        [_, _, _, _, 1, b'A', b'c', b't', ..] => "OpenWire",
        _ => return write!(f, "unknown command {found:?}"),
    };
    write!(f, "the peer speaks {protocol}, not STOMP: check the port")
}

/// Why a frame could not be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// This frame cannot carry the header in this version.
    #[error("the header {name:?} cannot be written: {fault}")]
    Unwritable {
        /// The start of the header's name.
        name: Excerpt,
        /// What is wrong with it.
        fault: HeaderFault,
    },
    /// The caller's buffer is too short.
    #[error("the buffer is too small: {needed} bytes are needed")]
    BufferTooSmall {
        /// The length that would do.
        needed: usize,
    },
    /// The command takes no body, and a peer would read the NUL that this one starts with as the
    /// frame's end.
    #[error("a command that has no body cannot carry one that starts with a NUL")]
    AmbiguousBody,
}

/// What is wrong with a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HeaderFault {
    /// A line without a colon.
    #[error("it has no colon")]
    NoColon,
    /// Nothing before the colon.
    #[error("its name is empty")]
    EmptyName,
    /// A NUL in the name or the value.
    #[error("it holds a NUL")]
    Nul,
    /// A CR or LF where there is no escape for it.
    #[error("it holds a line break, which this frame cannot escape in this version")]
    LineBreak,
    /// A colon in the name where there is no escape for it.
    #[error("its name holds a colon, which this frame cannot escape in this version")]
    ColonInName,
    /// Bytes that are not UTF-8.
    #[error("it is not UTF-8")]
    NotUtf8,
}

/// The first few bytes of something, kept without allocating.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Excerpt {
    bytes: [u8; 22],
    len: u8,
}

impl Excerpt {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut excerpt = Self { bytes: [0; 22], len: 0 };
        for (kept, byte) in excerpt.bytes.iter_mut().zip(text) {
            *kept = *byte;
            excerpt.len += 1;
        }
        excerpt
    }

    /// The bytes kept.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl fmt::Debug for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, mask) = super::redact::cut_at_passcode(self.as_bytes());
        write!(f, "\"{}{mask}\"", shown.escape_ascii())
    }
}
