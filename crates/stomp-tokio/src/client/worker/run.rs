//! The worker's loop.

use std::any::Any;
use std::fmt::Display;
use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use stomp_proto::AckMode;
use stomp_proto::client::{self, Broker, Storage};
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until, timeout};
use tracing::Instrument;

use super::Worker;
use super::dead_letters::{DeadLetter, DeadLetters};
use super::schedule::{Job, Schedule};
use crate::client::Call;
use crate::engine::{Action, BoxFuture};
use crate::{Error, ErrorKind, Message};

/// How many messages to hold where the broker has no prefetch.
const DEFAULT_ROOM: usize = 100;
/// Keeps an `Instant` from overflowing.
const MAX_DELAY: Duration = Duration::from_secs(1 << 30);

type Stored = (DeadLetters, Vec<DeadLetter>, Result<(), Error>);

struct Run {
    worker: Worker,
    schedule: Schedule,
    room: usize,
    broker: Broker,
    dead_letter_queue: String,
    timer: Option<Pin<Box<Sleep>>>,
    /// It is `None` while a batch is being stored.
    dead_letters: Option<DeadLetters>,
    storing: Option<BoxFuture<Stored>>,
    to_store: Vec<DeadLetter>,
    /// The attempt to connect that the latest message came in.
    session: Option<u64>,
    /// The one before that, and the first message since, which tells whether its messages come again.
    handover: Option<(u64, client::Message)>,
    has_stream_ended: bool,
    is_stopping: bool,
    /// The earliest session that has had a message finished during the stop.
    last_acks_in: Option<u64>,
    failure: Option<Error>,
}

pub(super) async fn run<F, T, E>(
    mut worker: Worker,
    stop: impl Future,
    mut handler: impl FnMut(Message) -> F,
) -> Result<(), Error>
where
    F: Future<Output = Result<T, E>>,
    E: Display,
{
    if worker.subscription.mode != AckMode::ClientIndividual {
        return Err(Error::invalid("a worker acks each message by itself, so it needs `AckMode::ClientIndividual`"));
    }
    let mut stop = pin!(stop.map(drop).fuse());
    let dead_letters = {
        let mut open = pin!(DeadLetters::open(&worker.subscription, worker.dead_letter.take()));
        poll_fn(|cx| if stop.poll_unpin(cx).is_ready() { Poll::Ready(None) } else { open.poll_unpin(cx).map(Some) })
            .await
    };
    let Some(dead_letters) = dead_letters.transpose()? else { return Ok(()) };
    let (mut run, mut running) = (Run::new(worker, dead_letters), FuturesUnordered::new());
    // The room of the last attempt, if that ended without waiting. The next can then start with nothing else checked.
    let mut spare = None::<Pin<Box<_>>>;
    poll_fn(|cx| {
        loop {
            ready!(coop::poll_proceed(cx)).made_progress();
            // A task that has used up its budget would not see the signal.
            if !coop::has_budget_remaining() {
                continue;
            }
            run.is_stopping |= stop.poll_unpin(cx).is_ready();
            if spare.is_none() || run.is_stopping || !run.schedule.has_ready() {
                if let Poll::Ready(Some((job, failure))) = running.poll_next_unpin(cx) {
                    run.end_attempt(job, failure);
                    continue;
                }
                run.poll_schedule(cx);
            }
            let may_start = !run.is_stopping && running.len() < run.worker.concurrency;
            let Some(job) = may_start.then(|| run.schedule.next()).flatten() else {
                let is_over = run.is_stopping || run.has_stream_ended && run.schedule.count == 0;
                return if is_over && running.is_empty() { Poll::Ready(()) } else { Poll::Pending };
            };
            let mut work = match spare.take() {
                Some(mut room) => {
                    Pin::set(&mut room, attempt(job, &mut handler));
                    room
                }
                None => Box::pin(attempt(job, &mut handler)),
            };
            match work.poll_unpin(cx) {
                Poll::Pending => running.push(work),
                Poll::Ready((job, failure)) => {
                    run.end_attempt(job, failure);
                    spare = Some(work);
                }
            }
        }
    })
    .await;
    run.stop().await
}

