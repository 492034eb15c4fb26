//! What each broker offers beyond the specification, and in which headers. `docs/portable.md` has the same table.
//!
//! It stands apart from the profiles so that firmware, which needs those, does not link this.

use super::profile::Broker;

pub(super) struct Features {
    pub(super) durable: Option<Durable>,
    /// What has to stand before a selector, if it has selectors.
    pub(super) selector_prefix: Option<&'static str>,
    pub(super) expiry: Option<Expiry>,
    /// What makes a queue's name more than one name. `None` if its queues keep nothing.
    pub(super) special_in_name: Option<&'static [&'static str]>,
    /// The start of `server`, the largest frame that such a release takes as installed, and the setting for that.
    pub(super) frame_limits: &'static [(&'static str, u64, &'static str)],
    /// If it refuses a send with any other `reply-to`: each prefix, and how many slashes the rest may have.
    pub(super) reply_to_forms: Option<&'static [(&'static str, usize)]>,
    /// Whether sends that are in flight together always arrive in order.
    pub(super) keeps_order_in_flight: bool,
}

pub(super) struct Durable {
    pub(super) name_header: &'static str,
    /// The name is that of a queue, which is shared by the whole broker.
    pub(super) names_queue: bool,
    pub(super) in_subscribe: &'static [(&'static str, &'static str)],
    pub(super) in_removal: &'static [(&'static str, &'static str)],
    pub(super) topic_prefix: &'static str,
    /// It removes one only at the end of a subscription, which may be to this unused topic.
    pub(super) removal_topic: Option<&'static str>,
    pub(super) removes_in_1_0: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Expiry {
    /// The header with the milliseconds that are left.
    Relative(&'static str),
    /// The header with a Unix time in milliseconds.
    Absolute(&'static str),
}

impl Broker {
    pub(super) fn features(self) -> &'static Features {
        match self {
            Self::RabbitMq => &RABBITMQ,
            Self::ActiveMq => &ACTIVEMQ,
            Self::Artemis => &ARTEMIS,
            Self::Vertx => &VERTX,
            Self::Spring => &SPRING,
            Self::StompBroker => &STOMP_BROKER,
            Self::Plain => &PLAIN,
        }
    }
}

/// The specification has none of these features, and lets a server ignore any header.
const PLAIN: Features = Features {
    durable: None,
    selector_prefix: None,
    expiry: None,
    special_in_name: Some(&[]),
    frame_limits: &[],
    reply_to_forms: None,
    keeps_order_in_flight: true,
};

const NAMED: Durable = Durable {
    name_header: "durable-subscription-name",
    names_queue: false,
    in_subscribe: &[],
    in_removal: &[],
    topic_prefix: "/topic/",
    removal_topic: None,
    removes_in_1_0: true,
};

const RABBITMQ: Features = Features {
    durable: Some(Durable {
        name_header: "x-queue-name",
        names_queue: true,
        in_subscribe: &[("durable", "true"), ("auto-delete", "false")],
        in_removal: &[("durable", "true")],
        removal_topic: Some("/topic/stomp-durable-removal"),
        ..NAMED
    }),
    expiry: Some(Expiry::Relative("expiration")),
    special_in_name: Some(&["/"]),
    frame_limits: &[("RabbitMQ/3.", 128 << 20, "max_message_size"), ("", 4 << 20, "stomp.max_frame_size")],
    reply_to_forms: Some(&[
        ("", 0),
        ("/queue/", 0),
        ("/topic/", 0),
        ("/amq/queue/", 0),
        ("/exchange/", 1),
        ("/reply-queue/", usize::MAX),
    ]),
    ..PLAIN
};

const ACTIVEMQ: Features = Features {
    // In 1.0 it looks for a client whose id is the subscription's name.
    durable: Some(Durable { name_header: "activemq.subscriptionName", removes_in_1_0: false, ..NAMED }),
    selector_prefix: Some(""),
    expiry: Some(Expiry::Absolute("expires")),
    special_in_name: Some(&["*", ">", ",", "?"]),
    frame_limits: &[("", 100 << 20, "wireFormat.maxDataLength")],
    reply_to_forms: None,
    // Under producer flow control a send that waits for room is overtaken.
    keeps_order_in_flight: false,
};

const ARTEMIS: Features = Features {
    // Any address that is not marked as a queue is a topic.
    durable: Some(Durable { in_subscribe: &[("subscription-type", "MULTICAST")], topic_prefix: "", ..NAMED }),
    // Every header of STOMP is text, which would otherwise equal no number.
    selector_prefix: Some("convert_string_expressions:"),
    expiry: Some(Expiry::Absolute("expires")),
    special_in_name: Some(&["*", "#", "::"]),
    ..PLAIN
};

const VERTX: Features = Features { special_in_name: None, ..PLAIN };

const SPRING: Features = Features { frame_limits: &[("", 64 << 10, "setMessageSizeLimit")], ..VERTX };

const STOMP_BROKER: Features = Features { durable: Some(NAMED), expiry: Some(Expiry::Relative("expiration")), ..PLAIN };
