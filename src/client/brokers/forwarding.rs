//! Which of a received message's headers a SEND passes on.

use super::profile::Broker;
use crate::connection::{Forwarding, Options, write_forwarded};
use crate::wire::Frame;

/// These are left out whatever the broker, since a message may be forwarded through one to another.
const LEFT_OUT: &[&str] = &[
    // The copy would expire at once, or empty a queue of dead letters.
    "expiration expires",
    // ActiveMQ takes these for the expiry, for `persistent` and for `redelivered`.
    "JMSDeliveryMode JMSExpiration JMSRedelivered",
    // They declare or choose a queue.
    "BCC CC auto-delete destination-type durable exclusive subscription-type x-queue-name x-queue-type",
    "x-dead-letter-exchange x-dead-letter-routing-key x-expires x-message-ttl",
    "x-max-age x-max-length x-max-length-bytes x-max-priority",
    "x-stream-filter-size-bytes x-stream-max-segment-size-bytes x-stream-offset",
    // They record what became of the original.
    "dlqDeliveryFailureCause original-destination originalExpiration redelivered x-delivery-count",
    // A broker acts on them, and closes if they do not suit this connection.
    "transformation user-id",
];

/// Artemis drops a message whose `_AMQ_DUPL_ID` it has seen.
const LEFT_OUT_PREFIXES: &[&str] = &["AMQ_SCHEDULED_", "_AMQ_", "x-first-death-", "x-last-death-"];

/// The publisher's own, which keeps its messages in order.
const GROUP: &[u8] = b"_AMQ_GROUP_ID";

const SHORT: usize = 255;

static FORWARDING: Forwarding = Forwarding {
    write: write_forwarded,
    suits_send: |broker, name, value| Broker::ALL[broker].takes_forwarded(name, value),
};

impl<'a> Options<'a> {
    /// Passes on a received message's headers in a send or a delivery.
    ///
    /// It leaves out the protocol's own, repeats, those set with [`header`](Self::header) and
    /// those that the version cannot carry. A send also leaves out the expiry, `persistent:false`,
    /// the headers that choose a queue or record a delivery, and those that the broker cannot take.
    pub fn forward(mut self, message: &'a Frame) -> Self {
        self.forwarded = Some((message, &FORWARDING));
        self
    }
}

impl Broker {
    /// A value that would cost the message or the connection is left out too.
    fn takes_forwarded(self, name: &[u8], value: &[u8]) -> bool {
        let profile = self.profile();
        let is_among = |names: &str| names.as_bytes().split(|&byte| byte == b' ').any(|other| other == name);
        let has_prefix = LEFT_OUT_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let is_no_number = is_among(profile.sends.numeric_headers) && number(value).is_none();
        let is_too_long = is_among(profile.sends.short_headers) && value.len() > SHORT
            || !profile.sends.short_headers.is_empty() && name.len() > SHORT;
        !(LEFT_OUT.iter().copied().any(is_among)
            || has_prefix && name != GROUP
            || is_no_number
            || is_too_long
            || name == b"reply-to" && !self.takes_reply_to(value)
            || self.refusal_of_header(name, value).is_some())
    }

    fn takes_reply_to(self, address: &[u8]) -> bool {
        let Some(forms) = self.features().reply_to_forms else { return true };
        forms.iter().any(|&(prefix, max_slashes)| {
            let name = address.strip_prefix(prefix.as_bytes()).filter(|name| name.first().is_some_and(|&c| c != b'/'));
            name.is_some_and(|name| name.iter().filter(|&&c| c == b'/').count() <= max_slashes)
        })
    }

    /// Why the broker would confirm and drop a message with this header.
    pub(crate) fn refusal_of_header(self, name: &[u8], value: &[u8]) -> Option<&'static str> {
        let &(max, refusal) = self.profile().sends.max_priority.filter(|_| name == b"priority")?;
        let is_outside = number(value).is_some_and(|(is_negative, size)| size > if is_negative { 0 } else { max });
        // Java reads the digits of any script.
        (is_outside || !value.is_ascii()).then_some(refusal)
    }
}

/// Whether it is negative, and its size. Java takes either sign.
fn number(text: &[u8]) -> Option<(bool, u64)> {
    let digits = if let [b'+' | b'-', digits @ ..] = text { digits } else { text };
    crate::wire::leading_number(digits).filter(|(_, rest)| rest.is_empty()).map(|(size, _)| (text[0] == b'-', size))
}
