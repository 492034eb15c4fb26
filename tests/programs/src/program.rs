//! What a program does, drawn from its seed.

use std::time::Duration;

use fastrand::Rng;

use crate::Venue;

/// Destinations are known by number. Nobody consumes the output until the end.
pub const INPUTS: [usize; 2] = [0, 1];
pub const OUTPUT: usize = 2;
pub const TOPIC: usize = 3;

const MIB: usize = 1 << 20;

/// Each but the first is a situation that chance alone would seldom bring about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Mixed,
    /// The prefetch holds more than the default buffer, and the handler publishes.
    LargeBacklog,
    /// No session lasts for as many jobs as are prefetched.
    ShortSessions,
    /// Each stream is dropped after a message or two.
    Nibbling,
    /// The broker reads nothing for longer than half a minute, as under a memory alarm.
    SlowBroker,
    /// A subscriber falls more than a thousand messages behind.
    TopicFlood,
    ResetInShutdown,
}

pub struct Program {
    pub seed: u64,
    pub theme: Theme,
    /// The destination and size of each message that a neighbour sends: to a queue before the start, and to the topic
    /// once that has its subscriber.
    pub supply: Vec<(usize, usize)>,
    pub consumers: Vec<Consumer>,
    pub producers: Vec<Vec<Send>>,
    /// Each comes after its pause.
    pub faults: Vec<(Duration, Fault)>,
    /// Without it the program ends once its work is done.
    pub shutdown_after: Option<Duration>,
    pub is_reset_in_shutdown: bool,
}

#[derive(Clone, Copy)]
pub struct Consumer {
    pub source: usize,
    pub first_job: Duration,
    pub job: Duration,
    /// One job in this many fails.
    pub fails_one_in: Option<u32>,
    pub publishes: bool,
    pub prefetch: Option<u32>,
    /// It drops its stream after this many messages, and subscribes this many times.
    pub nibbles: Option<(usize, usize)>,
    /// The link is cut whenever a session has had this many jobs.
    pub jobs_per_session: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Send {
    pub pause: Duration,
    pub destination: usize,
    pub size: usize,
    pub way: Way,
    pub limit: Duration,
    pub cancel_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Confirmed,
    WithRetry,
    Unconfirmed,
    InTransaction,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Cut,
    LinkStalls(Duration),
    /// The broker reads nothing, but goes on writing.
    BrokerStalls(Duration),
    /// On a paused clock the broker stalls along with the client, as when the machine is suspended.
    ClientStalls(Duration),
}

struct Dice<'a> {
    random: Rng,
    venue: &'a Venue,
    has_large_bodies: bool,
}

impl Dice<'_> {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn up_to(&mut self, paused: u64, live: u64) -> Duration {
        self.venue.millis(paused, live).mul_f64(self.random.f64().powi(2))
    }

    fn size(&mut self) -> usize {
        let most = if self.has_large_bodies && self.one_in(12) { 3 * MIB } else { 300 };
        self.random.usize(10..most)
    }

    fn consumer(&mut self, source: usize) -> Consumer {
        Consumer {
            first_job: self.up_to(40_000, 1500),
            job: self.up_to(3000, 40),
            fails_one_in: self.one_in(3).then_some(6),
            publishes: self.one_in(3),
            prefetch: (source != TOPIC && self.one_in(3)).then(|| self.random.u32(1..10)),
            nibbles: (source != TOPIC && self.one_in(4)).then(|| (self.random.usize(1..6), self.random.usize(1..6))),
            ..Consumer::quick(source)
        }
    }

    fn send(&mut self) -> Send {
        let ways = [Way::Confirmed, Way::WithRetry, Way::Unconfirmed, Way::InTransaction];
        Send {
            pause: self.up_to(5000, 200),
            destination: self.random.usize(..=OUTPUT),
            size: self.size(),
            way: ways[self.random.usize(..ways.len())],
            limit: if self.one_in(5) { self.up_to(5000, 300) } else { Duration::from_secs(120) },
            cancel_after: self.one_in(6).then(|| self.up_to(2, 2)),
        }
    }

    /// None of the stalls outlasts the heart-beats.
    fn fault(&mut self, may_cut: bool) -> (Duration, Fault) {
        let fault = match self.random.u8(..if may_cut { 6 } else { 3 }) {
            0 => Fault::LinkStalls(self.up_to(18_000, 2000)),
            1 => Fault::BrokerStalls(self.up_to(18_000, 2000)),
            2 => Fault::ClientStalls(self.up_to(50_000, 2000)),
            _ => Fault::Cut,
        };
        (self.up_to(20_000, 800) + Duration::from_millis(5), fault)
    }
}

