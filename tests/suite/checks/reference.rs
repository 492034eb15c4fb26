//! A parser that is written to be obviously right: a byte at a time, from the start each time.

use stomp_proto::{Command, DecodeError, Frame, Limits, Version};

#[derive(Debug, PartialEq)]
pub struct Plain {
    pub command: Command,
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    UnknownCommand,
    NotUtf8(usize),
    Malformed(usize),
    UndefinedEscape(usize),
    ContentLength,
    Terminator,
    HeadTooLarge,
    BodyTooLarge,
}

impl From<Frame<&[u8]>> for Plain {
    fn from(frame: Frame<&[u8]>) -> Self {
        let headers = frame.headers().map(|(name, value)| (name.to_bytes().into(), value.to_bytes().into()));
        Self { command: frame.command(), headers: headers.collect(), body: frame.body().into() }
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::UnknownCommand { .. } => Self::UnknownCommand,
            DecodeError::HeadNotUtf8 { offset } => Self::NotUtf8(offset),
            DecodeError::MalformedHeader { offset, .. } => Self::Malformed(offset),
            DecodeError::UndefinedEscape { offset } => Self::UndefinedEscape(offset),
            DecodeError::InvalidContentLength { .. } => Self::ContentLength,
            DecodeError::MissingTerminator { .. } => Self::Terminator,
            DecodeError::HeadTooLarge { .. } => Self::HeadTooLarge,
            DecodeError::BodyTooLarge { .. } => Self::BodyTooLarge,
            other => panic!("a parse gave {other:?}"),
        }
    }
}

/// `is_first` says that `input` is the start of the stream.
pub fn parse(input: &[u8], is_first: bool, version: Version, limits: Limits) -> Result<Option<(Plain, usize)>, Fault> {
    let frame = without_eols(input);
    let Some(line) = frame.iter().position(|&byte| byte == b'\n').map(|end| &frame[..end]) else {
        let is_sockjs = is_first && (frame.starts_with(b"o") || frame.starts_with(b"[\""));
        return if frame.len() < 12 && !is_sockjs || frame == b"UNSUBSCRIBE\r" {
            Ok(None)
        } else {
            Err(Fault::UnknownCommand)
        };
    };
    let name = line.strip_suffix(b"\r").unwrap_or(line);
    let command =
        *Command::ALL.iter().find(|command| command.as_str().as_bytes() == name).ok_or(Fault::UnknownCommand)?;
    let rules = Rules { command, version, is_crlf: version == Version::V1_2 || name != line };

    let Some(Head { headers, length, len: head_len }) =
        rules.head(&frame[..frame.len().min(limits.max_head)], line.len() + 1)?
    else {
        return if frame.len() >= limits.max_head { Err(Fault::HeadTooLarge) } else { Ok(None) };
    };
    let rest = &frame[head_len..];
    let has_body = matches!(command, Command::Send | Command::Message | Command::Error);
    let body_len = match length {
        _ if !has_body && matches!(rest, [] | [0, ..]) => 0,
        Some(digits) if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) => {
            return Err(Fault::ContentLength);
        }
        Some(digits) => str::from_utf8(&digits).unwrap().parse().unwrap_or(usize::MAX),
        None => rest.iter().position(|&byte| byte == 0).unwrap_or(rest.len()),
    };
    if body_len > limits.max_body {
        return Err(Fault::BodyTooLarge);
    }
    let used = input.len() - rest.len() + body_len + 1;
    match rest.get(body_len) {
        None => Ok(None),
        Some(0) => Ok(Some((Plain { command, headers, body: rest[..body_len].into() }, used))),
        Some(_) => Err(Fault::Terminator),
    }
}

fn without_eols(mut input: &[u8]) -> &[u8] {
    while let Some(rest) = input.strip_prefix(b"\n").or(input.strip_prefix(b"\r\n")) {
        input = rest;
    }
    input
}

/// Where the input goes on after an unreadable message.
#[derive(Debug, PartialEq)]
pub enum Rest {
    After(usize),
    /// The input ends inside the message.
    Awaited,
    WrongTerminator,
    Lost,
}

