//! WebSocket on tungstenite's handshake and frame codec.
//!
//! Its layer for whole messages does not suit STOMP. That hides a large message's progress, rejects the binary bodies
//! that RabbitMQ puts into text messages, and logs each payload, CONNECT's passcode included.

mod handshake;
mod incoming;

pub use handshake::upgrade_response;

use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use stomp_proto::bytes::{Buf, BufMut, BytesMut};
use stomp_proto::websocket::as_text;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use self::incoming::{End, Incoming};

/// Messages are gathered up to this size, so that many small ones share a write.
const WRITE_SIZE: usize = 60 << 10;
const IDLE_READ_SIZE: usize = 16 << 10;
/// A server cuts a longer message into fragments, or it would hold a copy for each slow client.
const MAX_FRAGMENT: usize = 128 << 10;

/// A WebSocket as a byte stream, so that the peer may split or join frames in any way.
///
/// Payloads are passed on as they arrive, whether text or binary, so only the connection's own limits apply.
/// Each write becomes one message: use it with `Config::one_frame_per_buffer`. A server takes
/// a large one in parts, so write the rest of it next, as `write_all` does.
pub struct WebSocket<S> {
    stream: S,
    incoming: Incoming,
    /// Whether a read has reported the end, which comes after the data before it.
    has_reported_end: bool,
    output: BytesMut,
    /// How much of a message in fragments is yet to be written.
    unwritten: usize,
    has_queued_close: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    fn new(stream: S, is_client: bool, input: BytesMut) -> Self {
        let (incoming, output) = (Incoming::new(is_client, input), BytesMut::new());
        Self { stream, incoming, has_reported_end: false, output, unwritten: 0, has_queued_close: false }
    }

    fn queue_close(&mut self, payload: &[u8]) -> io::Result<()> {
        if mem::replace(&mut self.has_queued_close, true) {
            return Ok(());
        }
        // A ping that came before the Close is still answered.
        if let Some(ping) = self.incoming.ping.take() {
            self.queue(OpCode::Control(Control::Pong), &ping, true)?;
        }
        self.queue(OpCode::Control(Control::Close), payload, true)
    }

    /// Answers a Close or a broken frame, and gives what the read returns.
    fn report_end(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> io::Result<()> {
        if let Some(answer) = self.incoming.end.as_ref().and_then(End::answer) {
            self.queue_close(&answer)?;
            // The peer may not have waited for it. If there is no room, it leaves with the shutdown.
            _ = self.as_mut().poll_flush(cx);
        }
        let is_first = !mem::replace(&mut self.has_reported_end, true);
        self.incoming.end.as_ref().filter(|end| is_first && end.is_error()).map_or(Ok(()), |end| Err(end.to_error()))
    }

    fn queue(&mut self, opcode: OpCode, payload: &[u8], is_final: bool) -> io::Result<()> {
        let mask = self.incoming.is_client().then(rand::random);
        let mut header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
        // A lone message gets a small buffer, which the allocator has at hand.
        let size = header.len(payload.len() as u64) + payload.len();
        if self.output.capacity() - self.output.len() < size {
            self.output.reserve(if self.output.is_empty() { size } else { size + WRITE_SIZE });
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
                match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.output))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => self.output.advance(count),
                }
            }
            match self.incoming.ping.take() {
                Some(payload) if !self.has_queued_close => {
                    self.queue(OpCode::Control(Control::Pong), &payload, true)?
                }
                _ => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = out.remaining();
        loop {
            self.incoming.decode(out);
            if self.incoming.ping.is_some() && self.output.is_empty() {
                // A failure shows again in the next write or read.
                _ = self.as_mut().poll_flush(cx);
            }
            if out.remaining() < room || room == 0 {
                return Poll::Ready(Ok(()));
            }
            if self.incoming.end.is_some() {
                return Poll::Ready(self.report_end(cx));
            }
            let Self { stream, incoming: Incoming { input, end, .. }, .. } = &mut *self;
            let count = if input.capacity() == 0 && room <= IDLE_READ_SIZE {
                read_without_buffer(Pin::new(stream), cx, input)?
            } else {
                input.reserve(room.clamp(1 << 10, 64 << 10));
                poll_read_buf(Pin::new(stream), cx, input)?
            };
            if count.is_pending() && input.len() < 1 << 10 {
                // An idle connection holds no buffer, even for the start of a header.
                *input = BytesMut::from(&input[..]);
            }
            if ready!(count) == 0 {
                *end = Some(End::Eof);
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WebSocket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        if self.has_queued_close {
            return Poll::Ready(Err(self.incoming.end.as_ref().unwrap_or(&End::Eof).to_error()));
        }
        if self.output.len() >= WRITE_SIZE {
            ready!(self.poll_drain(cx))?;
        }
        let (kind, left) = match self.unwritten {
            0 => (if as_text(buffer).is_some() { Data::Text } else { Data::Binary }, buffer.len()),
            left => (Data::Continue, left),
        };
        let len = if self.incoming.is_client() { left } else { left.min(buffer.len()).min(MAX_FRAGMENT) };
        self.unwritten = left - len;
        Poll::Ready(self.queue(OpCode::Data(kind), &buffer[..len], left == len).map(|()| len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        self.output = BytesMut::new();
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let answer = self.incoming.end.as_ref().and_then(End::answer);
        self.queue_close(answer.as_deref().unwrap_or(&u16::from(CloseCode::Normal).to_be_bytes()))?;
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// Buffers are left out, since they may hold a passcode.
impl<S> fmt::Debug for WebSocket<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket").field("is_client", &self.incoming.is_client()).finish_non_exhaustive()
    }
}

/// Most reads of a quiet connection find nothing or little, and are not worth a large allocation.
fn read_without_buffer(
    stream: Pin<&mut impl AsyncRead>,
    cx: &mut Context<'_>,
    input: &mut BytesMut,
) -> Poll<io::Result<usize>> {
    let mut room = [MaybeUninit::uninit(); IDLE_READ_SIZE];
    let mut room = ReadBuf::uninit(&mut room);
    ready!(stream.poll_read(cx, &mut room))?;
    input.extend_from_slice(room.filled());
    Poll::Ready(Ok(room.filled().len()))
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

fn invalid(cause: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("WebSocket: {cause}"))
}
