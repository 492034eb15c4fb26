//! Standard input, whole or by lines.

use std::io::{self, IsTerminal};
use std::mem;

use stomp_proto::bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::failure::{Code, Failure};
use crate::terminal;

const READ_SIZE: usize = 256 << 10;
/// Room for the largest body that `listen` takes, with every byte escaped for JSON.
const MAX_MIB: usize = 1024;

pub fn hint_if_typed(what: &str) {
    if io::stdin().is_terminal() {
        terminal::report(&format!("type {what}, and end with Ctrl-D"));
    }
}

/// All of standard input, untouched.
pub async fn read_body() -> Result<Bytes, Failure> {
    hint_if_typed("the body");
    let mut body = Vec::new();
    tokio::io::stdin().take((MAX_MIB as u64) << 20 | 1).read_to_end(&mut body).await.map_err(unreadable)?;
    if body.len() > MAX_MIB << 20 {
        return Err(Failure::new(Code::Local, format_args!("standard input is over {MAX_MIB} MiB")));
    }
    Ok(body.into())
}

fn unreadable(cause: io::Error) -> Failure {
    Failure::local("cannot read standard input", cause)
}

/// The lines of a text that are not blank, without byte-order marks. LF, CRLF and CR each end one.
pub struct Lines<R> {
    reader: R,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    follows_cr: bool,
    has_ended: bool,
    number: u64,
}

pub struct Line {
    pub number: u64,
    /// It is UTF-8.
    pub text: Bytes,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: BytesMut::new(), searched: 0, follows_cr: false, has_ended: false, number: 0 }
    }

    /// It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Line>, Failure> {
        while let Some(mut text) = self.next_raw().await? {
            self.number += 1;
            // Files that were joined have one at the start of each.
            if text.starts_with("\u{feff}".as_bytes()) {
                text.advance('\u{feff}'.len_utf8());
            }
            // UTF-16 often passes for UTF-8, but for its NULs.
            match str::from_utf8(&text).ok().filter(|text| !text.contains('\0')).map(str::trim_start) {
                Some("") => {}
                Some(_) => return Ok(Some(Line { number: self.number, text })),
                None => return Err(bad_line(self.number, "is not UTF-8 text (iconv converts other encodings)")),
            }
        }
        Ok(None)
    }

    async fn next_raw(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            if !self.buffer.is_empty() && mem::take(&mut self.follows_cr) && self.buffer[0] == b'\n' {
                self.buffer.advance(1);
            }
            if let Some(at) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) {
                let line = self.buffer.split_to(mem::take(&mut self.searched) + at);
                self.follows_cr = self.buffer.get_u8() == b'\r';
                return Ok(Some(line.freeze()));
            }
            if self.has_ended {
                self.searched = 0;
                return Ok(Some(self.buffer.split().freeze()).filter(|line| !line.is_empty()));
            }
            self.searched = self.buffer.len();
            if self.searched > MAX_MIB << 20 {
                return Err(bad_line(self.number + 1, &format!("is over {MAX_MIB} MiB")));
            }
            if self.buffer.capacity() - self.searched < READ_SIZE / 4 {
                self.buffer.reserve(READ_SIZE.max(self.searched));
            }
            self.has_ended = self.reader.read_buf(&mut self.buffer).await.map_err(unreadable)? == 0;
        }
    }
}

pub fn bad_line(number: u64, fault: &str) -> Failure {
    Failure::new(Code::Local, format_args!("line {number} {fault}"))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::Lines;

    #[tokio::test]
    async fn lines_and_their_numbers_do_not_depend_on_where_a_read_ends() {
        let input = "\u{feff}one\r\n\r\n \t\n two \rżółć\n\u{feff}\n\u{feff}last".as_bytes();
        for cut in 0..=input.len() {
            let (mut lines, mut found) = (Lines::new(input[..cut].chain(&input[cut..])), Vec::new());
            while let Ok(Some(line)) = lines.next().await {
                found.push(format!("{}:{}", line.number, str::from_utf8(&line.text).unwrap()));
            }
            assert_eq!(found, ["1:one", "4: two ", "5:żółć", "7:last"], "cut at {cut}");
        }
    }
}