/// Starts the handler, and gives the text of its failure, if any.
fn attempt<F, T, E, H>(mut job: Job, handler: &mut H) -> impl Future<Output = (Job, Option<String>)> + use<F, T, E, H>
where
    H: FnMut(Message) -> F,
    F: Future<Output = Result<T, E>>,
    E: Display,
{
    job.attempts += 1;
    let message = &job.message;
    let span = tracing::info_span!("message", destination = %message.destination(), id = %message.id(), attempt = job.attempts);
    let work = span.in_scope(|| catch_unwind(AssertUnwindSafe(|| handler(message.clone()))));
    async move {
        let failure = match work {
            Ok(work) => AssertUnwindSafe(work)
                .catch_unwind()
                .instrument(span.clone())
                .await
                .map(|result| result.err().map(|error| format!("{error:#}"))),
            Err(panic) => Err(panic),
        };
        let failure = failure.unwrap_or_else(|panic| Some(describe_panic(&*panic)));
        match &failure {
            None => job.message.ack_or_warn().await,
            Some(error) => span.in_scope(|| tracing::warn!("attempt {} has failed: {error}", job.attempts)),
        }
        (job, failure)
    }
}

fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let words = panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?));
    format!("the handler panicked: {}", words.unwrap_or("no message"))
}

impl Run {
    fn new(worker: Worker, dead_letters: DeadLetters) -> Self {
        let subscription = &worker.subscription;
        let prefetch = subscription.client.lock().connection.prefetch_of(&subscription.id);
        Self {
            room: prefetch.map_or(DEFAULT_ROOM, |count| count as usize),
            broker: dead_letters.broker,
            dead_letter_queue: dead_letters.queue.clone(),
            worker,
            schedule: Schedule::default(),
            timer: None,
            dead_letters: Some(dead_letters),
            storing: None,
            to_store: Vec::new(),
            session: None,
            handover: None,
            has_stream_ended: false,
            is_stopping: false,
            last_acks_in: None,
            failure: None,
        }
    }

    /// Lets in all that makes a job ready.
    fn poll_schedule(&mut self, cx: &mut Context<'_>) {
        self.poll_dead_letters(cx);
        self.take_messages(cx);
        // What was set aside on arrival would otherwise wait for the next poll.
        while !self.to_store.is_empty() && self.dead_letters.is_some() {
            self.poll_dead_letters(cx);
            self.take_messages(cx);
        }
        self.poll_delays(cx);
    }

    /// Beyond this the messages wait in the subscription, where its limit holds the broker back.
    fn has_room(&self) -> bool {
        let (Schedule { count, bytes, .. }, subscription) = (&self.schedule, &self.worker.subscription);
        *count < self.worker.concurrency
            || *count < self.room && subscription.buffer_limit.is_none_or(|max| *bytes < max)
    }

    fn take_messages(&mut self, cx: &mut Context<'_>) {
        while !self.is_stopping && !self.has_stream_ended && self.has_room() {
            match self.worker.subscription.poll_item(Some(cx.waker())) {
                Poll::Pending => return,
                Poll::Ready(Some(Ok(message))) => self.add(message),
                // The messages in hand may be the only copies, as when their queue was deleted.
                Poll::Ready(Some(Err(error))) => (self.has_stream_ended, self.failure) = (true, Some(error)),
                Poll::Ready(None) => self.is_stopping = true,
            }
        }
    }

    fn add(&mut self, message: Message) {
        if let Some(earlier) = mem::replace(&mut self.session, message.attempt()).filter(|&at| Some(at) != self.session)
        {
            // Ahead of their own redeliveries they would be handled twice, and could use up every session.
            self.handover = Some((earlier, message.compact()));
            let mut schedule = mem::take(&mut self.schedule);
            schedule.remove(|job| self.comes_again(job));
            self.schedule = schedule;
        }
        if message.destination() == *self.dead_letter_queue {
            let text = format_args!(
                "{} cannot take dead letters, since the worker's subscription covers it",
                self.dead_letter_queue
            );
            return (self.is_stopping, self.failure) = (true, Some(Error::invalid(text)));
        }
        if self.broker.is_near_delivery_limit(&message) {
            let error = "it was handed back so often that the broker was about to drop it".to_owned();
            tracing::warn!(destination = %message.destination(), id = %message.id(), "a message is set aside: {error}");
            let job = Job { message, key: None, attempts: 0 };
            self.schedule.hold(&job);
            return self.to_store.push(DeadLetter { job, error });
        }
        let key_of = self.worker.key_of.as_mut();
        let key = key_of.and_then(|key_of| catch_unwind(AssertUnwindSafe(|| key_of(&message))).ok()?);
        self.schedule.add(Job { message, key, attempts: 0 });
    }

