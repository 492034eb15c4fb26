//! A client for step-by-step tests, to which any ERROR or close is a failure unless it is told to go on.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::client::{Config, Connected, EndReason, Event, Message, Outcome, SubscriptionState, Unreadable};
use stomp_proto::{AckMode, Body, Client, CloseReason, Connection, Options, State, SubscriptionId};
use stomp_tokio::{Driver, Endpoint, Transport};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::peer::{Peer, guest};

/// Longer than any of the library's default time-outs.
const PATIENCE: Duration = Duration::from_secs(45);
/// How long to listen for a message that must not come.
pub const QUIET: Duration = Duration::from_millis(300);

pub type AnyDriver = Driver<Client, Box<dyn Transport>>;

pub struct Session {
    pub driver: AnyDriver,
    pub connected: Connected,
    pub messages: VecDeque<Message>,
    pub unreadable: VecDeque<Unreadable>,
    pub ended: HashMap<SubscriptionId, EndReason>,
    pub reconnects: u32,
    /// Whether it passes over an ERROR, and reconnects after a close.
    pub goes_on: bool,
    url: String,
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
        Ok(Self {
            driver,
            connected,
            messages: VecDeque::new(),
            unreadable: VecDeque::new(),
            ended: HashMap::new(),
            reconnects: 0,
            goes_on: false,
            url: url.into(),
            peer,
            outcomes: HashMap::new(),
            last_tag: 0,
        })
    }

    /// A session that [goes on](Self::goes_on), and is quick to reconnect.
    pub async fn resilient(peer: Peer, config: Config) -> Result<Self> {
        let config = config.reconnect_delay(Duration::from_millis(50), Duration::from_secs(1));
        Ok(Self { goes_on: true, ..Self::open(peer, config).await? })
    }

    /// Drops the connection without a word, and waits for the next session. It must go on.
    pub async fn cut(&mut self) -> Result<()> {
        self.connection().receive_eof();
        self.next_session().await
    }

    pub async fn next_session(&mut self) -> Result<()> {
        let reconnects = self.reconnects;
        self.until(|session| session.reconnects > reconnects).await
    }

    /// Moves to a new connection. The broker takes the old one for alive until the result is dropped.
    pub async fn cut_silently(&mut self) -> Result<AnyDriver> {
        let mut old = dial(&self.url, guest()).await?;
        std::mem::swap(&mut old, &mut self.driver);
        std::mem::swap(&mut old.connection, &mut self.driver.connection);
        self.cut().await.map(|()| old)
    }

    /// Acceptance has no event, so this looks after each quiet moment.
    pub async fn until_accepted(&mut self, id: &SubscriptionId) -> Result<()> {
        loop {
            match self.connection().subscription_state(id) {
                SubscriptionState::Accepted => return Ok(()),
                SubscriptionState::Pending => self.idle(QUIET).await?,
                state => bail!("the subscription is {state:?}: {:?}", self.ended.get(id)),
            }
        }
    }

    /// Waits until the session is open and `is_done` holds.
    pub async fn until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        while !(self.driver.connection.state() == State::Open && is_done(self)) {
            self.step().await?;
        }
        Ok(())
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
        let wanted = || String::from_utf8_lossy(&body.as_body()[..body.as_body().len().min(20)]).into_owned();
        let message = self.message().await.with_context(wanted)?;
        ensure!(
            message.body() == body.as_body(),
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
        while let Ok(event) = timeout_at(end, self.driver.next()).await {
            self.handle(event).await?;
        }
        Ok(())
    }

    /// Takes one event.
    pub async fn step(&mut self) -> Result<()> {
        let event = timeout(PATIENCE, self.driver.next()).await.context("nothing came")?;
        self.handle(event).await
    }

    async fn handle(&mut self, event: Option<Event>) -> Result<()> {
        match event {
            Some(Event::Message(message)) => self.messages.push_back(message),
            Some(Event::Receipt { tag, outcome }) => {
                ensure!(self.outcomes.insert(tag, outcome).is_none(), "receipt {tag} came twice");
            }
            Some(Event::Unreadable(unreadable)) if self.goes_on => self.unreadable.push_back(unreadable),
            Some(Event::SubscriptionEnded { subscription, reason }) if self.goes_on => {
                self.ended.insert(subscription, reason);
            }
            Some(Event::Error(_)) if self.goes_on => {}
            Some(Event::Closed(reason)) if self.goes_on => {
                sleep(self.connection().reconnect().ok_or(reason)?).await;
                self.driver.attach(Endpoint::new(&self.url)?.dial().await?);
            }
            Some(Event::Connected(connected)) => (self.connected, self.reconnects) = (connected, self.reconnects + 1),
            Some(Event::Error(error)) => bail!("ERROR: {}", error.summary()),
            Some(Event::Closed(reason)) => return Err(reason.into()),
            other => bail!("unexpected: {other:?}"),
        }
        Ok(())
    }

    /// Disconnects, which must be graceful. Returns the outcomes that nobody has waited for.
    pub async fn close(mut self) -> Result<HashMap<u64, Outcome>> {
        self.goes_on = false;
        self.connection().disconnect();
        let reason: CloseReason = loop {
            if let Err(error) = self.step().await {
                break error.downcast()?;
            }
        };
        ensure!(reason.is_graceful(), "{reason}");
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
