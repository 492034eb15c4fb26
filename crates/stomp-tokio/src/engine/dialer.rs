//! Where each attempt goes, and with which login.

use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use http::HeaderMap;
use stomp_proto::client::Config;
use stomp_proto::{Client, Connection, Direction, Frame};
use tokio::time::timeout;
use tracing::Level;

use super::{Shared, State};
use crate::transport::{Reconnects, within_dial_time};
use crate::{Attempt, BoxError, Endpoint, Error, ErrorKind, Transport};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Hook = dyn FnMut(Attempt) -> BoxFuture<Result<Attempt, BoxError>> + Send;
type Connector = dyn FnMut() -> BoxFuture<io::Result<Box<dyn Transport>>> + Send;
type Observer = dyn Fn(Direction, Frame<&[u8]>) + Send + Sync;

pub(crate) enum Target {
    Url(Endpoint),
    Connector(Mutex<Box<Connector>>),
}

/// A client shares it with its siblings.
#[derive(Default)]
pub(crate) struct Dialer {
    pub(crate) targets: Vec<Target>,
    pub(crate) config: Config,
    pub(crate) reconnects: Reconnects,
    pub(crate) client_id: Option<String>,
    pub(crate) http_headers: HeaderMap,
    pub(crate) hook: Option<Mutex<Box<Hook>>>,
    pub(crate) observer: Option<Arc<Observer>>,
}

impl Dialer {
    pub(crate) fn new_connection(&self) -> Result<Connection<Client>, Error> {
        let mut connection = Connection::client(self.config.clone())?;
        self.set_client_id(&mut connection)?;
        Ok(connection)
    }

    /// Whether a failover URL's limit is reached, after so many failures since the last session or since the start.
    pub(super) fn is_out_of_attempts(&self, failures: usize, has_had_session: bool) -> bool {
        let least = if has_had_session { 0 } else { 1 };
        self.reconnects.max_rounds.is_some_and(|rounds| failures / self.targets.len() >= rounds.max(least))
    }

    /// Runs the hook, puts its login into the CONNECT that is queued, and opens the transport.
    ///
    /// It returns the address too, which the hook may have changed.
    pub(super) async fn dial(&self, index: usize, shared: &Shared) -> Result<(Box<dyn Transport>, String), Error> {
        let mut attempt = Attempt::new(self.targets[index].to_string());
        if let Some(hook) = &self.hook {
            let answer = lock(hook)(attempt);
            let answer = timeout(HOOK_TIMEOUT, answer).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            attempt = answer.map_err(|cause| Error::with_cause(ErrorKind::Connect, "before_connect failed", cause))?;
        }
        let replacement = attempt.url.as_ref().map(|url| self.targets[index].with_url(url)).transpose();
        let replacement = replacement
            .map_err(|cause| Error::with_cause(ErrorKind::Invalid, "before_connect cannot set this URL", cause))?;
        let endpoint = replacement.as_ref().or(self.targets[index].endpoint());
        self.prepare(&mut shared.lock(), endpoint, &attempt)?;
        match &self.targets[index] {
            Target::Url(endpoint) => {
                let (endpoint, mut headers) = (replacement.as_ref().unwrap_or(endpoint), self.http_headers.clone());
                headers.extend(attempt.http_headers()?);
                Ok((endpoint.dial_with(&headers).await?, endpoint.to_string()))
            }
            Target::Connector(connect) => {
                let stream = lock(connect)();
                Ok((within_dial_time(attempt.address(), stream).await?, attempt.address().into()))
            }
        }
    }

    fn set_client_id(&self, connection: &mut Connection<Client>) -> Result<(), Error> {
        Ok(self.client_id.iter().try_for_each(|id| connection.set_header("client-id", Some(id)))?)
    }

    fn prepare(&self, state: &mut State, endpoint: Option<&Endpoint>, attempt: &Attempt) -> Result<(), Error> {
        let connection = &mut state.connection;
        // One broker's login must not go to the next.
        connection.reset_login(&self.config)?;
        self.set_client_id(connection)?;
        if let Some(endpoint) = endpoint {
            connection
                .set_one_frame_per_buffer(self.config.chosen().one_frame_per_buffer.unwrap_or(endpoint.is_websocket));
            if let Some((login, passcode)) = &endpoint.login {
                connection.set_credentials(login, passcode)?;
            }
        }
        // Watching frames has a price, which only those pay who look at them.
        if self.observer.is_some() || tracing::enabled!(target: "stomp_tokio::frames", Level::TRACE) {
            let observer = self.observer.clone();
            connection.observe_frames(move |direction, frame| {
                tracing::trace!(target: "stomp_tokio::frames", ?direction, ?frame);
                observer.iter().for_each(|observe| observe(direction, frame));
            });
        }
        attempt.apply(connection)?;
        // ActiveMQ allows only one connection with each id.
        if state.settings.is_sibling {
            connection.set_header("client-id", None)?;
        }
        Ok(())
    }
}

/// A closure that has panicked has stopped only the client that called it.
fn lock<T>(closure: &Mutex<T>) -> MutexGuard<'_, T> {
    closure.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Target {
    fn with_url(&self, url: &str) -> Result<Endpoint, Error> {
        self.endpoint().ok_or_else(|| Error::invalid("a connector dials by itself"))?.with_url(url)
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        if let Self::Url(endpoint) = self { Some(endpoint) } else { None }
    }

    #[cfg(feature = "tls-no-provider")]
    pub(crate) fn endpoint_mut(&mut self) -> Option<&mut Endpoint> {
        if let Self::Url(endpoint) = self { Some(endpoint) } else { None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(endpoint) => endpoint.fmt(f),
            Self::Connector(_) => f.write_str("the connector's server"),
        }
    }
}
