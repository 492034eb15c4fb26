use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use stomp_proto::client::Unreadable;
use stomp_proto::{AckMode, Options, SubscriptionId};
use tokio::task::coop;
use tokio::time::Instant;

use super::Call;
use super::message::Origin;
use crate::engine::{Action, BoxFuture, Headers, Inbox, UnreadableHook, options_with};
use crate::{Client, Error, Message, Worker};

/// What is to become of a message that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disposition {
    /// It stays with the broker, unacked.
    Leave,
    /// The broker drops it, or moves it to its dead-letter queue.
    Discard,
}

/// A subscription that is made when this is awaited.
#[must_use = "nothing is subscribed until this is awaited"]
pub struct Subscribe {
    client: Client,
    destination: String,
    id: Option<String>,
    mode: AckMode,
    prefetch: u32,
    is_prefetch_a_hint: bool,
    durable: Option<String>,
    selector: Option<String>,
    headers: Headers,
    buffer_limit: Option<usize>,
    hook: Option<Arc<UnreadableHook>>,
    timeout: Option<Duration>,
}

impl Subscribe {
    pub(super) fn new(client: Client, destination: String) -> Self {
        let (mode, (id, headers, buffer_limit, hook, timeout)) = (AckMode::ClientIndividual, Default::default());
        Self {
            client,
            destination,
            id,
            mode,
            prefetch: 100,
            is_prefetch_a_hint: true,
            durable: None,
            selector: None,
            headers,
            buffer_limit,
            hook,
            timeout,
        }
    }

    /// When a message counts as consumed. By default each needs an ack of its own.
    pub fn mode(mut self, mode: AckMode) -> Self {
        self.mode = mode;
        self
    }

    /// How many unacked messages the broker may send, where it has such a limit.
    ///
    /// ActiveMQ keeps only 1,000 messages of a topic beyond it, so the default is a
    /// [`prefetch_hint`](Self::prefetch_hint) of 100.
    pub fn prefetch(self, count: u32) -> Self {
        Self { prefetch: count, is_prefetch_a_hint: false, ..self }
    }

    /// [`prefetch`](Self::prefetch), except where a limit would lose messages.
    pub fn prefetch_hint(self, count: u32) -> Self {
        Self { prefetch: count, is_prefetch_a_hint: true, ..self }
    }

    /// Has the broker keep the topic's messages while this subscriber is away, until
    /// [`Client::remove_durable`]. It is known by this name and [`ClientBuilder::client_id`](crate::ClientBuilder::client_id).
    pub fn durable(mut self, name: impl Into<String>) -> Self {
        self.durable = Some(name.into());
        self
    }

    /// Delivers only the messages whose headers match a JMS selector, such as `region = 'eu' AND total > 100`.
    /// On a broker that has none, the call fails with [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.selector = Some(selector.into());
        self
    }

    /// Adds a header. One that the broker is known to ignore fails the call with
    /// [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Subscribes under an id of the caller's.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// How many bytes of unread messages the subscription may hold. By default that is 128 MiB, or twice its prefetch
    /// in messages if those take more.
    ///
    /// Above it the client stops reading until there is room. If that holds up a confirmation or another subscription
    /// for a second, or costs the connection, this one ends with [`Overflow`](crate::ErrorKind::Overflow).
    pub fn buffer_limit(mut self, bytes: usize) -> Self {
        self.buffer_limit = Some(bytes);
        self
    }

    /// Decides about each message that is too large or damaged. It runs in the client's task, and must not block.
    ///
    /// Without it such a message is logged and left. One that is left and would end every connection, as a wrong
    /// `content-length` does, ends the subscription with [`Unreadable`](crate::ErrorKind::Unreadable).
    pub fn on_unreadable(mut self, hook: impl Fn(&Unreadable) -> Disposition + Send + Sync + 'static) -> Self {
        self.hook = Some(Arc::new(hook));
        self
    }

    /// How long to wait for the broker to accept, in place of [`ClientBuilder::timeout`](crate::ClientBuilder::timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    fn options(&self) -> Options<'_> {
        let options = self.durable.iter().fold(options_with(&self.headers), Options::durable);
        let options = self.selector.iter().fold(options, Options::selector);
        if self.is_prefetch_a_hint { options.prefetch_hint(self.prefetch) } else { options.prefetch(self.prefetch) }
    }
}

