//! What the client knows about particular brokers, as one table. `docs/brokers.md` describes the
//! behaviour behind each entry. `features.rs` has what each broker offers, and `forwarding.rs` the
//! names of the brokers' own headers.
//!
//! A new broker is a variant, a row and its line in `profile`. A new habit is a field, which
//! `PLAIN` switches off, and the code that reads it.

use core::time::Duration;

use self::WebSocket::{Joins, WholeFrames, WholeTextFrames};
use crate::wire::Version;

/// The kind of server at the other end, which decides how the client guards against its habits.
///
/// It is recognised from CONNECTED, unless [`Config::broker`](crate::client::Config::broker) sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Broker {
    /// RabbitMQ, over TCP or Web STOMP.
    RabbitMq,
    /// ActiveMQ Classic.
    ActiveMq,
    /// ActiveMQ Artemis.
    Artemis,
    /// The STOMP server of Vert.x.
    Vertx,
    /// Spring's simple broker. It does not name itself, so a server that sends neither `server`
    /// nor `session` is taken for it until that server confirms something.
    Spring,
    /// The crate `stomp-broker`.
    StompBroker,
    /// Any other server. It is expected to follow the specification.
    Plain,
}

impl Broker {
    /// `Plain` stays last, so that a broker that is missing here does not compile.
    pub(crate) const ALL: [Self; Self::Plain as usize + 1] =
        [Self::RabbitMq, Self::ActiveMq, Self::Artemis, Self::Vertx, Self::Spring, Self::StompBroker, Self::Plain];

    pub(crate) fn profile(self) -> &'static Profile {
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

pub(crate) struct Profile {
    pub(crate) broker: Broker,
    pub(crate) code: &'static str,
    pub(crate) identity: Identity,
    pub(crate) framing: Framing,
    pub(crate) answers: Answers,
    pub(crate) sends: Sends,
    pub(crate) acks: Acks,
    pub(crate) commit: CommitOrder,
    pub(crate) destinations: Destinations,
    pub(crate) pacing: &'static Pacing,
}

/// How its CONNECTED is recognised.
pub(crate) enum Identity {
    /// By the start of `server` or, where that is switched off, by `session`.
    Named(&'static str, fn(session: &[u8]) -> bool),
    /// By the lack of both, which holds only until the server confirms something.
    Guessed,
    Never,
}

pub(crate) struct Framing {
    pub(crate) escapes_in_1_0: bool,
    /// It unescapes what it reads in 1.0, and would make a line break of `\n`.
    pub(crate) unescapes_in_1_0: bool,
    /// After `content-length:0` it takes the start of the next frame for the body.
    pub(crate) misreads_zero_length: bool,
    pub(crate) websocket: WebSocket,
}

#[derive(Clone, Copy)]
pub(crate) enum WebSocket {
    /// It joins a frame from messages of this size.
    Joins(u32),
    WholeFrames,
    /// It ignores a binary message, and closes on a text message over this size.
    WholeTextFrames(u32),
}

/// What its receipts and errors are worth.
pub(crate) struct Answers {
    /// Whether it answers more than DISCONNECT with a receipt.
    pub(crate) sends_receipts: bool,
    pub(crate) last_receipt: LastReceipt,
    /// It answers an ack at once, even if an earlier SEND is about to fail and undo it.
    pub(crate) confirms_acks_early: bool,
    /// It names the receipt of a frame that it refuses, so any other ERROR is about a frame with none.
    /// Such an ERROR can come after the receipts of later frames.
    pub(crate) names_refusals: bool,
    /// The version in which it closes after an ERROR, and meanwhile confirms acks that have no effect.
    pub(crate) drops_acks_after_error: Option<Version>,
    /// The `message` of an ERROR that a correct client can draw, and that refuses nothing.
    pub(crate) harmless_error: Option<&'static str>,
    /// How the `message` starts with which it refuses to remove a durable subscription that is not there.
    pub(crate) nothing_to_remove: Option<&'static &'static str>,
}

/// Whether it may close without the receipt for DISCONNECT.
pub(crate) enum LastReceipt {
    Sent,
    MayBeDropped,
    MayBeDroppedOverWebSocket,
}

pub(crate) struct Sends {
    pub(crate) persistence: Persistence,
    /// The highest priority, if it confirms and drops a message with another, and the refusal's text.
    pub(crate) max_priority: Option<&'static (u64, &'static str)>,
    /// It closes on a SEND in which one of these, which spaces separate, is no number.
    pub(crate) numeric_headers: &'static str,
    /// It closes on a SEND in which one of these has over 255 bytes, or any name has.
    pub(crate) short_headers: &'static str,
}

/// What the `persistent` header means to it.
#[derive(PartialEq, Eq)]
pub(crate) enum Persistence {
    Nothing,
    OnOrOff,
    /// `persistent:false` declares an exclusive queue, so it has to be left out.
    OnOnly,
}

pub(crate) struct Acks {
    /// It closes on an ack without `id`, in any version.
    pub(crate) needs_id: bool,
    /// Whether to leave `Client` mode to it. If not, each message gets a frame of its own.
    pub(crate) are_cumulative: bool,
    pub(crate) nack: Nack,
    /// The frame that drops or dead-letters a message.
    pub(crate) discard: AckFrame,
    /// It takes NACK in 1.0, which the client uses for frames of its own choosing.
    pub(crate) takes_nack_in_1_0: bool,
    pub(crate) takes_nack_in_transaction: bool,
    /// It keeps a subscription's unacked messages after UNSUBSCRIBE, unless they are handed back.
    pub(crate) hand_back: Option<&'static HandBack>,
    /// It passes a publisher's `ack` header on, ahead of its own.
    pub(crate) own_header_is_last: bool,
    /// It holds acks back under load, and drops them at DISCONNECT unless an UNSUBSCRIBE comes first.
    pub(crate) need_unsubscribe: bool,
    /// A publisher can set `redelivered`, so it counts only under this prefix or in a durable subscription.
    pub(crate) redelivers_only: Option<&'static &'static str>,
}

/// What a NACK does.
pub(crate) enum Nack {
    Redelivers,
    /// A 1.2 server that sends no `ack` header takes no notice of acks.
    RedeliversIfAckHeader,
    Drops,
}

/// A frame that settles a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AckFrame {
    Ack,
    Nack,
    NackWithoutRequeue,
}

