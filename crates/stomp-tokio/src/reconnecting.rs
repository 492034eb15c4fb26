use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use stomp_proto::client::{Config, Event};
use stomp_proto::{Cause, Client, Connection};
use tokio::{io, time::sleep};

use crate::{Driver, Endpoint, Stream};

/// A client that dials, and dials again whenever its connection ends.
pub struct Reconnecting {
    driver: Driver<Client, Box<dyn Stream>>,
    endpoint: Endpoint,
    /// Kept here, so that a cancelled `next` restarts neither the delay nor the dial.
    dialling: Option<BoxFuture<'static, Result<Box<dyn Stream>>>>,
    has_connected: bool,
}

impl Reconnecting {
    pub fn new(endpoint: Endpoint, config: Config) -> Result<Self> {
        let driver = Driver::new(endpoint.connection(config)?, no_stream());
        let mut client = Self { driver, endpoint, dialling: None, has_connected: false };
        client.dial_after(Duration::ZERO);
        Ok(client)
    }

    /// Takes the commands.
    pub fn connection(&mut self) -> &mut Connection<Client> {
        &mut self.driver.connection
    }

    /// The next event of any attempt, or `None` after `disconnect` or the last attempt. Safe to cancel.
    ///
    /// It fails if the login is refused before it has ever worked, since waiting will not mend that.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        loop {
            let event = match (self.driver.connection.poll_event(), &mut self.dialling) {
                (Some(event), _) => Some(event),
                (None, Some(dial)) if !self.driver.connection.is_finished() => {
                    match dial.await {
                        Ok(stream) => self.driver.attach(stream),
                        Err(error) => {
                            log::warn!("{error:#}");
                            self.driver.connection.receive_eof();
                        }
                    }
                    self.dialling = None;
                    continue;
                }
                (None, _) => self.driver.next().await,
            };
            match event {
                Some(event) => return self.note(event).map(Some),
                None => match self.driver.connection.reconnect() {
                    Some(delay) => self.dial_after(delay),
                    None => return Ok(None),
                },
            }
        }
    }

    fn note(&mut self, event: Event) -> Result<Event> {
        match &event {
            Event::Connected(session) => {
                self.has_connected = true;
                log::info!("connected with STOMP {}", session.version());
            }
            Event::Error(error) => log::warn!("the broker reports: {}", error.summary()),
            Event::Closed(reason) => match reason.cause() {
                Cause::Refused(_) if !self.has_connected => return Err(reason.clone().into()),
                Cause::Disconnected | Cause::Local => log::info!("{reason}"),
                _ => log::warn!("{reason}"),
            },
            _ => {}
        }
        Ok(event)
    }

    fn dial_after(&mut self, delay: Duration) {
        // The broker redelivers only once the old socket is closed.
        self.driver.attach(no_stream());
        let endpoint = self.endpoint.clone();
        self.dialling = Some(Box::pin(async move {
            sleep(delay).await;
            Ok(endpoint.dial().await?)
        }));
    }
}

fn no_stream() -> Box<dyn Stream> {
    Box::new(io::empty())
}
