//! The handles that an application holds.

mod attempt;
mod builder;
mod call;
mod message;
mod publish;
mod queue_writer;
mod start;
mod subscription;
mod transaction;
mod worker;

use std::fmt;
use std::sync::{Arc, Weak};

use stomp_proto::client::{Broker, Connected};
use tokio::runtime;
use tokio::sync::watch;

use crate::engine::{Action, Answer, Dialer, Guard, Shared, Until};
use crate::{Error, Frame};
pub use attempt::Attempt;
pub use builder::ClientBuilder;
use call::Call;
pub use message::Message;
pub use publish::{Confirmation, IntoBody, Publish, Request};
pub use queue_writer::QueueWriter;
pub use subscription::{Disposition, Subscribe, Subscription, Unsubscribe};
pub use transaction::Transaction;
pub use worker::Worker;

/// A connection to a broker, which mends itself. Clones are cheap and share it.
///
/// A task of its own moves the bytes and the heart-beats. When the last clone, [`Subscription`], [`Message`] and
/// [`Transaction`] are gone, that task shuts down as [`shutdown`](Self::shutdown) does, provided that the runtime
/// lives long enough.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

/// Counts the application's handles apart from the task's.
struct Handle {
    shared: Arc<Shared>,
    /// The task owns it, so that the application's hooks are dropped when the client stops.
    dialer: Weak<Dialer>,
    runtime: runtime::Handle,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.lock().begin_shutdown();
    }
}

/// Whether a [`Client`] has a connection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Status {
    /// The first attempt is under way.
    Connecting,
    /// There is a session.
    #[non_exhaustive]
    Connected {
        /// Where to, as `scheme://host:port`.
        address: String,
    },
    /// The last session or attempt ended with this error, and another will follow. Calls wait for it.
    Reconnecting(Error),
    /// The client was shut down, or has given up.
    Closed,
}

/// A client's counters, which go on across reconnects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Frames sent, without heart-beats.
    pub frames_sent: u64,
    /// Frames received, without heart-beats.
    pub frames_received: u64,
    /// Bytes of STOMP sent.
    pub bytes_sent: u64,
    /// Bytes of STOMP received.
    pub bytes_received: u64,
    /// Sessions after the first.
    pub reconnects: u64,
    /// Messages that subscriptions have handed to the application or to a worker.
    pub messages: u64,
    /// Acks that were queued outside a transaction.
    pub acks: u64,
    /// Attempts of a [`Worker`](crate::Worker)'s handler that have failed.
    pub failures: u64,
    /// Messages that a worker has copied to its dead-letter queue.
    pub dead_letters: u64,
    /// Frames that wait for the broker's confirmation now.
    pub open_confirmations: usize,
    /// Calls that have started, and whose answer has not been taken yet.
    pub open_calls: usize,
}