impl Consumer {
    fn quick(source: usize) -> Self {
        let (first_job, job, fails_one_in, publishes, prefetch, nibbles, jobs_per_session) = Default::default();
        Self { source, first_job, job, fails_one_in, publishes, prefetch, nibbles, jobs_per_session }
    }
}

impl Program {
    pub fn new(venue: &Venue, seed: u64) -> Self {
        let theme = match (seed % 500, seed % 20) {
            (7, _) => Theme::LargeBacklog,
            (_, 1) => Theme::ShortSessions,
            (_, 2) => Theme::Nibbling,
            (_, 3) => Theme::SlowBroker,
            (_, 4) if seed % 100 == 4 => Theme::TopicFlood,
            (_, 5) => Theme::ResetInShutdown,
            _ => Theme::Mixed,
        };
        let mut random = Rng::with_seed(seed);
        let mut dice = Dice { has_large_bodies: random.u8(..10) == 0, random, venue };
        let (supply, consumers, producers, faults, shutdown_after, is_reset_in_shutdown) = Default::default();
        let mut program =
            Self { seed, theme, supply, consumers, producers, faults, shutdown_after, is_reset_in_shutdown };
        match theme {
            Theme::Mixed => program.mix(&mut dice),
            _ => program.follow_theme(&mut dice),
        }
        program
    }

    fn mix(&mut self, dice: &mut Dice<'_>) {
        for source in [INPUTS[0], INPUTS[1], TOPIC] {
            self.supply.extend((0..dice.random.usize(..25)).map(|_| (source, dice.size())));
            let count = dice.random.usize(..if source == TOPIC { 2 } else { 3 });
            self.consumers.extend((0..count).map(|_| dice.consumer(source)));
        }
        for _ in 0..dice.random.usize(..4) {
            self.producers.push((0..dice.random.usize(..15)).map(|_| dice.send()).collect());
        }
        let may_cut = dice.one_in(2);
        self.faults.extend((0..dice.random.usize(..5)).map(|_| dice.fault(may_cut)));
        self.shutdown_after = dice.one_in(3).then(|| dice.up_to(60_000, 3000));
        self.is_reset_in_shutdown = may_cut && dice.one_in(4);
    }

    fn follow_theme(&mut self, dice: &mut Dice<'_>) {
        let (venue, quick) = (dice.venue, Consumer::quick(INPUTS[0]));
        let send = Send { pause: Duration::ZERO, limit: Duration::from_secs(120), cancel_after: None, ..dice.send() };
        let (count, size, consumer) = match self.theme {
            Theme::LargeBacklog => {
                let (first_job, job) = (venue.millis(35_000, 15_000), venue.millis(1500, 10));
                (90, 2 * MIB, Consumer { first_job, job, publishes: true, ..quick })
            }
            Theme::ShortSessions => {
                (110, 100, Consumer { job: venue.millis(1000, 30), jobs_per_session: Some(45), ..quick })
            }
            Theme::Nibbling => (300, 100, Consumer { nibbles: Some((dice.random.usize(1..3), 8)), ..quick }),
            Theme::TopicFlood => {
                (1500, 20, Consumer { first_job: venue.millis(60_000, 8000), ..Consumer::quick(TOPIC) })
            }
            Theme::SlowBroker => {
                self.faults.push((Duration::ZERO, Fault::BrokerStalls(venue.millis(100_000, 34_000))));
                let send = Send { pause: Duration::from_millis(100), size: 100, ..send };
                self.producers = [Way::Confirmed, Way::WithRetry].map(|way| vec![Send { way, ..send }; 3]).into();
                return;
            }
            _ => {
                self.faults.push((Duration::from_millis(200), Fault::BrokerStalls(Duration::from_secs(2))));
                self.producers.push(vec![Send { pause: Duration::from_millis(10), way: Way::Unconfirmed, ..send }; 30]);
                (self.shutdown_after, self.is_reset_in_shutdown) = (Some(Duration::from_millis(800)), true);
                (50, 100, Consumer { job: Duration::from_millis(10), ..quick })
            }
        };
        self.supply = vec![(consumer.source, size); count];
        self.consumers.push(consumer);
    }
}
