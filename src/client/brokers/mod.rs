//! The brokers' habits, and what follows from them alone.

mod features;
mod forwarding;
mod look;
mod portable;
mod profile;
mod storage;

pub use look::LookProbe;
pub(crate) use portable::{CLIENT_ID, DurableName, NO_CLIENT_ID};
pub(crate) use profile::*;
pub use profile::{Broker, Pacing};
pub use storage::Storage;

use crate::wire::{Frame, Quirks, Version};

impl Profile {
    pub(crate) fn recognise(connected: &Frame) -> &'static Self {
        let [server, session] = ["server", "session"].map(|name| connected.header(name).map(|text| text.as_wire()));
        let is_own = |profile: &&Self| match (&profile.identity, server) {
            (Identity::Named(name, _), Some(server)) => server.starts_with(name.as_bytes()),
            (Identity::Named(_, is_own_session), None) => session.is_some_and(is_own_session),
            (Identity::Guessed | Identity::Never, _) => false,
        };
        let unknown = if server.or(session).is_some() { Broker::Plain.profile() } else { &PROBABLY_SPRING };
        Broker::ALL.into_iter().map(Broker::profile).find(is_own).unwrap_or(unknown)
    }

    /// The version whose escapes it uses.
    pub(crate) fn dialect(&self, version: Version) -> Version {
        if self.framing.escapes_in_1_0 { version.max(Version::V1_1) } else { version }
    }

    pub(crate) fn quirks(&self, version: Version) -> Quirks {
        let unescapes = self.framing.unescapes_in_1_0 && version == Version::V1_0;
        Quirks { unescapes, misreads_zero_length: self.framing.misreads_zero_length }
    }

    #[inline]
    pub(crate) fn marker_for(&self, destination: &str) -> Option<&'static QueueMarker> {
        self.destinations.queue_marker.filter(|marker| destination.starts_with(marker.prefix))
    }

    /// The name of the queue, on a broker whose queues can be deleted under a connection.
    #[inline]
    pub(crate) fn queue_in<'a>(&self, destination: &'a str) -> Option<&'a str> {
        let queues = self.destinations.queues?;
        let existing = || queues.existing_prefixes.iter().find_map(|prefix| destination.strip_prefix(prefix));
        destination.strip_prefix(queues.declaring_prefix).or_else(existing)
    }
}

impl CommitOrder {
    pub(crate) fn waits_for_sends(self) -> bool {
        matches!(self, Self::AfterSends | Self::BetweenSendsAndAcks)
    }

    pub(crate) fn has_acks_last(self) -> bool {
        matches!(self, Self::BeforeAcks | Self::BetweenSendsAndAcks)
    }
}

impl Broker {
    /// A stable name for the broker, for settings, bindings and logs.
    pub fn code(self) -> &'static str {
        self.profile().code
    }

    /// The broker with this [`code`](Self::code).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|broker| broker.code() == name)
    }

    /// Whether it confirms what it is sent. If not, every receipt times out.
    pub fn sends_receipts(self) -> bool {
        self.profile().answers.sends_receipts
    }

    /// The windows and waits that suit it.
    pub fn pacing(self) -> &'static Pacing {
        self.profile().pacing
    }

    /// How the `reply-to` of a request starts. Add a name that no other client uses.
    pub fn reply_prefix(self) -> &'static str {
        self.profile().destinations.reply_prefix
    }

    /// Whether to subscribe to a `reply-to` before using it. If not, the replies come as messages
    /// with no [`subscription`](crate::client::Message::subscription).
    pub fn subscribes_to_replies(self) -> bool {
        self.profile().destinations.subscribes_to_replies
    }

    /// The header with which a subscription looks into a queue without consuming it, if it has one.
    pub fn browse_header(self) -> Option<(&'static str, &'static str)> {
        self.profile().destinations.browser.map(|&(name, _)| (name, "true"))
    }

    /// Whether this message only marks the end of such a look.
    pub fn ends_browse(self, message: &Frame) -> bool {
        let browser = self.profile().destinations.browser;
        browser.is_some_and(|&(name, end)| message.header(name).is_some_and(|value| value == end))
    }
}
