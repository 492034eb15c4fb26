//! The tasks of a program, which use the client as an application would, and note what it says.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use stomp_tokio::{Client, Error, ErrorKind, Message, Status, Subscription};
use tokio::time::{Instant, sleep, timeout};

use crate::ledger::{Fate, Ledger};
use crate::link::{Link, Toward};
use crate::program::{Consumer, Fault, OUTPUT, Send, Way};

/// The client's default, which a slow link can extend once.
const CALL_LIMIT: Duration = Duration::from_secs(60);
const DIGITS: usize = 8;

pub struct World {
    pub client: Client,
    pub link: Link,
    pub ledger: RefCell<Ledger>,
    pub destinations: [String; 4],
    pub is_clock_paused: bool,
    pub max_cuts: usize,
}

impl World {
    pub fn fault(&self, text: String) {
        self.ledger.borrow_mut().faults.push(text);
    }

    pub fn new_message(&self, destination: usize, size: usize) -> (usize, Vec<u8>) {
        let (number, mut body) = (self.ledger.borrow_mut().add(destination, size), vec![b'x'; size]);
        body[..DIGITS].copy_from_slice(format!("{number:0DIGITS$}").as_bytes());
        (number, body)
    }

    pub fn number_of(&self, message: &Message) -> Option<usize> {
        let number: usize = str::from_utf8(message.body().get(..DIGITS)?).ok()?.parse().ok()?;
        if self.ledger.borrow().messages[number].size != message.body().len() {
            self.fault(format!("m{number} was damaged"));
        }
        Some(number)
    }

    pub fn cut(&self) {
        self.ledger.borrow_mut().cuts += 1;
        self.link.cut();
    }

    /// A call has to end by `latest`, and may fail before `limit` only for a cut or the shutdown.
    pub async fn timed<T>(
        &self,
        (limit, latest): (Duration, Duration),
        call: impl IntoFuture<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (start, stalled_before) = (Instant::now(), self.ledger.borrow().time_stalled);
        let result = call.await;
        let (taken, mut ledger) = (start.elapsed(), self.ledger.borrow_mut());
        let slack = Duration::from_millis(if self.is_clock_paused { 20 } else { 3000 });
        if taken > latest + slack + (ledger.time_stalled - stalled_before) {
            ledger.faults.push(format!("a call with a limit of {limit:?} took {taken:?}"));
        }
        if let Some(error) = result.as_ref().err().filter(|_| taken < limit && ledger.cuts == 0 && !ledger.is_stopping)
        {
            ledger.faults.push(format!("a call with a limit of {limit:?} failed after {taken:?}: {error}"));
        }
        result
    }

    async fn by_default<T>(&self, call: impl IntoFuture<Output = Result<T, Error>>) -> Result<T, Error> {
        self.timed((CALL_LIMIT, 2 * CALL_LIMIT), call).await
    }

    pub async fn produce(self: Rc<Self>, sends: Vec<Send>) {
        for send in sends {
            sleep(send.pause).await;
            if timeout(send.cancel_after.unwrap_or(Duration::MAX), self.send(send)).await.is_err() {
                self.ledger.borrow_mut().cancelled_calls += 1;
            }
        }
    }

    async fn send(&self, Send { destination, size, way, limit, .. }: Send) {
        let ((number, body), session) = (self.new_message(destination, size), self.client.stats().reconnects);
        self.ledger.borrow_mut().messages[number].may_repeat = way == Way::WithRetry;
        let destination = &self.destinations[destination];
        let publish = |body| self.client.send(destination, body).timeout(limit);
        let result = match way {
            Way::Confirmed => self.timed((limit, limit), publish(body)).await,
            Way::WithRetry => self.timed((limit, limit), publish(body).retry(3)).await,
            Way::Unconfirmed => self.timed((limit, limit), publish(body).unconfirmed()).await,
            Way::InTransaction => self.send_in_transaction(destination, body).await,
        };
        self.ledger.borrow_mut().messages[number].fate = match result {
            Ok(()) if way == Way::Unconfirmed => Fate::Queued(session),
            Ok(()) => Fate::Confirmed,
            Err(error) if error.kind() == ErrorKind::Unknown => Fate::Unknown,
            Err(_) => Fate::NotSent,
        };
    }

