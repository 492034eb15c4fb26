//! TCP, TLS and WebSocket, each as a byte stream.

mod endpoint;
mod messages;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "websocket")]
mod websocket;

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub use endpoint::Endpoint;
pub(crate) use endpoint::within_dial_time;
pub use messages::{MessageStream, WebSocketMessage};
#[cfg(feature = "tls")]
pub(crate) use tls::TlsOptions;
#[cfg(feature = "websocket")]
pub use websocket::{WebSocket, upgrade_response};

/// Any transport.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Sets the options that a connection wants on its socket. [`Endpoint::dial`] does this by itself.
///
/// It turns off Nagle's algorithm, since the connection joins small frames on its own. On Linux it also keeps the
/// kernel's unsent data small: megabytes there would count as sent, and on a slow link time-outs would start early.
pub fn configure_socket(socket: &TcpStream) -> io::Result<()> {
    // Some sandboxes lack the option, and the connection works without it.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(64 << 10);
    socket.set_nodelay(true)
}
