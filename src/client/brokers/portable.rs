//! The options that mean the same on every broker, and the headers that they become.

use alloc::{boxed::Box, format, string::String};
use core::fmt::Write;
use core::time::Duration;

use super::features::{Durable, Expiry};
use super::profile::Broker;
use crate::connection::{Addressee, Error, ExpiryHeader, Headers, Options, Terms, Timestamp, Ttl};
use crate::wire::Version;

/// Ten years. RabbitMQ closes on more.
const MAX_TTL: u64 = 315_360_000_000;
const MAX_QUEUE_NAME: usize = 255;

pub(crate) const CLIENT_ID: &str = "client-id";
pub(crate) const NO_CLIENT_ID: &str = "a durable subscription needs a client id: set client_id";
const NO_TOPIC: Error = Error::InvalidDurable("a durable subscription needs a topic, such as /topic/orders");

impl Options<'_> {
    /// Has the broker keep a topic's messages for this subscription while it is away.
    ///
    /// The subscription is known by [`Config::client_id`](crate::client::Config::client_id) and this name, and lasts
    /// until [`remove_durable`](crate::Connection::remove_durable).
    pub fn durable(mut self, name: impl Into<String>) -> Self {
        self.terms_mut().durable = Some(name.into());
        self
    }

    /// Delivers only the messages whose headers match a JMS selector, such as `region = 'eu' AND total > 100`.
    /// An empty one matches all.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.terms_mut().selector = Some(selector.into()).filter(|selector| !selector.trim().is_empty());
        self
    }

    /// Has the broker drop a message that it has not delivered within `ttl`, which is kept between 1 ms and ten years.
    ///
    /// Some brokers want a date, and the connection has no clock, so pass the time since 1970 as `unix_time`.
    pub fn ttl(mut self, ttl: Duration, unix_time: Duration) -> Self {
        let [span, start] = [ttl, unix_time].map(|time| Timestamp::from(time).as_millis());
        self.ttl = Some(Ttl { span: span.clamp(1, MAX_TTL), start, header_for: expiry_header });
        self
    }

    fn terms_mut(&mut self) -> &mut Terms {
        self.terms
            .get_or_insert_with(|| Box::new(Terms { durable: None, selector: None, own_headers: 0, keep, translate }))
    }
}

/// A header of the caller's goes first.
fn expiry_header(ttl: Ttl, options: &Options<'_>, broker: &str) -> Result<Option<ExpiryHeader>, Error> {
    let (name, value) = match Broker::from_name(broker).and_then(|broker| broker.features().expiry) {
        Some(Expiry::Relative(name)) => (name, ttl.span),
        Some(Expiry::Absolute(name)) => (name, ttl.start.saturating_add(ttl.span)),
        None => return Err(Error::Unsupported("this broker is not known to let messages expire")),
    };
    Ok((!options.has(name)).then_some((name, value)))
}

fn keep(terms: &Terms, own_headers: usize) -> Box<Terms> {
    Box::new(Terms { own_headers, ..terms.clone() })
}

/// Replaces the last session's headers. While the broker is not known, it checks what holds for all.
fn translate(terms: &Terms, to: Addressee<'_>, headers: &mut Headers) -> Result<(), Error> {
    headers.0.truncate(terms.own_headers);
    let durable = terms.durable.as_deref().map(|name| DurableName::new(to, name)).transpose()?;
    let Some(broker) = to.broker.and_then(Broker::from_name) else { return Ok(()) };
    if let Some(durable) = durable {
        let (rules, name) = durable.for_broker(broker)?;
        add_missing(headers, rules.in_subscribe.iter().copied().chain([(rules.name_header, &*name)]));
    }
    if let Some(selector) = &terms.selector {
        let unsupported =
            Error::Unsupported("this broker is not known to have selectors, and may deliver every message");
        let prefix = broker.features().selector_prefix.ok_or(unsupported)?;
        add_missing(headers, [("selector", &*[prefix, selector].concat())]);
    }
    Ok(())
}

/// A header of the caller's goes first.
fn add_missing<'a>(headers: &mut Headers, added: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (name, value) in added {
        if !headers.has(name) {
            headers.0.push((name.into(), value.into()));
        }
    }
}

/// All that a durable subscription is known by.
pub(crate) struct DurableName<'a> {
    client_id: &'a str,
    name: &'a str,
    topic: &'a str,
}

/// How to remove one, beside the headers of the UNSUBSCRIBE.
pub(crate) struct Removal {
    /// The header that a subscription to it has too.
    pub(crate) name_header: &'static str,
    /// What to subscribe to first, if the broker needs that.
    pub(crate) topic: Option<&'static str>,
}

impl<'a> DurableName<'a> {
    pub(crate) fn new(to: Addressee<'a>, name: &'a str) -> Result<Self, Error> {
        let client_id = to.client_id.filter(|id| !id.is_empty()).ok_or(Error::InvalidDurable(NO_CLIENT_ID))?;
        if name.is_empty() {
            return Err(Error::InvalidDurable("a durable subscription needs a name that is not empty"));
        }
        if ["/queue/", "/temp-"].iter().any(|prefix| to.destination.starts_with(prefix)) {
            return Err(NO_TOPIC);
        }
        Ok(Self { client_id, name, topic: to.destination })
    }

    fn for_broker(&self, broker: Broker) -> Result<(&'static Durable, String), Error> {
        let unsupported = Error::Unsupported("this broker is not known to have durable subscriptions");
        let rules = broker.features().durable.as_ref().ok_or(unsupported)?;
        let topic = self.topic.strip_prefix(rules.topic_prefix).filter(|topic| !topic.is_empty()).ok_or(NO_TOPIC)?;
        if !rules.names_queue {
            return Ok((rules, self.name.into()));
        }
        // Brokers hold backlogs under this name, so its form can never change.
        let name = format!("stomp-durable:{}:{}:{}", escape(self.client_id), escape(self.name), escape(topic));
        if name.len() > MAX_QUEUE_NAME {
            return Err(Error::Unsupported(
                "on this broker the client id, the name and the topic have 239 bytes in all",
            ));
        }
        Ok((rules, name))
    }

    pub(crate) fn removal(&self, broker: Broker, version: Version, headers: &mut Headers) -> Result<Removal, Error> {
        let (rules, name) = self.for_broker(broker)?;
        if version == Version::V1_0 && !rules.removes_in_1_0 && self.client_id != self.name {
            return Err(Error::Unsupported("this broker removes no durable subscription in STOMP 1.0"));
        }
        add_missing(headers, rules.in_removal.iter().copied().chain([(rules.name_header, &*name)]));
        Ok(Removal { name_header: rules.name_header, topic: rules.removal_topic })
    }
}

/// Keeps the parts of a queue's name apart. RabbitMQ would also drop a line break from it.
fn escape(part: &str) -> String {
    part.chars().fold(String::new(), |mut text, c| {
        match c {
            '%' | ':' | '\\' | '\0'..='\x1f' => _ = write!(text, "%{:02X}", u32::from(c)),
            c => text.push(c),
        }
        text
    })
}
