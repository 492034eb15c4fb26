//! All that the client knows about particular brokers, as one table. No other file names a broker.
//!
//! `docs/brokers.md` describes the behaviour behind each entry.

use crate::wire::{Frame, Quirks, Version};

/// The kind of server at the other end, which decides how the client guards against its habits.
///
/// It is recognised from CONNECTED, unless [`Config::broker`](super::Config::broker) sets it.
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
    /// Any other server. It is expected to follow the specification.
    Plain,
}

pub(super) struct Profile {
    pub(super) broker: Broker,
    code: &'static str,
    /// How the `server` header starts.
    server: Option<&'static str>,
    /// Recognises the `session` header, where `server` is switched off.
    is_own_session: fn(&[u8]) -> bool,
    /// Whether it answers more than DISCONNECT with a receipt.
    pub(super) sends_receipts: bool,
    /// It closes without the receipt for DISCONNECT if it is writing to its disk.
    pub(super) drops_last_receipt: bool,

    /// It escapes and unescapes headers in 1.0 too.
    escapes_in_1_0: bool,
    /// It unescapes what it reads in 1.0, and would make a line break of `\n`.
    unescapes_in_1_0: bool,
    /// After `content-length:0` it takes the start of the next frame for the body.
    misreads_zero_length: bool,
    /// The size of the WebSocket messages to cut a frame into, if it joins them again.
    pub(super) websocket_message: Option<u32>,

    /// It closes on an ack without `id`, in any version.
    pub(super) needs_id_in_acks: bool,
    /// Whether to leave `Client` mode to it. If not, each message gets a frame of its own.
    pub(super) has_cumulative_acks: bool,
    pub(super) nack: Nack,
    /// The frame that drops or dead-letters a message.
    pub(super) discard: AckFrame,
    /// It takes NACK in 1.0, which the client uses for frames of its own choosing.
    pub(super) takes_nack_in_1_0: bool,
    pub(super) takes_nack_in_transaction: bool,
    /// It answers an ack at once, even if an earlier SEND is about to fail and undo it.
    pub(super) answers_acks_early: bool,
    /// It keeps a subscription's unacked messages after UNSUBSCRIBE, unless they are handed back.
    pub(super) keeps_unacked: bool,

    /// It commits the rest of a transaction after refusing a SEND, and answers each SEND at once.
    pub(super) commit_waits_for_sends: bool,
    /// A transaction's acks could take effect without its sends, so they are written afterwards.
    pub(super) acks_follow_commit: bool,

    pub(super) persistence: Persistence,
    pub(super) queue_marker: Option<QueueMarker>,
    pub(super) prefetch: Option<Prefetch>,
    pub(super) stream: Option<Stream>,
    /// It names the receipt of a frame that it refuses, so any other ERROR is about a frame with none.
    /// Such an ERROR can come after the receipts of later frames.
    pub(super) names_refusals: bool,
    /// The version in which it closes after an ERROR, and meanwhile confirms acks that have no effect.
    pub(super) drops_acks_after_error: Option<Version>,
    /// The `message` of an ERROR that a correct client can draw, and that refuses nothing.
    pub(super) harmless_error: Option<&'static str>,
    reply_prefix: &'static str,
    subscribes_to_replies: bool,
    /// The header that makes a subscription a browser, and its value in the last message.
    browser: Option<(&'static str, &'static str)>,
}

/// What a NACK does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nack {
    Redelivers,
    /// A 1.2 server that sends no `ack` header takes no notice of acks.
    RedeliversIfAckHeader,
    Drops,
}

/// A frame that settles a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AckFrame {
    Ack,
    Nack,
    NackWith(&'static str, &'static str),
}

/// What the `persistent` header means to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Persistence {
    Nothing,
    OnOrOff,
    /// `persistent:false` declares an exclusive queue, so it has to be left out.
    OnOnly,
}

/// The header that makes a destination with this prefix a queue.
#[derive(Clone, Copy)]
pub(super) struct QueueMarker {
    pub(super) prefix: &'static str,
    pub(super) in_send: &'static str,
    pub(super) in_subscribe: &'static str,
    pub(super) value: &'static str,
}

#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    pub(super) header: &'static str,
    /// What one message counts as.
    pub(super) unit: u32,
    pub(super) max: u32,
}

