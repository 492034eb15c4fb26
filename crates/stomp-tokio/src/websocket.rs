use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{SinkExt, StreamExt};
use stomp_proto::bytes::Bytes;
use stomp_proto::websocket::{SUBPROTOCOLS, as_text};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::http::{HeaderValue, Uri, header::SEC_WEBSOCKET_PROTOCOL};
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error, Message};

/// A WebSocket as a byte stream, so that the peer may split or join frames in any way.
///
/// Each write becomes one message. Use it with `Config::one_frame_per_buffer`.
pub struct WebSocket<S> {
    socket: WebSocketStream<S>,
    unread: Bytes,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    /// The client's handshake, which offers the STOMP subprotocols.
    pub async fn connect(uri: Uri, stream: S) -> io::Result<Self> {
        let request = SUBPROTOCOLS.into_iter().fold(ClientRequestBuilder::new(uri), |r, p| r.with_sub_protocol(p));
        let (socket, _) = tokio_tungstenite::client_async(request, stream).await.map_err(io::Error::other)?;
        Ok(Self { socket, unread: Bytes::new() })
    }

    /// The server's handshake, which picks the newest subprotocol on offer. It takes any path and origin.
    pub async fn accept(stream: S) -> io::Result<Self> {
        #[allow(clippy::result_large_err, reason = "tungstenite sets the type")]
        let choose = |request: &Request, mut response: Response| {
            let lists = request.headers().get_all(SEC_WEBSOCKET_PROTOCOL);
            let offered = || lists.iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
            if let Some(name) = SUBPROTOCOLS.into_iter().find(|name| offered().any(|offer| offer.trim() == *name)) {
                response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name));
            }
            Ok(response)
        };
        let socket = tokio_tungstenite::accept_hdr_async(stream, choose).await.map_err(io::Error::other)?;
        Ok(Self { socket, unread: Bytes::new() })
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WebSocket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            match ready!(self.socket.poll_next_unpin(cx)).transpose().map_err(report)? {
                Some(message @ (Message::Text(_) | Message::Binary(_))) => self.unread = message.into_data(),
                Some(Message::Close(Some(close))) => log::debug!("the peer closes the WebSocket: {close}"),
                Some(_) => {}
                None => break,
            }
        }
        let count = self.unread.len().min(out.remaining());
        out.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WebSocket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, frame: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.socket.poll_ready_unpin(cx)).map_err(report)?;
        let message = as_text(frame).map_or_else(|| Message::binary(frame.to_vec()), Message::text);
        Poll::Ready(self.socket.start_send_unpin(message).map(|()| frame.len()).map_err(report))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_flush_unpin(cx).map_err(report)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.poll_close_unpin(cx).map_err(io::Error::other)
    }
}

/// The connection learns only that its transport has ended, so the cause is logged here.
fn report(error: Error) -> io::Error {
    log::info!("WebSocket: {error}");
    io::Error::other(error)
}