    async fn send_in_transaction(&self, destination: &str, body: Vec<u8>) -> Result<(), Error> {
        let transaction = self.by_default(self.client.begin()).await?;
        self.by_default(transaction.send(destination, body)).await?;
        self.by_default(transaction.commit()).await
    }

    /// `None` once the client is stopping.
    pub async fn subscribe(&self, plan: Consumer) -> Option<Subscription> {
        while !self.ledger.borrow().is_stopping {
            let subscribe = self.client.subscribe(&self.destinations[plan.source]);
            let subscribe = plan.prefetch.into_iter().fold(subscribe, |subscribe, count| subscribe.prefetch(count));
            match self.by_default(subscribe).await {
                Ok(stream) => return Some(stream),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
        None
    }

    pub async fn consume(self: Rc<Self>, plan: Consumer, mut first: Option<Subscription>, mut random: Rng) {
        let (takes, rounds) = plan.nibbles.unwrap_or((usize::MAX, usize::MAX));
        let (mut job, mut session, mut jobs_in_session) = (plan.first_job, 0, 0);
        for _ in 0..rounds {
            let stream = if first.is_some() { first.take() } else { self.subscribe(plan).await };
            let Some(mut stream) = stream else { return };
            for _ in 0..takes {
                let message = match timeout(Duration::from_secs(1), stream.next()).await {
                    Ok(Some(Ok(message))) => message,
                    Ok(Some(Err(error))) => return self.fault(format!("a stream has failed: {error}")),
                    Ok(None) => return,
                    Err(_) => continue,
                };
                if !self.handle(plan, message, std::mem::replace(&mut job, plan.job), &mut random).await {
                    break;
                }
                let is_connected = matches!(*self.client.status().borrow(), Status::Connected { .. });
                jobs_in_session += usize::from(is_connected && self.client.stats().reconnects >= session);
                if Some(jobs_in_session) == plan.jobs_per_session {
                    (session, jobs_in_session) = (self.client.stats().reconnects + 1, 0);
                    self.end_short_session();
                }
            }
            self.ledger.borrow_mut().dropped_streams += 1;
        }
    }

    fn end_short_session(&self) {
        let cuts = self.ledger.borrow().cuts;
        if cuts < self.max_cuts {
            self.cut()
        } else {
            self.fault(format!("{cuts} sessions have not emptied the queue"))
        }
    }

    /// Says whether to go on with the stream.
    async fn handle(&self, plan: Consumer, message: Message, job: Duration, random: &mut Rng) -> bool {
        let Some(number) = self.number_of(&message) else { return true };
        self.ledger.borrow_mut().messages[number].deliveries += 1;
        if !job.is_zero() {
            sleep(job).await;
        }
        if plan.source < OUTPUT && plan.fails_one_in.is_some_and(|count| random.u32(..count) == 0) {
            self.ledger.borrow_mut().failed_jobs += 1;
            // Where there is no nack, the end of the stream gives the message back.
            return random.bool() && message.nack().await.is_ok();
        }
        if plan.publishes {
            let (pause, cancel_after, limit) = (Duration::ZERO, None, 2 * CALL_LIMIT);
            self.send(Send { destination: OUTPUT, size: 20, way: Way::Confirmed, pause, limit, cancel_after }).await;
        }
        let session = self.client.stats().reconnects;
        self.ledger.borrow_mut().messages[number].has_ack_begun |= !message.is_expired();
        match message.ack().await {
            Ok(stomp_tokio::Settled::Queued) => self.ledger.borrow_mut().messages[number].acks.push(session),
            Ok(_) => {}
            Err(error) => self.fault(format!("an ack has failed: {error}")),
        }
        true
    }

    pub async fn disturb(self: Rc<Self>, faults: Vec<(Duration, Fault)>) {
        for (pause, fault) in faults {
            sleep(pause).await;
            self.ledger.borrow_mut().stalls += usize::from(!matches!(fault, Fault::Cut));
            match fault {
                Fault::Cut => self.cut(),
                Fault::LinkStalls(span) | Fault::BrokerStalls(span) => {
                    self.link.stall(Toward::Broker, span);
                    if let Fault::LinkStalls(_) = fault {
                        self.link.stall(Toward::Client, span);
                    }
                    sleep(span).await;
                }
                Fault::ClientStalls(span) => {
                    self.ledger.borrow_mut().time_stalled += span;
                    if self.is_clock_paused { tokio::time::advance(span).await } else { std::thread::sleep(span) }
                }
            }
        }
    }
}
