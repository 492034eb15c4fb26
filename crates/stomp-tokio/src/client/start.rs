//! Starting a client's task, for the application or as a further connection of a client that runs.

use std::sync::Arc;
use std::time::Duration;

use stomp_proto::client::Broker;
use tokio::runtime;
use tokio::time::timeout;

use super::{Client, Handle};
use crate::engine::{self, Dialer, Plan, Settings, Shared, not_sent};
use crate::{Error, Status};

impl Client {
    pub(super) fn start(
        dialer: Arc<Dialer>,
        plan: Plan,
        settings: Settings,
        runtime: runtime::Handle,
    ) -> Result<Self, Error> {
        let shared = Arc::new(Shared::new(dialer.new_connection()?, settings));
        let handle = Handle { shared: shared.clone(), dialer: Arc::downgrade(&dialer), runtime };
        handle.runtime.spawn(engine::run(shared, dialer, plan));
        Ok(Self(Arc::new(handle)))
    }

    pub(super) async fn first_session(self) -> Result<Self, Error> {
        _ = self.status().wait_for(|status| !matches!(status, Status::Connecting)).await;
        let failure = {
            let state = self.lock();
            state.ending().filter(|_| state.sessions == 0)
        };
        failure.unwrap_or(Ok(())).map(|()| self)
    }

    /// Another connection to the broker that this client is with. It never reconnects, and waits for a slow broker.
    pub(super) async fn sibling(&self) -> Result<Self, Error> {
        let (target, settings) = {
            let state = self.lock();
            (state.target, Settings { timeout: Duration::MAX, is_sibling: true, ..state.settings })
        };
        let dialer = self.0.dialer.upgrade().ok_or_else(|| not_sent("the client has stopped"))?;
        let plan = Plan { targets: target..target + 1, must_connect: true };
        Self::start(dialer, plan, settings, self.0.runtime.clone())?.first_session().await
    }

    /// The kind of broker, as soon as there is a session.
    pub(super) async fn session_broker(&self) -> Result<Broker, Error> {
        let (mut status, patience) = (self.status(), self.lock().settings.timeout);
        let wait = async {
            loop {
                self.lock().check_running()?;
                match self.broker() {
                    Some(broker) => return Ok(broker),
                    None => _ = status.changed().await,
                }
            }
        };
        timeout(patience, wait)
            .await
            .unwrap_or_else(|_| Err(not_sent("the time ran out while there was no connection")))
    }
}
