use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use stomp_proto::client::Config;
use stomp_proto::{Direction, Frame};
use tokio::net::TcpSocket;
use tokio::runtime;

use super::Client;
use super::attempt::http_headers;
use crate::engine::{Dialer, Headers, Plan, Settings, Target};
#[cfg(feature = "tls-no-provider")]
use crate::transport::TlsOptions;
use crate::transport::{SocketHook, UrlList};
use crate::{Attempt, BoxError, Error, Transport};

/// The settings of a [`Client`]. Start with [`Client::builder`] or [`Client::with_connector`].
#[must_use]
pub struct ClientBuilder {
    dialer: Dialer,
    /// A mistake in a URL, which connecting reports.
    mistake: Option<Error>,
    credentials: Option<(String, String)>,
    http_headers: Headers,
    settings: Settings,
    runtime: Option<runtime::Handle>,
    #[cfg(feature = "tls-no-provider")]
    tls: TlsOptions,
}

impl Client {
    /// A client for brokers that stand in for each other.
    ///
    /// When a connection ends it tries the next URL at once, and it backs off only after a whole round.
    ///
    /// Each item is a URL as [`Endpoint::new`](crate::Endpoint::new) reads it, a list of those with commas, or
    /// ActiveMQ's `failover:(URL,URL)?OPTIONS`, whose order is random unless it has `randomize=false`.
    pub fn builder(urls: impl IntoIterator<Item = impl AsRef<str>>) -> ClientBuilder {
        match UrlList::parse(urls) {
            Ok(UrlList { endpoints, reconnects }) => {
                let mut builder = ClientBuilder::new(endpoints.into_iter().map(Target::Url).collect(), None);
                builder.dialer.reconnects = reconnects;
                builder
            }
            Err(mistake) => ClientBuilder::new(Vec::new(), Some(mistake)),
        }
    }

    /// A client on any transport, such as a Unix socket or a proxy. `connect` is called for each attempt.
    pub fn with_connector<F, S>(mut connect: impl FnMut() -> F + Send + 'static) -> ClientBuilder
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: Transport + 'static,
    {
        let target = Target::Connector(Mutex::new(Box::new(move || {
            let stream = connect();
            Box::pin(async { Ok(Box::new(stream.await?) as Box<dyn Transport>) })
        })));
        ClientBuilder::new(vec![target], None)
    }
}

impl ClientBuilder {
    fn new(targets: Vec<Target>, mistake: Option<Error>) -> Self {
        let (timeout, shutdown_timeout) = (Duration::from_secs(60), Duration::from_secs(10));
        let has_websocket = targets.iter().any(|target| matches!(target, Target::Url(url) if url.is_websocket));
        Self {
            dialer: Dialer { targets, ..Dialer::default() },
            mistake,
            credentials: None,
            http_headers: Headers::new(),
            settings: Settings { timeout, shutdown_timeout, max_unconfirmed: None, has_websocket, is_sibling: false },
            runtime: None,
            #[cfg(feature = "tls-no-provider")]
            tls: TlsOptions::default(),
        }
    }

    /// The login and passcode for each URL that has none of its own.
    pub fn credentials(mut self, login: impl Into<String>, passcode: impl Into<String>) -> Self {
        self.credentials = Some((login.into(), passcode.into()));
        self
    }

    /// The name by which the broker knows this client. A durable subscription needs it.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.dialer.client_id = Some(id.into());
        self
    }