/// A queue that keeps its messages, and is read from an offset.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    /// A MESSAGE has its offset in it, and a SUBSCRIBE where to start.
    pub(super) header: &'static str,
    /// What stands before the number in a SUBSCRIBE.
    pub(super) start_prefix: &'static str,
    /// Another header of a SUBSCRIBE, and its value, that says that the queue is a stream.
    pub(super) declaration: (&'static str, &'static str),
}

const BY_COUNT: Prefetch = Prefetch { header: "prefetch-count", unit: 1, max: u16::MAX as u32 };
/// What Tomcat takes by default. Spring may also be a relay in front of the broker that is named.
const SERVLET_MESSAGE: Option<u32> = Some(8 << 10);

/// The specification has a server close after an ERROR, so nothing takes effect behind a refusal.
const PLAIN: Profile = Profile {
    broker: Broker::Plain,
    code: "plain",
    server: None,
    is_own_session: |_| false,
    sends_receipts: true,
    drops_last_receipt: false,
    escapes_in_1_0: false,
    unescapes_in_1_0: false,
    misreads_zero_length: false,
    websocket_message: Some(32 << 10),
    needs_id_in_acks: false,
    has_cumulative_acks: true,
    nack: Nack::Redelivers,
    // The specification lets a server deliver a nacked message again.
    discard: AckFrame::Ack,
    takes_nack_in_1_0: false,
    takes_nack_in_transaction: true,
    answers_acks_early: false,
    keeps_unacked: false,
    commit_waits_for_sends: false,
    acks_follow_commit: false,
    persistence: Persistence::Nothing,
    queue_marker: None,
    prefetch: Some(BY_COUNT),
    stream: None,
    names_refusals: false,
    drops_acks_after_error: None,
    harmless_error: None,
    reply_prefix: "/temp-queue/",
    subscribes_to_replies: true,
    browser: None,
};

const RABBITMQ: Profile = Profile {
    broker: Broker::RabbitMq,
    code: "rabbitmq",
    server: Some("RabbitMQ"),
    is_own_session: |session| session.starts_with(b"session-"),
    escapes_in_1_0: true,
    websocket_message: SERVLET_MESSAGE,
    // Its cumulative ack also consumes the messages of other subscriptions.
    has_cumulative_acks: false,
    discard: AckFrame::NackWith("requeue", "false"),
    takes_nack_in_1_0: true,
    answers_acks_early: true,
    keeps_unacked: true,
    // It confirms COMMIT before the SENDs are stored, and answers those only then.
    acks_follow_commit: true,
    persistence: Persistence::OnOnly,
    stream: Some(Stream {
        header: "x-stream-offset",
        start_prefix: "offset=",
        declaration: ("x-queue-type", "stream"),
    }),
    // It sends one for each message that was on its way at UNSUBSCRIBE.
    harmless_error: Some("Subscription not found"),
    subscribes_to_replies: false,
    ..PLAIN
};

const ACTIVEMQ: Profile = Profile {
    broker: Broker::ActiveMq,
    code: "activemq",
    server: Some("ActiveMQ/"),
    unescapes_in_1_0: true,
    websocket_message: None,
    // A cumulative ack would cover the acks that wait for an earlier transaction's COMMIT.
    has_cumulative_acks: false,
    nack: Nack::Drops,
    discard: AckFrame::Nack,
    takes_nack_in_transaction: false,
    commit_waits_for_sends: true,
    persistence: Persistence::OnOrOff,
    prefetch: Some(Prefetch { header: "activemq.prefetchSize", unit: 1, max: i16::MAX as u32 }),
    names_refusals: true,
    browser: Some(("browser", "end")),
    ..PLAIN
};

const ARTEMIS: Profile = Profile {
    broker: Broker::Artemis,
    code: "artemis",
    server: Some("ActiveMQ-Artemis/"),
    // It has no `server` in 1.0. Its session is the short id of a Netty channel.
    is_own_session: |session| session.len() == 8 && session.iter().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f')),
    drops_last_receipt: true,
    websocket_message: SERVLET_MESSAGE,
    has_cumulative_acks: false,
    nack: Nack::Drops,
    discard: AckFrame::Nack,
    commit_waits_for_sends: true,
    // It applies an ack at once, whatever becomes of the transaction.
    acks_follow_commit: true,
    persistence: Persistence::OnOrOff,
    queue_marker: Some(QueueMarker {
        prefix: "/queue/",
        in_send: "destination-type",
        in_subscribe: "subscription-type",
        value: "ANYCAST",
    }),
    prefetch: Some(Prefetch { header: "consumer-window-size", unit: 1024, max: i32::MAX as u32 }),
    drops_acks_after_error: Some(Version::V1_2),
    ..PLAIN
};

