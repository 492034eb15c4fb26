//! The client for scripts and threads. It has a thread of its own, so heart-beats go on between calls.
//!
//! Its calls block, so they panic inside async code, as tokio's `block_on` does.
//!
//! ```no_run
//! let client = stomp_tokio::blocking::Client::connect("tcp://guest:guest@localhost")?;
//! client.send("/queue/jobs", "hello")?;
//! for job in client.subscribe_with("/queue/jobs", |subscribe| subscribe.prefetch(1))?.take(1) {
//!     let job = job?;
//!     println!("{}", String::from_utf8_lossy(job.body()));
//!     job.ack()?;
//! }
//! client.shutdown()?;
//! # Ok::<(), stomp_tokio::Error>(())
//! ```

mod runner;

use std::convert::identity;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_core::FusedStream;
use stomp_proto::client::{self, Settled};

use self::runner::Runner;
use crate::{ClientBuilder, Error, ErrorKind, IntoBody, Publish, Request, Subscribe, Unsubscribe};

/// A blocking [`Client`](crate::Client). Clones share the connection.
///
/// Dropping the last of its clones, subscriptions, messages and transactions waits for the shutdown.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    runner: Arc<Runner>,
}

impl Client {
    /// Connects to one URL with the default settings.
    pub fn connect(url: impl AsRef<str>) -> Result<Self, Error> {
        Self::from_builder(crate::Client::builder([url]))
    }

    /// Connects with any settings.
    pub fn from_builder(builder: ClientBuilder) -> Result<Self, Error> {
        Runner::connect(builder).map(|(inner, runner)| Self { inner, runner: Arc::new(runner) })
    }

    /// Sends a message, and returns once the broker has confirmed it.
    pub fn send(&self, destination: impl Into<String>, body: impl IntoBody) -> Result<(), Error> {
        self.send_with(destination, body, identity)
    }

    /// [`send`](Self::send) with options, as in `|send| send.header("priority", "7").retry(3)`.
    pub fn send_with(
        &self,
        destination: impl Into<String>,
        body: impl IntoBody,
        options: impl FnOnce(Publish) -> Publish,
    ) -> Result<(), Error> {
        self.runner.send(options(self.inner.send(destination, body)))
    }

    /// Queues a message and returns at once, so that many can be in flight. See [`Publish::pipeline`].
    pub fn pipeline(&self, destination: impl Into<String>, body: impl IntoBody) -> Result<Confirmation, Error> {
        self.pipeline_with(destination, body, identity)
    }

    /// [`pipeline`](Self::pipeline) with options.
    pub fn pipeline_with(
        &self,
        destination: impl Into<String>,
        body: impl IntoBody,
        options: impl FnOnce(Publish) -> Publish,
    ) -> Result<Confirmation, Error> {
        let inner = self.runner.wait(options(self.inner.send(destination, body)).pipeline())?;
        Ok(Confirmation { inner, runner: self.runner.clone() })
    }

    /// Sends a message, and returns its reply.
    pub fn request(&self, destination: impl Into<String>, body: impl IntoBody) -> Result<Message, Error> {
        self.request_with(destination, body, identity)
    }

    /// [`request`](Self::request) with options.
    pub fn request_with(
        &self,
        destination: impl Into<String>,
        body: impl IntoBody,
        options: impl FnOnce(Request) -> Request,
    ) -> Result<Message, Error> {
        let inner = self.runner.round_trip(options(self.inner.request(destination, body)))?;
        Ok(Message { inner, runner: self.runner.clone() })
    }

    /// Subscribes, and fails if the broker refuses.
    pub fn subscribe(&self, destination: impl Into<String>) -> Result<Subscription, Error> {
        self.subscribe_with(destination, identity)
    }

    /// [`subscribe`](Self::subscribe) with options.
    pub fn subscribe_with(
        &self,
        destination: impl Into<String>,
        options: impl FnOnce(Subscribe) -> Subscribe,
    ) -> Result<Subscription, Error> {
        let inner = self.runner.wait(options(self.inner.subscribe(destination)))?;
        Ok(Subscription { inner, runner: self.runner.clone() })
    }

    /// As [`Client::remove_durable`](crate::Client::remove_durable).
    pub fn remove_durable(&self, topic: impl Into<String>, name: impl Into<String>) -> Result<(), Error> {
        self.runner.wait(self.inner.remove_durable(topic, name))
    }

    /// As [`Client::flush`](crate::Client::flush).
    pub fn flush(&self) -> Result<(), Error> {
        self.runner.round_trip(self.inner.flush())
    }

    /// Starts a transaction.
    pub fn begin(&self) -> Result<Transaction, Error> {
        Ok(Transaction { inner: self.runner.wait(self.inner.begin())?, runner: self.runner.clone() })
    }

    /// As [`Client::shutdown`](crate::Client::shutdown).
    pub fn shutdown(&self) -> Result<(), Error> {
        self.runner.wait(self.inner.shutdown())
    }

    /// The async client behind this one, for `stats`, `status`, `connected` and `reconnect`.
    /// It is shut down along with this one.
    pub fn as_async(&self) -> &crate::Client {
        &self.inner
    }
}

