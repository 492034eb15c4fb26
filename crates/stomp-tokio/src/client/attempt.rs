use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};
use stomp_proto::{Client, Connection};

use crate::Error;
use crate::engine::Headers;

/// One attempt to connect, as [`ClientBuilder::before_connect`](crate::ClientBuilder::before_connect) sees it.
///
/// What is set here holds for this attempt alone, and goes before the URL and the `Config`.
#[must_use]
pub struct Attempt {
    address: String,
    pub(crate) url: Option<String>,
    credentials: Option<(String, String)>,
    host: Option<String>,
    headers: Headers,
    http_headers: Headers,
}

impl Attempt {
    pub(crate) fn new(address: String) -> Self {
        Self { address, url: None, credentials: None, host: None, headers: Vec::new(), http_headers: Vec::new() }
    }

    /// The builder's URL whose turn it is, as `scheme://host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Dials this URL in place of the builder's, as for a fresh token in its query. The old URL's login is not used.
    ///
    /// It is one URL, with the same transport: `wss://` cannot become `ws://` or `tls://`. The TLS options hold for it.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// The login and the passcode, which may be a token.
    pub fn credentials(mut self, login: impl Into<String>, passcode: impl Into<String>) -> Self {
        self.credentials = Some((login.into(), passcode.into()));
        self
    }

    /// The virtual host.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.host = Some(host.into());
        self
    }

    /// A header of CONNECT.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// A header of the WebSocket handshake, such as `Authorization` or `Origin`. Other transports have none.
    pub fn http_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.http_headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn apply(&self, connection: &mut Connection<Client>) -> Result<(), Error> {
        if let Some((login, passcode)) = &self.credentials {
            connection.set_credentials(login, passcode)?;
        }
        if let Some(host) = &self.host {
            connection.set_host(Some(host))?;
        }
        Ok(self.headers.iter().try_for_each(|(name, value)| connection.set_header(name, Some(value)))?)
    }

    pub(crate) fn http_headers(&self) -> Result<HeaderMap, Error> {
        http_headers(&self.http_headers)
    }
}

pub(super) fn http_headers(headers: &Headers) -> Result<HeaderMap, Error> {
    let parse = |(name, value): &(String, String)| {
        // What is no name may be a whole header, with its token.
        let name = HeaderName::try_from(name).map_err(|_| Error::invalid("HTTP cannot carry the name of a header"))?;
        let value = HeaderValue::try_from(value)
            .map_err(|_| Error::invalid(format_args!("HTTP cannot carry the value of the header {name}")))?;
        Ok((name, value))
    };
    headers.iter().map(parse).collect()
}

/// All but the address is left out, since it may be secret.
impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt").field("address", &self.address).finish_non_exhaustive()
    }
}
