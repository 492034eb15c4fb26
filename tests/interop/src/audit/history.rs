//! What one sequence asked for, and what the library reported.

use std::fmt;

use stomp_proto::client::{Broker, Outcome, UnknownReason};
use stomp_proto::{AckMode, Version};

use super::verdict::Allowance;
use crate::refusals::Refusal;

/// Messages, transactions, receipts and sessions are each known by their position here.
pub struct History {
    pub seed: u64,
    pub broker: Broker,
    pub version: Version,
    pub queues: Vec<Queue>,
    pub messages: Vec<Sent>,
    pub transactions: Vec<End>,
    pub receipts: Vec<Receipt>,
    pub sessions: Vec<Session>,
    /// Every call and event. A position in it serves as the time.
    pub log: Vec<String>,
    pub faults: Vec<String>,
    pub allowances: Vec<Allowance>,
    pub has_restarted: bool,
    pub is_judged: bool,
}

pub struct Queue {
    pub name: String,
    pub mode: AckMode,
    /// Whether a subscription ended while messages may have been on their way to it.
    pub was_interrupted: bool,
}

pub struct Sent {
    /// `None` if the broker is bound to refuse it.
    pub queue: Option<usize>,
    pub makes_broker_close: bool,
    pub call: Call,
    pub last_delivery: Option<usize>,
    pub removals: Vec<Removal>,
    pub is_left: bool,
}

/// An ack or a discard.
pub struct Removal {
    pub call: Call,
    /// Whether the call surely covered this message. A cumulative one may not have.
    pub is_covered: bool,
    /// Whether the call named this message. The receipt is asked for on that frame, which is the last.
    pub is_named: bool,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub time: usize,
    pub receipt: Option<usize>,
    pub transaction: Option<usize>,
    pub session: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    NotCommitted,
    Committed { receipt: Option<usize> },
}

pub struct Receipt {
    pub session: usize,
    pub outcome: Option<(Outcome, usize)>,
}

#[derive(Default)]
pub struct Session {
    pub was_cut: bool,
    /// The broker has sent an ERROR after which it closes.
    pub is_closing: bool,
    /// The refusals that the sequence has asked for.
    pub refusals: Vec<&'static Refusal>,
}

impl History {
    pub fn new(seed: u64, broker: Broker, version: Version, queues: Vec<Queue>) -> Self {
        Self {
            seed,
            broker,
            version,
            queues,
            messages: Vec::new(),
            transactions: Vec::new(),
            receipts: Vec::new(),
            sessions: vec![Session::default()],
            log: Vec::new(),
            faults: Vec::new(),
            allowances: Vec::new(),
            has_restarted: false,
            is_judged: false,
        }
    }

    pub fn fault(&mut self, text: String) {
        self.log.push(format!("FAULT: {text}"));
        self.faults.push(text);
    }

    /// Whether the broker closes for this refusal. Artemis does so only in 1.2.
    pub fn closes_for(&self, refusal: &Refusal) -> bool {
        refusal.closes && (self.broker != Broker::Artemis || self.version == Version::V1_2)
    }

    /// Whether the sequence has given the broker a reason to close this session.
    pub fn is_doomed(&self, session: usize) -> bool {
        self.sessions[session].refusals.iter().any(|refusal| self.closes_for(refusal))
    }

    pub fn current_session(&self) -> usize {
        self.sessions.len() - 1
    }

    pub fn outcome(&self, receipt: Option<usize>) -> Option<&(Outcome, usize)> {
        self.receipts[receipt?].outcome.as_ref()
    }

    /// When the library first said that the call had taken effect.
    pub fn confirmed_at(&self, call: Call) -> Option<usize> {
        [call.receipt, self.commit_receipt(call)].into_iter().filter_map(|receipt| self.confirmation(receipt)).min()
    }

    /// Whether the library said that this frame had no effect.
    pub fn is_denied(&self, receipt: Option<usize>) -> bool {
        use UnknownReason::{Aborted, NeverSent};
        matches!(self.outcome(receipt), Some((Outcome::Rejected(_) | Outcome::Unknown(NeverSent | Aborted), _)))
    }

    /// Whether the call is in a transaction that had no effect.
    pub fn is_rolled_back(&self, call: Call) -> bool {
        call.transaction.is_some_and(|number| self.transactions[number] == End::NotCommitted)
            || self.is_denied(self.commit_receipt(call))
    }

    fn commit_receipt(&self, call: Call) -> Option<usize> {
        match self.transactions[call.transaction?] {
            End::Committed { receipt } => receipt,
            End::NotCommitted => None,
        }
    }

    fn confirmation(&self, receipt: Option<usize>) -> Option<usize> {
        self.outcome(receipt).filter(|(outcome, _)| matches!(outcome, Outcome::Confirmed)).map(|&(_, time)| time)
    }

    /// What the sequence has exercised.
    pub fn counts(&self) -> Vec<(String, usize)> {
        let confirmed = |call: &Call| self.confirmed_at(*call).is_some();
        let removals = self.messages.iter().flat_map(|message| &message.removals).map(|removal| removal.call);
        let (held, plain): (Vec<_>, Vec<_>) = removals.filter(confirmed).partition(|call| call.transaction.is_some());
        let counts = [
            ("confirmed sends", self.messages.iter().filter(|message| confirmed(&message.call)).count()),
            ("confirmed acks and discards", plain.len()),
            ("more in transactions", held.len()),
            ("cuts", self.sessions.iter().filter(|session| session.was_cut).count()),
            ("refusals", self.sessions.iter().map(|session| session.refusals.len()).sum()),
            ("messages left", self.messages.iter().filter(|message| message.is_left).count()),
        ];
        let allowed = self.allowances.iter().map(|allowance| (format!("× allowance {allowance:?}"), 1));
        counts.into_iter().map(|(name, count)| (name.into(), count)).chain(allowed).collect()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "AUDIT_SEED={} AUDIT_SEQUENCES=1:", self.seed)?;
        self.log.iter().try_for_each(|line| writeln!(f, "    {line}"))
    }
}
