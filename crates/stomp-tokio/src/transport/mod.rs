//! TCP, TLS and WebSocket, each as a byte stream.

mod endpoint;
mod failover;
mod failure;
mod socket;
mod tcp;
#[cfg(feature = "tls-no-provider")]
mod tls;
mod url_list;
#[cfg(feature = "websocket")]
mod websocket;

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub use endpoint::Endpoint;
pub(crate) use endpoint::within_dial_time;
pub(crate) use failover::Reconnects;
pub(crate) use failure::tls_advice;
pub(crate) use socket::SocketHook;
#[cfg(feature = "tls-no-provider")]
pub(crate) use tls::TlsOptions;
pub(crate) use url_list::UrlList;
#[cfg(feature = "websocket")]
pub use websocket::{WebSocket, upgrade_response};

/// Any byte stream that a connection can run on.
pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Transport for S {}

/// Sets the options that a connection wants on its socket. [`Endpoint::dial`] does this by itself.
///
/// It turns off Nagle's algorithm, since the connection joins small frames on its own. On Linux it also keeps the
/// kernel's unsent data small: megabytes there would count as sent, and on a slow link time-outs would start early.
/// There it turns on TCP keep-alive too, so that an idle peer without heart-beats is in the end found to be gone.
pub fn configure_socket(socket: &TcpStream) -> io::Result<()> {
    // Some sandboxes lack the option, and the connection works without it.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    {
        let socket = socket2::SockRef::from(socket);
        let _ = socket.set_tcp_notsent_lowat(64 << 10);
        let _ = socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(std::time::Duration::from_secs(300)));
    }
    socket.set_nodelay(true)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[tokio::test]
    async fn a_configured_socket_finds_a_peer_that_is_gone() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = super::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        super::configure_socket(&socket).unwrap();
        let socket = socket2::SockRef::from(&socket);
        assert!(socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap().as_secs(), 300);
    }
}
