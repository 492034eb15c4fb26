//! Gets past a MESSAGE that cannot be delivered, without storing it and without ever reading a
//! publisher's bytes as frames.

use alloc::vec::Vec;

use bytes::BytesMut;

use crate::wire::{DecodeError, Frame, Parser, Version, find};

/// An oversized head that has not ended after this many times the limit is a final error.
const HEAD_LIMIT_FACTOR: usize = 64;
/// What is kept of an oversized head: enough to settle the message and to find its end.
const KEPT_HEADERS: [&[u8]; 5] = [b"content-length", b"subscription", b"ack", b"message-id", b"destination"];
/// A longer line, counted with its line end, is left out whole: half an id would settle nothing.
const MAX_KEPT_LINE: usize = 4096;
/// This much of a line tells whether its header is kept. Storing more of the others could fill a small heap.
const NAME_ROOM: usize = 16;

/// What could be read of a MESSAGE that cannot be delivered.
#[derive(Debug)]
pub(crate) struct Salvaged {
    /// A MESSAGE with the headers that could be read, and an empty body.
    pub(crate) head: Frame,
    /// The frame's end cannot be found, so nothing after it is parsed.
    pub(crate) is_framing_lost: bool,
}

/// What a decoder does in place of parsing, from an error on.
pub(super) enum Recovery {
    ReadingHead(OversizedHead),
    /// The error is being reported. `body` is `None` if the framing is lost.
    Unreadable {
        error: DecodeError,
        head: Frame,
        body: Option<SkippedBody>,
    },
    SkippingBody(SkippedBody),
    /// The message has been skipped, and parsing goes on.
    Done,
    Failed(DecodeError),
}

impl Recovery {
    /// Begins with the MESSAGE at the start of `input`, which `parser` refused.
    /// Also returns how much of `input` that took.
    pub(super) fn begin(error: DecodeError, parser: &Parser, input: &[u8]) -> (Self, usize) {
        let (version, layout) = (parser.version(), parser.layout());
        if parser.is_in_pieces() {
            return (Self::unreadable(error, b"MESSAGE\n\n", version, false), 0);
        }
        if let DecodeError::HeadTooLarge { limit } = error {
            let command_line = &input[..layout.command_len()];
            let head = OversizedHead {
                kept: command_line.to_vec(),
                line_start: command_line.len(),
                seen: [false; _],
                has_lost_length: false,
                len: command_line.len(),
                limit,
                version,
                is_crlf: layout.is_crlf(),
            };
            return (Self::ReadingHead(head), command_line.len());
        }
        let (head, trusts_length) = (&input[..layout.head_len()], matches!(error, DecodeError::BodyTooLarge { .. }));
        (Self::unreadable(error, head, version, trusts_length), head.len())
    }

    fn unreadable(error: DecodeError, head: &[u8], version: Version, trusts_length: bool) -> Self {
        let mut frame = BytesMut::with_capacity(head.len() + 1);
        frame.extend_from_slice(head);
        frame.extend_from_slice(b"\0");
        let parser = Parser::after_head(&frame, version);
        let body = parser.content_length(&frame).ok().and_then(SkippedBody::new).filter(|_| trusts_length);
        Self::Unreadable { error, head: Frame::new(frame.freeze(), parser.layout()), body }
    }

    /// Passes over the start of `input` as far as it belongs to the message, and returns how far.
    pub(super) fn consume(&mut self, input: &[u8]) -> usize {
        let (len, next) = match self {
            Self::ReadingHead(head) => head.consume(input),
            Self::SkippingBody(body) => body.consume(input),
            Self::Unreadable { body: None, .. } | Self::Failed(_) => (input.len(), None),
            Self::Unreadable { .. } | Self::Done => (0, None),
        };
        if let Some(next) = next {
            *self = next;
        }
        len
    }

    pub(super) fn error(&self) -> Option<DecodeError> {
        match self {
            Self::Unreadable { error, .. } | Self::Failed(error) => Some(*error),
            _ => None,
        }
    }

    pub(super) fn take_unreadable(&mut self) -> Option<Salvaged> {
        let Self::Unreadable { error, head, body } = self else { return None };
        let salvaged = Salvaged { head: head.clone(), is_framing_lost: body.is_none() };
        *self = body.map_or(Self::Failed(*error), Self::SkippingBody);
        Some(salvaged)
    }
}

