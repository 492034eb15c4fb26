use std::time::Duration;
use std::{fmt, io};

use http::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use stomp_proto::{Client, Connection, client};
use tokio::time::timeout;

use super::failure::dial_error;
use super::tcp::TcpDialer;
use super::{SocketHook, Transport, configure_socket};
use crate::Error;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a server is, and over what to reach it. It displays as `scheme://host:port`, with no login, path or query.
#[derive(Clone)]
pub struct Endpoint {
    uri: Uri,
    port: u16,
    pub(crate) login: Option<(String, String)>,
    pub(crate) is_websocket: bool,
    pub(super) is_tls: bool,
    tcp: TcpDialer,
    #[cfg(feature = "tls-no-provider")]
    pub(super) tls: super::tls::Tls,
}

impl Endpoint {
    /// Reads a URL, which may hold a percent-encoded login. TLS trusts the system's roots, or those in `SSL_CERT_FILE`.
    ///
    /// | Scheme | Transport | Default port |
    /// |---|---|--:|
    /// | `tcp`, `stomp`, `stomp+nio` | TCP | 61613 |
    /// | `tls`, `ssl`, `stomp+ssl`, `stomp+nio+ssl`, `stomp+tls`, `stomps` | TLS | 61614 |
    /// | `ws` | WebSocket | 80 |
    /// | `wss` | WebSocket over TLS | 443 |
    pub fn new(url: &str) -> Result<Self, Error> {
        // No error quotes the URL, since any part of a malformed one may be the passcode.
        const HINT: &str = "percent-encode any of @ / ? # % and spaces in its login, and any @ after its host";
        let malformed = || Error::invalid(format_args!("the URL is malformed: check its host and port, and {HINT}"));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (is_tls, is_websocket, default_port) = match &*scheme {
            "tcp" | "stomp" | "stomp+nio" => (false, false, 61613),
            "tls" | "ssl" | "stomp+ssl" | "stomp+nio+ssl" | "stomp+tls" | "stomps" => (true, false, 61614),
            "ws" => (false, true, 80),
            "wss" => (true, true, 443),
            "nio" | "nio+ssl" | "amqp" | "amqps" | "amqp+ssl" | "mqtt" | "mqtts" | "mqtt+ssl" => {
                let remedy = "use the URL of the broker's STOMP port, as in stomp://HOST or stomp+ssl://HOST";
                return Err(Error::invalid(format_args!("{scheme}:// is another protocol: {remedy}")));
            }
            _ => return Err(Error::invalid("the URL must start with tcp://, tls://, ws:// or wss://")),
        };
        if is_tls && !cfg!(feature = "tls-no-provider") {
            return Err(Error::invalid(format_args!("{scheme}:// needs the feature `tls` of stomp-tokio")));
        }
        if is_websocket && !cfg!(feature = "websocket") {
            return Err(Error::invalid(format_args!("{scheme}:// needs the feature `websocket` of stomp-tokio")));
        }

        if may_have_cut_login(rest, is_websocket) {
            return Err(malformed());
        }
        // `Uri` allows these in a host, where they are the rest of a list or of a query.
        let host = rest.split(['/', '?', '#']).next().and_then(|authority| authority.rsplit('@').next());
        if host.is_some_and(|host| host.contains([',', ';', '(', ')', '&', '='])) {
            return Err(Error::invalid(
                "the URL's host is malformed: in a list, put commas between whole URLs, as in tcp://one,tcp://two",
            ));
        }
        let uri: Uri = url.parse().map_err(|_| malformed())?;
        let authority = uri.authority().ok_or_else(malformed)?;
        let (login, address) = match authority.as_str().rsplit_once('@') {
            Some((login, address)) => (Some(login.split_once(':').unwrap_or((login, ""))), address),
            None => (None, authority.as_str()),
        };
        let port = if address == authority.host() { Some(default_port) } else { authority.port_u16() };
        let port = port.filter(|_| !authority.host().is_empty()).ok_or_else(malformed)?;
        let decode = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed());
        let login = login.map(|(login, passcode)| Ok::<_, Error>((decode(login)?, decode(passcode)?))).transpose()?;
        Ok(Self {
            uri,
            port,
            login,
            is_websocket,
            is_tls,
            tcp: TcpDialer::default(),
            #[cfg(feature = "tls-no-provider")]
            tls: Default::default(),
        })
    }

    /// Like [`new`](Self::new), but refuses a path or a query that the transport has no use for.
    pub(super) fn for_client(url: &str) -> Result<Self, Error> {
        let endpoint = Self::new(url)?;
        if !endpoint.is_websocket && (endpoint.uri.path().len() > 1 || endpoint.uri.query().is_some()) {
            return Err(Error::invalid(
                "only a WebSocket URL has a path or a query, so this one would be ignored: set the virtual host \
                 with `Config::host`, and put failover options after the brackets of failover:(URL,URL)",
            ));
        }
        Ok(endpoint)
    }

    /// Another URL with the same settings. Those were checked against the transport, so that cannot change.
    pub(crate) fn with_url(&self, url: &str) -> Result<Self, Error> {
        let Self { uri, port, login, is_websocket, is_tls, .. } = Self::for_client(url)?;
        if (is_websocket, is_tls) != (self.is_websocket, self.is_tls) {
            return Err(Error::invalid(format_args!("the new URL must have the same transport as {self}")));
        }
        Ok(Self { uri, port, login, ..self.clone() })
    }

    pub(crate) fn set_socket_hook(&mut self, hook: SocketHook) {
        self.tcp.hook = Some(hook);
    }

    /// A client connection whose output suits this transport. A login in the URL replaces that of `config`.
    pub fn connection(&self, mut config: client::Config) -> Result<Connection<Client>, Error> {
        if let Some((login, passcode)) = &self.login {
            config = config.credentials(login, passcode);
        }
        Ok(Connection::client(config.one_frame_per_buffer(self.is_websocket))?)
    }

    /// Opens the transport, within 10 s.
    pub async fn dial(&self) -> Result<Box<dyn Transport>, Error> {
        self.dial_with(&HeaderMap::new()).await
    }

    /// `headers` go into the WebSocket handshake, if there is one.
    pub(crate) async fn dial_with(&self, headers: &HeaderMap) -> Result<Box<dyn Transport>, Error> {
        within_dial_time(self, self.open(headers)).await
    }

    #[cfg_attr(not(feature = "websocket"), allow(unused_variables))]
    async fn open(&self, headers: &HeaderMap) -> io::Result<Box<dyn Transport>> {
        let host = self.host().trim_matches(['[', ']']);
        let socket = self.tcp.connect(host, self.port).await?;
        configure_socket(&socket)?;
        let stream: Box<dyn Transport> = match self.is_tls {
            #[cfg(feature = "tls-no-provider")]
            true => Box::new(self.tls.connect(host, socket).await?),
            _ => Box::new(socket),
        };
        #[cfg(feature = "websocket")]
        if self.is_websocket {
            return Ok(Box::new(super::WebSocket::connect_with(&self.uri, headers, stream).await?));
        }
        Ok(stream)
    }

    fn host(&self) -> &str {
        self.uri.host().unwrap_or_default()
    }
}

/// Whether one of / ? # may stand in the login, part of which would then be taken for the host. An @ after those is
/// harmless only in a WebSocket's query, with no colon before it that could start a passcode.
fn may_have_cut_login(after_scheme: &str, is_websocket: bool) -> bool {
    let Some((before, _)) = after_scheme.rsplit_once('@').filter(|(before, _)| before.contains(['/', '?', '#'])) else {
        return false;
    };
    let address = before.split_once('?').map(|(address, _)| address).filter(|_| is_websocket);
    before.contains([':', '#']) || address.is_none_or(|address| address.contains('@'))
}

pub(crate) async fn within_dial_time<S>(
    address: impl fmt::Display,
    dial: impl Future<Output = io::Result<S>>,
) -> Result<S, Error> {
    let stream = timeout(DIAL_TIMEOUT, dial).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()));
    stream.map_err(|cause| dial_error(address, cause))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}", self.uri.scheme_str().unwrap_or_default(), self.host(), self.port)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint({self})")
    }
}