const VERTX: Profile = Profile {
    broker: Broker::Vertx,
    code: "vertx",
    server: Some("vertx-stomp"),
    escapes_in_1_0: true,
    misreads_zero_length: true,
    websocket_message: None,
    needs_id_in_acks: true,
    nack: Nack::Drops,
    prefetch: None,
    ..PLAIN
};

/// Spring or a plain server. The guess spares waits, and weakens nothing that a plain server offers.
const PROBABLY_SPRING: Profile = Profile {
    broker: Broker::Spring,
    code: "spring",
    sends_receipts: false,
    websocket_message: SERVLET_MESSAGE,
    nack: Nack::RedeliversIfAckHeader,
    // It takes only the prefixes that it was set up with.
    reply_prefix: "/queue/reply-",
    ..PLAIN
};

const SPRING: Profile = Profile { escapes_in_1_0: true, nack: Nack::Drops, prefetch: None, ..PROBABLY_SPRING };

/// In the order of [`Broker`].
static PROFILES: [Profile; 6] = [RABBITMQ, ACTIVEMQ, ARTEMIS, VERTX, SPRING, PLAIN];

/// The headers of a SEND that declare or choose a queue on any broker, since a message may be
/// forwarded through one broker to another.
const QUEUE_HEADERS: &[&str] = &[
    // RabbitMQ
    "auto-delete",
    "durable",
    "exclusive",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-expires",
    "x-max-age",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-queue-name",
    "x-queue-type",
    "x-stream-filter-size-bytes",
    "x-stream-max-segment-size-bytes",
    "x-stream-offset",
    // Artemis
    "destination-type",
    "subscription-type",
];

pub(crate) fn is_queue_header(name: &[u8]) -> bool {
    QUEUE_HEADERS.iter().any(|header| header.as_bytes() == name)
}

impl Profile {
    pub(super) fn recognise(connected: &Frame) -> &'static Self {
        let found = match (connected.header("server"), connected.header("session")) {
            (Some(server), _) => PROFILES
                .iter()
                .find(|known| known.server.is_some_and(|name| server.as_wire().starts_with(name.as_bytes()))),
            (None, Some(session)) => PROFILES.iter().find(|known| (known.is_own_session)(session.as_wire())),
            (None, None) => return &PROBABLY_SPRING,
        };
        found.unwrap_or(Broker::Plain.profile())
    }

    /// The version whose escapes it uses.
    pub(super) fn dialect(&self, version: Version) -> Version {
        if self.escapes_in_1_0 { version.max(Version::V1_1) } else { version }
    }

    pub(super) fn quirks(&self, version: Version) -> Quirks {
        Quirks {
            unescapes: self.unescapes_in_1_0 && version == Version::V1_0,
            misreads_zero_length: self.misreads_zero_length,
        }
    }
}

impl Broker {
    pub(super) fn profile(self) -> &'static Profile {
        &PROFILES[self as usize]
    }

    /// A stable name for the broker, for settings, bindings and logs.
    pub fn code(self) -> &'static str {
        self.profile().code
    }

    /// The broker with this [`code`](Self::code).
    pub fn from_name(name: &str) -> Option<Self> {
        PROFILES.iter().find(|known| known.code == name).map(|known| known.broker)
    }

    /// Whether it confirms what it is sent. If not, every receipt times out.
    pub fn sends_receipts(self) -> bool {
        self.profile().sends_receipts
    }

    /// How the `reply-to` of a request starts. Add a name that no other client uses.
    pub fn reply_prefix(self) -> &'static str {
        self.profile().reply_prefix
    }

    /// Whether to subscribe to a `reply-to` before using it. If not, the replies come as messages
    /// with no [`subscription`](super::Message::subscription).
    pub fn subscribes_to_replies(self) -> bool {
        self.profile().subscribes_to_replies
    }

    /// The header with which a subscription looks into a queue without consuming it, if it has one.
    pub fn browse_header(self) -> Option<(&'static str, &'static str)> {
        self.profile().browser.map(|(name, _)| (name, "true"))
    }

    /// Whether this message only marks the end of such a look.
    pub fn ends_browse(self, message: &Frame) -> bool {
        self.profile().browser.is_some_and(|(name, end)| message.header(name).is_some_and(|value| value == end))
    }
}
