use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stomp_proto::server::Config;
use stomp_proto::{Direction, Frame};

use super::handlers::Handler;
use super::hooks::{AuthorizeHook, Login, LoginHook, Observer, Request};
use super::relay::{self, Relay};
use super::{BoxError, Broker, Call, Session, Shared};
use crate::{Action, Router, Rules};

/// Long enough for slow work, and yet a handler that hangs cannot keep its session for ever.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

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
    pub(super) rules: Rules,
    /// In the order of the rules' routes.
    pub(super) routes: Vec<Handler<Call>>,
    pub(super) on_connect: Option<Handler<Session>>,
    pub(super) on_disconnect: Option<Handler<Session>>,
    pub(super) handler_timeout: Duration,
    pub(super) relay: Option<Arc<Relay>>,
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
            rules: Rules::default(),
            routes: Vec::new(),
            on_connect: None,
            on_disconnect: None,
            handler_timeout: HANDLER_TIMEOUT,
            relay: None,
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
    /// The hook runs on the connection's task, so it should not block. A pattern would get past a hook that goes by
    /// names, so with a hook patterns are refused, apart from those of [`allow_patterns`](Self::allow_patterns).
    pub fn authorize(mut self, hook: impl Fn(&Request<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.authorize = Some(Box::new(hook));
        self.rules = self.rules.restrict_patterns();
        self
    }

    /// Runs `handler` for each SEND to a destination like `/app/say/{room}`. `{name}` stands for one segment, and
    /// `{*name}` for all the rest.
    ///
    /// The session's later frames wait for the handler, and so does the receipt. A failure or a panic is logged, and
    /// closes the connection only if the frame has asked for a receipt. Once there is a route, clients may send only
    /// to routes and to what [`allow_send`](Self::allow_send) names.
    ///
    /// # Panics
    ///
    /// If the template is malformed, or conflicts with an earlier one.
    #[track_caller]
    pub fn route<F>(self, template: &str, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.add_route(Action::Send, template, boxed(handler))
    }

    /// Like [`route`](Self::route), for a SUBSCRIBE, which the handler answers with [`Call::reply`].
    ///
    /// If the destination is also a topic, the client is subscribed to that before the handler runs, whatever
    /// comes of it. Use [`authorize`](Self::authorize) to keep a client out.
    #[track_caller]
    pub fn on_subscribe<F>(self, template: &str, handler: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.add_route(Action::Subscribe, template, boxed(handler))
    }

    /// Runs `handler` for each client that was let in, before any of its frames. A failure is only logged.
    pub fn on_connect<F>(self, handler: impl Fn(Session) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { on_connect: Some(boxed(handler)), ..self }
    }

    /// Runs `handler` exactly once for each client that was let in, however its connection has ended, and after its
    /// other handlers. [`Broker::shutdown`] waits for it.
    pub fn on_disconnect<F>(self, handler: impl Fn(Session) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { on_disconnect: Some(boxed(handler)), ..self }
    }

    /// How long a handler may take. It is then dropped, and has failed. Five minutes by default.
    pub fn handler_timeout(self, limit: Duration) -> Self {
        Self { handler_timeout: limit, ..self }
    }

    /// Makes the names under `prefix`, such as `/sub`, topics. With `/queue`, queues are topics, as in Spring.
    ///
    /// # Panics
    ///
    /// As [`Rules::topic_prefix`] does.
    #[track_caller]
    pub fn topic_prefix(self, prefix: &str) -> Self {
        Self { rules: self.rules.topic_prefix(prefix), ..self }
    }

    /// Lets clients send to the destinations under `prefix`, although there are routes.
    ///
    /// # Panics
    ///
    /// If it does not start with a slash, or has a wildcard.
    #[track_caller]
    pub fn allow_send(self, prefix: &str) -> Self {
        Self { rules: self.rules.allow_send(prefix), ..self }
    }

    /// Allows patterns under `prefix`, such as `/topic/prices` or `/user`, and only under the prefixes that are named.
    ///
    /// [`authorize`](Self::authorize) is asked about the pattern, and not about each name that it matches. So name no
    /// prefix under which the hook refuses a name.
    ///
    /// # Panics
    ///
    /// If it does not start with a slash, or has a wildcard.
    #[track_caller]
    pub fn allow_patterns(self, prefix: &str) -> Self {
        Self { rules: self.rules.allow_patterns(prefix), ..self }
    }

    /// Makes this one of several instances, which share `topic` on the broker that `client` is connected to.
    ///
    /// Topics' messages and [`Broker::send_to_user`] then reach the clients of all, and queues are refused. Whoever
    /// can send to `topic` can reach every client. The broker has to be built inside a tokio runtime.
    pub fn relay(self, client: stomp_tokio::Client, topic: impl Into<String>) -> Self {
        Self { relay: Some(Arc::new(Relay::new(client, topic.into()))), rules: self.rules.relayed(), ..self }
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

    /// Makes a broker that lets anyone in, whatever their login. They have no name, and their private
    /// destinations are their connection's.
    pub fn anonymous(self) -> Broker {
        self.build()
    }

    pub(super) fn router(&self) -> Router {
        let router = Router::new(self.queue_limit)
            .max_connections(self.max_connections)
            .silence_limit(self.silence_limit)
            .with_rules(self.rules.clone());
        if self.login.is_some() { router } else { router.without_logins() }
    }

    pub(super) fn has_handlers(&self) -> bool {
        !self.routes.is_empty() || self.on_connect.is_some() || self.on_disconnect.is_some() || self.relay.is_some()
    }

    #[track_caller]
    fn add_route(mut self, action: Action, template: &str, handler: Handler<Call>) -> Self {
        self.routes.push(handler);
        Self { rules: self.rules.route(action, template), ..self }
    }

    fn build(self) -> Broker {
        let shared = Arc::new(Shared::new(self));
        if let Some(relay) = &shared.settings.relay {
            relay::spawn(relay.clone(), &shared);
        }
        Broker { shared }
    }
}

fn boxed<T, F>(handler: impl Fn(T) -> F + Send + Sync + 'static) -> Handler<T>
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    Box::new(move |argument| Box::pin(handler(argument)))
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("queue_limit", &self.queue_limit).finish_non_exhaustive()
    }
}