/// How to hand back the messages that were still on their way at UNSUBSCRIBE.
pub(crate) struct HandBack {
    /// What stands before and after the subscription's id, in the ERROR that replaces such a message.
    pub(crate) report: (&'static str, &'static str),
    /// A subscription that gets no messages. A NACK has to name a live one, but not the message's own.
    pub(crate) anchor_id: &'static str,
    pub(crate) anchor_destination: &'static str,
    /// An id that names the anchor, up to the number of the delivery in the session.
    pub(crate) message_id: &'static str,
    /// The last release whose ids are known to work in this way.
    pub(crate) last_release: (u64, u64),
}

/// The order of a commit's frames. In each, no ack takes effect unless every send has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CommitOrder {
    /// The acks and COMMIT. Nothing takes effect behind a refusal.
    AtOnce,
    /// The sends' receipts, then the acks and COMMIT. It would commit the rest after refusing a SEND.
    AfterSends,
    /// COMMIT, every receipt, then the acks. It answers the sends only after COMMIT, once they are stored.
    BeforeAcks,
    /// The sends' receipts, COMMIT, its receipt, then the acks. It applies an ack at once.
    BetweenSendsAndAcks,
}

pub(crate) struct Destinations {
    pub(crate) queue_marker: Option<&'static QueueMarker>,
    pub(crate) queues: Option<&'static Queues>,
    pub(crate) stream: Option<&'static Stream>,
    pub(crate) prefetch: Option<&'static Prefetch>,
    pub(crate) ignored_headers: &'static [IgnoredHeader],
    /// The header of a durable subscription, if it takes that without a client id and then keeps nothing.
    pub(crate) durable_header: Option<&'static &'static str>,
    /// The header that makes a subscription a browser, and its value in the last message.
    pub(crate) browser: Option<&'static (&'static str, &'static str)>,
    /// It delivers long after UNSUBSCRIBE. A queue's messages go only to it, or to a name with one of these characters.
    pub(crate) late_queue: Option<&'static (&'static str, &'static [u8])>,
    pub(crate) reply_prefix: &'static str,
    pub(crate) subscribes_to_replies: bool,
}

