//! Frames that the host carries out, while the client's later frames wait.

use std::collections::VecDeque;
use std::fmt;

use stomp_proto::SubscriptionId;
use stomp_proto::server::{Event, Message, Receipt};

use crate::memory::{Charge, Meter, SMALL_BODY};
use crate::queue::Stored;
use crate::rules::{RouteMatch, Rules};

/// What the task that runs a job is taken to need.
const JOB_OVERHEAD: usize = 1024;
/// A job that waits for the relay holds its message, its envelope and the relay client's frame too.
const RELAY_COPIES: usize = 3;

/// A frame for the host to carry out. Its memory counts toward its sender's share until it is dropped.
pub struct Job {
    /// What is to be done.
    pub work: Work,
    /// The SEND or SUBSCRIBE.
    pub frame: Message,
    charge: Charge,
}

/// What a [`Job`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Run the handler of a route for a SEND.
    Send(RouteMatch),
    /// Run the handler of a route for a SUBSCRIBE, which can answer to this subscription.
    Subscribe(RouteMatch, SubscriptionId),
    /// Note that the frame is for neither a route nor a destination, and fail the job.
    UnknownRoute,
    /// Have every instance, this one too, publish the SEND.
    Relay,
}

impl Job {
    pub(crate) fn new(work: Work, frame: &Message, meter: Meter, rules: &Rules) -> Self {
        // A small frame would keep the whole buffer that it was read into.
        let frame = if frame.as_wire().len() < SMALL_BODY { frame.compact() } else { frame.clone() };
        let size = frame.as_wire().len();
        let copies = if rules.is_relayed() { RELAY_COPIES * size.min(Rules::MAX_RELAYED) } else { 0 };
        Self { work, charge: meter.into_charge(size + copies + JOB_OVERHEAD), frame }
    }

    pub(crate) fn size(&self) -> usize {
        self.charge.bytes()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("work", &self.work).field("frame", &self.frame).finish_non_exhaustive()
    }
}

/// What one frame still has to do. Only a COMMIT can have several jobs.
#[derive(Default)]
pub(crate) struct Jobs {
    /// Each with the messages that followed it in its transaction.
    pub(crate) waiting: VecDeque<(Job, Vec<Stored>)>,
    pub(crate) running: Option<Running>,
    pub(crate) receipt: Option<Receipt>,
    pub(crate) deferred: Deferred,
}

/// The events that a close has let past the pause, each with the caller's objection to it.
pub(crate) type Deferred = VecDeque<(Option<String>, Event)>;

#[derive(Default)]
pub(crate) struct Running {
    /// A message that was not relayed is lost, so its sender is told even without a receipt.
    pub(crate) is_relay: bool,
    pub(crate) followers: Vec<Stored>,
}
