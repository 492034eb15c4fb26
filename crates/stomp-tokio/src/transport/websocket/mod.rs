//! WebSocket on tungstenite's handshake and frame codec.
//!
//! Its layer for whole messages does not suit STOMP. That hides a large message's progress, rejects the binary bodies
//! that RabbitMQ puts into text messages, and logs each payload, CONNECT's passcode included.

mod handshake;

pub use handshake::upgrade_response;

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use stomp_proto::bytes::{Buf, BufMut, BytesMut};
use stomp_proto::websocket::as_text;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::{poll_read_buf, poll_write_buf};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

/// Messages are gathered up to this size, so that many small ones share a write.
const WRITE_SIZE: usize = 32 << 10;
const MAX_CONTROL_PAYLOAD: u64 = 125;

/// A WebSocket as a byte stream, so that the peer may split or join frames in any way.
///
/// Payloads are passed on as they arrive, whether text or binary, so only the connection's own limits apply.
/// Each write becomes one message: use it with `Config::one_frame_per_buffer`.
pub struct WebSocket<S> {
    stream: S,
    is_client: bool,
    input: BytesMut,
    /// How much of the current data frame is still to come, and the mask for its next byte.
    payload: (u64, Option<[u8; 4]>),
    /// Set once nothing more will be read. An error is reported once, after the data before it.
    end: Option<io::Result<()>>,
    output: BytesMut,
    /// The answer to the latest ping. Earlier ones need none.
    pong: Option<BytesMut>,
    has_queued_close: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    fn new(stream: S, is_client: bool, input: BytesMut) -> Self {
        let output = BytesMut::new();
        Self { stream, is_client, input, payload: (0, None), end: None, output, pong: None, has_queued_close: false }
    }

    /// Moves the payloads that have arrived to `out`.
    fn decode(&mut self, out: &mut ReadBuf<'_>) -> io::Result<()> {
        while self.end.is_none() && !self.input.is_empty() && out.remaining() > 0 {
            let (left, mask) = &mut self.payload;
            if *left == 0 {
                if self.start_frame()? {
                    continue;
                }
                break;
            }
            let count = (*left).min(self.input.len().min(out.remaining()) as u64) as usize;
            apply_mask(&mut self.input[..count], mask);
            out.put_slice(&self.input[..count]);
            self.input.advance(count);
            *left -= count as u64;
        }
        Ok(())
    }

    /// Takes the header of a data frame or a whole control frame, if that has arrived.
    fn start_frame(&mut self) -> io::Result<bool> {
        let mut cursor = io::Cursor::new(&self.input[..]);
        let Some((mut header, len)) = FrameHeader::parse(&mut cursor).map_err(invalid)? else { return Ok(false) };
        let header_len = cursor.position() as usize;
        if header.rsv1 || header.rsv2 || header.rsv3 || header.mask.is_some() == self.is_client {
            return Err(invalid("a frame has a reserved bit or the wrong masking"));
        }
        let OpCode::Control(control) = header.opcode else {
            self.input.advance(header_len);
            self.payload = (len, header.mask);
            return Ok(true);
        };
        if len > MAX_CONTROL_PAYLOAD || !header.is_final {
            return Err(invalid("a control frame is too long or in fragments"));
        }
        if self.input.len() < header_len + len as usize {
            return Ok(false);
        }
        let mut payload = self.input.split_to(header_len + len as usize).split_off(header_len);
        apply_mask(&mut payload, &mut header.mask);
        match control {
            Control::Ping => self.pong = Some(payload),
            Control::Close => self.end = Some(close_result(&payload)),
            _ => {}
        }
        Ok(true)
    }

    fn queue(&mut self, opcode: OpCode, payload: &[u8]) -> io::Result<()> {
        let mut header = FrameHeader { opcode, mask: self.is_client.then(rand::random), ..FrameHeader::default() };
        if self.output.is_empty() {
            self.output.reserve(WRITE_SIZE + payload.len());
        }
        header.format(payload.len() as u64, &mut (&mut self.output).writer()).map_err(io::Error::other)?;
        let start = self.output.len();
        self.output.extend_from_slice(payload);
        apply_mask(&mut self.output[start..], &mut header.mask);
        Ok(())
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while !self.output.is_empty() {
                if ready!(poll_write_buf(Pin::new(&mut self.stream), cx, &mut self.output))? == 0 {
                    return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
                }
            }
            match self.pong.take() {
                Some(payload) if !self.has_queued_close => self.queue(OpCode::Control(Control::Pong), &payload)?,
                _ => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = out.remaining();
        loop {
            if let Err(error) = self.decode(out) {
                self.end = Some(Err(error));
            }
            if self.pong.is_some() && self.output.is_empty() {
                // A failure shows again in the next write or read.
                _ = self.as_mut().poll_flush(cx);
            }
            let this = &mut *self;
            if out.remaining() < room || room == 0 {
                return Poll::Ready(Ok(()));
            }
            if let Some(end) = &mut this.end {
                return Poll::Ready(std::mem::replace(end, Ok(())));
            }
            this.input.reserve(room.clamp(1 << 10, 64 << 10));
            let count = poll_read_buf(Pin::new(&mut this.stream), cx, &mut this.input)?;
            if count.is_pending() && this.input.is_empty() {
                // An idle connection holds no buffer.
                this.input = BytesMut::new();
            }
            if ready!(count) == 0 {
                this.end = Some(Ok(()));
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WebSocket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        if self.has_queued_close {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        if self.output.len() >= WRITE_SIZE {
            ready!(self.poll_drain(cx))?;
        }
        let kind = if as_text(buffer).is_some() { Data::Text } else { Data::Binary };
        Poll::Ready(self.queue(OpCode::Data(kind), buffer).map(|()| buffer.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        self.output = BytesMut::new();
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.has_queued_close {
            self.has_queued_close = true;
            self.queue(OpCode::Control(Control::Close), &u16::from(CloseCode::Normal).to_be_bytes())?;
        }
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// Buffers are left out, since they may hold a passcode.
impl<S> fmt::Debug for WebSocket<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket").field("is_client", &self.is_client).finish_non_exhaustive()
    }
}

/// Masks or unmasks, and turns the mask to where the next bytes of the same frame need it.
fn apply_mask(bytes: &mut [u8], mask: &mut Option<[u8; 4]>) {
    let Some(mask) = mask else { return };
    let (words, rest) = bytes.as_chunks_mut::<4>();
    let key = u32::from_ne_bytes(*mask);
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ key).to_ne_bytes());
    rest.iter_mut().zip(*mask).for_each(|(byte, key)| *byte ^= key);
    mask.rotate_left(rest.len());
}

/// A close for a reason, such as a message that was too large, is the only word that the peer gives about it.
fn close_result(payload: &[u8]) -> io::Result<()> {
    let Some((code, reason)) = payload.split_first_chunk() else { return Ok(()) };
    match CloseCode::from(u16::from_be_bytes(*code)) {
        CloseCode::Normal | CloseCode::Away => Ok(()),
        code => {
            let text = format!("the peer closed the WebSocket with code {code} {:?}", String::from_utf8_lossy(reason));
            Err(io::Error::new(io::ErrorKind::ConnectionAborted, text))
        }
    }
}

fn invalid(cause: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("WebSocket: {cause}"))
}