/// A header of a SUBSCRIBE that it ignores, the value that matters, and the refusal's text.
type IgnoredHeader = (&'static str, Option<&'static str>, &'static str);

/// The header that makes a destination with this prefix a queue.
pub(crate) struct QueueMarker {
    pub(crate) prefix: &'static str,
    pub(crate) in_send: &'static str,
    pub(crate) in_subscribe: &'static str,
    pub(crate) value: &'static str,
}

/// Queues that can be deleted under a connection, and can have a delivery limit.
pub(crate) struct Queues {
    /// A connection declares such a queue at its first use, and never again.
    pub(crate) declaring_prefix: &'static str,
    pub(crate) existing_prefixes: [&'static str; 2],
    /// The header of a SUBSCRIBE that names the queue behind any other destination.
    pub(crate) name_header: &'static str,
    /// The `message` of the ERROR for a SUBSCRIBE to a missing one.
    pub(crate) missing: &'static str,
    /// The header with a message's earlier deliveries, in a queue that drops it after too many.
    pub(crate) delivery_count: &'static str,
    /// The header that declares such a queue.
    pub(crate) limited_kind: (&'static str, &'static str),
    /// A SUBSCRIBE with this header gets no messages, and its refusal names the kind of queue.
    pub(crate) probe_header: (&'static str, &'static str),
    /// What that refusal says if no limit is to be feared.
    pub(crate) unlimited_answers: &'static [&'static str],
}

/// A queue that keeps its messages, and is read from an offset.
pub(crate) struct Stream {
    /// A MESSAGE has its offset in it, and a SUBSCRIBE where to start.
    pub(crate) header: &'static str,
    /// What stands between that header's name and the number in a SUBSCRIBE.
    pub(crate) start_prefix: &'static str,
    /// Another header of a SUBSCRIBE, and its value, that says that the queue is a stream.
    pub(crate) declaration: (&'static str, &'static str),
}

pub(crate) struct Prefetch {
    pub(crate) header: &'static str,
    /// What one message counts as.
    pub(crate) unit: u32,
    pub(crate) max: u32,
    /// For a destination with this prefix it drops most of what waits beyond the limit, unless that is durable.
    pub(crate) lossy_prefix: Option<&'static str>,
    /// Only an ack makes room again, so in `Auto` mode any limit would stop the subscription for good.
    pub(crate) needs_acks: bool,
}

/// The windows and waits that suit a broker, for a driver. See [`Broker::pacing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pacing {
    /// How many sends may wait for their receipts at once over WebSocket.
    pub websocket_window: usize,
    /// How soon after an ERROR it may close, so that a frame sent in between is wasted.
    pub closes_after_error_within: Duration,
    /// How long it surely puts up with a connection that is not read.
    pub unread_patience: Duration,
    /// If it is thought to send no receipts, how long to wait for the first all the same.
    pub first_receipt_within: Option<Duration>,
}

/// What Tomcat takes by default. Spring may also be a relay in front of the broker that is named.
pub(crate) const SERVLET_MESSAGE: WebSocket = Joins(8 << 10);
const NO_SELECTOR: IgnoredHeader = ("selector", None, "RabbitMQ ignores a selector, and would deliver every message");
const NO_BROWSER: IgnoredHeader =
    ("browser", Some("true"), "this broker ignores the header browser, and would consume the queue");
const COUNT: Prefetch =
    Prefetch { header: "prefetch-count", unit: 1, max: u16::MAX as u32, lossy_prefix: None, needs_acks: false };
const JMS_ACKS: Acks = Acks { are_cumulative: false, nack: Nack::Drops, discard: AckFrame::Nack, ..PLAIN.acks };
const JMS_SENDS: Sends =
    Sends { persistence: Persistence::OnOrOff, numeric_headers: "JMSXGroupSeq priority timestamp", ..PLAIN.sends };

