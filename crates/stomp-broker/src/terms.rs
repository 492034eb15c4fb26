//! What a SUBSCRIBE asks for. A test double that ignored a header would hide its user's mistake.

use stomp_proto::server::Message;
use stomp_proto::{AckMode, Text};

use crate::channels::Terms;
use crate::destination::Kind;

const OTHER_DURABLES: &str = "durable subscriptions but by durable-subscription-name";

pub(crate) fn terms_of(subscribe: &Message, mode: AckMode, kind: Kind) -> Result<Terms, String> {
    for (name, value) in subscribe.headers() {
        if let Some(feature) = missing_feature(name, value, kind) {
            return Err(format!("the header {name} is not supported: this broker has no {feature}"));
        }
    }
    Ok(Terms { needs_ack: mode != AckMode::Auto, prefetch: prefetch(subscribe)?, omits_user: false })
}

/// What RabbitMQ, ActiveMQ or Artemis would do for this header, unless this broker does so anyway.
fn missing_feature(name: Text<'_>, value: Text<'_>, kind: Kind) -> Option<&'static str> {
    let value = value.as_wire().trim_ascii();
    let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
    let (is_on, is_queue) = (!value.is_empty() && !is("false"), kind == Kind::Queue);
    let (feature, is_asked_for) = match name.as_wire() {
        b"browser" => ("queue browsers", is_on),
        b"selector" | b"x-stream-filter" => ("selectors", !value.is_empty()),
        // ActiveMQ also takes its old misspelling.
        b"activemq.subscriptionName" | b"activemq.subcriptionName" | b"durable-subscriber-name" => {
            (OTHER_DURABLES, true)
        }
        b"durable" | b"persistent" => (OTHER_DURABLES, is_on && !is_queue),
        b"auto-delete" if is_queue => ("queues that end with their consumers", is_on),
        b"auto-delete" => (OTHER_DURABLES, is("false")),
        b"x-queue-name" => ("named queues behind a destination", true),
        b"subscription-type" => ("routing but by prefix", is(if is_queue { "MULTICAST" } else { "ANYCAST" })),
        b"exclusive" | b"activemq.exclusive" | b"x-single-active-consumer" => {
            ("exclusive consumers", is_on && is_queue)
        }
        b"no-local" | b"activemq.noLocal" => ("filter for a connection's own messages", is_on),
        b"activemq.retroactive" | b"x-stream-offset" => ("replay of earlier messages", is_on),
        b"x-queue-type" => ("streams", is("stream")),
        b"activemq.priority" | b"x-priority" | b"x-max-priority" => ("priorities", !is("0")),
        b"x-message-ttl" | b"x-expires" | b"x-max-age" => ("expiry but a SEND's own", true),
        b"x-dead-letter-exchange" | b"x-dead-letter-routing-key" => ("dead letters", true),
        b"x-max-length" | b"x-max-length-bytes" | b"activemq.maximumPendingMessageLimit" => {
            ("limits that drop messages", true)
        }
        b"transformation" => ("transformations", is_on),
        _ => return None,
    };
    is_asked_for.then_some(feature)
}

/// How many messages a subscription may have unacked. Zero, like no header, sets no limit of its own.
fn prefetch(subscribe: &Message) -> Result<usize, String> {
    let mut names = ["prefetch-count", "activemq.prefetchSize"].into_iter();
    let Some((name, text)) = names.find_map(|name| Some((name, subscribe.header(name)?.to_string()))) else {
        return Ok(usize::MAX);
    };
    match text.trim().parse() {
        Ok(0) => Ok(usize::MAX),
        Ok(count) => Ok(count),
        Err(_) => Err(format!("{name} is '{text:.100}', which is not a number of messages")),
    }
}
