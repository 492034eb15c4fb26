//! Delivery limits, past which a broker drops a message that was only ever handed back.

use alloc::string::String;

use super::profile::Broker;
use crate::wire::{self, Frame};

/// A quarter of the lowest stock limit that drops a message.
const MANY_DELIVERIES: u64 = 5;
/// That limit is 20, and this leaves a few tries to save the message.
const LAST_DELIVERIES: u64 = 17;

/// How to find out whether looking into a queue, by receiving its messages and handing them back,
/// counts toward a delivery limit. See [`Broker::look_probe`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LookProbe {
    /// A look costs nothing.
    Harmless,
    /// The subscription's own headers declare a queue with a limit.
    Limited,
    /// Subscribe in this way on a connection of its own, which the broker may close. No message
    /// comes. If the broker accepts, a look is harmless; if not, ask [`Broker::is_look_harmless`].
    Subscribe {
        /// What to subscribe to.
        destination: String,
        /// The header to add.
        header: (&'static str, &'static str),
    },
}

impl Broker {
    /// How to judge a look at `destination`. `header` gives the headers that the look would subscribe with.
    pub fn look_probe<'a>(self, destination: &'a str, header: impl Fn(&str) -> Option<&'a str>) -> LookProbe {
        let Some(queues) = self.profile().destinations.queues else { return LookProbe::Harmless };
        if header(queues.limited_kind.0) == Some(queues.limited_kind.1) {
            return LookProbe::Limited;
        }
        let name = self.profile().queue_in(destination).or_else(|| header(queues.name_header));
        let Some(name) = name else { return LookProbe::Harmless };
        LookProbe::Subscribe { destination: [queues.existing_prefixes[0], name].concat(), header: queues.probe_header }
    }

    /// Whether the refusal of a [`LookProbe::Subscribe`] shows that the queue has no delivery limit.
    pub fn is_look_harmless(self, refusal: &Frame) -> bool {
        let text = String::from_utf8_lossy(refusal.body());
        // The queue's name, which could be any of these words, stands in the middle.
        let says = |words: &&str| text.starts_with(words) || text.trim_end().ends_with(words);
        self.profile().destinations.queues.is_some_and(|queues| queues.unlimited_answers.iter().any(says))
    }

    /// Whether a message has been handed back so often that its queue, as installed, is about to drop it.
    pub fn is_near_delivery_limit(self, message: &Frame) -> bool {
        // A dead letter can carry the count of the queue that it came from.
        message.header("redelivered").is_some_and(|value| value == "true")
            && self.climbing_delivery_count(message).is_some_and(|count| count >= LAST_DELIVERIES)
    }

    /// How often a message was delivered before, if that is often and its queue drops it at a limit.
    pub fn climbing_delivery_count(self, message: &Frame) -> Option<u64> {
        let count = message.header(self.profile().destinations.queues?.delivery_count)?;
        wire::leading_number(count.as_wire()).map(|(count, _)| count).filter(|&count| count >= MANY_DELIVERIES)
    }
}
