//! The host's own messages.

use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::{error, fmt};

use stomp_proto::bytes::Bytes;
use stomp_proto::server::Message;
use stomp_proto::{Limits, Options};
use tokio::task::coop;

use super::Broker;
use super::state::{Shared, unlock_and_wake};
use crate::Audience;
use crate::queue::content_ahead;

/// The broker writes these itself, or they would mean something to it.
const RESERVED: [&str; 8] =
    ["ack", "content-length", "destination", "message-id", "receipt", "redelivered", "subscription", "transaction"];

/// The body of a [`Publish`]: text or bytes, owned or borrowed.
pub trait IntoBody: stomp_tokio::IntoBody {
    /// The `content-type` that it gets, unless the host sets one.
    const CONTENT_TYPE: Option<&'static str> = None;
}

macro_rules! bodies {
    ($content_type:expr => $($kind:ty),*) => {$(
        impl IntoBody for $kind {
            const CONTENT_TYPE: Option<&'static str> = $content_type;
        }
    )*};
}

bodies!(Some("text/plain;charset=UTF-8") => &str, String, &String);
bodies!(None => Bytes, &Bytes, Vec<u8>, &Vec<u8>, &[u8]);
impl<const N: usize> IntoBody for [u8; N] {}
impl<const N: usize> IntoBody for &[u8; N] {}

/// A message of the host's, which is sent when this is awaited.
///
/// It never waits for room or for a socket, only for its subscribers' turn on the CPU, and for the relay if there is one.
#[must_use = "nothing is sent until this is awaited"]
pub struct Publish<T = ()> {
    shared: Arc<Shared>,
    audience: Audience,
    destination: String,
    headers: Vec<(Cow<'static, str>, Cow<'static, str>)>,
    content_type: Option<&'static str>,
    body: Bytes,
    /// One that was made in building it, which the await reports.
    mistake: Option<String>,
    /// Makes the output from the number of sessions that were reached.
    output: fn(usize) -> T,
}

impl<T> Publish<T> {
    pub(super) fn new<B: IntoBody>(
        broker: &Broker,
        audience: Audience,
        destination: String,
        body: B,
        output: fn(usize) -> T,
    ) -> Self {
        let (shared, content_type, body) = (broker.shared.clone(), B::CONTENT_TYPE, body.into_body());
        Self { shared, audience, destination, headers: Vec::new(), content_type, body, mistake: None, output }
    }

    pub(super) fn failing(self, mistake: impl Into<String>) -> Self {
        Self { mistake: Some(mistake.into()), ..self }
    }

    /// Adds a header. It is escaped, so any text is safe. The names that STOMP itself uses are refused.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        if RESERVED.contains(&&*name) {
            return self.failing(format!("the header {name} is the broker's own"));
        }
        self.content_type = self.content_type.filter(|_| name != "content-type");
        self.headers.push((name.into(), value.into().into()));
        self
    }

    async fn send(self) -> Result<usize, PublishError> {
        let Self { shared, audience, destination, headers, content_type, body, mistake, .. } = self;
        let headers = headers.into_iter().chain(content_type.map(|value| ("content-type".into(), value.into())));
        let message = {
            let options = headers.fold(Options::new(), |options, (name, value)| options.header(name, value));
            Message::new(&destination, body, &options).map_err(|error| PublishError::refused(error.to_string()))?
        };
        if let Some(reason) = mistake.or_else(|| oversize(&message, shared.settings.config.frame_limits())) {
            return Err(PublishError::refused(reason));
        }
        match &shared.settings.relay {
            Some(relay) if matches!(audience, Audience::Subscribers | Audience::User(_)) => {
                shared
                    .with_router(|router| router.check_for_relay(&audience, &message))
                    .map_err(PublishError::refused)?;
                Box::pin(relay.send(&audience, &message)).await
            }
            _ => shared.publish_here(&audience, &message).await.map_err(PublishError::refused),
        }
    }
}

impl<T: 'static> IntoFuture for Publish<T> {
    type Output = Result<T, PublishError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let output = self.output;
        Box::pin(async move { self.send().await.map(output) })
    }
}

/// The headers and the body are left out, since they may be secrets.
impl<T> fmt::Debug for Publish<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish").field("destination", &self.destination).finish_non_exhaustive()
    }
}

/// Why a [`Publish`] has failed.
#[derive(Clone, Debug)]
pub struct PublishError {
    reason: String,
    may_have_arrived: bool,
}

impl PublishError {
    pub(super) fn refused(reason: String) -> Self {
        Self { reason, may_have_arrived: false }
    }

    pub(super) fn in_doubt(reason: String) -> Self {
        Self { reason, may_have_arrived: true }
    }

    /// Whether subscribers may have got the message all the same, because the relay was cut while it was on its way.
    pub fn may_have_arrived(&self) -> bool {
        self.may_have_arrived
    }
}

impl fmt::Display for PublishError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl error::Error for PublishError {}

impl Shared {
    /// Delivers to this instance's subscribers.
    pub(super) async fn publish_here(&self, audience: &Audience, message: &Message) -> Result<usize, String> {
        // A loop of these would otherwise never let another task run.
        coop::consume_budget().await;
        let mut content = content_ahead(message);
        poll_fn(|cx| {
            let (mut state, now) = self.lock_now();
            let outcome = state.router.publish_content(audience, (message, content.take()), now);
            if outcome.is_pending() {
                state.publishers.push(cx.waker().clone());
            }
            unlock_and_wake(state);
            outcome
        })
        .await
    }
}

/// Why a SEND of the host's is too large.
pub(super) fn oversize(message: &Message, limits: Limits) -> Option<String> {
    let body = message.body().len();
    let sizes = [("head", message.as_wire().len() - body - 1, limits.max_head), ("body", body, limits.max_body)];
    let (part, _, limit) = sizes.into_iter().find(|(_, size, limit)| size > limit)?;
    Some(format!("the {part} is over the limit of {limit} bytes"))
}
