//! The options of a `failover:` URL, with the meanings and defaults of ActiveMQ's failover transport.

use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// ActiveMQ's options that this client cannot follow, by the start of their names, and what to do instead.
const REFUSED: &[(&str, &str)] = &[
    ("timeout", "set the client's own timeout"),
    ("startupMaxReconnectAttempts", "`connect` tries each URL once, and `connect_lazily` goes on trying"),
    ("backup", "the client holds no second connection"),
    ("priorityBackup", "the client never leaves a broker that works"),
    ("priorityURIs", "put those URLs first, and set randomize=false"),
    ("reconnectDelayExponent", "the delay always doubles"),
    ("backOffMultiplier", "the delay always doubles"),
    ("trackMessages", "use `retry` on a send"),
    ("maxCacheSize", "use `retry` on a send"),
    ("updateURIs", "a STOMP broker does not name other brokers"),
    ("reconnectSupported", "a STOMP broker does not name other brokers"),
    ("warnAfterReconnectAttempts", "the client logs every attempt that fails"),
    ("nested.", "it configures the transports of the Java client"),
    ("jms.", "it configures the Java client"),
];

pub(super) struct FailoverOptions {
    pub(super) is_random: bool,
    pub(super) reconnects: Reconnects,
}

/// What a URL says about reconnecting.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Reconnects {
    /// The first and the longest.
    pub(crate) delays: Option<(Duration, Duration)>,
    /// ActiveMQ counts a round over all the URLs as one attempt.
    pub(crate) max_rounds: Option<usize>,
}

impl FailoverOptions {
    pub(super) fn parse(query: &str) -> Result<Self, Error> {
        const SWITCH: &str = "true or false";
        const MILLIS: &str = "a number of milliseconds";
        let (mut is_random, mut max_rounds, mut first, mut max, mut grows) = (true, None, None, None, true);
        for (index, option) in query.split('&').filter(|option| !option.is_empty()).enumerate() {
            match option.split_once('=').unwrap_or((option, "")) {
                (name @ "randomize", text) => is_random = value(name, text, SWITCH)?,
                (name @ "useExponentialBackOff", text) => grows = value(name, text, SWITCH)?,
                (name @ "initialReconnectDelay", text) => first = Some(value(name, text, MILLIS)?),
                (name @ "maxReconnectDelay", text) => max = Some(value(name, text, MILLIS)?),
                ("maxReconnectAttempts", "-1") => max_rounds = None,
                (name @ "maxReconnectAttempts", text) => max_rounds = Some(value(name, text, "a count, or -1")?),
                // These ask for what the client does anyway.
                ("backup" | "priorityBackup" | "trackMessages" | "updateURIsSupported", "false")
                | ("reconnectDelayExponent" | "backOffMultiplier", "2" | "2.0") => {}
                (name, _) => return Err(refusal(name, index + 1)),
            }
        }
        let delays = (first.is_some() || max.is_some() || !grows).then(|| {
            let first = first.unwrap_or(10);
            let max = if grows { max.unwrap_or(30_000) } else { max.unwrap_or(first).min(first) };
            (Duration::from_millis(first.min(max)), Duration::from_millis(max))
        });
        Ok(Self { is_random, reconnects: Reconnects { delays, max_rounds } })
    }
}

fn value<T: FromStr>(name: &str, text: &str, expected: &str) -> Result<T, Error> {
    text.parse().map_err(|_| Error::invalid(format_args!("the failover option {name} must be {expected}")))
}

/// An unknown name is not shown, since it may be part of a token.
fn refusal(name: &str, number: usize) -> Error {
    match REFUSED.iter().find(|(start, _)| name.starts_with(start)) {
        Some((start, why)) => {
            let more = if name == *start { "" } else { "*" };
            Error::invalid(format_args!("the failover option {start}{more} would be ignored, so remove it: {why}"))
        }
        None => Error::invalid(format_args!(
            "option {number} of the failover URL is unknown and would be ignored: the options are randomize, \
             initialReconnectDelay, maxReconnectDelay, useExponentialBackOff and maxReconnectAttempts"
        )),
    }
}
