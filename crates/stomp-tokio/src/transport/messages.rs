use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use futures_sink::Sink;
use stomp_proto::bytes::Bytes;
use stomp_proto::websocket::as_text;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::BoxError;

/// The message type of a WebSocket library, for [`MessageStream`].
///
/// It is implemented for tungstenite's with the feature `websocket`, and for axum's with the feature `axum`.
pub trait WebSocketMessage {
    /// A text message.
    fn text(text: &str) -> Self;

    /// A binary message.
    fn binary(bytes: &[u8]) -> Self;

    /// The payload of a text or binary message, and nothing for any other.
    fn into_payload(self) -> Bytes;
}

#[cfg(any(feature = "axum", feature = "websocket"))]
macro_rules! like_tungstenite {
    ($message:ty) => {
        impl WebSocketMessage for $message {
            fn text(text: &str) -> Self {
                Self::Text(text.into())
            }

            fn binary(bytes: &[u8]) -> Self {
                Self::Binary(Bytes::copy_from_slice(bytes))
            }

            fn into_payload(self) -> Bytes {
                if matches!(self, Self::Text(_) | Self::Binary(_)) { self.into_data() } else { Bytes::new() }
            }
        }
    };
}

#[cfg(feature = "axum")]
like_tungstenite!(axum::extract::ws::Message);
#[cfg(feature = "websocket")]
like_tungstenite!(tungstenite::Message);

/// Makes another library's WebSocket, such as axum's, a stream for a [`Driver`](crate::Driver).
///
/// Each write becomes one message, so use it with `Config::one_frame_per_buffer`. The library holds each incoming
/// message until it is whole, so set its limit for messages too.
#[derive(Debug)]
pub struct MessageStream<W> {
    socket: W,
    unread: Bytes,
}

impl<W> MessageStream<W> {
    /// Takes a WebSocket whose handshake is over.
    pub fn new(socket: W) -> Self {
        Self { socket, unread: Bytes::new() }
    }
}

impl<W, M, E> AsyncRead for MessageStream<W>
where
    W: Stream<Item = Result<M, E>> + Unpin,
    M: WebSocketMessage,
    E: Into<BoxError>,
{
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            let Some(message) = ready!(Pin::new(&mut self.socket).poll_next(cx)) else { break };
            self.unread = message.map_err(io::Error::other)?.into_payload();
        }
        let count = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl<W, M, E> AsyncWrite for MessageStream<W>
where
    W: Stream<Item = Result<M, E>> + Sink<M, Error: Into<BoxError>> + Unpin,
    M: WebSocketMessage,
{
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        ready!(Pin::new(&mut self.socket).poll_ready(cx)).map_err(io::Error::other)?;
        let message = as_text(buffer).map_or_else(|| M::binary(buffer), M::text);
        Poll::Ready(Pin::new(&mut self.socket).start_send(message).map(|()| buffer.len()).map_err(io::Error::other))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx).map_err(io::Error::other)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx).map_err(io::Error::other)
    }
}