/// A head over the limit, read a line at a time. RabbitMQ writes `content-length` last.
pub(super) struct OversizedHead {
    /// The lines that are kept, and from `line_start` on the beginning of the current line.
    kept: Vec<u8>,
    line_start: usize,
    /// Which of [`KEPT_HEADERS`] have come. A later one of the same name may be a publisher's.
    seen: [bool; KEPT_HEADERS.len()],
    has_lost_length: bool,
    len: usize,
    limit: usize,
    version: Version,
    is_crlf: bool,
}

impl OversizedHead {
    fn consume(&mut self, input: &[u8]) -> (usize, Option<Recovery>) {
        let error = DecodeError::HeadTooLarge { limit: self.limit };
        let allowed = self.limit.saturating_mul(HEAD_LIMIT_FACTOR).saturating_sub(self.len);
        let input = &input[..input.len().min(allowed)];
        let mut used = 0;
        while used < input.len() {
            let (line, rest) = (&self.kept[self.line_start..], &input[used..]);
            let (rest, room) = match line.len() {
                len @ ..NAME_ROOM => (&rest[..rest.len().min(NAME_ROOM - len)], NAME_ROOM),
                len if KEPT_HEADERS.iter().any(|name| line.starts_with(name)) => (rest, MAX_KEPT_LINE - len),
                _ => (rest, 0),
            };
            let line_len = find(rest, b'\n').map(|end| end + 1);
            let part = &rest[..line_len.unwrap_or(rest.len())];
            self.kept.extend_from_slice(&part[..part.len().min(room)]);
            used += part.len();
            if line_len.is_some() && self.end_line() {
                return (used, Some(Recovery::unreadable(error, &self.kept, self.version, !self.has_lost_length)));
            }
        }
        self.len += used;
        (used, (used == allowed).then_some(Recovery::Failed(error)))
    }

    /// Keeps or drops the current line, and says whether it was the blank one.
    fn end_line(&mut self) -> bool {
        let line = &self.kept[self.line_start..];
        let (text, is_whole) = match line {
            [text @ .., b'\r', b'\n'] if self.is_crlf => (text, true),
            [text @ .., b'\n'] => (text, true),
            _ => (line, false),
        };
        if text.is_empty() {
            return true;
        }
        let name = &text[..find(text, b':').unwrap_or(0)];
        if let Some(index) = KEPT_HEADERS.iter().position(|&kept| kept == name)
            && !core::mem::replace(&mut self.seen[index], true)
        {
            self.has_lost_length |= !is_whole && name == b"content-length";
            if is_whole {
                self.line_start = self.kept.len();
            }
        }
        self.kept.truncate(self.line_start);
        false
    }
}

/// A body that is passed over.
#[derive(Clone, Copy)]
pub(super) enum SkippedBody {
    Counted { declared: u32, left: u32 },
    ToFirstNul,
}

impl SkippedBody {
    /// `None` if the length is wrong. No broker passes on 4 GiB, so such a length is a publisher's
    /// own header, and skipping it would swallow every later message of the session.
    fn new(content_length: Option<u64>) -> Option<Self> {
        match content_length {
            Some(len) => u32::try_from(len).ok().map(|declared| Self::Counted { declared, left: declared }),
            None => Some(Self::ToFirstNul),
        }
    }

    fn consume(&mut self, input: &[u8]) -> (usize, Option<Recovery>) {
        let end = match self {
            Self::Counted { left, .. } => *left as usize,
            Self::ToFirstNul => find(input, 0).unwrap_or(input.len()),
        };
        match (input.get(end), self) {
            (Some(0), _) => (end + 1, Some(Recovery::Done)),
            (Some(_), Self::Counted { declared, .. }) => {
                (end, Some(Recovery::Failed(DecodeError::MissingTerminator { content_length: (*declared).into() })))
            }
            (_, Self::Counted { left, .. }) => {
                *left -= input.len() as u32;
                (input.len(), None)
            }
            (_, Self::ToFirstNul) => (input.len(), None),
        }
    }
}
