use crate::wire::{Quirks, Text, Version};

/// The brokers that have to be treated in a way of their own. `docs/brokers.md` has their habits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Broker {
    RabbitMq,
    ActiveMq,
    Vertx,
    Other,
}

impl Broker {
    /// Goes by the `server` header of CONNECTED.
    pub(super) fn named(server: Text<'_>) -> Self {
        let names = [("RabbitMQ", Self::RabbitMq), ("ActiveMQ/", Self::ActiveMq), ("vertx-stomp", Self::Vertx)];
        let known = names.into_iter().find(|(name, _)| server.as_wire().starts_with(name.as_bytes()));
        known.map_or(Self::Other, |(_, broker)| broker)
    }

    /// RabbitMQ and Vert.x escape and unescape in 1.0 too, which would otherwise change headers.
    pub(super) fn dialect(self, version: Version) -> Version {
        if matches!(self, Self::RabbitMq | Self::Vertx) { version.max(Version::V1_1) } else { version }
    }

    pub(super) fn quirks(self, version: Version) -> Quirks {
        Quirks {
            // ActiveMQ unescapes what it reads in 1.0, and would make a line break of `\n`.
            unescapes: self == Self::ActiveMq && version == Version::V1_0,
            // Vert.x takes the start of the next frame for the body.
            misreads_zero_length: self == Self::Vertx,
        }
    }

    /// RabbitMQ's cumulative ack also consumes the messages of other subscriptions.
    #[inline]
    pub(super) fn has_cumulative_acks(self) -> bool {
        self != Self::RabbitMq
    }

    /// Vert.x closes on an ack without `id`, in any version.
    #[inline]
    pub(super) fn needs_id_in_acks(self, version: Version) -> bool {
        version == Version::V1_2 || self == Self::Vertx
    }
}