    /// A header of every WebSocket handshake, such as `Authorization` or `Origin`.
    ///
    /// Connecting fails if no URL is a WebSocket's. For a header of CONNECT, use [`Config::header`].
    pub fn http_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.http_headers.push((name.into(), value.into()));
        self
    }

    /// The core's settings: the virtual host, heart-beats, limits and the delays between reconnects.
    ///
    /// Four settings have other defaults here, and keep any value that you set. `receipt_timeout` is off, since each
    /// call has a [`timeout`](Self::timeout). `close_timeout` is half of [`shutdown_timeout`](Self::shutdown_timeout),
    /// `attempts_per_round` is the number of URLs, and `one_frame_per_buffer` is on for a WebSocket, which needs it.
    pub fn config(mut self, config: Config) -> Self {
        self.dialer.config = config;
        self
    }

    /// Runs before each attempt, to fetch a fresh token. An error, or 30 s without an answer, fails that attempt.
    ///
    /// ```
    /// # async fn fetch_token() -> std::io::Result<String> { Ok(String::new()) }
    /// let builder = stomp_tokio::Client::builder(["tls://broker.example.com"])
    ///     .before_connect(|attempt| async move { Ok(attempt.credentials("orders", fetch_token().await?)) });
    /// ```
    pub fn before_connect<F>(mut self, mut hook: impl FnMut(Attempt) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Attempt, BoxError>> + Send + 'static,
    {
        self.dialer.hook = Some(Mutex::new(Box::new(move |attempt| Box::pin(hook(attempt)))));
        self
    }

    /// Shows each socket to `hook` before it connects, as to bind it or to set an option. An error fails that address.
    ///
    /// What the hook returns is dropped when the socket closes. A client with a connector opens no socket itself.
    pub fn on_socket<G: Send + 'static>(
        mut self,
        hook: impl Fn(&TcpSocket) -> io::Result<G> + Send + Sync + 'static,
    ) -> Self {
        let hook: SocketHook = Arc::new(move |socket| Ok(Box::new(hook(socket)?)));
        for target in &mut self.dialer.targets {
            if let Target::Url(endpoint) = target {
                endpoint.set_socket_hook(hook.clone());
            }
        }
        self
    }

    /// How long a call may take, an outage included. 60 s by default.
    ///
    /// On a slow link the wait goes on as long as output moves toward the call's frame.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// How long [`Client::shutdown`] may take. 10 s by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = timeout;
        self
    }

    /// How many sends may wait for their confirmation at once; later ones wait their turn.
    /// 1,024 by default, and 128 if a URL is a WebSocket's.
    pub fn max_unconfirmed(mut self, count: usize) -> Self {
        self.settings.max_unconfirmed = Some(count.max(1));
        self
    }

    /// Runs the client's task on another runtime, for an application that blocks the threads of its own.
    pub fn spawn_on(mut self, runtime: runtime::Handle) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Shows each frame to `observe`, which must neither block nor use the client. A frame's `Debug` hides secrets.
    pub fn observe_frames(mut self, observe: impl Fn(Direction, Frame<&[u8]>) + Send + Sync + 'static) -> Self {
        self.dialer.observer = Some(Arc::new(observe));
        self
    }

    /// Tries each URL once, in order, and fails with the causes if none can be used.
    pub async fn connect(self) -> Result<Client, Error> {
        self.start(true)?.first_session().await
    }

    /// Returns at once and connects in the background, for a service that must start while its broker is down.
    ///
    /// Calls wait for the first session as they do in any outage. It fails only for a mistake in the settings.
    pub fn connect_lazily(self) -> Result<Client, Error> {
        self.start(false)
    }

    fn start(self, must_connect: bool) -> Result<Client, Error> {
        let mut dialer = self.dialer;
        if dialer.targets.is_empty() {
            return Err(self.mistake.unwrap_or_else(|| Error::invalid("the list of URLs is empty")));
        }
        if let Some((login, passcode)) = self.credentials {
            dialer.config = dialer.config.credentials(login, passcode);
        }
        if let Some((first, max)) = dialer.reconnects.delays {
            dialer.config = dialer.config.reconnect_delay(first, max);
        }
        if !self.http_headers.is_empty() && !self.settings.has_websocket {
            return Err(Error::invalid("the HTTP headers would be ignored: only ws:// and wss:// have a handshake"));
        }
        dialer.http_headers = http_headers(&self.http_headers)?;
        dialer.config = with_defaults(dialer.config, &self.settings, dialer.targets.len())?;
        #[cfg(feature = "tls-no-provider")]
        self.tls.apply(dialer.targets.iter_mut().map(Target::endpoint_mut))?;
        let runtime = self.runtime.map_or_else(runtime::Handle::try_current, Ok).map_err(Error::invalid)?;
        let targets = 0..dialer.targets.len();
        Client::start(Arc::new(dialer), Plan { targets, must_connect }, self.settings, runtime)
    }
}

fn with_defaults(mut config: Config, settings: &Settings, targets: usize) -> Result<Config, Error> {
    let chosen = config.chosen();
    if settings.has_websocket && chosen.one_frame_per_buffer == Some(false) {
        return Err(Error::invalid("a WebSocket needs `one_frame_per_buffer`, which the `Config` turns off"));
    }
    if !chosen.close_timeout {
        // Closing has two steps: the wait for receipts that no call wants any more, and that for DISCONNECT's.
        config = config.close_timeout(settings.shutdown_timeout / 2);
    }
    if !chosen.receipt_timeout {
        config = config.receipt_timeout(Duration::MAX);
    }
    if !chosen.attempts_per_round {
        config = config.attempts_per_round(targets.try_into().unwrap_or(u32::MAX));
    }
    Ok(config)
}

/// With any of these, connecting fails unless every URL is one with TLS.
#[cfg(feature = "tls-no-provider")]
impl ClientBuilder {
    /// Trusts these certificates, in PEM, in place of the system's roots. This is for a private CA.
    ///
    /// A server may also show one of them as its own, as a self-signed one does. Its name and dates are still checked.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// Identifies the client by a chain of certificates and its key, both in PEM.
    pub fn client_certificate(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.tls.identity = Some((chain.into(), key.into()));
        self
    }

    /// The passphrase of the key in [`client_certificate`](Self::client_certificate), which is encrypted PKCS #8.
    pub fn client_key_passphrase(mut self, passphrase: impl Into<Vec<u8>>) -> Self {
        self.tls.passphrase = Some(passphrase.into());
        self
    }

    /// The name that every server is asked for and must have in its certificate, in place of the URL's host.
    ///
    /// This is for a broker that is dialled by its IP address or through a tunnel.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.server_name = Some(name.into());
        self
    }

    /// Uses a whole rustls configuration, in place of `root_certificates` and `client_certificate`.
    pub fn tls(mut self, config: impl Into<Arc<crate::rustls::ClientConfig>>) -> Self {
        self.tls.config = Some(config.into());
        self
    }
}

/// The login is left out.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses = Vec::from_iter(self.dialer.targets.iter().map(Target::to_string));
        f.debug_struct("ClientBuilder")
            .field("addresses", &addresses)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