/// What a client makes of the frame that [`parse`] refused with `cause`.
pub fn salvage(input: &[u8], cause: Fault, version: Version, limits: Limits) -> Result<Option<(Plain, Rest)>, Fault> {
    let frame = without_eols(input);
    let line = [&b"MESSAGE\n"[..], b"MESSAGE\r\n"].into_iter().find(|line| frame.starts_with(line)).ok_or(cause)?;
    let rules =
        Rules { command: Command::Message, version, is_crlf: version == Version::V1_2 || line.contains(&b'\r') };
    let longest = 64 * limits.max_head;
    let Some(Head { mut headers, length, len }) = rules.head(&frame[..frame.len().min(longest)], line.len())? else {
        return if frame.len() >= longest { Err(cause) } else { Ok(None) };
    };
    let mut is_length_usable = matches!(cause, Fault::HeadTooLarge | Fault::BodyTooLarge);
    if cause == Fault::HeadTooLarge {
        let mut wanted = vec!["content-length:", "subscription:", "ack:", "message-id:", "destination:"];
        let mut lines = frame.split_inclusive(|&byte| byte == b'\n').skip(1);
        headers.retain(|(name, _)| {
            let line = lines.next().unwrap();
            let is_first = wanted.extract_if(.., |start| line.starts_with(start.as_bytes())).count() == 1;
            is_length_usable &= !(is_first && line.len() > 4096 && name == b"content-length");
            is_first && line.len() <= 4096
        });
    }
    let body = &frame[len..];
    let body_len = match length {
        Some(digits) if !digits.iter().all(u8::is_ascii_digit) => None,
        Some(digits) => str::from_utf8(&digits).unwrap().parse::<u32>().ok().map(|len| len as usize),
        None => Some(body.iter().position(|&byte| byte == 0).unwrap_or(body.len())),
    };
    let rest = match body_len.filter(|_| is_length_usable).map(|len| (len, body.get(len))) {
        None => Rest::Lost,
        Some((_, None)) => Rest::Awaited,
        Some((len, Some(0))) => Rest::After(input.len() - body.len() + len + 1),
        Some(_) => Rest::WrongTerminator,
    };
    Ok(Some((Plain { command: Command::Message, headers, body: Vec::new() }, rest)))
}

struct Rules {
    command: Command,
    version: Version,
    is_crlf: bool,
}

struct Head {
    headers: Vec<(Vec<u8>, Vec<u8>)>,
    /// The value of the first `content-length` that has a colon.
    length: Option<Vec<u8>>,
    len: usize,
}

impl Rules {
    fn head(&self, head: &[u8], mut line_start: usize) -> Result<Option<Head>, Fault> {
        let is_lenient = matches!(self.command, Command::Message | Command::Error);
        let (mut headers, mut length, mut position) = (Vec::new(), None, line_start);
        while let Some(&byte) = head.get(position) {
            match (byte, head.get(position + 1)) {
                (0, _) if !is_lenient => return Err(Fault::Malformed(position)),
                (b':', _) if !is_lenient && position == line_start => return Err(Fault::Malformed(position)),
                (b'\\', next) if self.is_escaped() && !is_lenient => match next {
                    Some(b'c' | b'n' | b'r' | b'\\') => position += 1,
                    Some(_) => return Err(Fault::UndefinedEscape(position)),
                    None => break,
                },
                (b'\n', _) => {
                    let line = &head[line_start..position];
                    let line = line.strip_suffix(b"\r").filter(|_| self.is_crlf).unwrap_or(line);
                    if line.is_empty() {
                        return match str::from_utf8(&head[..position]) {
                            Err(error) if !is_lenient => Err(Fault::NotUtf8(error.valid_up_to())),
                            _ => Ok(Some(Head { headers, length, len: position + 1 })),
                        };
                    }
                    let (name, value) = self.header(line, is_lenient).ok_or(Fault::Malformed(line_start))?;
                    if line.starts_with(b"content-length:") {
                        length.get_or_insert(value.clone());
                    }
                    headers.push((name, value));
                    line_start = position + 1;
                }
                _ => {}
            }
            position += 1;
        }
        Ok(None)
    }

    fn header(&self, line: &[u8], is_lenient: bool) -> Option<(Vec<u8>, Vec<u8>)> {
        let (name, mut value) = match line.iter().position(|&byte| byte == b':') {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None if is_lenient => (line, &[][..]),
            None => return None,
        };
        while self.version == Version::V1_0 && value.starts_with(b" ") {
            value = &value[1..];
        }
        Some((self.unescape(name), self.unescape(value)))
    }

    fn is_escaped(&self) -> bool {
        self.version != Version::V1_0 && !matches!(self.command, Command::Connect | Command::Stomp | Command::Connected)
    }

    fn unescape(&self, mut wire: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        while let Some(&first) = wire.first() {
            let (byte, used) = match wire {
                [b'\\', b'c', ..] if self.is_escaped() => (b':', 2),
                [b'\\', b'n', ..] if self.is_escaped() => (b'\n', 2),
                [b'\\', b'r', ..] if self.is_escaped() => (b'\r', 2),
                [b'\\', b'\\', ..] if self.is_escaped() => (b'\\', 2),
                _ => (first, 1),
            };
            text.push(byte);
            wire = &wire[used..];
        }
        text
    }
}