impl Client {
    /// Connects to one URL with the default settings. [`Endpoint::new`](crate::Endpoint::new) lists the schemes.
    ///
    /// It tries once, and fails with the cause. Once connected, the client reconnects by itself.
    pub fn connect(url: impl AsRef<str>) -> impl Future<Output = Result<Self, Error>> + Send + 'static {
        Self::builder([url]).connect()
    }

    /// Sends a message when awaited, and is `Ok` once the broker has confirmed it.
    pub fn send(&self, destination: impl Into<String>, body: impl IntoBody) -> Publish {
        Publish::new(self.clone(), destination.into(), body.into_body(), Until::Confirmed)
    }

    /// [`send`](Self::send) with the body of a received message, which a JMS broker takes as text if it was text.
    /// Add [`forward`](Publish::forward) for a whole copy.
    pub fn send_body_of(&self, destination: impl Into<String>, message: &Frame) -> Publish {
        let send = self.send(destination, message.body_bytes());
        if message.header("content-length").is_some() { send } else { send.without_content_length() }
    }

    /// Sends a message when awaited, and gives the reply to it. The other end answers with [`Message::reply`].
    pub fn request(&self, destination: impl Into<String>, body: impl IntoBody) -> Request {
        Request(Publish::new(self.clone(), destination.into(), body.into_body(), Until::Replied { takes_any: false }))
    }

    /// Subscribes when awaited, and fails if the broker refuses. The subscription outlives reconnects.
    pub fn subscribe(&self, destination: impl Into<String>) -> Subscribe {
        Subscribe::new(self.clone(), destination.into())
    }

    /// Removes a [durable subscription](Subscribe::durable) with its backlog. It is `Ok` too if there is none.
    ///
    /// If this client is subscribed to it, that stream ends with [`Ended`](crate::ErrorKind::Ended).
    pub async fn remove_durable(&self, topic: impl Into<String>, name: impl Into<String>) -> Result<(), Error> {
        let action = Action::RemoveDurable { topic: topic.into(), name: name.into() };
        Call::new(self.clone(), action, None).await.map(drop)
    }

    /// Waits until the broker has read all that was queued before, acks and unconfirmed sends included.
    ///
    /// If a connection has ended under any of those, the flushes that are waiting, or else the next one, fail with
    /// [`Unknown`](crate::ErrorKind::Unknown).
    pub async fn flush(&self) -> Result<(), Error> {
        Call::new(self.clone(), Action::Flush, None).await.map(drop)
    }

    /// Drops the connection, if there is one, so that the client dials again as after any cut.
    /// To spare the duplicates, [`flush`](Self::flush) first.
    pub fn reconnect(&self) {
        let mut state = self.lock();
        if state.is_open() {
            state.connection.close();
            state.notify_task();
        }
    }

    /// Starts a transaction, as soon as there is a session for it.
    pub async fn begin(&self) -> Result<Transaction, Error> {
        match Call::new(self.clone(), Action::Begin, None).await? {
            Answer::Transaction(id) => Ok(Transaction::new(self.clone(), id)),
            _ => unreachable!("BEGIN is answered with a transaction"),
        }
    }

    /// Writes what is queued, waits for the open confirmations and disconnects, for every clone.
    ///
    /// It ends within [`ClientBuilder::shutdown_timeout`], and during an outage at once, unless sends are waiting.
    /// New calls fail, and each subscription ends after the messages that it holds. Settle your messages first, since
    /// later acks expire.
    ///
    /// `Ok` means that the broker has read all that was queued since the last reconnect. After an error, the last
    /// unconfirmed sends and acks may be lost.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.lock().begin_shutdown();
        _ = self.status().wait_for(|status| matches!(status, Status::Closed)).await;
        self.lock().ending().unwrap_or(Ok(()))
    }

    /// Watches the connection: `borrow` gives the status now, and `changed` waits for the next.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.0.shared.status.subscribe()
    }

    /// The kind of broker, once a session has told.
    pub fn broker(&self) -> Option<Broker> {
        self.lock().connection.broker()
    }

    /// The broker's CONNECTED frame, for headers such as `server` and `session`, while there is a session.
    pub fn connected(&self) -> Option<Connected> {
        self.lock().session.clone()
    }

    /// The counters, for metrics.
    pub fn stats(&self) -> Stats {
        let state = self.lock();
        let core = state.connection.stats();
        Stats {
            frames_sent: core.frames_sent,
            frames_received: core.frames_received,
            bytes_sent: core.bytes_sent,
            bytes_received: core.bytes_received,
            reconnects: state.sessions.saturating_sub(1),
            messages: state.counts.messages,
            acks: state.counts.acks,
            failures: state.counts.failures,
            dead_letters: state.counts.dead_letters,
            open_confirmations: state.calls.open_receipts,
            open_calls: state.calls.len(),
        }
    }

    fn lock(&self) -> Guard<'_> {
        self.0.shared.lock()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("status", &*self.0.shared.status.borrow()).finish_non_exhaustive()
    }
}
