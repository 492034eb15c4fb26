//! The handles that an application holds.

mod attempt;
mod builder;
mod call;
mod message;
mod publish;
mod subscription;
mod transaction;

use std::fmt;
use std::sync::Arc;

use stomp_proto::client::Broker;
use tokio::sync::watch;

use crate::Error;
use crate::engine::{Action, Answer, Guard, Shared, Until};
pub use attempt::Attempt;
pub use builder::ClientBuilder;
use call::Call;
pub use message::Message;
pub use publish::{Confirmation, IntoBody, Publish, Request};
pub use subscription::{Disposition, Subscribe, Subscription, Unsubscribe};
pub use transaction::Transaction;

/// A connection to a broker, which mends itself. Clones are cheap and share it.
///
/// A task of its own moves the bytes and the heart-beats. When the last clone, [`Subscription`], [`Message`] and
/// [`Transaction`] are gone, that task shuts down as [`shutdown`](Self::shutdown) does, provided that the runtime
/// lives long enough.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

/// Counts the application's handles apart from the task's.
struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.lock().begin_shutdown();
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

    /// Sends a message when awaited, and gives the reply to it. The other end answers with [`Message::reply`].
    pub fn request(&self, destination: impl Into<String>, body: impl IntoBody) -> Request {
        Request(Publish::new(self.clone(), destination.into(), body.into_body(), Until::Replied))
    }

    /// Subscribes when awaited, and fails if the broker refuses. The subscription outlives reconnects.
    pub fn subscribe(&self, destination: impl Into<String>) -> Subscribe {
        Subscribe::new(self.clone(), destination.into())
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
        self.0.0.status.subscribe()
    }

    /// The kind of broker, once a session has told.
    pub fn broker(&self) -> Option<Broker> {
        self.lock().connection.broker()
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
            open_confirmations: state.calls.open_receipts,
            open_calls: state.calls.len(),
        }
    }

    fn lock(&self) -> Guard<'_> {
        self.0.0.lock()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("status", &*self.0.0.status.borrow()).finish_non_exhaustive()
    }
}
