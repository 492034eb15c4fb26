//! One sequence: its state, the choice of each step, and its waits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use stomp_proto::client::{AckToken, SubscriptionState};
use stomp_proto::{AckMode, Connection, State, SubscriptionId, TransactionId, Version};

use super::history::{History, Queue};
use super::link::Link;
use crate::peer::{Peer, guest, new_queue};
use crate::refusals::Refusal;

const STEPS: usize = 50;
/// The queues before this one have subscribers. It has none, so what is sent to it stays.
pub const OUTPUT_QUEUE: usize = 2;
/// Longer than any of the library's default time-outs.
const PATIENCE: Duration = Duration::from_secs(45);
const MAX_SESSIONS: usize = 40;

pub struct Sequence {
    pub random: Rng,
    pub link: Link,
    pub history: History,
    pub subscriptions: Vec<Subscription>,
    pub deliveries: Vec<Delivery>,
    pub open: Vec<Transaction>,
    /// The receipts that will have an outcome without a further call.
    pub awaited: Vec<usize>,
    /// The frames of both directions, until they go into the log.
    pub frames: Arc<Mutex<Vec<String>>>,
    pub has_refusals: bool,
    has_cuts: bool,
    pub is_ending: bool,
}

pub struct Subscription {
    pub id: SubscriptionId,
    pub queue: usize,
    pub refusal: Option<&'static Refusal>,
}

pub struct Delivery {
    pub message: usize,
    pub token: AckToken,
    /// A cumulative ack covers the earlier deliveries that have the same.
    pub source: (Option<SubscriptionId>, usize),
    pub mode: AckMode,
    pub is_settled: bool,
    pub claimed_by: Option<usize>,
}

pub struct Transaction {
    pub id: TransactionId,
    pub number: usize,
    pub receipts: Vec<usize>,
    pub has_failed_ack: bool,
}

impl Sequence {
    pub async fn play(peer: Peer, seed: u64) -> History {
        let mut sequence = Self::new(peer, seed);
        if let Err(error) = sequence.run().await {
            sequence.history.fault(format!("{error:#}"));
        }
        sequence.history
    }

    fn new(peer: Peer, seed: u64) -> Self {
        use AckMode::{Auto, Client, ClientIndividual};
        let mut random = Rng::with_seed(seed);
        let version = [Version::V1_0, Version::V1_1, Version::V1_2, Version::V1_2][random.usize(..4)];
        let modes = [Client, ClientIndividual, Client, ClientIndividual, Auto];
        let modes = [modes[random.usize(..4)], modes[random.usize(..5)], ClientIndividual];
        let queues = modes.map(|mode| Queue { name: new_queue(), mode, was_interrupted: false });
        let mut history = History::new(seed, peer.broker, version, queues.into());
        history.log.push(format!("version {version}, queues in the modes {modes:?}"));

        let mut connection = Connection::client(guest().versions(&[version])).expect("the settings are valid");
        let frames = Arc::<Mutex<Vec<_>>>::default();
        let observed = Arc::clone(&frames);
        connection.observe_frames(move |direction, frame| {
            observed.lock().unwrap().push(format!("        {direction:?} {frame:?}"));
        });
        Self {
            has_refusals: random.u8(..5) < 2,
            has_cuts: random.u8(..5) < 3,
            random,
            link: Link::new(connection, peer.port()),
            history,
            subscriptions: Vec::new(),
            deliveries: Vec::new(),
            open: Vec::new(),
            awaited: Vec::new(),
            frames,
            is_ending: false,
        }
    }

    async fn run(&mut self) -> Result<()> {
        self.link.dial().await?;
        self.wait("the session", |_| true).await?;
        for _ in 0..12 {
            self.send(None);
        }
        (0..OUTPUT_QUEUE).for_each(|queue| self.subscribe(queue, None));
        self.catch_up().await?;
        for _ in 0..STEPS {
            let any_open = self.random.choice(0..self.open.len());
            let within = any_open.filter(|_| self.random.u8(..4) > 0);
            match self.random.u8(..100) {
                0..20 => self.send(within),
                20..42 => self.settle(within),
                42..51 if self.open.len() < 3 => self.begin(),
                51..59 => self.commit_and_maybe_cut(any_open).await,
                59..68 => self.work_on_one_message().await,
                68..72 => self.abort(any_open),
                72..74 => self.unsubscribe(),
                74..77 => self.resubscribe(),
                77..79 if self.has_refusals => self.subscribe_badly(),
                79..82 if self.has_cuts => self.cut_soon().await,
                82..93 => {
                    self.resubscribe();
                    self.catch_up().await?;
                }
                _ => self.link.exchange(Duration::from_millis(1)).await,
            }
            self.wait("the session", |_| true).await?;
        }
        self.finish().await
    }