/// The specification has a server close after an ERROR, so nothing takes effect behind a refusal.
const PLAIN: Profile = Profile {
    broker: Broker::Plain,
    code: "plain",
    identity: Identity::Never,
    framing: Framing {
        escapes_in_1_0: false,
        unescapes_in_1_0: false,
        misreads_zero_length: false,
        websocket: Joins(32 << 10),
    },
    answers: Answers {
        sends_receipts: true,
        last_receipt: LastReceipt::Sent,
        confirms_acks_early: false,
        names_refusals: false,
        drops_acks_after_error: None,
        harmless_error: None,
        nothing_to_remove: None,
    },
    sends: Sends { persistence: Persistence::Nothing, max_priority: None, numeric_headers: "", short_headers: "" },
    acks: Acks {
        needs_id: false,
        are_cumulative: true,
        nack: Nack::Redelivers,
        // The specification lets a server deliver a nacked message again.
        discard: AckFrame::Ack,
        takes_nack_in_1_0: false,
        takes_nack_in_transaction: true,
        hand_back: None,
        own_header_is_last: false,
        need_unsubscribe: false,
        redelivers_only: None,
    },
    commit: CommitOrder::AtOnce,
    destinations: Destinations {
        queue_marker: None,
        queues: None,
        stream: None,
        prefetch: Some(&COUNT),
        ignored_headers: &[],
        durable_header: None,
        browser: None,
        late_queue: None,
        reply_prefix: "/temp-queue/",
        subscribes_to_replies: true,
    },
    // They suit RabbitMQ, the least patient one known: 3.10 drops a WebSocket under a larger burst.
    pacing: &Pacing {
        websocket_window: 128,
        closes_after_error_within: Duration::from_millis(250),
        unread_patience: Duration::from_secs(5),
        first_receipt_within: None,
    },
};

const RABBITMQ: Profile = Profile {
    broker: Broker::RabbitMq,
    code: "rabbitmq",
    identity: Identity::Named("RabbitMQ", |session| session.starts_with(b"session-")),
    framing: Framing { escapes_in_1_0: true, websocket: SERVLET_MESSAGE, ..PLAIN.framing },
    answers: Answers {
        last_receipt: LastReceipt::MayBeDroppedOverWebSocket,
        confirms_acks_early: true,
        harmless_error: Some("Subscription not found"),
        ..PLAIN.answers
    },
    sends: Sends {
        persistence: Persistence::OnOnly,
        numeric_headers: "priority timestamp",
        short_headers: "amqp-message-id app-id content-encoding content-type correlation-id reply-to type",
        ..PLAIN.sends
    },
    acks: Acks {
        // Its cumulative ack also consumes the messages of other subscriptions.
        are_cumulative: false,
        discard: AckFrame::NackWithoutRequeue,
        takes_nack_in_1_0: true,
        need_unsubscribe: true,
        hand_back: Some(&HandBack {
            report: ("There is no current subscription with tag 'T_", "'."),
            anchor_id: "handing-back",
            anchor_destination: "/amq/queue/amq.rabbitmq.reply-to",
            message_id: "T_handing-back@@session@@",
            last_release: (4, 3),
        }),
        ..PLAIN.acks
    },
    commit: CommitOrder::BeforeAcks,
    destinations: Destinations {
        queues: Some(&Queues {
            declaring_prefix: "/queue/",
            existing_prefixes: ["/amq/queue/", "/reply-queue/"],
            name_header: "x-queue-name",
            missing: "not_found",
            delivery_count: "x-delivery-count",
            limited_kind: ("x-queue-type", "quorum"),
            probe_header: ("x-stream-offset", "next"),
            unlimited_answers: &["rabbit_classic_queue", "NOT_FOUND", "RESOURCE_LOCKED"],
        }),
        stream: Some(&Stream {
            header: "x-stream-offset",
            start_prefix: ":offset=",
            declaration: ("x-queue-type", "stream"),
        }),
        ignored_headers: &[NO_SELECTOR, NO_BROWSER],
        subscribes_to_replies: false,
        ..PLAIN.destinations
    },
    ..PLAIN
};

