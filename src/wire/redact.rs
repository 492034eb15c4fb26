//! Frames as text for people, with secrets left out.

use core::fmt;

use super::{Command, Frame};

/// Any other header of a CONNECT may be a secret: tokens come under many names, `login` among them.
const HARMLESS_IN_CONNECT: [&str; 5] = ["accept-version", "host", "heart-beat", "content-length", "content-type"];

fn may_be_secret(command: Command, name: &str) -> bool {
    match command {
        Command::Connect | Command::Stomp => !HARMLESS_IN_CONNECT.contains(&name),
        _ => name.contains("passcode") || name.eq_ignore_ascii_case("authorization"),
    }
}

impl<B: AsRef<[u8]>> fmt::Debug for Frame<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, layout) = (self.bytes.as_ref(), &self.layout);
        let mut frame = f.debug_struct(self.command().as_str());
        for (name, value) in layout.headers(bytes) {
            let name = str::from_utf8(name.as_wire()).unwrap_or("?");
            if may_be_secret(self.command(), name) {
                frame.field(name, &format_args!("***"));
            } else {
                frame.field(name, &format_args!("\"{}\"", Redacted(value.as_wire())));
            }
        }
        frame.field("body", &format_args!("{} bytes", layout.body(bytes).len())).finish()
    }
}

/// A peer's text on one line, cut where it quotes a passcode: an ERROR may echo the CONNECT.
struct Redacted<'a>(&'a [u8]);

impl fmt::Display for Redacted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, mask) = cut_at_passcode(self.0);
        for chunk in shown.utf8_chunks() {
            for c in chunk.valid().chars() {
                fmt::Write::write_char(f, if c.is_control() { ' ' } else { c })?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        f.write_str(mask)
    }
}

/// The text up to where it gives a value for `passcode`, and what to show in place of the rest.
pub(super) fn cut_at_passcode(text: &[u8]) -> (&[u8], &'static str) {
    let is_label = |word: &[u8]| matches!(word.strip_prefix(b"passcode"), Some([b':' | b'=' | b'\\' | b'"' | b'\'']));
    match text.windows(9).position(is_label) {
        Some(at) => (&text[..at + 9], "***"),
        None => (text, ""),
    }
}

#[cfg(feature = "alloc")]
impl Frame {
    /// What an ERROR has to say, for a log: its `message` header and the first line of its body.
    /// A passcode that it quotes is left out.
    pub fn summary(&self) -> impl fmt::Display {
        Summary(self)
    }
}

#[cfg(feature = "alloc")]
struct Summary<'a>(&'a Frame);

#[cfg(feature = "alloc")]
impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_DETAIL: usize = 200;
        let message = self.0.header("message").unwrap_or_default().to_bytes();
        let line = self.0.body().trim_ascii().split(|&byte| byte == b'\n').next().unwrap_or_default();
        let detail = Redacted(line[..line.len().min(MAX_DETAIL)].trim_ascii());
        match (message.trim_ascii(), detail.0) {
            ([], []) => f.write_str("no reason given"),
            ([], _) => detail.fmt(f),
            // ActiveMQ repeats the message after the name of an exception.
            (message, _) if line.is_empty() || line.ends_with(message) => Redacted(message).fmt(f),
            (message, _) => write!(f, "{} ({detail})", Redacted(message)),
        }
    }
}