    fn comes_again(&self, job: &Job) -> bool {
        self.handover.as_ref().is_some_and(|(earlier, first)| {
            let client = &self.worker.subscription.client;
            job.message.attempt() == Some(*earlier) && client.lock().connection.delivers_again(&job.message, first)
        })
    }

    fn poll_delays(&mut self, cx: &mut Context<'_>) {
        while let Some(deadline) = self.schedule.first_deadline() {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            if timer.poll_unpin(cx).is_pending() {
                return;
            }
            self.schedule.end_delays(deadline.max(Instant::now()));
        }
    }

    fn end_attempt(&mut self, job: Job, failure: Option<String>) {
        let Some(error) = failure else { return self.finish(job) };
        self.worker.subscription.client.lock().counts.failures += 1;
        if self.comes_again(&job) {
            self.schedule.finish(job);
        } else if job.attempts < self.worker.attempts {
            let (first, max) = self.worker.delays;
            let delay = first.saturating_mul(2_u32.saturating_pow(job.attempts - 1)).min(max).min(MAX_DELAY);
            self.schedule.delay(job, Instant::now() + delay);
        } else {
            self.to_store.push(DeadLetter { job, error });
        }
    }

    fn finish(&mut self, job: Job) {
        if self.is_stopping {
            self.last_acks_in = self.last_acks_in.into_iter().chain(job.message.attempt()).min();
        }
        self.schedule.finish(job);
    }

    /// Stores the dead letters that have gathered, a batch at a time.
    fn poll_dead_letters(&mut self, cx: &mut Context<'_>) {
        loop {
            if !self.to_store.is_empty()
                && let Some(mut dead_letters) = self.dead_letters.take()
            {
                let letters = mem::take(&mut self.to_store);
                self.storing = Some(Box::pin(async move {
                    let result = dead_letters.store(&letters).await;
                    (dead_letters, letters, result)
                }));
            }
            let Some(Poll::Ready((dead_letters, letters, result))) = self.storing.as_mut().map(|it| it.poll_unpin(cx))
            else {
                return;
            };
            self.storing = None;
            match result {
                Ok(()) => self.dead_letters = Some(dead_letters),
                Err(error) => (self.is_stopping, self.failure) = (true, Some(error)),
            }
            letters.into_iter().for_each(|letter| self.finish(letter.job));
        }
    }

    fn warn_of_unfinished(&self) {
        let (subscription, count) = (&self.worker.subscription, self.schedule.count);
        let destination = subscription.client.lock().destination_of(subscription.id).to_owned();
        let is_kept =
            subscription.durable.is_some() || !matches!(self.broker.storage(&destination), Storage::MayDrop(_));
        if count > 0 && !is_kept {
            tracing::warn!(
                destination,
                count,
                "the worker stops with unfinished messages, which a topic does not deliver again"
            );
        }
    }

    /// The receipt for UNSUBSCRIBE shows that the acks have arrived, also those that RabbitMQ holds back.
    async fn stop(mut self) -> Result<(), Error> {
        let (client, id) = (self.worker.subscription.client.clone(), self.worker.subscription.id);
        let patience = client.lock().settings.shutdown_timeout;
        let stored = poll_fn(|cx| {
            self.poll_dead_letters(cx);
            if self.storing.is_some() { Poll::Pending } else { Poll::Ready(()) }
        });
        let has_stored = timeout(patience, stored).await.is_ok();
        self.storing = None;
        self.warn_of_unfinished();

        let (session, is_open, has_unconfirmed_output) = {
            let state = client.lock();
            (state.attempt, state.is_open(), state.connection.has_unconfirmed_output())
        };
        let has_acks_confirmed = if is_open && !self.has_stream_ended {
            let answer = Call::new(client.clone(), Action::Unsubscribe(id, Vec::new()), Some(patience)).await;
            answer.is_ok() && client.lock().attempt == session && self.last_acks_in.is_none_or(|at| at == session)
        } else {
            self.last_acks_in.is_none() && !has_unconfirmed_output
        };
        let doubt = match (self.failure.take(), has_stored, has_acks_confirmed) {
            (Some(failure), ..) => return Err(failure),
            (None, true, true) => return Ok(()),
            (None, false, _) => "its last dead letters were not confirmed in time",
            (None, true, false) => "the broker has not confirmed its last acks",
        };
        let text = format_args!("the worker has stopped, but {doubt}, so those messages may come again");
        Err(Error::new(ErrorKind::Unknown, text))
    }
}
