//! A worker on a queue or a durable subscription, through cuts, stalls, stops and kills, until its work is done.

mod ledger;

use std::cell::RefCell;
use std::panic::resume_unwind;
use std::time::Duration;

use fastrand::Rng;
use stomp_tokio::{BoxError, Client, ClientBuilder, Config, ErrorKind, Message, Subscription};
use tokio::time::{sleep, timeout};

use self::ledger::{Job, Ledger};
use crate::link::{Link, Toward};
use crate::{Dial, Played, Venue};

const DIGITS: usize = 8;
const MARKER: &str = "marker";

struct Service<'a> {
    venue: &'a Venue,
    dial: Dial,
    link: Link,
    name: String,
    is_durable: bool,
    prefetch: u32,
    concurrency: usize,
    attempts: u32,
    ledger: RefCell<Ledger>,
}

/// How a run of the service ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Stop,
    Kill,
    WorkIsDone,
}

pub(crate) async fn play(venue: &Venue, seed: u64) -> Played {
    let mut random = Rng::with_seed(seed);
    let service = Service::new(venue, seed, &mut random);
    let outcome = timeout(venue.millis(20_000_000, 300_000), service.live(&mut random)).await;
    let mut ledger = service.ledger.take();
    let (missing, mut counts) = (ledger.jobs.iter().position(|job| !job.is_done()), Vec::new());
    match outcome {
        Ok(Ok(restarts)) => {
            counts.extend((restarts > 0).then_some(("programs that met a restart", 1)));
            ledger.losses += restarts;
            ledger.judge(service.attempts);
        }
        Ok(Err(error)) => ledger.faults.push(error.to_string()),
        Err(_) => ledger.faults.push(format!("it never ends, and {missing:?} is neither handled nor a dead letter")),
    }
    let sum = |of: fn(&Job) -> u32| ledger.jobs.iter().map(of).sum::<u32>() as usize;
    counts.extend([
        ("handled messages", sum(|job| job.handled)),
        ("dead letters", sum(|job| job.dead_letters)),
        ("durable subscriptions", usize::from(service.is_durable)),
        ("cuts and kills", ledger.losses),
        ("clean stops", ledger.stops),
    ]);
    Played { label: service.source(), counts, faults: ledger.faults }
}

impl<'a> Service<'a> {
    fn new(venue: &'a Venue, seed: u64, random: &mut Rng) -> Self {
        let (keys, most, mut ledger) =
            (random.usize(..6), if seed % 100 == 7 { 1 << 20 } else { 200 }, Ledger::default());
        ledger.jobs.extend((0..random.usize(10..60)).map(|_| Job {
            key: (keys > 0 && random.u8(..10) > 0).then(|| random.usize(..keys)),
            size: random.usize(DIGITS..most),
            takes: venue.millis(40_000, 150).mul_f64(random.f64().powi(4)),
            failures: [0, 0, 0, 0, 1, 2, u32::MAX][random.usize(..7)],
            panics: random.bool(),
            attempts: 0,
            handled: 0,
            dead_letters: 0,
            left: 0,
        }));
        Self {
            venue,
            dial: (venue.broker)(),
            link: Link::default(),
            name: format!("worker-{}-{seed}", venue.name),
            is_durable: random.bool(),
            prefetch: [3, 20, 100][random.usize(..3)],
            concurrency: random.usize(1..9),
            attempts: random.u32(1..4),
            ledger: RefCell::new(ledger),
        }
    }

    fn source(&self) -> String {
        format!("/{}/{}", if self.is_durable { "topic" } else { "queue" }, self.name)
    }

    fn connect(builder: ClientBuilder) -> Result<Client, BoxError> {
        let config = Config::new().credentials("guest", "guest");
        Ok(builder
            .config(config.reconnect_delay(Duration::from_millis(50), Duration::from_millis(400)))
            .connect_lazily()?)
    }

    async fn start(&self) -> Result<(Client, Subscription), BoxError> {
        let (link, dial) = (self.link.clone(), self.dial.clone());
        let client =
            Self::connect(Client::with_connector(move || link.clone().open(dial.clone())).client_id(&self.name))?;
        let subscribe = client.subscribe(self.source()).prefetch(self.prefetch).timeout(Duration::from_secs(200));
        let messages = if self.is_durable { subscribe.durable(&self.name) } else { subscribe }.await?;
        Ok((client, messages))
    }

