//! Checks the frames that arrive against RFC 6455, and passes their payloads on.

use std::{fmt, io};

use stomp_proto::bytes::{Buf, BytesMut};
use tokio::io::ReadBuf;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::{apply_mask, invalid};

const MAX_CONTROL_PAYLOAD: u64 = 125;

pub(super) struct Incoming {
    pub(super) input: BytesMut,
    /// Set once nothing more will be read.
    pub(super) end: Option<End>,
    /// The payload of the latest ping. Earlier ones need no answer.
    pub(super) ping: Option<BytesMut>,
    is_client: bool,
    /// How much of the current data frame is still to come, and the mask for its next byte.
    payload: (u64, Option<[u8; 4]>),
    /// Whether the current message has further fragments.
    is_fragmented: bool,
    /// Set inside a text message that has to be UTF-8.
    text: Option<Utf8Check>,
}

/// Why the input has ended.
pub(super) enum End {
    Eof,
    /// The peer's Close, with its code and reason if it gave any.
    Closed(Option<(CloseCode, String)>),
    /// The peer broke the protocol, and is told so with this code.
    Broken(CloseCode, String),
}

impl End {
    fn protocol(cause: impl fmt::Display) -> Self {
        Self::Broken(CloseCode::Protocol, cause.to_string())
    }

    fn not_utf8(what: &str) -> Self {
        Self::Broken(CloseCode::Invalid, format!("{what} is not UTF-8"))
    }

    fn of_close(payload: &[u8]) -> Self {
        let Some((code, reason)) = payload.split_first_chunk() else {
            return if payload.is_empty() { Self::Closed(None) } else { Self::protocol("a Close has half a code") };
        };
        match (u16::from_be_bytes(*code), str::from_utf8(reason)) {
            (code @ (1000..=1003 | 1007..=1014 | 3000..=4999), Ok(reason)) => {
                Self::Closed(Some((code.into(), reason.into())))
            }
            (code, Ok(_)) => Self::protocol(format_args!("a Close has the code {code}, which may not be sent")),
            (_, Err(_)) => Self::not_utf8("the reason in a Close"),
        }
    }

    /// The payload of the Close that answers this, if one does.
    pub(super) fn answer(&self) -> Option<Vec<u8>> {
        match self {
            Self::Eof => None,
            Self::Closed(None) => Some(Vec::new()),
            Self::Closed(Some((code, _))) => Some(u16::from(*code).to_be_bytes().into()),
            Self::Broken(code, cause) => Some([&u16::from(*code).to_be_bytes(), cause.as_bytes()].concat()),
        }
    }

    /// A close for a reason, such as a message that was too large, is the only word that the peer gives about it.
    pub(super) fn is_error(&self) -> bool {
        !matches!(self, Self::Eof | Self::Closed(None | Some((CloseCode::Normal | CloseCode::Away, _))))
    }

    pub(super) fn to_error(&self) -> io::Error {
        match self {
            Self::Eof | Self::Closed(None) => io::ErrorKind::BrokenPipe.into(),
            Self::Closed(Some((code, reason))) => {
                let text = format!("the peer closed the WebSocket with code {code} {reason:?}");
                io::Error::new(io::ErrorKind::ConnectionAborted, text)
            }
            Self::Broken(_, cause) => invalid(cause),
        }
    }
}

impl Incoming {
    pub(super) fn new(is_client: bool, input: BytesMut) -> Self {
        Self { input, end: None, ping: None, is_client, payload: (0, None), is_fragmented: false, text: None }
    }

    pub(super) fn is_client(&self) -> bool {
        self.is_client
    }

    /// Moves the payloads that have arrived to `out`.
    pub(super) fn decode(&mut self, out: &mut ReadBuf<'_>) {
        while self.end.is_none() && !self.input.is_empty() && out.remaining() > 0 {
            match if self.payload.0 == 0 { self.start_frame() } else { self.take_payload(out).map(|()| true) } {
                Ok(true) => {}
                Ok(false) => break,
                Err(end) => self.end = Some(end),
            }
        }
    }

