#[cfg(feature = "alloc")]
use {
    super::{Parser, Version},
    alloc::vec::Vec,
    bytes::Bytes,
};

use super::layout::Layout;
use super::{Command, Text};

/// A parsed frame: a view over its bytes, borrowed (`Frame<&[u8]>`) or owned (`Frame`).
///
/// An owned frame shares the buffer that it was read into, and so keeps up to 256 KiB alive, or
/// four times its own size if that is more. Store its `compact()` copy if it is to be kept for long.
// Without `alloc` there is no default type, so that turning the feature on changes no program's meaning.
#[derive(Clone, Copy)]
pub struct Frame<#[cfg(feature = "alloc")] B = Bytes, #[cfg(not(feature = "alloc"))] B> {
    /// From the command through the NUL, and perhaps an LF.
    pub(super) bytes: B,
    pub(super) layout: Layout,
}

impl<B> Frame<B> {
    #[inline]
    pub(crate) fn new(bytes: B, layout: Layout) -> Self {
        Self { bytes, layout }
    }

    /// The frame's command.
    #[inline]
    pub fn command(&self) -> Command {
        self.layout.command()
    }
}

#[cfg(feature = "alloc")]
impl<B: AsRef<[u8]>> Frame<B> {
    /// `header` for code that takes both kinds of frame.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn get(&self, name: &str) -> Option<Text<'_>> {
        self.layout.header(self.bytes.as_ref(), name)
    }
}

impl<'a> Frame<&'a [u8]> {
    /// The body, without the terminating NUL.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.layout.body(self.bytes)
    }

    /// The value of the first header of that name.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub fn header(&self, name: &str) -> Option<Text<'a>> {
        self.layout.header(self.bytes, name)
    }

    /// Every header in wire order, repeats included.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (Text<'a>, Text<'a>)> + Clone + use<'a> {
        self.layout.headers(self.bytes)
    }

    /// The frame as it was received, from the command through the NUL.
    #[inline]
    pub fn as_wire(&self) -> &'a [u8] {
        super::layout::without_lf(self.bytes)
    }

    /// An owned copy.
    #[cfg(feature = "alloc")]
    pub fn compact(&self) -> Frame {
        Frame::new(Bytes::copy_from_slice(self.bytes), self.layout)
    }
}

#[cfg(feature = "alloc")]
impl Frame {
    /// The body, without the terminating NUL.
    #[inline]
    pub fn body(&self) -> &[u8] {
        self.layout.body(&self.bytes)
    }

    /// The body, sharing the frame's buffer.
    #[inline]
    pub fn body_bytes(&self) -> Bytes {
        self.bytes.slice_ref(self.body())
    }

    /// The value of the first header of that name.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub fn header(&self, name: &str) -> Option<Text<'_>> {
        self.layout.header(&self.bytes, name)
    }

    /// Every header in wire order, repeats included.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (Text<'_>, Text<'_>)> + Clone {
        self.layout.headers(&self.bytes)
    }

    /// The frame as it was received, from the command through the NUL.
    #[inline]
    pub fn as_wire(&self) -> &[u8] {
        self.as_borrowed().as_wire()
    }

    /// The same frame, borrowed.
    #[inline]
    pub fn as_borrowed(&self) -> Frame<&[u8]> {
        Frame::new(&self.bytes, self.layout)
    }

    /// A copy that holds only its own bytes.
    pub fn compact(&self) -> Self {
        self.as_borrowed().compact()
    }

    /// A whole 1.2 frame that this crate has encoded. No limit applies.
    pub(crate) fn parse_own(bytes: Vec<u8>) -> Self {
        let layout = Parser::after_head(&bytes, Version::V1_2).layout();
        Self::new(bytes.into(), layout)
    }

    /// For a handshake that turns out to be 1.0 only once it has been parsed.
    pub(crate) fn read_as_1_0(&mut self) {
        self.layout.set(super::layout::PADDED);
    }
}

/// Frames are equal if they have the same command, unescaped headers and body.
impl<A: AsRef<[u8]>, B: AsRef<[u8]>> PartialEq<Frame<B>> for Frame<A> {
    fn eq(&self, other: &Frame<B>) -> bool {
        let (this, other) =
            (Frame::new(self.bytes.as_ref(), self.layout), Frame::new(other.bytes.as_ref(), other.layout));
        this.command() == other.command() && this.body() == other.body() && this.headers().eq(other.headers())
    }
}

impl<B: AsRef<[u8]>> Eq for Frame<B> {}