    /// Returns how often the undisturbed neighbour has lost its connection.
    async fn live(&self, random: &mut Rng) -> Result<usize, BoxError> {
        let dial = self.dial.clone();
        let neighbour = Self::connect(Client::with_connector(move || dial()).timeout(Duration::from_secs(200)))?;
        let mut dead_letters = neighbour.subscribe(format!("/queue/{}.failed", self.name)).await?;
        // A durable subscription is there before its messages are.
        let first = self.start().await?;
        let runs = async {
            let (mut first, mut budget) = (Some(first), if random.bool() { 0 } else { self.venue.max_cuts.min(7) });
            loop {
                let started = if let Some(first) = first.take() { first } else { self.start().await? };
                let ends = [End::WorkIsDone, End::Stop, if budget > 0 { End::Kill } else { End::Stop }];
                let (end, cuts) = (ends[random.usize(..3)], random.usize(..=budget.saturating_sub(1).min(3)));
                budget -= cuts + usize::from(end == End::Kill);
                self.run(started, end, cuts, random.fork()).await?;
                if end == End::WorkIsDone {
                    return Ok::<(), BoxError>(());
                }
            }
        };
        let note_dead_letter = |job: &mut Job| job.dead_letters += 1;
        tokio::select! {
            result = async { tokio::try_join!(self.supply(&neighbour), runs) } => result.map(drop)?,
            result = self.take_until_marker(&mut dead_letters, note_dead_letter) => result?,
        }

        neighbour.send(format!("/queue/{}.failed", self.name), MARKER).retry(5).await?;
        self.take_until_marker(&mut dead_letters, note_dead_letter).await?;
        let (client, mut rest) = self.start().await?;
        neighbour.send(self.source(), MARKER).retry(5).await?;
        self.take_until_marker(&mut rest, |job| job.left += 1).await?;
        _ = tokio::join!(client.shutdown(), neighbour.shutdown());
        Ok(neighbour.stats().reconnects as usize)
    }

    async fn supply(&self, neighbour: &Client) -> Result<(), BoxError> {
        let plan = Vec::from_iter(self.ledger.borrow().jobs.iter().map(|job| (job.key, job.size)));
        for (number, (key, size)) in plan.into_iter().enumerate() {
            let send =
                neighbour.send(self.source(), format!("{number:0DIGITS$}{}", "x".repeat(size - DIGITS))).retry(5);
            key.into_iter().fold(send, |send, key| send.header("key", key.to_string())).await?;
        }
        Ok(())
    }

    async fn take_until_marker(&self, messages: &mut Subscription, note: impl Fn(&mut Job)) -> Result<(), BoxError> {
        loop {
            let message = messages.next().await.ok_or("a stream has ended")??;
            let is_marker = message.body() == MARKER.as_bytes();
            if !is_marker {
                let number = self.number_of(&message)?;
                note(&mut self.ledger.borrow_mut().jobs[number]);
            }
            message.ack().await?;
            if is_marker {
                return Ok(());
            }
        }
    }

    fn number_of(&self, message: &Message) -> Result<usize, BoxError> {
        let number: usize = str::from_utf8(&message.body()[..DIGITS])?.parse()?;
        let is_whole = self.ledger.borrow().jobs[number].size == message.body().len();
        is_whole.then_some(number).ok_or_else(|| format!("m{number} was damaged").into())
    }

    async fn run(
        &self,
        (client, messages): (Client, Subscription),
        end: End,
        cuts: usize,
        random: Rng,
    ) -> Result<(), BoxError> {
        let worker = messages.worker().concurrency(self.concurrency).order_by_header("key").attempts(self.attempts);
        let worker = worker.retry_delay(self.venue.millis(1000, 20), self.venue.millis(60_000, 100));
        let (disturb, handle) = (self.disturb(end, cuts, random), |message| self.handle(message));
        if end == End::Kill {
            tokio::select! {
                result = worker.run(handle) => return Err(format!("the worker has ended with {result:?}").into()),
                () = disturb => {}
            }
            self.cut();
            _ = client.shutdown().await;
            return Ok(());
        }
        let result = worker.run_until(disturb, handle).await.and(client.shutdown().await);
        match result {
            Ok(()) => self.ledger.borrow_mut().stops += 1,
            Err(error) if error.kind() == ErrorKind::Unknown => {
                self.ledger.borrow_mut().unclean_stop = Some(error.to_string());
            }
            Err(error) => return Err(format!("the worker has failed: {error}").into()),
        }
        Ok(())
    }

    fn cut(&self) {
        self.ledger.borrow_mut().losses += 1;
        self.link.cut();
    }

    /// Ends when the run is to end.
    async fn disturb(&self, end: End, cuts: usize, mut random: Rng) {
        for cut in 0..=cuts {
            if random.u8(..4) == 0 {
                self.link.stall(Toward::Broker, self.venue.millis(4000, 500));
            }
            sleep(self.venue.millis(60_000, 700).mul_f64(random.f64().powi(2))).await;
            if cut < cuts {
                self.cut();
            }
        }
        while end == End::WorkIsDone && !self.ledger.borrow().jobs.iter().all(Job::is_done) {
            sleep(self.venue.millis(5000, 20)).await;
        }
    }

    async fn handle(&self, message: Message) -> Result<(), BoxError> {
        let number = self.number_of(&message)?;
        self.ledger.borrow_mut().begin(number, self.concurrency);
        let (_running, takes) = (Running(&self.ledger, number), self.ledger.borrow().jobs[number].takes);
        sleep(takes).await;
        let mut ledger = self.ledger.borrow_mut();
        let job = &mut ledger.jobs[number];
        match (job.attempts <= job.failures, job.panics) {
            (false, _) => job.handled += 1,
            (true, false) => return Err("it is meant to fail".into()),
            // Unlike `panic!`, this prints nothing.
            (true, true) => resume_unwind(Box::new("it is meant to panic")),
        }
        Ok(())
    }
}

/// A handler also ends when it panics or is dropped.
struct Running<'a>(&'a RefCell<Ledger>, usize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().end(self.1);
    }
}
