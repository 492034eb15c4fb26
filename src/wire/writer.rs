use core::fmt;

use super::number::{decimal_len, write_decimal};
use super::plain::copy_if_plain;
use super::{Command, EncodeError, Excerpt, HAS_SHORT_CUTS, HeaderFault, Text, Version};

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
    #[cfg_attr(not(stomp_small_code), inline(always))]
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
    #[cfg_attr(not(stomp_small_code), inline(always))]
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
        self.put_body(body);
        self.fitted_len()
    }

    /// Adds a header, or leaves the frame as it was.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn try_header(&mut self, name: Text<'_>, value: Text<'_>) -> Result<(), HeaderFault> {
        if name.is_empty() {
            return Err(HeaderFault::EmptyName);
        }
        if name.as_wire() == b"content-length" {
            return Ok(());
        }
        self.put_line(name, value, false)
    }

    /// Ends the head.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn end_head(&mut self, body: &[u8]) -> Result<(), EncodeError> {
        if let Some(refusal) = &self.refusal {
            return Err(*refusal);
        }
        if !self.command.has_body() && body.first() == Some(&0) {
            return Err(EncodeError::AmbiguousBody);
        }
        let is_counted = self.counts_body && (self.command.has_body() || !body.is_empty());
        if is_counted || !body.is_empty() && super::parser::find_nul(body).is_some() {
            self.put_number("content-length:", body.len() as u64, "\n\n");
        } else {
            self.put(b"\n");
        }
        Ok(())
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn put_body(&mut self, body: &[u8]) {
        if let Some([room @ .., nul]) = self.advance(body.len() + 1) {
            *nul = 0;
            room.copy_from_slice(body);
        }
    }

    #[inline]
    pub(crate) fn fitted_len(&self) -> Result<usize, EncodeError> {
        if self.len > self.out.len() {
            return Err(EncodeError::BufferTooSmall { needed: self.len });
        }
        Ok(self.len)
    }

    /// Adds bytes that are known to need no escaping.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn put(&mut self, bytes: &[u8]) {
        if let Some(room) = self.advance(bytes.len()) {
            room.copy_from_slice(bytes);
        }
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn put_number(&mut self, before: &str, number: u64, after: &str) {
        let len = decimal_len(number);
        if let Some(room) = self.advance(before.len() + len + after.len()) {
            let (digits, rest) = fill(room, before.as_bytes()).split_at_mut(len);
            write_decimal(number, digits);
            fill(rest, after.as_bytes());
        }
    }

    /// Counts `len` bytes as written, and returns their place if they fit.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn advance(&mut self, len: usize) -> Option<&mut [u8]> {
        let start = self.len;
        self.len += len;
        self.out.get_mut(start..self.len)
    }

    /// Writes the line as it is, and starts it over if that turns out not to be enough.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn put_line(&mut self, name: Text<'_>, value: Text<'_>, is_name_plain: bool) -> Result<(), HeaderFault> {
        let (start, raw_name, raw_value) = (self.len, name.as_wire(), value.as_wire());
        if let Some(room) = self.advance(raw_name.len() + raw_value.len() + 2).filter(|_| HAS_SHORT_CUTS)
            && let (name_room, [colon, value_room @ .., line_end]) = room.split_at_mut(raw_name.len())
        {
            (*colon, *line_end) = (b':', b'\n');
            let is_name_done =
                if is_name_plain { fill(name_room, raw_name).is_empty() } else { copy_if_plain(raw_name, name_room) };
            if is_name_done && copy_if_plain(raw_value, value_room) {
                return Ok(());
            }
        }
        self.len = start;

        self.put_escaped_line(name.rebuilt(), value.rebuilt())
    }

    #[cold]
    #[inline(never)]
    fn put_escaped_line(&mut self, name: Text<'_>, value: Text<'_>) -> Result<(), HeaderFault> {
        let start = self.len;
        let written = self.put_escaped(name, b':').and_then(|()| self.put_escaped(value, b'\n'));
        written.inspect_err(|_| self.len = start)
    }

    fn put_escaped(&mut self, text: Text<'_>, end: u8) -> Result<(), HeaderFault> {
        let bytes = text.as_wire();
        if !self.command.has_foreign_headers() && str::from_utf8(bytes).is_err() {
            return Err(HeaderFault::NotUtf8);
        }
        for mut run in text.runs() {
            while let Some(at) = run.iter().position(|&byte| matches!(byte, 0 | b'\\' | b':' | b'\n' | b'\r')) {
                let escaped: &[u8] = match run[at] {
                    0 => return Err(HeaderFault::Nul),
                    b'\\' if self.escapes >= Escapes::Backslash => b"\\\\",
                    b':' if self.escapes >= Escapes::ColonAndLf => b"\\c",
                    b'\n' if self.escapes >= Escapes::ColonAndLf => b"\\n",
                    b'\r' if self.escapes >= Escapes::Cr => b"\\r",
                    b'\n' | b'\r' => return Err(HeaderFault::LineBreak),
                    b':' if end == b':' => return Err(HeaderFault::ColonInName),
                    _ => &run[at..=at],
                };
                self.put(&run[..at]);
                self.put(escaped);
                run = &run[at + 1..];
            }
            self.put(run);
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

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn standard(&mut self, name: &str, value: &str) {
        if let Err(fault) = self.put_line(name.into(), value.into(), true) {
            self.refuse(name.as_bytes(), fault);
        }
    }

    /// Gives a peer's id back byte for byte. Not every peer escapes and unescapes ids alike.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn echo(&mut self, name: &str, wire: &[u8]) {
        if let Some(room) = self.advance(name.len() + wire.len() + 2) {
            fill(fill(fill(fill(room, name.as_bytes()), b":"), wire), b"\n");
        }
    }

    #[inline]
    pub(crate) fn allow_for(&mut self, quirks: Quirks, body: &[u8]) {
        if quirks.unescapes {
            self.escapes = Escapes::Backslash;
        }
        if quirks.misreads_zero_length && body.is_empty() {
            self.counts_body = false;
        }
    }
}

/// How a peer's reading departs from the specification.
#[cfg(feature = "alloc")]
#[derive(Clone, Copy, Default)]
pub(crate) struct Quirks {
    /// It unescapes where no escapes are defined, so a backslash has to be doubled.
    pub(crate) unescapes: bool,
    /// It cannot read `content-length:0`.
    pub(crate) misreads_zero_length: bool,
}

/// Copies `bytes` to the start of `room`, and returns the rest.
#[cfg_attr(not(stomp_small_code), inline(always))]
fn fill<'a>(room: &'a mut [u8], bytes: &[u8]) -> &'a mut [u8] {
    let (start, rest) = room.split_at_mut(bytes.len());
    start.copy_from_slice(bytes);
    rest
}

impl fmt::Debug for Writer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("command", &self.command).field("len", &self.len).finish_non_exhaustive()
    }
}