/// A blocking [`Confirmation`](crate::Confirmation).
#[derive(Debug)]
#[must_use = "wait for it to learn whether the message arrived"]
pub struct Confirmation {
    inner: crate::Confirmation,
    runner: Arc<Runner>,
}

impl Confirmation {
    /// Returns once the broker has confirmed the message.
    pub fn wait(self) -> Result<(), Error> {
        self.runner.wait(self.inner)
    }
}

/// A blocking [`Subscription`](crate::Subscription): an iterator that waits for each message.
#[derive(Debug)]
pub struct Subscription {
    inner: crate::Subscription,
    runner: Arc<Runner>,
}

impl Subscription {
    /// The next item, or `None` if none comes in time. After the end it is an error of the kind
    /// [`Ended`](ErrorKind::Ended).
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<Message, Error>> {
        let item = self.next_within(timeout);
        item.or_else(|| {
            self.inner.is_terminated().then(|| Err(Error::new(ErrorKind::Ended, "the subscription has ended")))
        })
    }

    /// Unsubscribes, and returns once the broker has confirmed that.
    pub fn unsubscribe(self) -> Result<(), Error> {
        self.unsubscribe_with(identity)
    }

    /// [`unsubscribe`](Self::unsubscribe) with headers.
    pub fn unsubscribe_with(self, options: impl FnOnce(Unsubscribe) -> Unsubscribe) -> Result<(), Error> {
        self.runner.wait(options(self.inner.unsubscribe()))
    }

    fn next_within(&mut self, timeout: Duration) -> Option<Result<Message, Error>> {
        let Self { inner, runner } = self;
        let item =
            inner.try_recv().or_else(|| runner.wait(async { tokio::time::timeout(timeout, inner.next()).await.ok()? }));
        item.map(|item| Ok(Message { inner: item?, runner: runner.clone() }))
    }
}

impl Iterator for Subscription {
    type Item = Result<Message, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_within(Duration::MAX)
    }
}

/// A blocking [`Message`](crate::Message). It dereferences to the core's, for the body and the headers.
#[derive(Clone, Debug)]
pub struct Message {
    inner: crate::Message,
    runner: Arc<Runner>,
}

impl Message {
    /// As [`Message::ack`](crate::Message::ack).
    pub fn ack(&self) -> Result<Settled, Error> {
        self.runner.wait(self.inner.ack())
    }

    /// As [`Message::ack_confirmed`](crate::Message::ack_confirmed).
    pub fn ack_confirmed(&self) -> Result<(), Error> {
        self.runner.round_trip(self.inner.ack_confirmed())
    }

    /// As [`Message::nack`](crate::Message::nack).
    pub fn nack(&self) -> Result<Settled, Error> {
        self.runner.wait(self.inner.nack())
    }

    /// As [`Message::discard`](crate::Message::discard).
    pub fn discard(&self) -> Result<Settled, Error> {
        self.runner.wait(self.inner.discard())
    }

    /// Answers a request, and returns once the broker has confirmed that.
    pub fn reply(&self, body: impl IntoBody) -> Result<(), Error> {
        self.reply_with(body, identity)
    }

    /// [`reply`](Self::reply) with options.
    pub fn reply_with(&self, body: impl IntoBody, options: impl FnOnce(Publish) -> Publish) -> Result<(), Error> {
        self.runner.send(options(self.inner.reply(body)))
    }

    /// As [`Message::is_expired`](crate::Message::is_expired).
    pub fn is_expired(&self) -> bool {
        self.inner.is_expired()
    }
}

impl Deref for Message {
    type Target = client::Message;

    fn deref(&self) -> &client::Message {
        &self.inner
    }
}

/// A blocking [`Transaction`](crate::Transaction). Dropping it aborts it.
#[derive(Debug)]
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction {
    inner: crate::Transaction,
    runner: Arc<Runner>,
}

impl Transaction {
    /// Adds a message.
    pub fn send(&self, destination: impl Into<String>, body: impl IntoBody) -> Result<(), Error> {
        self.send_with(destination, body, identity)
    }

    /// [`send`](Self::send) with options.
    pub fn send_with(
        &self,
        destination: impl Into<String>,
        body: impl IntoBody,
        options: impl FnOnce(Publish) -> Publish,
    ) -> Result<(), Error> {
        self.runner.wait(options(self.inner.send(destination, body)))
    }

    /// Adds an ack.
    pub fn ack(&self, message: &Message) -> Result<(), Error> {
        self.runner.wait(self.inner.ack(&message.inner))
    }

    /// Adds a nack.
    pub fn nack(&self, message: &Message) -> Result<(), Error> {
        self.runner.wait(self.inner.nack(&message.inner))
    }

    /// Adds a discard.
    pub fn discard(&self, message: &Message) -> Result<(), Error> {
        self.runner.wait(self.inner.discard(&message.inner))
    }

    /// As [`Transaction::commit`](crate::Transaction::commit).
    pub fn commit(self) -> Result<(), Error> {
        self.runner.wait(self.inner.commit())
    }

    /// Rolls the transaction back, as dropping it does.
    pub fn abort(self) {}
}
