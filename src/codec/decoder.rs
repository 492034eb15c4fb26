use alloc::boxed::Box;
use core::fmt;

use bytes::{Buf, Bytes, BytesMut};

use super::buffer::Buffer;
use super::{Salvaged, salvage::Recovery};
use crate::wire::{Command, DecodeError, Frame, Layout, Limits, Parser, Piece, Version};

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
    /// Set from an error until parsing can go on, which for most errors is never.
    recovery: Option<Box<Recovery>>,
    salvages_messages: bool,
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
    pub fn feed(&mut self, mut bytes: &[u8]) {
        if let Some(recovery) = &mut self.recovery {
            let stored = &mut self.buffer.bytes;
            stored.advance(recovery.consume(stored));
            bytes = &bytes[recovery.consume(bytes)..];
            if bytes.is_empty() {
                return;
            }
        }
        self.buffer.reserve(bytes.len());
        let stored = &mut self.buffer.bytes;
        let copied = self.parser.search_while_copying(stored.len(), bytes, |part| stored.extend_from_slice(part));
        stored.extend_from_slice(&bytes[copied..]);
    }

    /// The next whole frame. An error is final: every later call returns it again.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub fn next_frame(&mut self) -> Result<Option<Frame>, DecodeError> {
        Ok(self.measure()?.map(|len| self.take(len)))
    }

    /// Judges what is left at the end of the stream, once [`next_frame`](Self::next_frame) gave `None`.
    pub fn finish(&self) -> Result<(), DecodeError> {
        match &self.recovery {
            Some(recovery) => Err(recovery.error().unwrap_or(DecodeError::CutShort)),
            None => self.parser.finish(&self.buffer.bytes),
        }
    }
}

/// What only a connection needs.
impl Decoder {
    pub(crate) fn with_room(limits: Limits, target_capacity: usize) -> Self {
        Self {
            buffer: Buffer::new(target_capacity),
            parser: Parser::new(Version::V1_2, limits),
            recovery: None,
            salvages_messages: false,
        }
    }

    /// From now on a NUL between frames is skipped like an EOL. Only a server may do so: from a
    /// broker, such a NUL shows that a publisher's length was wrong.
    pub(crate) fn skip_stray_nuls(&mut self) {
        self.parser.skip_stray_nuls();
    }

    /// From now on an error in a MESSAGE leaves something for [`take_unreadable`](Self::take_unreadable).
    pub(crate) fn salvage_messages(&mut self) {
        self.salvages_messages = true;
    }

    /// After an error, the MESSAGE that caused it. Unless the framing is lost, this clears the
    /// error, and the decoder skips the rest of that frame.
    pub(crate) fn take_unreadable(&mut self) -> Option<Salvaged> {
        self.recovery.as_mut()?.take_unreadable()
    }

    pub(crate) fn awaited_body(&self) -> Option<u64> {
        self.parser.awaited_body()
    }

    /// The bytes that are stored.
    pub(crate) fn unparsed(&self) -> &[u8] {
        &self.buffer.bytes
    }

