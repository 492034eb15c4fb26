//! Where a confirmed message is sure to be kept, for whoever acks an original on the strength of its copy.

use alloc::string::String;

use super::profile::Broker;
use crate::wire::Frame;

const QUEUE: &str = "/queue/";

/// What the confirmation of a send to some destination is worth. See [`Broker::storage`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// The message is kept until it is consumed.
    Kept,
    /// A connection makes the queue at its first send, and its later sends are dropped if the queue has been deleted.
    /// Send on a connection that was opened after the message was at hand.
    DeclaredOnce,
    /// The message is dropped if the queue does not exist. To find out, subscribe in this way on a connection of its
    /// own, which the broker may close. No message comes. Pass a refusal to [`Broker::queue_exists`].
    IfItExists {
        /// What to subscribe to.
        destination: String,
        /// The header to add.
        header: (&'static str, &'static str),
    },
    /// The message may be dropped, for this reason.
    MayDrop(&'static str),
}

impl Broker {
    /// Whether a message that the broker confirms for `destination` is kept. A queue's own limits are not known.
    pub fn storage(self, destination: &str) -> Storage {
        let name = match self.plain_queue(destination) {
            Ok(name) => name,
            Err(why) => return Storage::MayDrop(why),
        };
        match self.profile().destinations.queues {
            None => Storage::Kept,
            Some(queues) if destination.starts_with(queues.declaring_prefix) => Storage::DeclaredOnce,
            Some(queues) => Storage::IfItExists {
                destination: [queues.existing_prefixes[0], name].concat(),
                header: queues.probe_header,
            },
        }
    }

    fn plain_queue(self, destination: &str) -> Result<&str, &'static str> {
        let special = self.features().special_in_name.ok_or("this broker keeps no messages")?;
        let existing = || destination.strip_prefix(self.profile().destinations.queues?.existing_prefixes[0]);
        match destination.strip_prefix(QUEUE).or_else(existing) {
            None => Err("only a queue, such as /queue/name, keeps a message that nobody is waiting for"),
            Some(name)
                if name.is_empty() || name.trim() != name || special.iter().any(|special| name.contains(special)) =>
            {
                Err("it is not the name of a single queue")
            }
            Some(name) => Ok(name),
        }
    }

    /// What the refusal of the probe in [`Storage::IfItExists`] says about the queue, if anything.
    /// One that lasts only as long as some connection does not count.
    pub fn queue_exists(self, refusal: &Frame) -> Option<bool> {
        let (queues, message) = (self.profile().destinations.queues?, refusal.header("message")?);
        let is_gone = message == queues.missing || message == "resource_locked";
        (is_gone || message == "precondition_failed").then_some(!is_gone)
    }

    /// Whether an ERROR may say that the queue of a send exists, but cannot be declared as that send would have it.
    pub fn refuses_to_declare(self, refusal: &Frame) -> bool {
        let is_meant = |message| message == "precondition_failed" || message == "access_refused";
        self.profile().destinations.queues.is_some() && refusal.header("message").is_some_and(is_meant)
    }

    /// The name that reaches a queue whatever it was declared with, where `destination` would declare it anew.
    pub fn existing_queue(self, destination: &str) -> Option<String> {
        let queues = self.profile().destinations.queues?;
        Some([queues.existing_prefixes[0], destination.strip_prefix(queues.declaring_prefix)?].concat())
    }

    /// The usual queue for the dead letters of a plain queue or a durable subscription: `/queue/NAME.failed`.
    pub fn dead_letter_queue(self, source: &str, durable: Option<&str>) -> Option<String> {
        let queue = [QUEUE, durable.or_else(|| self.plain_queue(source).ok())?, ".failed"].concat();
        self.plain_queue(&queue).is_ok().then_some(queue)
    }

    /// Whether sends that are in flight together always arrive in order. If not, wait for each receipt.
    pub fn keeps_order_in_flight(self) -> bool {
        self.features().keeps_order_in_flight
    }

    pub(crate) fn frame_limit(self, server: &[u8]) -> Option<(u64, &'static str)> {
        let limits = self.features().frame_limits;
        limits
            .iter()
            .find(|(start, ..)| server.starts_with(start.as_bytes()))
            .map(|&(_, size, setting)| (size, setting))
    }
}
