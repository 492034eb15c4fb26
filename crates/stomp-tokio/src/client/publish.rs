use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use stomp_proto::bytes::Bytes;
use stomp_proto::{Frame, TransactionId};
use tokio::time::Instant;

use super::Call;
use crate::engine::{Action, Answer, BoxFuture, Outgoing, Until};
use crate::{Client, Error, Message};

/// The connection cuts a time to live down further. This only keeps an `Instant` from overflowing.
const LONGER_THAN_ANY_TTL: Duration = Duration::from_secs(1 << 30);

/// A message body. Owned ones are kept without a copy, and borrowed ones are copied once.
pub trait IntoBody {
    /// The bytes to send.
    fn into_body(self) -> Bytes;
}

macro_rules! bodies {
    ($convert:expr => $($kind:ty),*) => {$(
        impl IntoBody for $kind {
            fn into_body(self) -> Bytes {
                $convert(self)
            }
        }
    )*};
}

bodies!(Bytes::from => Bytes, String, Vec<u8>);
bodies!(copy => &str, &String, &[u8], &Vec<u8>);
bodies!(Bytes::clone => &Bytes);

impl<const N: usize> IntoBody for &[u8; N] {
    fn into_body(self) -> Bytes {
        copy(self)
    }
}

impl<const N: usize> IntoBody for [u8; N] {
    fn into_body(self) -> Bytes {
        copy(self)
    }
}

fn copy(body: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(body.as_ref())
}

/// A message that is sent when this is awaited.
///
/// Messages go out in the order in which they are first polled. During an outage they wait for the next session.
/// If the future is dropped while it waits, the message is not sent; once it is queued, it may still arrive.
///
/// | The error's kind | Means |
/// |---|---|
/// | [`Refused`](crate::ErrorKind::Refused) | The broker said no. |
/// | [`NotSent`](crate::ErrorKind::NotSent), [`Invalid`](crate::ErrorKind::Invalid), [`Unsupported`](crate::ErrorKind::Unsupported) | It certainly did not arrive. |
/// | [`Unknown`](crate::ErrorKind::Unknown) | It may have arrived. |
#[must_use = "nothing is sent until this is awaited"]
pub struct Publish {
    client: Client,
    outgoing: Outgoing,
    timeout: Option<Duration>,
    /// A mistake in building it, which the await reports.
    pub(super) mistake: Option<Error>,
}

impl Publish {
    pub(super) fn new(client: Client, destination: String, body: Bytes, until: Until) -> Self {
        let (headers, forwarded, transaction) = Default::default();
        let outgoing = Outgoing {
            destination,
            body,
            headers,
            forwarded,
            has_content_length: true,
            transaction,
            expires: None,
            until,
            retries: 0,
        };
        Self { client, outgoing, timeout: None, mistake: None }
    }

    pub(super) fn in_transaction(mut self, id: TransactionId) -> Self {
        self.outgoing.transaction = Some(id);
        self.unconfirmed()
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.outgoing.until == Until::Confirmed
    }

