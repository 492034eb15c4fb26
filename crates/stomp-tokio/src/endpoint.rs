use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::{Client, Connection, client};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::ring};
use tokio_tungstenite::tungstenite::http::Uri;

use crate::WebSocket;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Any transport.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Where a server is, and over what to reach it.
#[derive(Clone)]
pub struct Endpoint {
    uri: Uri,
    host: String,
    port: u16,
    tls: Option<TlsConnector>,
    is_websocket: bool,
}

impl Endpoint {
    /// Reads a `tcp`, `tls`, `ws` or `wss` URL. TLS trusts the system's roots, or those in `SSL_CERT_FILE`.
    pub fn new(url: &str) -> Result<Self> {
        let uri: Uri = url.parse().context("the URL is malformed")?;
        let (is_tls, is_websocket, default_port) = match uri.scheme_str() {
            Some("tcp") => (false, false, 61613),
            Some("tls") => (true, false, 61614),
            Some("ws") => (false, true, 80),
            Some("wss") => (true, true, 443),
            _ => bail!("the URL must start with tcp://, tls://, ws:// or wss://"),
        };
        let authority = uri.authority().context("the URL has no host")?;
        ensure!(!authority.as_str().contains('@'), "the URL must not hold a login");
        let has_port = authority.as_str() != authority.host();
        let port = if has_port { authority.port_u16().context("the URL's port is invalid")? } else { default_port };
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        Ok(Self { host, port, tls: is_tls.then(tls_connector).transpose()?, is_websocket, uri })
    }

    /// A client connection whose output suits this transport.
    pub fn connection(&self, config: client::Config) -> Result<Connection<Client>> {
        Ok(Connection::client(config.one_frame_per_buffer(self.is_websocket))?)
    }

    /// Opens the transport, within 10 s.
    pub async fn dial(&self) -> Result<Box<dyn Stream>> {
        let stream = timeout(DIAL_TIMEOUT, self.open()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        stream.with_context(|| format!("cannot reach {}:{}", self.host, self.port))
    }

    async fn open(&self) -> Result<Box<dyn Stream>> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        // The connection joins small frames itself, so Nagle's algorithm would only add delay.
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(tls.connect(self.host.clone().try_into()?, socket).await?),
            None => Box::new(socket),
        };
        Ok(if self.is_websocket { Box::new(WebSocket::connect(self.uri.clone(), stream).await?) } else { stream })
    }
}

fn tls_connector() -> Result<TlsConnector> {
    let (mut roots, found) = (RootCertStore::empty(), rustls_native_certs::load_native_certs());
    roots.add_parsable_certificates(found.certs);
    ensure!(!roots.is_empty(), "found no root certificates: {:?}", found.errors);
    #[allow(deprecated, reason = "ring builds quickly anywhere; for post-quantum key exchange, use aws-lc-rs")]
    let config = ClientConfig::builder_with_provider(ring::default_provider().into());
    Ok(Arc::new(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
        .into())
}
