//! SockJS's framing on a WebSocket, as a byte stream.

use std::borrow::Cow;
use std::io;
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use stomp_proto::bytes::{Buf, Bytes};
use stomp_proto::websocket::as_text;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::task::coop;

use super::decoder::Decoder;

const READ_SIZE: usize = 16 << 10;
/// A longer write becomes several messages, or each slow client would hold an escaped copy of it.
const MAX_MESSAGE: usize = 64 << 10;

pub(super) struct SockJs<S> {
    /// It makes a message of each write.
    socket: S,
    decoder: Decoder,
    /// What was decoded and has not been read.
    input: Bytes,
    /// The rest of the message that is being written.
    output: Bytes,
    /// The start of a character that the last write ended in.
    unfinished: Vec<u8>,
    has_warned: bool,
    has_closed: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> SockJs<S> {
    pub(super) async fn open(mut socket: S) -> io::Result<Self> {
        socket.write_all(b"o").await?;
        socket.flush().await?;
        let (decoder, input, output, unfinished, has_warned, has_closed) = Default::default();
        Ok(Self { socket, decoder, input, output, unfinished, has_warned, has_closed })
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.output.advance(count),
            }
        }
        self.output = Bytes::new();
        Poll::Ready(Ok(()))
    }

    /// SockJS carries only text. A question mark for each other byte keeps `content-length` true, and closing
    /// instead would let one publisher drop every subscriber.
    fn take_text<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        if let Some(text) = as_text(bytes).filter(|_| self.unfinished.is_empty()) {
            return text.into();
        }
        let joined = [&mem::take(&mut self.unfinished)[..], bytes].concat();
        let (mut text, mut chunks) = (String::with_capacity(joined.len()), joined.utf8_chunks().peekable());
        while let Some(chunk) = chunks.next() {
            text.push_str(chunk.valid());
            let Err(error) = str::from_utf8(chunk.invalid()) else { continue };
            if chunks.peek().is_none() && error.error_len().is_none() {
                self.unfinished = chunk.invalid().into();
                break;
            }
            text.extend(chunk.invalid().iter().map(|_| '?'));
            if !mem::replace(&mut self.has_warned, true) {
                tracing::warn!("SockJS cannot carry a body that is not UTF-8, so a client gets it damaged");
            }
        }
        text.into()
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for SockJs<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.input.is_empty() {
            // A client could send empty arrays for ever.
            let budget = ready!(coop::poll_proceed(cx));
            let mut room = [MaybeUninit::uninit(); READ_SIZE];
            let mut room = ReadBuf::uninit(&mut room);
            ready!(Pin::new(&mut self.socket).poll_read(cx, &mut room))?;
            budget.made_progress();
            if room.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
            let mut text = Vec::with_capacity(room.filled().len());
            self.decoder.decode(room.filled(), &mut text)?;
            self.input = text.into();
        }
        let count = self.input.len().min(out.remaining());
        out.put_slice(&self.input[..count]);
        // An idle connection holds no buffer.
        self.input = if count == self.input.len() { Bytes::new() } else { self.input.slice(count..) };
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for SockJs<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_drain(cx))?;
        let taken = &buffer[..buffer.len().min(MAX_MESSAGE)];
        // JSON bodies are full of quotes, and each takes a backslash.
        let mut message = Vec::with_capacity(taken.len() + taken.len() / 4 + 32);
        message.push(b'a');
        serde_json::to_writer(&mut message, &[self.take_text(taken)])?;
        self.output = message.into();
        Poll::Ready(Ok(taken.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The socket refuses these writes if the client has closed first, and its Close still has to be answered.
        if ready!(self.poll_drain(cx)).is_ok() && !mem::replace(&mut self.has_closed, true) {
            self.output = Bytes::from_static(br#"c[3000,"Go away!"]"#);
            _ = ready!(self.poll_drain(cx));
        }
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