    /// Adds a header. It is escaped, so any text is safe. The names that STOMP itself uses are refused.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.outgoing.headers.push((name.into(), value.into()));
        self
    }

    /// Passes on a received message's headers, except its expiry, those that belong to its delivery and those set here.
    pub fn forward(mut self, message: &Frame) -> Self {
        self.outgoing.forwarded = Some(Box::new(message.clone()));
        self
    }

    /// Has the broker drop the message if it has not delivered it within `ttl` from now. One that has waited that
    /// long for a connection fails with [`NotSent`](crate::ErrorKind::NotSent).
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.outgoing.expires = Some(Instant::now() + ttl.min(LONGER_THAN_ANY_TTL));
        self
    }

    /// Leaves `content-length` out unless the body holds a NUL, which makes a JMS broker see a text message.
    pub fn without_content_length(mut self) -> Self {
        self.outgoing.has_content_length = false;
        self
    }

    /// Waits only for room, and asks for no confirmation. The message is lost if the connection fails under it.
    pub fn unconfirmed(mut self) -> Self {
        self.outgoing.until = Until::Queued;
        self
    }

    /// Sends the message up to `times` more if a lost connection or an ERROR leaves its outcome unknown, which may
    /// duplicate and reorder it. A broker that is only slow is waited for.
    ///
    /// All attempts share the call's time limit. A refusal is final, and an unconfirmed send has no outcome.
    /// In a transaction this fails the call with [`Invalid`](crate::ErrorKind::Invalid): repeat the whole of it.
    pub fn retry(mut self, times: u32) -> Self {
        if self.outgoing.transaction.is_some() && times > 0 {
            self.mistake = Some(Error::invalid("a send in a transaction cannot be retried: repeat the transaction"));
        }
        self.outgoing.retries = times;
        self
    }

    /// A firm time limit for this call, in place of [`ClientBuilder::timeout`](crate::ClientBuilder::timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Waits only until the message is queued, and gives its confirmation to await later.
    ///
    /// This is how one task keeps many messages in flight and in order. The message is sent even if the
    /// [`Confirmation`] is dropped.
    pub async fn pipeline(self) -> Result<Confirmation, Error> {
        let mut call = self.into_call();
        poll_fn(|cx| call.poll_queued(cx)).await?;
        call.outlives_future = true;
        Ok(Confirmation(call))
    }

    fn into_call(self) -> Call {
        match self.mistake {
            Some(error) => Call::failed(self.client, error),
            None => Call::new(self.client, Action::Send(self.outgoing), self.timeout),
        }
    }
}

impl IntoFuture for Publish {
    type Output = Result<(), Error>;
    type IntoFuture = Confirmation;

    fn into_future(self) -> Confirmation {
        Confirmation(self.into_call())
    }
}

/// The headers and the body are left out, since they may be secrets.
impl fmt::Debug for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish").field("destination", &self.outgoing.destination).finish_non_exhaustive()
    }
}

/// The outcome of a [`Publish`].
#[derive(Debug)]
#[must_use = "await it to learn whether the message arrived"]
pub struct Confirmation(Call);

impl Future for Confirmation {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_ok(drop)
    }
}

/// A message that is sent when this is awaited, which gives its reply.
///
/// It fails as a [`Publish`] does, or with [`NoReply`](crate::ErrorKind::NoReply). A reply needs no ack.
#[derive(Debug)]
#[must_use = "nothing is sent until this is awaited"]
pub struct Request(pub(super) Publish);

impl Request {
    /// Adds a header. `reply-to` and `correlation-id` are the client's own, and are refused.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        if ["reply-to", "correlation-id"].contains(&&*name) {
            self.0.mistake = Some(Error::invalid(format_args!("the header {name:?} is reserved in a request")));
        }
        Self(self.0.header(name, value))
    }

    /// As [`Publish::forward`].
    pub fn forward(self, message: &Frame) -> Self {
        Self(self.0.forward(message))
    }

    /// As [`Publish::without_content_length`].
    pub fn without_content_length(self) -> Self {
        Self(self.0.without_content_length())
    }

    /// As [`Publish::ttl`].
    pub fn ttl(self, ttl: Duration) -> Self {
        Self(self.0.ttl(ttl))
    }

    /// Also takes a reply that has no `correlation-id`. Such a reply could be that of any other request of this
    /// client, even one that has timed out, so use it only where there is no other.
    pub fn allow_uncorrelated(mut self) -> Self {
        self.0.outgoing.until = Until::Replied { takes_any: true };
        self
    }

    /// How long to wait for the reply, in place of [`ClientBuilder::timeout`](crate::ClientBuilder::timeout).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(self.0.timeout(timeout))
    }
}

impl IntoFuture for Request {
    type Output = Result<Message, Error>;
    type IntoFuture = BoxFuture<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let mut call = self.0.into_call();
        Box::pin(async move {
            match (&mut call).await? {
                Answer::Reply(reply) => Ok(Message::new(call.client.clone(), reply, None)),
                _ => unreachable!("a request is answered with a reply"),
            }
        })
    }
}
