//! Where each attempt goes, and with which login.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use stomp_proto::client::Config;
use stomp_proto::{Client, Connection, Direction, Frame};
use tokio::time::timeout;
use tracing::Level;

use super::Shared;
use crate::transport::within_dial_time;
use crate::{Attempt, BoxError, Endpoint, Error, ErrorKind, Transport};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Hook = dyn FnMut(Attempt) -> BoxFuture<Result<Attempt, BoxError>> + Send;
type Connector = dyn FnMut() -> BoxFuture<io::Result<Box<dyn Transport>>> + Send;
type Observer = dyn Fn(Direction, Frame<&[u8]>) + Send + Sync;

pub(crate) enum Target {
    Url(Endpoint),
    Connector(Box<Connector>),
}

#[derive(Default)]
pub(crate) struct Dialer {
    pub(crate) targets: Vec<Target>,
    pub(crate) config: Config,
    pub(crate) hook: Option<Box<Hook>>,
    pub(crate) observer: Option<Arc<Observer>>,
}

impl Dialer {
    pub(crate) fn new_connection(&self) -> Result<Connection<Client>, Error> {
        Ok(Connection::client(self.config.clone())?)
    }

    /// Runs the hook, puts its login into the CONNECT that is queued, and opens the transport.
    pub(super) async fn dial(&mut self, index: usize, shared: &Shared) -> Result<Box<dyn Transport>, Error> {
        let mut attempt = Attempt::new(self.targets[index].to_string());
        if let Some(hook) = &mut self.hook {
            let answer = timeout(HOOK_TIMEOUT, hook(attempt)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            attempt = answer.map_err(|cause| Error::with_cause(ErrorKind::Connect, "before_connect failed", cause))?;
        }
        self.prepare(&mut shared.lock().connection, index, &attempt)?;
        match &mut self.targets[index] {
            Target::Url(endpoint) => endpoint.dial_with(&attempt.http_headers()?).await,
            Target::Connector(connect) => within_dial_time(attempt.address(), connect()).await,
        }
    }

    fn prepare(&self, connection: &mut Connection<Client>, index: usize, attempt: &Attempt) -> Result<(), Error> {
        // One broker's login must not go to the next.
        connection.reset_login(&self.config)?;
        if let Target::Url(endpoint) = &self.targets[index] {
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
        attempt.apply(connection)
    }
}

#[cfg(feature = "tls-no-provider")]
impl Target {
    pub(crate) fn endpoint(&mut self) -> Option<&mut Endpoint> {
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
