use core::fmt;

use super::lanes::{self, WIDTH};
use super::{Command, EncodeError, Excerpt, HeaderFault, Text, Version};

/// Writes one frame into a buffer that the caller owns.
///
/// It escapes what the version can escape and refuses the rest, so text never becomes a header or
/// a frame. The first refusal is kept and returned by [`finish`](Self::finish).
/// The [module's example](super) shows its use.
pub struct Writer<'a> {
    out: &'a mut [u8],
    /// Runs past the end of `out`, to tell how much room would do.
    len: usize,
    command: Command,
    escapes: Escapes,
    counts_body: bool,
    refusal: Option<EncodeError>,
}

/// Each level escapes what the one before it does, and more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Escapes {
    Nothing,
    Backslash,
    ColonAndLf,
    Cr,
}

impl<'a> Writer<'a> {
    /// Starts a frame at the beginning of `out`.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub fn new(out: &'a mut [u8], command: Command, version: Version) -> Self {
        let escapes = match version {
            _ if !command.is_escaped_in(version) => Escapes::Nothing,
            Version::V1_2 => Escapes::Cr,
            _ => Escapes::ColonAndLf,
        };
        let mut writer = Self { out, len: 0, command, escapes, counts_body: true, refusal: None };
        writer.put(command.as_str().as_bytes());
        writer.put(b"\n");
        writer
    }

    /// Adds a header, from strings or from the [`Text`] of another frame in any version.
    /// `content-length` is passed over, since the writer counts it itself.
    #[inline]
    pub fn header<'t>(&mut self, name: impl Into<Text<'t>>, value: impl Into<Text<'t>>) -> &mut Self {
        let name = name.into();
        if let Err(fault) = self.try_header(name, value.into()) {
            self.refuse(name.as_wire(), fault);
        }
        self
    }

    /// Leaves `content-length` out, unless the body holds a NUL.
    #[inline]
    pub fn without_content_length(&mut self) -> &mut Self {
        self.counts_body = false;
        self
    }

    /// Ends the frame and returns its length.
    pub fn finish(mut self, body: &[u8]) -> Result<usize, EncodeError> {
        self.end_head(body)?;
        self.put(body);
        self.put(b"\0");
        self.fitted_len()
    }

    /// Adds a header, or leaves the frame as it was.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn try_header(&mut self, name: Text<'_>, value: Text<'_>) -> Result<(), HeaderFault> {
        if name.is_empty() {
            return Err(HeaderFault::EmptyName);
        }
        if name.as_wire() == b"content-length" {
            return Ok(());
        }
        let start = self.len;
        let written = self.put_text(name, b':').and_then(|()| self.put_text(value, b'\n'));
        written.inspect_err(|_| self.len = start)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn end_head(&mut self, body: &[u8]) -> Result<(), EncodeError> {
        let is_counted = self.counts_body && (self.command.has_body() || !body.is_empty());
        if is_counted || !body.is_empty() && super::parser::find_nul(body).is_some() {
            self.put(b"content-length:");
            self.put_number(body.len() as u64);
            self.put(b"\n");
        }
        self.put(b"\n");
        self.refusal.map_or(Ok(()), Err)
    }

    #[inline]
    pub(crate) fn fitted_len(&self) -> Result<usize, EncodeError> {
        if self.len > self.out.len() {
            return Err(EncodeError::BufferTooSmall { needed: self.len });
        }
        Ok(self.len)
    }

    /// Adds bytes that are known to need no escaping.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        if let Some(room) = self.room(bytes.len()) {
            room.copy_from_slice(bytes);
        }
        self.len += bytes.len();
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn put_number(&mut self, number: u64) {
        let mut digits = itoa::Buffer::new();
        for &digit in digits.format(number).as_bytes() {
            self.put(&[digit]);
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn room(&mut self, len: usize) -> Option<&mut [u8]> {
        self.out.get_mut(self.len..)?.get_mut(..len)
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn put_text(&mut self, text: Text<'_>, end: u8) -> Result<(), HeaderFault> {
        let bytes = text.as_wire();
        if let Some([room @ .., last]) = self.room(bytes.len() + 1)
            && copy_if_plain(bytes, room)
        {
            *last = end;
            self.len += bytes.len() + 1;
            return Ok(());
        }
        self.put_escaped(text, end)
    }

    #[inline(never)]
    fn put_escaped(&mut self, text: Text<'_>, end: u8) -> Result<(), HeaderFault> {
        let bytes = text.as_wire();
        if !self.command.has_foreign_headers() && str::from_utf8(bytes).is_err() {
            return Err(HeaderFault::NotUtf8);
        }
        for &byte in text.runs().flatten() {
            match byte {
                0 => return Err(HeaderFault::Nul),
                b'\\' if self.escapes >= Escapes::Backslash => self.put(b"\\\\"),
                b':' if self.escapes >= Escapes::ColonAndLf => self.put(b"\\c"),
                b'\n' if self.escapes >= Escapes::ColonAndLf => self.put(b"\\n"),
                b'\r' if self.escapes >= Escapes::Cr => self.put(b"\\r"),
                b'\n' | b'\r' => return Err(HeaderFault::LineBreak),
                b':' if end == b':' => return Err(HeaderFault::ColonInName),
                _ => self.put(&[byte]),
            }
        }
        self.put(&[end]);
        Ok(())
    }

    #[cold]
    fn refuse(&mut self, name: &[u8], fault: HeaderFault) {
        self.refusal.get_or_insert(EncodeError::Unwritable { name: Excerpt::of(name), fault });
    }
}

/// The protocol's own headers, whose names need no check.
#[cfg(feature = "alloc")]
impl Writer<'_> {
    /// Whether the headers could be written.
    pub(crate) fn check(
        command: Command,
        version: Version,
        headers: &dyn Fn(&mut Writer<'_>),
    ) -> Result<(), EncodeError> {
        let mut writer = Writer::new(&mut [], command, version);
        headers(&mut writer);
        writer.end_head(&[])
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn standard(&mut self, name: &str, value: &str) {
        self.put_name(name);
        if let Err(fault) = self.put_text(value.into(), b'\n') {
            self.refuse(name.as_bytes(), fault);
        }
    }

    /// Gives a peer's id back byte for byte. Not every peer escapes and unescapes ids alike.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn echo(&mut self, name: &str, wire: &[u8]) {
        self.put_name(name);
        self.put(wire);
        self.put(b"\n");
    }

    /// An id made of a letter and a number.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn generated(&mut self, name: &str, letter: u8, number: u64) {
        self.put_name(name);
        self.put(&[letter]);
        self.put_number(number);
        self.put(b"\n");
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn put_name(&mut self, name: &str) {
        self.put(name.as_bytes());
        self.put(b":");
    }

    /// RabbitMQ and Vert.x unescape CONNECT, against the specification.
    pub(crate) fn double_backslashes(&mut self) {
        self.escapes = Escapes::Backslash;
    }
}

/// Copies `text` to `room`, which is as long, and says whether it is ASCII with nothing to escape.
/// Overlapping loads cover any length without a byte loop or a call to memcpy.
#[cfg_attr(not(target_os = "none"), inline(always))]
fn copy_if_plain(text: &[u8], room: &mut [u8]) -> bool {
    #[inline(always)]
    fn special(bytes: &[u8; WIDTH]) -> u32 {
        lanes::bits(lanes::equal(bytes, b':') | lanes::equal(bytes, b'\\') | lanes::below(bytes, b'\r' + 1))
    }

    /// For a text of `N` to `2 * N` bytes.
    #[inline(always)]
    fn both_ends<const N: usize>(text: &[u8], room: &mut [u8]) -> u32 {
        let last = text.len() - N;
        let mut bytes = [b' '; WIDTH];
        bytes[..N].copy_from_slice(&text[..N]);
        bytes[N..2 * N].copy_from_slice(&text[last..]);
        room[..N].copy_from_slice(&text[..N]);
        room[last..].copy_from_slice(&text[last..]);
        special(&bytes)
    }

    if cfg!(target_os = "none") {
        return false;
    }
    let found = match text.last_chunk::<WIDTH>() {
        Some(last) => {
            let mut found = special(last);
            for (chunk, room) in text.as_chunks().0.iter().zip(room.as_chunks_mut().0) {
                *room = *chunk;
                found |= special(chunk);
            }
            room[text.len() - WIDTH..].copy_from_slice(last);
            found
        }
        None => match text.len() {
            8.. => both_ends::<8>(text, room),
            4.. => both_ends::<4>(text, room),
            2.. => both_ends::<2>(text, room),
            1 => both_ends::<1>(text, room),
            0 => 0,
        },
    };
    found == 0
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("command", &self.command).field("len", &self.len).finish_non_exhaustive()
    }
}