impl IntoFuture for Subscribe {
    type Output = Result<Subscription, Error>;
    type IntoFuture = BoxFuture<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            // ActiveMQ deletes the backlog for a changed selector, and only then finds that it cannot read the new one.
            if let (Some(_), Some(selector)) = (&self.durable, &self.selector) {
                let trial = self.client.subscribe(&self.destination).selector(selector);
                Subscribe { timeout: self.timeout, ..trial }.await?;
            }
            let hook = self.hook.as_ref().map(Arc::downgrade);
            let inbox = Inbox::new(self.destination.clone(), self.mode, self.buffer_limit, hook);
            // Under one lock, or a refusal and the close behind it could both come before the call that waits for it.
            let (id, serial) = {
                let mut state = self.client.lock();
                let id = state.subscribe(inbox, self.id.as_deref(), &self.options())?;
                (id, state.submit(Action::Subscribe(id), self.timeout, Instant::now())?)
            };
            let Self { client, mode, durable, selector, buffer_limit, hook: _hook, .. } = self;
            let call = Call::started(client.clone(), serial);
            // From here on, a failure or a cancellation unsubscribes by dropping this.
            let subscription =
                Subscription { client, id, mode, durable, buffer_limit, is_for_worker: false, has_ended: false, _hook };
            call.await.map_err(|error| match (error.frame(), selector) {
                // ActiveMQ's words are the selector and nothing else.
                (Some(frame), Some(_)) => {
                    Error::with_frame(error.kind(), format_args!("{error}; is its selector valid?"), Some(frame))
                }
                _ => error,
            })?;
            Ok(subscription)
        })
    }
}

impl fmt::Debug for Subscribe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscribe").field("destination", &self.destination).finish_non_exhaustive()
    }
}

/// The messages of one destination, as a stream that goes on across reconnects.
///
/// It ends with `None` after a shutdown, and with an error in every other case. Either comes after all the messages
/// that had arrived. Dropping it unsubscribes, once the messages that it handed out are settled or dropped.
pub struct Subscription {
    pub(super) client: Client,
    pub(super) id: SubscriptionId,
    pub(super) mode: AckMode,
    pub(super) durable: Option<String>,
    pub(super) buffer_limit: Option<usize>,
    is_for_worker: bool,
    has_ended: bool,
    _hook: Option<Arc<UnreadableHook>>,
}

impl Subscription {
    /// The next message. It is safe to cancel.
    #[expect(clippy::should_implement_trait, reason = "it spares the import of `StreamExt`")]
    pub fn next(&mut self) -> impl Future<Output = Option<Result<Message, Error>>> + Send + Unpin + '_ {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx))
    }

    /// The next item if it has arrived, without waiting. `None` also at the end.
    pub fn try_recv(&mut self) -> Option<Result<Message, Error>> {
        match self.poll_item(None) {
            Poll::Ready(item) => item,
            Poll::Pending => None,
        }
    }

    /// Hands the messages to a handler, with retries and a dead-letter queue.
    pub fn worker(mut self) -> Worker {
        self.is_for_worker = true;
        Worker::new(self)
    }

    /// Unsubscribes when awaited, and waits until the broker has confirmed that. Messages that are unsettled expire.
    pub fn unsubscribe(self) -> Unsubscribe {
        Unsubscribe { subscription: self, headers: Vec::new() }
    }

    pub(super) fn poll_item(&mut self, waker: Option<&Waker>) -> Poll<Option<Result<Message, Error>>> {
        let item = ready!(self.client.lock().poll_inbox(self.id, waker));
        self.has_ended = item.is_none();
        Poll::Ready(item.map(|item| {
            let (message, attempt) = item?;
            let origin = Origin { subscription: self.id, mode: self.mode, attempt, is_for_worker: self.is_for_worker };
            Ok(Message::new(self.client.clone(), message, Some(origin)))
        }))
    }
}

impl Stream for Subscription {
    type Item = Result<Message, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let budget = ready!(coop::poll_proceed(cx));
        let item = ready!(self.poll_item(Some(cx.waker())));
        budget.made_progress();
        Poll::Ready(item)
    }
}

impl FusedStream for Subscription {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.client.lock().abandon(self.id);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let destination = self.client.lock().destination_of(self.id).to_owned();
        f.debug_struct("Subscription").field("destination", &destination).finish_non_exhaustive()
    }
}

/// The end of a subscription, which is sent when this is awaited.
#[must_use = "await it, or just drop the subscription"]
pub struct Unsubscribe {
    subscription: Subscription,
    headers: Headers,
}

impl Unsubscribe {
    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

impl IntoFuture for Unsubscribe {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { subscription, headers } = self;
        Box::pin(async move {
            let call = Call::new(subscription.client.clone(), Action::Unsubscribe(subscription.id, headers), None);
            let result = call.await;
            drop(subscription);
            result.map(drop)
        })
    }
}

impl fmt::Debug for Unsubscribe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unsubscribe").field(&self.subscription).finish()
    }
}