    #[inline]
    pub(crate) fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }

    /// The length of the next frame, if it is whole. It has to be taken before the next is measured.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn measure(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.recovery.is_some() && !self.recover()? {
            return Ok(None);
        }
        let len = match self.parser.measure(&self.buffer.bytes) {
            Ok(len) => len,
            Err(error) => return self.fail(error).map(|()| None),
        };
        let eols = self.parser.take_leading_eols();
        if eols != 0 {
            self.buffer.bytes.advance(eols);
        }
        if len.is_none() {
            self.buffer.release_if_huge();
        }
        Ok(len)
    }

    /// Returns the error, unless it has to wait for the end of an oversized head.
    #[cold]
    #[inline(never)]
    fn fail(&mut self, error: DecodeError) -> Result<(), DecodeError> {
        if !self.salvages_messages || self.parser.command_in_progress() != Some(Command::Message) {
            self.recovery = Some(Box::new(Recovery::Failed(error)));
            return Err(error);
        }
        self.buffer.bytes.advance(self.parser.take_leading_eols());
        let (recovery, used) = Recovery::begin(error, &self.parser, &self.buffer.bytes);
        self.buffer.bytes.advance(used);
        self.parser.abandon_frame();
        self.recovery = Some(Box::new(recovery));
        self.recover().map(drop)
    }

    /// Goes on with the recovery, and says whether it is over.
    #[cold]
    #[inline(never)]
    fn recover(&mut self) -> Result<bool, DecodeError> {
        if let Some(recovery) = &mut self.recovery {
            let stored = &mut self.buffer.bytes;
            stored.advance(recovery.consume(stored));
            self.buffer.release_if_huge();
            if !matches!(**recovery, Recovery::Done) {
                return recovery.error().map_or(Ok(false), Err);
            }
        }
        self.recovery = None;
        Ok(true)
    }

    /// A view of the frame that was measured.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn peek(&self, len: usize) -> Frame<&[u8]> {
        Frame::new(&self.buffer.bytes[..len], self.parser.layout())
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn take(&mut self, len: usize) -> Frame {
        let bytes = self.buffer.take(self.with_lf(len));
        Frame::new(bytes, self.parser.layout())
    }

    /// Drops the frame that was measured, which spares the two atomic operations of owning it.
    #[inline]
    pub(crate) fn skip(&mut self, len: usize) {
        self.buffer.bytes.advance(self.with_lf(len));
    }

    /// Moves the stored input out, so that code which changes the connection can read a frame in
    /// place. The decoder must not be used until it has the input back.
    #[inline(always)]
    pub(crate) fn lend(&mut self) -> Loan {
        Loan { stored: core::mem::take(&mut self.buffer.bytes), layout: self.parser.layout() }
    }

    #[inline(always)]
    pub(crate) fn give_back(&mut self, loan: Loan) {
        self.buffer.bytes = loan.stored;
    }

    /// Brokers end each frame with an LF. Taking it along is cheaper than dropping it later.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn with_lf(&self, len: usize) -> usize {
        len + usize::from(self.buffer.bytes.get(len) == Some(&b'\n') && !self.parser.is_in_pieces())
    }

    /// The buffer with room for `more` bytes, to be appended to and nothing else.
    pub(crate) fn reserve(&mut self, more: usize) -> &mut BytesMut {
        self.buffer.reserve(more);
        &mut self.buffer.bytes
    }

    /// The next piece of a body, and whether it is the last.
    pub(crate) fn next_piece(&mut self) -> Result<Option<(Bytes, bool)>, DecodeError> {
        let Piece { len, is_last } = match self.parser.piece(&self.buffer.bytes) {
            Ok(Some(piece)) => piece,
            Ok(None) => return Ok(None),
            Err(error) => return self.fail(error).map(|()| None),
        };
        let piece = self.buffer.take(len);
        self.buffer.bytes.advance(is_last.into());
        Ok(Some((piece, is_last)))
    }

    pub(crate) fn failed_head(&self) -> Option<Frame<&[u8]>> {
        self.parser.failed_head(&self.buffer.bytes, self.recovery.as_ref()?.error()?)
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.parser.restart();
        self.recovery = None;
    }

    pub(crate) fn allocated(&self) -> usize {
        self.buffer.size()
    }

    pub(crate) fn trim(&mut self, is_quiet: bool) {
        if is_quiet { self.buffer.release() } else { self.buffer.review() }
    }
}

pub(crate) struct Loan {
    stored: BytesMut,
    layout: Layout,
}

impl Loan {
    /// The frame that was measured.
    #[inline(always)]
    pub(crate) fn frame(&self, len: usize) -> Frame<&[u8]> {
        Frame::new(&self.stored[..len], self.layout)
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failure = self.recovery.as_ref().and_then(|recovery| recovery.error());
        f.debug_struct("Decoder").field("buffered", &self.unparsed().len()).field("failure", &failure).finish()
    }
}
