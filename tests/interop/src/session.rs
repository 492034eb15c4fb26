//! A client for step-by-step tests, to which any ERROR or close is a failure.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::client::{Config, Connected, Event, Message, Outcome};
use stomp_proto::{AckMode, Body, Cause, Client, CloseReason, Connection, Options};
use stomp_tokio::{Driver, Endpoint, Stream};
use tokio::time::{Instant, timeout, timeout_at};

use crate::peer::{Peer, guest};

/// Longer than any of the library's default time-outs.
const PATIENCE: Duration = Duration::from_secs(45);
/// How long to listen for a message that must not come.
const QUIET: Duration = Duration::from_millis(300);

pub type AnyDriver = Driver<Client, Box<dyn Stream>>;

pub struct Session {
    pub driver: AnyDriver,
    pub connected: Connected,
    pub messages: VecDeque<Message>,
    peer: Peer,
    outcomes: HashMap<u64, Outcome>,
    last_tag: u64,
}

pub async fn dial(url: &str, config: Config) -> Result<AnyDriver> {
    let endpoint = Endpoint::new(url)?;
    Ok(Driver::new(endpoint.connection(config)?, endpoint.dial().await?))
}

/// Skips all other events.
pub async fn close_reason(driver: &mut AnyDriver) -> Result<CloseReason> {
    loop {
        if let Event::Closed(reason) = driver.next().await.context("finished without Closed")? {
            return Ok(reason);
        }
    }
}

impl Session {
    pub async fn open(peer: Peer, config: Config) -> Result<Self> {
        Self::open_at(peer, &peer.url(), config).await
    }

    pub async fn open_at(peer: Peer, url: &str, config: Config) -> Result<Self> {
        let mut driver = dial(url, config).await?;
        let connected = match driver.next().await {
            Some(Event::Connected(connected)) => connected,
            Some(Event::Closed(reason)) => bail!(reason),
            other => bail!("{other:?} in place of Connected"),
        };
        Ok(Self { driver, connected, peer, messages: VecDeque::new(), outcomes: HashMap::new(), last_tag: 0 })
    }

    pub fn connection(&mut self) -> &mut Connection<Client> {
        &mut self.driver.connection
    }

    /// Adds a receipt, where the peer sends them. Pass the tag to `confirmed`.
    pub fn with_receipt<'a>(&mut self, options: Options<'a>) -> (Options<'a>, u64) {
        self.last_tag += 1;
        (if self.peer.confirms() { options.receipt(self.last_tag) } else { options }, self.last_tag)
    }

    /// Gives a command, and waits until it is confirmed.
    pub async fn command<T>(
        &mut self,
        options: Options<'_>,
        give: impl FnOnce(&mut Connection<Client>, &Options<'_>) -> Result<T, stomp_proto::Error>,
    ) -> Result<T> {
        let (options, tag) = self.with_receipt(options);
        let result = give(self.connection(), &options)?;
        self.confirmed(tag).await?;
        Ok(result)
    }

    pub async fn subscribe(&mut self, destination: &str, mode: AckMode) -> Result<()> {
        self.command(Options::new(), |c, options| c.subscribe_with(destination, mode, options).map(drop)).await
    }

    pub async fn send(&mut self, destination: &str, body: impl Body) -> Result<()> {
        self.command(Options::new(), |c, options| c.send_with(destination, body, options)).await
    }

    pub async fn confirmed(&mut self, tag: u64) -> Result<()> {
        if self.peer.confirms() {
            let outcome = self.outcome(tag).await?;
            ensure!(matches!(outcome, Outcome::Confirmed), "receipt {tag} was {outcome}");
        }
        Ok(())
    }

    pub async fn outcome(&mut self, tag: u64) -> Result<Outcome> {
        loop {
            match self.outcomes.remove(&tag) {
                Some(outcome) => return Ok(outcome),
                None => self.step().await.with_context(|| format!("waiting for receipt {tag}"))?,
            }
        }
    }

    pub async fn message(&mut self) -> Result<Message> {
        loop {
            match self.messages.pop_front() {
                Some(message) => return Ok(message),
                None => self.step().await.context("waiting for a message")?,
            }
        }
    }

    /// The next message, which must have this body.
    pub async fn expect(&mut self, body: impl Body) -> Result<Message> {
        let wanted = || String::from_utf8_lossy(&body.bytes()[..body.bytes().len().min(20)]).into_owned();
        let message = self.message().await.with_context(wanted)?;
        ensure!(
            message.body() == body.bytes(),
            "wanted {:?}, got {:.20}",
            wanted(),
            message.body().escape_ascii().to_string()
        );
        Ok(message)
    }

    pub async fn expect_nothing(&mut self) -> Result<()> {
        self.idle(QUIET).await?;
        ensure!(self.messages.is_empty(), "an unexpected message: {:?}", self.messages[0]);
        Ok(())
    }

    pub async fn idle(&mut self, span: Duration) -> Result<()> {
        let end = Instant::now() + span;
        while let Ok(stepped) = timeout_at(end, self.step()).await {
            stepped?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<()> {
        match timeout(PATIENCE, self.driver.next()).await.context("nothing came")? {
            Some(Event::Message(message)) => self.messages.push_back(message),
            Some(Event::Receipt { tag, outcome }) => {
                ensure!(self.outcomes.insert(tag, outcome).is_none(), "receipt {tag} came twice");
            }
            Some(Event::Error(error)) => bail!("ERROR: {}", error.summary()),
            Some(Event::Closed(reason)) => return Err(reason.into()),
            other => bail!("unexpected: {other:?}"),
        }
        Ok(())
    }

    /// Disconnects, which must be graceful. Returns the outcomes that nobody has waited for.
    pub async fn close(mut self) -> Result<HashMap<u64, Outcome>> {
        self.connection().disconnect();
        let reason: CloseReason = loop {
            if let Err(error) = self.step().await {
                break error.downcast()?;
            }
        };
        let is_excused = self.peer.drops_last_receipt() && matches!(reason.cause(), Cause::EofBeforeReceipt);
        ensure!(reason.is_graceful() || is_excused, "{reason}");
        ensure!(self.driver.next().await.is_none(), "an event came after Closed");
        Ok(self.outcomes)
    }

    /// Disconnects, and checks from a new connection that the queue holds just these messages.
    pub async fn close_leaving(self, queue: &str, bodies: &[&str]) -> Result<()> {
        let peer = self.peer;
        self.close().await?;
        if peer.stores() { expect_stored(peer, queue, bodies).await } else { Ok(()) }
    }
}

/// Empties a queue, which must hold just these messages, in any order.
pub async fn expect_stored(peer: Peer, queue: &str, bodies: &[&str]) -> Result<()> {
    let mut session = Session::open(peer, guest()).await?;
    session.subscribe(queue, AckMode::Auto).await?;
    // This one proves that the subscription works, so that silence means an empty queue.
    session.send(queue, "marker").await?;
    let mut wanted = [bodies, &["marker"]].concat();
    while !wanted.is_empty() {
        let message = session.message().await.with_context(|| format!("the queue lacks {wanted:?}"))?;
        let body = String::from_utf8_lossy(message.body());
        let position = wanted.iter().position(|wanted| *wanted == body);
        wanted.remove(position.with_context(|| format!("the queue still holds {body:.20}"))?);
    }
    session.expect_nothing().await?;
    session.close().await.map(drop)
}
