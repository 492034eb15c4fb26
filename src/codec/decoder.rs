use alloc::boxed::Box;
use core::fmt;

use bytes::{Buf, Bytes, BytesMut};

use super::buffer::Buffer;
use crate::wire::{DecodeError, Frame, Limits, Parser, Piece, Version};

/// Turns a stream of bytes into owned frames, without a session.
///
/// ```
/// use stomp_proto::{Decoder, Limits};
///
/// let mut decoder = Decoder::new(Limits::default());
/// decoder.feed(b"SEND\ndestination:/q\n\nhe");
/// assert!(decoder.next_frame()?.is_none());
/// decoder.feed(b"llo\0");
/// assert_eq!(decoder.next_frame()?.unwrap().body(), b"hello");
/// # Ok::<(), stomp_proto::DecodeError>(())
/// ```
pub struct Decoder {
    buffer: Buffer,
    parser: Parser,
    failure: Option<Box<DecodeError>>,
}

impl Decoder {
    /// A decoder for STOMP 1.2, which also reads the handshake of every version.
    pub fn new(limits: Limits) -> Self {
        Self::with_room(limits, 64 << 10)
    }

    /// Sets the version for every frame not yet returned.
    pub fn set_version(&mut self, version: Version) {
        self.parser.set_version(version);
    }

    /// Stores bytes. They are parsed by [`next_frame`](Self::next_frame).
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.failure.is_some() {
            return;
        }
        self.buffer.reserve(bytes.len());
        let stored = &mut self.buffer.bytes;
        let copied = self.parser.search_while_copying(stored.len(), bytes, |part| stored.extend_from_slice(part));
        stored.extend_from_slice(&bytes[copied..]);
    }

    /// The next whole frame. An error is final: every later call returns it again.
    #[inline(always)]
    pub fn next_frame(&mut self) -> Result<Option<Frame>, DecodeError> {
        Ok(self.measure()?.map(|len| self.take(len)))
    }

    /// Judges what is left at the end of the stream, once [`next_frame`](Self::next_frame) gave `None`.
    pub fn finish(&self) -> Result<(), DecodeError> {
        match &self.failure {
            Some(failure) => Err(**failure),
            None => self.parser.finish(&self.buffer.bytes),
        }
    }

    #[cold]
    fn fail(&mut self, error: DecodeError) -> DecodeError {
        **self.failure.insert(Box::new(error))
    }
}

/// What only a connection needs.
impl Decoder {
    pub(crate) fn with_room(limits: Limits, roomy: usize) -> Self {
        Self { buffer: Buffer::new(roomy), parser: Parser::new(Version::V1_2, limits), failure: None }
    }

    #[inline]
    pub(crate) fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }

    /// The length of the next frame, if it is whole. It has to be taken before the next is measured.
    #[inline(always)]
    pub(crate) fn measure(&mut self) -> Result<Option<usize>, DecodeError> {
        if let Some(failure) = &self.failure {
            return Err(**failure);
        }
        let len = self.parser.measure(&self.buffer.bytes).map_err(|error| self.fail(error))?;
        let eols = self.parser.take_leading_eols();
        if eols != 0 {
            self.buffer.bytes.advance(eols);
        }
        if len.is_none() {
            self.buffer.release_if_huge();
        }
        Ok(len)
    }

    /// The frame that was measured. Taking it is an atomic operation, which no later work can
    /// overlap with, so what can be done on this view is done sooner.
    #[inline(always)]
    pub(crate) fn peek(&self, len: usize) -> Frame<&[u8]> {
        Frame::new(&self.buffer.bytes[..len], self.parser.layout())
    }

    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Frame {
        // Brokers end each frame with an LF. Taking it along is cheaper than dropping it later.
        let has_lf = self.buffer.bytes.get(len) == Some(&b'\n') && !self.parser.is_in_pieces();
        let bytes = self.buffer.bytes.split_to(len + usize::from(has_lf)).freeze();
        let mut layout = self.parser.layout();
        layout.trailer_len += u8::from(has_lf);
        Frame::new(bytes, layout)
    }

    /// The buffer with room for `more` bytes, to be appended to and nothing else.
    pub(crate) fn reserve(&mut self, more: usize) -> &mut BytesMut {
        self.buffer.reserve(more);
        &mut self.buffer.bytes
    }

    /// The next piece of a body, and whether it is the last.
    pub(crate) fn next_piece(&mut self) -> Result<Option<(Bytes, bool)>, DecodeError> {
        let Some(Piece { len, is_last }) = self.parser.piece(&self.buffer.bytes)? else {
            return Ok(None);
        };
        let piece = self.buffer.bytes.split_to(len).freeze();
        self.buffer.bytes.advance(is_last.into());
        Ok(Some((piece, is_last)))
    }

    pub(crate) fn failed_head(&self) -> Option<Frame<&[u8]>> {
        self.parser.failed_head(&self.buffer.bytes)
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.parser.restart();
        self.failure = None;
    }

    pub(crate) fn allocated(&self) -> usize {
        self.buffer.size()
    }

    pub(crate) fn trim(&mut self, is_quiet: bool) {
        if is_quiet { self.buffer.release() } else { self.buffer.review() }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("buffered", &self.buffer.bytes.len()).field("failure", &self.failure).finish()
    }
}