    fn take_payload(&mut self, out: &mut ReadBuf<'_>) -> Result<(), End> {
        let (left, mask) = &mut self.payload;
        let count = (*left).min(self.input.len().min(out.remaining()) as u64) as usize;
        apply_mask(&mut self.input[..count], mask);
        *left -= count as u64;
        self.check_text(count)?;
        out.put_slice(&self.input[..count]);
        self.input.advance(count);
        Ok(())
    }

    /// Checks the next `count` bytes, and the message as a whole if they are its last.
    fn check_text(&mut self, count: usize) -> Result<(), End> {
        let is_last = self.payload.0 == 0 && !self.is_fragmented;
        let is_valid = self.text.as_mut().is_none_or(|text| text.accepts(&self.input[..count], is_last));
        if is_valid { Ok(()) } else { Err(End::not_utf8("a text message")) }
    }

    /// Takes the header of a data frame or a whole control frame, if that has arrived.
    fn start_frame(&mut self) -> Result<bool, End> {
        let mut cursor = io::Cursor::new(&self.input[..]);
        let Some((mut header, len)) = FrameHeader::parse(&mut cursor).map_err(End::protocol)? else { return Ok(false) };
        let header_len = cursor.position() as usize;
        if header.rsv1 || header.rsv2 || header.rsv3 || len >> 63 != 0 || header.mask.is_some() == self.is_client {
            return Err(End::protocol("a frame has a reserved bit or the wrong masking"));
        }
        let control = match header.opcode {
            OpCode::Control(control) => control,
            OpCode::Data(kind) => {
                match (kind, self.is_fragmented) {
                    (Data::Continue, true) => {}
                    (Data::Continue, false) => return Err(End::protocol("a continuation belongs to no message")),
                    (_, true) => return Err(End::protocol("a message begins inside another")),
                    // RabbitMQ puts binary bodies into text messages, so only a server can insist.
                    (_, false) => self.text = (kind == Data::Text && !self.is_client).then(Utf8Check::default),
                }
                self.input.advance(header_len);
                (self.payload, self.is_fragmented) = ((len, header.mask), !header.is_final);
                return if len == 0 { self.check_text(0).map(|()| true) } else { Ok(true) };
            }
        };
        if len > MAX_CONTROL_PAYLOAD || !header.is_final {
            return Err(End::protocol("a control frame is too long or in fragments"));
        }
        if self.input.len() < header_len + len as usize {
            return Ok(false);
        }
        let mut payload = self.input.split_to(header_len + len as usize).split_off(header_len);
        apply_mask(&mut payload, &mut header.mask);
        match control {
            Control::Ping => self.ping = Some(payload),
            Control::Close => return Err(End::of_close(&payload)),
            _ => {}
        }
        Ok(true)
    }
}

/// Checks text that comes in parts, which may end inside a character.
#[derive(Default)]
struct Utf8Check {
    unfinished: [u8; 4],
    len: usize,
}

impl Utf8Check {
    fn accepts(&mut self, mut part: &[u8], is_last: bool) -> bool {
        while self.len != 0
            && let Some((&byte, rest)) = part.split_first()
        {
            (self.unfinished[self.len], part) = (byte, rest);
            self.len += 1;
            match str::from_utf8(&self.unfinished[..self.len]) {
                Ok(_) => self.len = 0,
                Err(error) if error.error_len().is_some() => return false,
                Err(_) => {}
            }
        }
        if let Err(error) = simdutf8::compat::from_utf8(part) {
            if error.error_len().is_some() {
                return false;
            }
            let rest = &part[error.valid_up_to()..];
            self.unfinished[..rest.len()].copy_from_slice(rest);
            self.len = rest.len();
        }
        !is_last || self.len == 0
    }
}
