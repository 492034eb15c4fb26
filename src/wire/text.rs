#[cfg(feature = "alloc")]
use alloc::{borrow::Cow, string::String, vec::Vec};
use core::fmt::{self, Write};

use super::{EncodeError, lanes};

/// A header's name or value, unescaped on demand.
///
/// It compares and displays as the text that the sender meant. Headers of MESSAGE and ERROR
/// need not be UTF-8; `Display` shows such bytes as U+FFFD.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    wire: &'a [u8],
    backslash: Backslash,
}

/// What a backslash on the wire is. It fills a word, since moving a `bool` with its padding stalls.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(usize)]
enum Backslash {
    #[default]
    Text,
    Escape,
}

impl<'a> Text<'a> {
    #[inline]
    pub(crate) const fn from_wire(wire: &'a [u8], escaped: bool) -> Self {
        Self { wire, backslash: if escaped { Backslash::Escape } else { Backslash::Text } }
    }

    #[inline(always)]
    fn is_escaped(&self) -> bool {
        self.backslash == Backslash::Escape
    }

    /// The bytes as they were received, escapes included.
    #[inline]
    pub const fn as_wire(&self) -> &'a [u8] {
        self.wire
    }

    /// Whether there is no text.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.wire.is_empty()
    }

    /// The unescaped bytes. Allocates only if there is an escape.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn to_bytes(&self) -> Cow<'a, [u8]> {
        match self.as_plain() {
            Some(plain) => Cow::Borrowed(plain),
            None => Cow::Owned(self.unescaped()),
        }
    }

    /// The unescaped text, if it is UTF-8. Text without an escape is borrowed.
    #[cfg(feature = "alloc")]
    #[inline(always)]
    pub fn to_str(&self) -> Result<Cow<'a, str>, core::str::Utf8Error> {
        match self.as_plain() {
            Some(plain) => str::from_utf8(plain).map(Cow::Borrowed),
            None => String::from_utf8(self.rebuilt().unescaped()).map(Cow::Owned).map_err(|error| error.utf8_error()),
        }
    }

    /// Unescapes into `out` and returns the part that was filled.
    /// The length of [`as_wire`](Self::as_wire) is always enough.
    pub fn unescape_into<'b>(&self, out: &'b mut [u8]) -> Result<&'b [u8], EncodeError> {
        let mut needed = 0;
        for run in self.runs() {
            if let Some(room) = out.get_mut(needed..needed + run.len()) {
                room.copy_from_slice(run);
            }
            needed += run.len();
        }
        out.get(..needed).ok_or(EncodeError::BufferTooSmall { needed })
    }

    /// The same text. Around a call to a slow path, it lets the fast path keep its own in registers.
    #[inline(always)]
    pub(crate) fn rebuilt(self) -> Self {
        Self::from_wire(self.wire, self.is_escaped())
    }

    /// Whether the unescaped text is `plain`.
    #[inline]
    pub(crate) fn is(&self, plain: &[u8]) -> bool {
        if self.wire.len() == plain.len() {
            self.as_plain() == Some(plain)
        } else {
            // Only escapes can make the wire longer than the text.
            self.is_escaped() && self.wire.len() > plain.len() && self.unescapes_to(plain)
        }
    }

    /// The text, if it has no escape to undo.
    #[inline(always)]
    pub(crate) fn as_plain(&self) -> Option<&'a [u8]> {
        (!self.is_escaped() || !lanes::contains(self.wire, b'\\') || find_escape(self.wire).is_none())
            .then_some(self.wire)
    }

    /// The unescaped text, in parts.
    pub(crate) fn runs(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let (mut rest, mut unescaped) = (*self, None);
        core::iter::from_fn(move || {
            if unescaped.is_some() || rest.is_empty() {
                return unescaped.take();
            }
            let wire = rest.wire;
            let Some((at, byte)) = rest.is_escaped().then(|| find_escape(wire)).flatten() else {
                return Some(core::mem::take(&mut rest.wire));
            };
            (rest.wire, unescaped) = (&wire[at + 2..], Some(byte));
            Some(&wire[..at])
        })
    }

    fn unescapes_to(&self, plain: &[u8]) -> bool {
        self.runs().try_fold(plain, <[u8]>::strip_prefix).is_some_and(<[u8]>::is_empty)
    }

    #[cfg(feature = "alloc")]
    fn unescaped(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.wire.len());
        self.runs().for_each(|run| bytes.extend_from_slice(run));
        bytes
    }

    fn chars(&self) -> impl Iterator<Item = char> + use<'a> {
        self.runs().flat_map(<[u8]>::utf8_chunks).flat_map(|chunk| {
            let invalid = (!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER);
            chunk.valid().chars().chain(invalid)
        })
    }
}

/// The first escape and its meaning. An undefined one, which only MESSAGE and ERROR can hold, is text.
fn find_escape(wire: &[u8]) -> Option<(usize, &'static [u8])> {
    let mut at = 0;
    loop {
        at += lanes::find(&wire[at..], b'\\')?;
        if let Some(byte) = unescape(*wire.get(at + 1)?) {
            return Some((at, byte));
        }
        at += 1;
    }
}

/// What a backslash and `letter` stand for. 1.1 has no `\r`, but RabbitMQ sends it there too.
#[inline]
pub(super) fn unescape(letter: u8) -> Option<&'static [u8]> {
    match letter {
        b'c' => Some(b":"),
        b'n' => Some(b"\n"),
        b'r' => Some(b"\r"),
        b'\\' => Some(b"\\"),
        _ => None,
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Text<'a> {
    #[inline]
    fn from(text: &'a T) -> Self {
        Self::from_wire(text.as_ref().as_bytes(), false)
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        match other.as_plain() {
            Some(plain) => self.is(plain),
            None => self.runs().flatten().eq(other.runs().flatten()),
        }
    }
}

impl Eq for Text<'_> {}

impl PartialEq<str> for Text<'_> {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        self.is(other.as_bytes())
    }
}

impl PartialEq<&str> for Text<'_> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_plain().map(str::from_utf8) {
            Some(Ok(text)) => f.write_str(text),
            _ => self.chars().try_for_each(|c| f.write_char(c)),
        }
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.chars().flat_map(char::escape_debug).try_for_each(|c| f.write_char(c))?;
        f.write_char('"')
    }
}