    /// What transactions are for, and what single steps seldom add up to.
    async fn work_on_one_message(&mut self) {
        let index = self.open.len();
        self.begin();
        if self.open.len() > index {
            self.send(Some(index));
            self.settle(Some(index));
            self.commit_and_maybe_cut(Some(index)).await;
        }
    }

    async fn commit_and_maybe_cut(&mut self, within: Option<usize>) {
        self.commit(within);
        if self.has_cuts && self.random.u8(..5) == 0 {
            self.cut_soon().await;
        }
    }

    /// A commit takes up to three round trips, and the cut falls in any of them.
    async fn cut_soon(&mut self) {
        for _ in 0..self.random.u8(..3) {
            self.link.exchange(Duration::from_millis(20)).await;
            self.take_events();
        }
        let how = self.link.cut(&mut self.random).await;
        self.session().was_cut = true;
        self.log(how);
    }

    /// Waits for the broker's answers, and briefly for messages, which RabbitMQ may be holding.
    async fn catch_up(&mut self) -> Result<()> {
        self.wait("receipts", Self::has_all_answers).await?;
        let start = Instant::now();
        self.wait("messages", |s| s.has_all_messages(|_| true) || start.elapsed() > Duration::from_millis(200)).await
    }

    async fn finish(&mut self) -> Result<()> {
        while !self.open.is_empty() && self.random.bool() {
            self.commit(Some(0));
        }
        if self.random.u8(..4) == 0 {
            self.interrupt_subscriptions();
        } else {
            self.wait("receipts, and the answer to each SUBSCRIBE", Self::has_all_answers).await?;
            let is_lossless_auto = |queue: &Queue| queue.mode == AckMode::Auto && !queue.was_interrupted;
            self.wait("messages in Auto mode", |s| s.has_all_messages(is_lossless_auto)).await?;
            // Messages that were not confirmed may still be on their way.
            self.interrupt_subscriptions();
        }
        self.is_ending = true;
        self.link.connection.disconnect();
        self.log("disconnect".into());
        self.wait("the close", |s| s.link.connection.state() == State::Stopped).await
    }

    /// Drives the connection, and reconnects it, until it is open and `is_done` holds.
    async fn wait(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            self.take_events();
            if self.link.connection.reconnect().is_some() {
                ensure!(self.history.sessions.len() < MAX_SESSIONS, "it reconnects for ever");
                self.history.sessions.push(Default::default());
                self.link.dial().await?;
            }
            if (self.is_ending || self.link.connection.state() == State::Open) && is_done(self) {
                return Ok(());
            }
            ensure!(start.elapsed() < PATIENCE, "waited in vain for {what}");
            self.link.exchange(Duration::from_millis(100)).await;
        }
    }

    fn has_all_answers(&self) -> bool {
        let is_accepted = |subscription: &Subscription| {
            subscription.refusal.is_none()
                && self.link.connection.subscription_state(&subscription.id) == SubscriptionState::Accepted
        };
        self.awaited.iter().all(|&tag| self.history.outcome(Some(tag)).is_some())
            && self.subscriptions.iter().all(is_accepted)
    }

    /// Whether each confirmed message has come, from those of the subscribed queues that are `wanted`.
    fn has_all_messages(&self, wanted: impl Fn(&Queue) -> bool) -> bool {
        let history = &self.history;
        let is_watched = |queue| wanted(&history.queues[queue]) && self.subscriptions.iter().any(|s| s.queue == queue);
        let mut awaited = history.messages.iter().filter(|message| message.queue.is_some_and(is_watched));
        awaited.all(|message| message.last_delivery.is_some() || history.confirmed_at(message.call).is_none())
    }
}
