use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stomp_proto::server::Config;
use stomp_proto::{Direction, Frame};

use super::hooks::{AuthorizeHook, Login, LoginHook, Observer, Request};
use super::{Broker, Shared};
use crate::Router;

/// A broker's settings. There is no default for who may enter, so they end with [`login`](Self::login)
/// or [`anonymous`](Self::anonymous).
#[must_use]
pub struct Builder {
    pub(super) queue_limit: usize,
    pub(super) max_connections: usize,
    pub(super) silence_limit: Duration,
    pub(super) config: Config,
    pub(super) login: Option<LoginHook>,
    pub(super) authorize: Option<AuthorizeHook>,
    pub(super) observer: Option<Observer>,
    #[cfg(feature = "axum")]
    pub(super) origins: Vec<String>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            queue_limit: Router::DEFAULT_QUEUE_LIMIT,
            max_connections: Router::DEFAULT_MAX_CONNECTIONS,
            silence_limit: Router::DEFAULT_SILENCE_LIMIT,
            config: Router::connection_config(),
            login: None,
            authorize: None,
            observer: None,
            #[cfg(feature = "axum")]
            origins: Vec::new(),
        }
    }

    /// The bytes that a queue holds, and that a client may fall behind on its topics. Messages and
    /// buffers together may take eight times this. 64 MiB by default.
    pub fn queue_limit(mut self, bytes: usize) -> Self {
        self.queue_limit = bytes;
        self
    }

    /// The open connections above which a new one gets an ERROR. The host's own clients do not count.
    /// 20,000 by default.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = count;
        self
    }

    /// How long a client with unacked or uncommitted messages may send nothing, not even a heart-beat.
    /// It then gets an ERROR, and its messages go to others. 15 minutes by default, and `Duration::MAX` is for ever.
    pub fn silence_limit(mut self, limit: Duration) -> Self {
        self.silence_limit = limit;
        self
    }

    /// Changes the settings of each connection, such as its heart-beats and its largest frame.
    pub fn config(mut self, change: impl FnOnce(Config) -> Config) -> Self {
        self.config = change(self.config);
        self
    }

    /// Checks each SEND and SUBSCRIBE, except those of the host's own clients. If the hook returns
    /// `false`, the client gets an ERROR and its connection closes. By default all are allowed.
    ///
    /// The hook runs on the connection's task, so it should not block.
    pub fn authorize(mut self, hook: impl Fn(&Request<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.authorize = Some(Box::new(hook));
        self
    }

    /// Shows each frame to `observe`, with a number for its connection. A frame's `Debug` hides secrets.
    ///
    /// It runs while the broker is locked, so it must not block, panic or use the broker.
    pub fn observe_frames(mut self, observe: impl Fn(u64, Direction, Frame<&[u8]>) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observe));
        self
    }

    /// Lets pages from another origin, such as `https://app.example.com`, connect to
    /// [`Broker::websocket`]. Pages from the route's own host always may.
    #[cfg(feature = "axum")]
    pub fn allow_origin(mut self, origin: impl AsRef<str>) -> Self {
        self.origins.push(origin.as_ref().trim_end_matches('/').into());
        self
    }

    /// Makes a broker that lets in whom the hook names. `None` refuses the client.
    ///
    /// The name is the one that [`Request::user`] gives and that private destinations go by. The
    /// hook has until the handshake's time-out, which is 10 s by default.
    pub fn login<F>(mut self, hook: impl Fn(Login) -> F + Send + Sync + 'static) -> Broker
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.login = Some(Box::new(move |login| Box::pin(hook(login))));
        self.build()
    }

    /// Makes a broker that lets anyone in, whatever their login. They have no name and no private destinations.
    pub fn anonymous(self) -> Broker {
        self.build()
    }

    pub(super) fn router(&self) -> Router {
        let router =
            Router::new(self.queue_limit).max_connections(self.max_connections).silence_limit(self.silence_limit);
        if self.login.is_some() { router } else { router.without_logins() }
    }

    fn build(self) -> Broker {
        Broker { shared: Arc::new(Shared::new(self)) }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("queue_limit", &self.queue_limit).finish_non_exhaustive()
    }
}
