//! The broker on tokio: a task for each connection, and the router behind a mutex.

mod builder;
mod connection;
mod gate;
mod handlers;
mod hooks;
mod lease;
mod publish;
mod relay;
mod session;
#[cfg(feature = "sockjs")]
mod sockjs;
mod state;
#[cfg(feature = "axum")]
mod websocket;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use stomp_tokio::BoxError;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::net::TcpListener;

pub use self::builder::Builder;
use self::connection::{Entrance, run};
pub use self::hooks::{Login, Request};
pub use self::publish::{IntoBody, Publish, PublishError};
pub use self::session::{Call, Session};
pub use self::state::Peer;
use self::state::Shared;
use crate::{Audience, DestinationStats};

/// What an in-memory stream holds in each direction.
const STREAM_BUFFER: usize = 64 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// An in-memory broker on tokio. Its clones share the same queues and topics.
///
/// It has no task of its own but a relay's, and lives for as long as a clone or a connection does.
#[derive(Clone)]
pub struct Broker {
    shared: Arc<Shared>,
}

impl Broker {
    /// Starts on a broker's settings. They end with the choice of who may enter.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// A broker with the default settings that lets anyone in.
    pub fn anonymous() -> Self {
        Self::builder().anonymous()
    }

    /// A broker that lets anyone in, and a [`client`](Self::client) of it. No port is opened.
    pub async fn with_client() -> Result<(Self, stomp_tokio::Client), stomp_tokio::Error> {
        let broker = Self::anonymous();
        let client = broker.client().await?;
        Ok((broker, client))
    }

    /// A client for the host itself, on an in-memory stream. It passes no hook, and reconnects after a cut.
    ///
    /// A send or a subscription that is refused, as for a full queue, fails at once and alone.
    pub async fn client(&self) -> Result<stomp_tokio::Client, stomp_tokio::Error> {
        let broker = self.clone();
        let connector = move || {
            let broker = broker.clone();
            async move { Ok(broker.spawn_in_memory(Entrance::Host)) }
        };
        stomp_tokio::Client::with_connector(connector).connect().await
    }

    /// Sends a message when awaited, as a client's SEND would, but past every hook and route.
    ///
    /// It fails at once if it is for a queue that is full. With a relay it is `Ok` once the broker behind has confirmed it.
    pub fn publish(&self, destination: impl Into<String>, body: impl IntoBody) -> Publish {
        Publish::new(self, Audience::Subscribers, destination.into(), body, drop)
    }

    /// Sends to each session of a user when awaited, and gives how many it has reached on this instance.
    ///
    /// For `/queue/x` they have to have subscribed to `/user/queue/x`. If none has, the message is dropped.
    pub fn send_to_user(
        &self,
        user: impl Into<String>,
        destination: impl Into<String>,
        body: impl IntoBody,
    ) -> Publish<usize> {
        Publish::new(self, Audience::User(user.into()), destination.into(), body, |reached| reached)
    }

    /// Accepts TCP connections, and spawns a task for each. Dropping the future stops accepting, and
    /// leaves the open connections as they are.
    pub fn serve(&self, listener: TcpListener) -> impl Future<Output = Infallible> + Send + use<> {
        let broker = self.clone();
        async move {
            loop {
                match listener.accept().await {
                    Ok((socket, _)) => {
                        // It fails only for a socket that is already dead, which its first read shows.
                        _ = stomp_tokio::configure_socket(&socket);
                        tokio::spawn(broker.serve_stream(socket));
                    }
                    // Mostly for want of file descriptors, which a client that leaves gives back.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a client");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                }
            }
        }
    }

    /// Serves one connection, such as a TLS stream, until it ends. Dropping the future cuts it.
    pub fn serve_stream<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> impl Future<Output = ()> + use<S> {
        run(self.shared.clone(), stream, Entrance::Stream)
    }

    /// Like [`serve_stream`](Self::serve_stream), for a stream that makes a message of each write,
    /// as `stomp_tokio::WebSocket` does. Checking the request's `Origin` is up to the caller.
    pub fn serve_websocket<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> impl Future<Output = ()> + use<S> {
        run(self.shared.clone(), stream, Entrance::WebSocket(None))
    }

    /// The client's end of a new in-memory connection. The hooks apply to it as to any other.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn stream(&self) -> DuplexStream {
        self.spawn_in_memory(Entrance::Stream)
    }

    fn spawn_in_memory(&self, entrance: Entrance) -> DuplexStream {
        let (near, far) = tokio::io::duplex(STREAM_BUFFER);
        tokio::spawn(run(self.shared.clone(), far, entrance));
        near
    }

    /// How many of a destination's messages have not been consumed: those that wait, and the
    /// [`unacked`](Self::unacked) ones. A topic counts a message once for each subscription.
    pub fn depth(&self, destination: &str) -> usize {
        self.shared.with_router(|router| router.depth(destination))
    }

    /// How many of a destination's messages were dealt to a subscription and may yet come back.
    pub fn unacked(&self, destination: &str) -> usize {
        self.shared.with_router(|router| router.unacked(destination))
    }

    /// How many subscriptions a destination has.
    pub fn subscribers(&self, destination: &str) -> usize {
        self.shared.with_router(|router| router.subscribers(destination))
    }

    /// The queues and topics that have a message or a subscription, by name.
    pub fn destinations(&self) -> Vec<DestinationStats> {
        self.shared.with_router(|router| router.destinations())
    }

    /// Drops a destination's waiting messages, and says how many. The unacked ones stay with their consumers.
    pub fn purge(&self, destination: &str) -> usize {
        self.shared.with_router(|router| router.purge(destination))
    }

    /// The bytes that all messages take, with their headers and bookkeeping.
    pub fn memory(&self) -> usize {
        self.shared.with_router(|router| router.memory())
    }

    /// The bytes that the connections hold besides: frames that are arriving, buffers and subscriptions.
    pub fn connection_memory(&self) -> usize {
        self.shared.with_router(|router| router.connection_memory())
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<Peer> {
        self.shared.peers()
    }

    /// [Cuts](Peer::cut) every connection, also those of the host's own clients.
    pub fn cut_all(&self) {
        self.connections().iter().for_each(Peer::cut);
    }

    /// Tells every client with an ERROR that the broker is shutting down, and waits until all have closed
    /// and their handlers have returned. Any that connects later is told the same.
    ///
    /// A client that has stopped reading holds this up for the connection's `close_timeout`, and one
    /// that reads slowly for longer.
    pub async fn shutdown(&self) {
        self.shared.shut_down().await;
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("router", &self.shared.lock().router).finish_non_exhaustive()
    }
}
