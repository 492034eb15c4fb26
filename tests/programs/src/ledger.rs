//! What the client has reported and what was found, and the rules that tie the two together.

use std::time::Duration;

use crate::program::TOPIC;

/// What the client has said about a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Also that of a call that was cancelled.
    Unknown,
    Confirmed,
    /// It asked for no confirmation, after this many reconnects.
    Queued(u64),
    NotSent,
}

pub struct Sent {
    pub destination: usize,
    pub size: usize,
    pub fate: Fate,
    pub may_repeat: bool,
    pub deliveries: usize,
    pub has_ack_begun: bool,
    /// For each ack that was queued, the reconnects before it.
    pub acks: Vec<u64>,
    /// How often it was found in its queue at the end.
    pub left: usize,
}

#[derive(Default)]
pub struct Ledger {
    pub messages: Vec<Sent>,
    pub faults: Vec<String>,
    pub cuts: usize,
    pub stalls: usize,
    /// How long the client has been kept from running, which no deadline can make up for.
    pub time_stalled: Duration,
    pub cancelled_calls: usize,
    pub dropped_streams: usize,
    pub failed_jobs: usize,
    pub is_stopping: bool,
    /// The reconnects before a shutdown that was `Ok`.
    pub clean_session: Option<u64>,
}

impl Ledger {
    pub fn add(&mut self, destination: usize, size: usize) -> usize {
        let (deliveries, has_ack_begun, acks, left) = Default::default();
        let fate = Fate::Unknown;
        self.messages.push(Sent { destination, size, fate, may_repeat: false, deliveries, has_ack_begun, acks, left });
        self.messages.len() - 1
    }

    fn is_promised(&self, message: &Sent) -> bool {
        message.fate == Fate::Confirmed
            || message.deliveries > 0
            || self.clean_session.is_some_and(|session| message.fate == Fate::Queued(session))
    }

    /// The first message that has to be in a queue, and has not been found there.
    pub fn first_missing(&self) -> Option<usize> {
        let is_missing = |message: &Sent| self.is_promised(message) && !message.has_ack_begun && message.left == 0;
        self.messages.iter().position(|message| message.destination != TOPIC && is_missing(message))
    }

    /// Whether the consumers of a destination have nothing left to do. A cut loses a topic's messages.
    pub fn is_consumed(&self, destination: usize) -> bool {
        let is_due = |message: &Sent| message.fate == Fate::Confirmed && message.acks.is_empty();
        destination == TOPIC && self.cuts > 0
            || !self.messages.iter().any(|message| message.destination == destination && is_due(message))
    }

    pub fn judge(&mut self, reconnects: u64) {
        let mut faults = Vec::new();
        if let Some(number) = self.first_missing() {
            faults.push(format!("m{number} is lost, though its send was {:?}", self.messages[number].fate));
        }
        if reconnects > self.cuts as u64 {
            faults.push(format!("a healthy session has ended: {reconnects} reconnects after {} cuts", self.cuts));
        }
        for (number, message) in self.messages.iter().enumerate() {
            let is_surely_acked = self.clean_session.is_some_and(|session| message.acks.contains(&session));
            if message.fate == Fate::NotSent && message.deliveries + message.left > 0 {
                faults.push(format!("m{number} arrived, though it was said not to be sent"));
            } else if message.may_repeat && self.cuts > 0 {
                continue;
            } else if message.left > 1 || self.cuts == 0 && message.acks.len() > 1 {
                faults.push(format!("m{number} came twice, and no lost connection explains that"));
            } else if message.left > 0 && is_surely_acked {
                faults.push(format!("m{number} is in its queue, after its ack and a shutdown that was Ok"));
            }
        }
        self.faults.extend(faults);
    }

    pub fn counts(&self) -> [(&'static str, usize); 9] {
        let count = |is_meant: fn(&Sent) -> bool| self.messages.iter().filter(|message| is_meant(message)).count();
        [
            ("confirmed sends", count(|message| message.fate == Fate::Confirmed)),
            ("unconfirmed sends", count(|message| matches!(message.fate, Fate::Queued(_)))),
            ("acked messages", count(|message| !message.acks.is_empty())),
            ("cuts", self.cuts),
            ("stalls", self.stalls),
            ("cancelled calls", self.cancelled_calls),
            ("dropped streams", self.dropped_streams),
            ("failed jobs", self.failed_jobs),
            ("clean shutdowns", self.clean_session.iter().count()),
        ]
    }
}
