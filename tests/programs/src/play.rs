//! One program from start to end. A neighbour on an undisturbed link fills its queues, and empties them again.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use stomp_tokio::{BoxError, Client, Config, Subscription};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{Instant, sleep, timeout};

use crate::Venue;
use crate::actors::World;
use crate::ledger::{Fate, Ledger};
use crate::link::Link;
use crate::program::{Program, TOPIC, Theme};

const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);
/// How long the broker has to put back what the client has let go of.
const PUT_BACK: Duration = Duration::from_secs(15);

pub async fn play(venue: &Venue, program: &Program) -> Ledger {
    let (world, neighbour) = match connect(venue, program).await {
        Ok(clients) => clients,
        Err(error) => return Ledger { faults: vec![format!("cannot connect: {error}")], ..Ledger::default() },
    };
    match timeout(venue.millis(20_000_000, 400_000), run(venue, program, &world, &neighbour)).await {
        Ok(Ok(())) => world.ledger.borrow_mut().judge(world.client.stats().reconnects),
        Ok(Err(error)) => world.fault(format!("the neighbour has failed: {error}")),
        Err(_) => world.fault("it never ends".into()),
    }
    _ = neighbour.shutdown().await;
    world.ledger.take()
}

async fn connect(venue: &Venue, program: &Program) -> Result<(Rc<World>, Client), BoxError> {
    let (dial, link) = ((venue.broker)(), Link::default());
    let config = Config::new().credentials("guest", "guest").seed(program.seed);
    let (direct, disturbed) = (dial.clone(), link.clone());
    let neighbour = Client::with_connector(move || direct()).config(config.clone()).connect().await?;

    let mut config = config.reconnect_delay(Duration::from_millis(50), Duration::from_millis(200));
    if program.theme == Theme::SlowBroker {
        // A broker that has stopped reading does not miss our heart-beats, but one behind a stalled link would.
        config = config.heart_beat(Duration::ZERO, Duration::from_secs(10));
    }
    let client = Client::with_connector(move || disturbed.clone().open(dial.clone())).config(config).connect().await?;
    let name = |kind| format!("/{kind}-{}-{}", venue.name, program.seed);
    let world = World {
        client,
        link,
        ledger: Default::default(),
        destinations: ["queue/first", "queue/second", "queue/output", "topic/news"].map(name),
        is_clock_paused: venue.is_clock_paused,
        max_cuts: venue.max_cuts,
    };
    Ok((Rc::new(world), neighbour))
}

async fn run(venue: &Venue, program: &Program, world: &Rc<World>, neighbour: &Client) -> Result<(), BoxError> {
    supply(world, neighbour, program.supply.iter().filter(|(destination, _)| *destination != TOPIC)).await?;
    let (mut consumers, mut others, mut random) = (JoinSet::new(), JoinSet::new(), Rng::with_seed(program.seed));
    let mut tasks = Vec::new();
    for &plan in &program.consumers {
        // The topic's subscriber is there before its messages are.
        let first = if plan.source == TOPIC { world.subscribe(plan).await } else { None };
        tasks.push((plan, consumers.spawn_local(world.clone().consume(plan, first, random.fork()))));
    }
    program.producers.iter().for_each(|sends| _ = others.spawn_local(world.clone().produce(sends.clone())));
    let faults = spawn_local(world.clone().disturb(program.faults.clone()));
    let news = supply(world, neighbour, program.supply.iter().filter(|(destination, _)| *destination == TOPIC));

    let mut drain = Drain { world, neighbour, queues: Vec::new() };
    if let Some(span) = program.shutdown_after {
        tokio::join!(news, sleep(span)).0?;
    } else {
        news.await?;
        others.join_all().await;
        faults.await?;
        let end = Instant::now() + venue.millis(2_000_000, 120_000);
        for (plan, task) in &tasks {
            while !task.is_finished() && (plan.nibbles.is_some() || !world.ledger.borrow().is_consumed(plan.source)) {
                if Instant::now() > end {
                    world.fault(format!(
                        "the consumer of {} has not had all its messages",
                        world.destinations[plan.source]
                    ));
                    break;
                }
                sleep(venue.millis(1000, 20)).await;
            }
        }
        consumers.shutdown().await;
        // The client is still connected, so the end of its connection cannot be what gives these back.
        if let Some(number) = drain.until_none_is_missing().await? {
            world.fault(format!("m{number} is lost, or held for no consumer"));
        }
    }
    shut_down(program, world).await;
    drain.until_none_is_missing().await?;
    drain.drain_to_markers().await
}

async fn supply(
    world: &World,
    neighbour: &Client,
    plan: impl Iterator<Item = &(usize, usize)>,
) -> Result<(), BoxError> {
    let mut confirmations = Vec::new();
    for &(destination, size) in plan {
        let (number, body) = world.new_message(destination, size);
        confirmations.push((number, neighbour.send(&world.destinations[destination], body).pipeline().await?));
    }
    for (number, confirmation) in confirmations {
        confirmation.await?;
        world.ledger.borrow_mut().messages[number].fate = Fate::Confirmed;
    }
    Ok(())
}

async fn shut_down(program: &Program, world: &World) {
    world.ledger.borrow_mut().is_stopping = true;
    let reset = async {
        if program.is_reset_in_shutdown {
            sleep(Duration::from_millis(if program.theme == Theme::Mixed { 0 } else { 100 })).await;
            world.cut();
        }
    };
    let (result, ()) = tokio::join!(world.timed((Duration::ZERO, SHUTDOWN_LIMIT), world.client.shutdown()), reset);
    let mut ledger = world.ledger.borrow_mut();
    match result {
        Ok(()) => ledger.clean_session = Some(world.client.stats().reconnects),
        Err(error) if ledger.cuts + ledger.stalls == 0 => {
            ledger.faults.push(format!("the shutdown has failed: {error}"))
        }
        Err(_) => {}
    }
}

struct Drain<'a> {
    world: &'a World,
    neighbour: &'a Client,
    queues: Vec<Subscription>,
}

impl Drain<'_> {
    /// Returns a message that has not come.
    async fn until_none_is_missing(&mut self) -> Result<Option<usize>, BoxError> {
        for name in &self.world.destinations[self.queues.len()..TOPIC] {
            self.queues.push(self.neighbour.subscribe(name).await?);
        }
        loop {
            let Some(number) = self.world.ledger.borrow().first_missing() else { return Ok(None) };
            let queue = self.world.ledger.borrow().messages[number].destination;
            match timeout(PUT_BACK, self.take(queue)).await {
                Ok(taken) => _ = taken?,
                // A consumer that was still running has acked it meanwhile.
                Err(_) if self.world.ledger.borrow().first_missing() != Some(number) => {}
                Err(_) => return Ok(Some(number)),
            }
        }
    }

    /// Takes the rest, which shows what should not be there.
    async fn drain_to_markers(&mut self) -> Result<(), BoxError> {
        for queue in 0..self.queues.len() {
            self.neighbour.send(&self.world.destinations[queue], "marker").await?;
            while self.take(queue).await? {}
        }
        Ok(())
    }

    /// Says whether it was a message of the program's.
    async fn take(&mut self, queue: usize) -> Result<bool, BoxError> {
        let message = self.queues[queue].next().await.ok_or("its stream has ended")??;
        let number = self.world.number_of(&message);
        number.inspect(|&number| self.world.ledger.borrow_mut().messages[number].left += 1);
        message.ack().await?;
        Ok(number.is_some())
    }
}
