use alloc::vec::Vec;

use crate::wire::{Command, EncodeError, Frame, Version, Writer};

/// Appends a frame to `out`, which a refusal leaves as it was.
///
/// `headers` may run twice, the second time with more room.
///
/// ```
/// use stomp_proto::{Command, Version, encode};
///
/// let mut out = Vec::new();
/// encode(&mut out, Command::Send, Version::V1_2, b"hi", |frame| {
///     frame.header("destination", "/queue/a").without_content_length();
/// })?;
/// assert_eq!(out, b"SEND\ndestination:/queue/a\n\nhi\0");
/// # Ok::<(), stomp_proto::EncodeError>(())
/// ```
pub fn encode(
    out: &mut Vec<u8>,
    command: Command,
    version: Version,
    body: &[u8],
    headers: impl Fn(&mut Writer<'_>),
) -> Result<(), EncodeError> {
    let start = out.len();
    let mut room = 512;
    loop {
        out.resize(start + room, 0);
        let mut writer = Writer::new(&mut out[start..], command, version);
        headers(&mut writer);
        let head_len = writer.end_head(body).and_then(|()| writer.fitted_len());
        out.truncate(start + head_len.unwrap_or(0));
        match head_len {
            Ok(_) => break,
            Err(EncodeError::BufferTooSmall { needed }) => room = needed,
            Err(refusal) => return Err(refusal),
        }
    }
    out.reserve(body.len() + 1);
    out.extend_from_slice(body);
    out.push(0);
    Ok(())
}

impl Frame<&[u8]> {
    /// Appends this frame to `out`, escaped for `version`. It has `content-length` if it had one.
    pub fn encode(&self, version: Version, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        encode(out, self.command(), version, self.body(), |writer| {
            for (name, value) in self.headers() {
                writer.header(name, value);
            }
            if self.header("content-length").is_none() {
                writer.without_content_length();
            }
        })
    }
}

impl Frame {
    /// Appends this frame to `out`, escaped for `version`. It has `content-length` if it had one.
    pub fn encode(&self, version: Version, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.as_borrowed().encode(version, out)
    }
}