const ACTIVEMQ: Profile = Profile {
    broker: Broker::ActiveMq,
    code: "activemq",
    identity: Identity::Named("ActiveMQ/", |_| false),
    framing: Framing { unescapes_in_1_0: true, websocket: WholeTextFrames(64 << 10), ..PLAIN.framing },
    answers: Answers {
        names_refusals: true,
        nothing_to_remove: Some(&"No durable subscription exists"),
        ..PLAIN.answers
    },
    sends: JMS_SENDS,
    // A cumulative ack would cover the acks that wait for an earlier transaction's COMMIT.
    acks: Acks { takes_nack_in_transaction: false, redelivers_only: Some(&"/queue/"), ..JMS_ACKS },
    commit: CommitOrder::AfterSends,
    destinations: Destinations {
        prefetch: Some(&Prefetch {
            header: "activemq.prefetchSize",
            unit: 1,
            max: i16::MAX as u32,
            lossy_prefix: Some("/topic/"),
            needs_acks: false,
        }),
        durable_header: Some(&"activemq.subscriptionName"),
        browser: Some(&("browser", "end")),
        late_queue: Some(&("/queue/", b"*>,?")),
        ..PLAIN.destinations
    },
    ..PLAIN
};

const ARTEMIS: Profile = Profile {
    broker: Broker::Artemis,
    code: "artemis",
    // It has no `server` in 1.0. Its session is the short id of a Netty channel.
    identity: Identity::Named("ActiveMQ-Artemis/", |session| {
        session.len() == 8 && session.iter().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
    }),
    framing: Framing { websocket: SERVLET_MESSAGE, ..PLAIN.framing },
    answers: Answers {
        last_receipt: LastReceipt::MayBeDropped,
        drops_acks_after_error: Some(Version::V1_2),
        ..PLAIN.answers
    },
    sends: Sends { max_priority: Some(&(9, "Artemis drops a message whose priority is outside 0 to 9")), ..JMS_SENDS },
    acks: Acks { own_header_is_last: true, ..JMS_ACKS },
    commit: CommitOrder::BetweenSendsAndAcks,
    destinations: Destinations {
        queue_marker: Some(&QueueMarker {
            prefix: "/queue/",
            in_send: "destination-type",
            in_subscribe: "subscription-type",
            value: "ANYCAST",
        }),
        prefetch: Some(&Prefetch {
            header: "consumer-window-size",
            unit: 1024,
            max: i32::MAX as u32,
            needs_acks: true,
            ..COUNT
        }),
        ignored_headers: &[NO_BROWSER],
        ..PLAIN.destinations
    },
    ..PLAIN
};

const VERTX: Profile = Profile {
    broker: Broker::Vertx,
    code: "vertx",
    identity: Identity::Named("vertx-stomp", |_| false),
    framing: Framing { escapes_in_1_0: true, misreads_zero_length: true, websocket: WholeFrames, ..PLAIN.framing },
    acks: Acks { needs_id: true, nack: Nack::Drops, ..PLAIN.acks },
    destinations: Destinations { prefetch: None, ..PLAIN.destinations },
    ..PLAIN
};

const STOMP_BROKER: Profile = Profile {
    broker: Broker::StompBroker,
    code: "stomp-broker",
    identity: Identity::Named("stomp-broker/", |_| false),
    ..PLAIN
};

/// Spring or a plain server. The guess spares waits, and weakens nothing that a plain server offers.
pub(crate) const PROBABLY_SPRING: Profile = Profile {
    broker: Broker::Spring,
    code: "spring",
    identity: Identity::Guessed,
    framing: Framing { websocket: SERVLET_MESSAGE, ..PLAIN.framing },
    answers: Answers { sends_receipts: false, ..PLAIN.answers },
    acks: Acks { nack: Nack::RedeliversIfAckHeader, ..PLAIN.acks },
    // It takes only the prefixes that it was set up with.
    destinations: Destinations { reply_prefix: "/queue/reply-", ..PLAIN.destinations },
    pacing: &Pacing { first_receipt_within: Some(Duration::from_secs(5)), ..*PLAIN.pacing },
    ..PLAIN
};

const SPRING: Profile = Profile {
    identity: Identity::Never,
    framing: Framing { escapes_in_1_0: true, ..PROBABLY_SPRING.framing },
    acks: Acks { nack: Nack::Drops, ..PLAIN.acks },
    destinations: Destinations { prefetch: None, ..PROBABLY_SPRING.destinations },
    ..PROBABLY_SPRING
};
