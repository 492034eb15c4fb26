//! One client's subscriptions, deliveries and transactions.

mod copies;
mod deliveries;
mod jobs;
mod outbox;
mod transactions;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use slab::Slab;
use stomp_proto::server::{Event, Receipt};
use stomp_proto::{Connection, Server, SubscriptionId, Timestamp};

use self::copies::Copies;
pub(crate) use self::copies::Share;
use self::deliveries::Delivery;
pub(crate) use self::deliveries::{FULL_BATCH, SMALL_BATCH};
pub(crate) use self::jobs::{Deferred, Jobs, Running};
pub use self::jobs::{Job, Work};
pub(crate) use self::outbox::{Batch, Dealt, Outbox};
use self::transactions::Transactions;
use crate::channels::{ConsumerKey, Line, Obstacle};
use crate::destination::{User, home_of};
use crate::memory::{Account, Charge, Memory};

/// What topics may bring a client between two of its turns. It is less than a turn can write, so a
/// publisher that gets more of the CPU cannot make a healthy subscriber fall behind.
const MAX_LEAD: usize = FULL_BATCH / 2;

pub(crate) struct Session {
    /// Tells it from the others that have had its slot, in any router.
    pub(crate) serial: u64,
    /// `None` until it has been let in.
    pub(crate) user: Option<User>,
    pub(crate) client_id: Option<Arc<str>>,
    pub(crate) account: Account,
    /// Whether it counts toward the limit on connections.
    pub(crate) is_counted: bool,
    /// Each with the memory that it takes. `None` gets the replies that were not subscribed to.
    pub(crate) subscriptions: BTreeMap<Option<SubscriptionId>, (ConsumerKey, usize)>,
    pub(crate) subscription_bytes: usize,
    /// The consumers that were passed over because the client as a whole had no room.
    pub(crate) missed: Line,
    pub(crate) transactions: Transactions,

    /// Keyed by the tag that the connection hands back.
    pub(crate) deliveries: Slab<Delivery>,
    /// Deliveries that were dealt to the client, and have yet to be given to its connection.
    pub(crate) outbox: Outbox,
    /// Whether its caller takes the outbox to write it, so that the router does so only ahead of an answer.
    pub(crate) takes_batches: bool,
    /// Auto deliveries get no ack, but come back if the connection ends before they have left.
    pub(crate) unsent: Vec<u64>,
    pub(crate) copies: Copies,
    pub(crate) batch_bytes: usize,
    pub(crate) batch_limit: usize,
    pub(crate) unacked_count: usize,
    unacked_bytes: usize,

    /// The topic messages that are kept for this client, waiting or unsettled, once for each subscription.
    pub(crate) topic_bytes: usize,
    /// The same with each message counted once. It does not fall as they are settled, so it is only a bound.
    pub(crate) behind: usize,
    /// The id of the last message that was added to `behind`.
    last_counted: u64,
    /// When it last finished with one of them, or had none.
    pub(crate) topics_moved_at: Timestamp,
    /// The bytes that topics have brought since its last turn.
    lead: usize,
    /// Its consumers whose topics wait for that turn.
    pub(crate) laggards: Vec<ConsumerKey>,

    /// When its latest frame was handled, which a time to live counts from.
    pub(crate) last_frame_at: Timestamp,
    pub(crate) parked: Option<Box<Parked>>,
    pub(crate) jobs: Option<Box<Jobs>>,
    /// Its connection has closed, and only its jobs keep it. No publisher waits for its turn.
    pub(crate) has_left: bool,
    /// What was decided while the connection was not at hand.
    pub(crate) answer: Option<Answer>,
    pub(crate) buffers: Buffers,
    pub(crate) large_frame: Option<Box<LargeFrame>>,
    /// Since when it has been silent with something unacked or uncommitted.
    pub(crate) silent_since: Option<Timestamp>,
    /// No more of the client's frames are applied.
    pub(crate) is_ending: bool,
    /// It was dropped to free memory, and this much more will be free once it is removed.
    pub(crate) owed_bytes: usize,
    pub(crate) must_cut: bool,
    pub(crate) needs_turn: bool,
    is_woken: bool,
}

/// A SEND or COMMIT that waits for room.
pub(crate) struct Parked {
    pub(crate) event: Event,
    /// What it waits for, and its place in that line.
    pub(crate) place: (Obstacle, u64),
    pub(crate) deadline: Timestamp,
    pub(crate) next_try: Timestamp,
    /// For the frame's own memory.
    pub(crate) charge: Charge,
    /// The one that it arrived in, since it still takes that room.
    pub(crate) turn: Option<Turn>,
}

/// What a client's connection holds, as of its last turn.
pub(crate) struct Buffers {
    pub(crate) charge: Charge,
    /// Since when a frame, in either direction, has not come to its end.
    pub(crate) stuck_since: Option<Timestamp>,
    pub(crate) seen: stomp_proto::Stats,
}

/// A large frame that has begun to arrive.
pub(crate) struct LargeFrame {
    /// How many frames the connection had before it.
    pub(crate) number: u64,
    pub(crate) ticket: u64,
    pub(crate) lane: Lane,
    /// What it may grow to.
    pub(crate) full_size: usize,
    pub(crate) charge: Charge,
    pub(crate) turn: Option<Turn>,
    /// Whether its connection is paused until it has a turn.
    pub(crate) is_held: bool,
    pub(crate) held_ms: u64,
    /// Its size when it last made real progress, and the milliseconds for which it has been read since.
    pub(crate) progress: (usize, u64),
    pub(crate) seen_at: Timestamp,
}

/// Room for the whole of a large frame.
pub(crate) struct Turn {
    pub(crate) lane: Lane,
    /// When, and the frame's size then.
    pub(crate) began: (Timestamp, usize),
    pub(crate) _promise: Charge,
}

/// Frames of a known, modest size have their own line, so that they do not wait behind the largest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Modest,
    Any,
}

pub(crate) struct Answer {
    pub(crate) receipt: Option<Receipt>,
    pub(crate) verdict: Verdict,
}

pub(crate) enum Verdict {
    Done,
    /// An ERROR that closes the connection.
    Failed(String),
    /// An ERROR for this frame alone.
    Declined(String),
}

impl Answer {
    pub(crate) fn write(self, connection: &mut Connection<Server>) {
        // An answer is refused only once the connection has closed, when nobody waits for it.
        match (self.verdict, self.receipt) {
            (Verdict::Done, None) => {}
            (Verdict::Done, Some(receipt)) => _ = connection.confirm(receipt),
            (Verdict::Declined(message), receipt) => _ = connection.decline(receipt, &message),
            (Verdict::Failed(message), Some(receipt)) if connection.fail_receipt(receipt, &message).is_ok() => {}
            // Even then this drops the frames behind the refused one.
            (Verdict::Failed(message), _) => connection.fail(&message),
        }
    }
}

impl Session {
    pub(crate) fn new(serial: u64, memory: &mut Memory) -> Self {
        Self {
            serial,
            user: None,
            client_id: None,
            account: memory.account(None),
            is_counted: false,
            subscriptions: BTreeMap::new(),
            subscription_bytes: 0,
            missed: Line::default(),
            transactions: Transactions::default(),
            deliveries: Slab::new(),
            outbox: Outbox::default(),
            takes_batches: false,
            unsent: Vec::new(),
            copies: Copies::default(),
            batch_bytes: 0,
            batch_limit: FULL_BATCH,
            unacked_count: 0,
            unacked_bytes: 0,
            topic_bytes: 0,
            behind: 0,
            last_counted: 0,
            topics_moved_at: Timestamp::default(),
            lead: 0,
            laggards: Vec::new(),
            last_frame_at: Timestamp::default(),
            parked: None,
            jobs: None,
            has_left: false,
            answer: None,
            buffers: Buffers { charge: memory.buffers.charge(0), stuck_since: None, seen: Default::default() },
            large_frame: None,
            silent_since: None,
            is_ending: false,
            owed_bytes: 0,
            must_cut: false,
            needs_turn: false,
            is_woken: false,
        }
    }

    pub(crate) fn is_host(&self) -> bool {
        matches!(self.user, Some(User::Host))
    }

    /// Whether one of its frames has yet to take effect, so that the next must not be parsed.
    pub(crate) fn is_busy(&self) -> bool {
        self.parked.is_some() || self.jobs.is_some()
    }

    /// What the names of its private destinations begin with. Without a name, they are the connection's.
    pub(crate) fn home(&self) -> String {
        self.user.as_ref().and_then(User::name).map_or_else(|| format!("session:{}", self.serial), home_of)
    }

    /// The size of its frame that is arriving or parked, unless a turn pays for that.
    pub(crate) fn bytes_without_turn(&self) -> usize {
        let arriving = self.large_frame.as_ref().filter(|frame| frame.turn.is_none()).map(|frame| &frame.charge);
        let parked = self.parked.as_ref().filter(|parked| parked.turn.is_none()).map(|parked| &parked.charge);
        arriving.or(parked).map_or(0, Charge::bytes)
    }

    pub(crate) fn add_subscription(&mut self, id: Option<SubscriptionId>, key: ConsumerKey, size: usize) {
        self.subscription_bytes += size;
        self.subscriptions.insert(id, (key, size));
    }

    pub(crate) fn remove_subscription(&mut self, id: Option<SubscriptionId>) -> Option<ConsumerKey> {
        let (key, size) = self.subscriptions.remove(&id)?;
        self.subscription_bytes -= size;
        Some(key)
    }

    /// At most how far it is behind on its topics.
    pub(crate) fn bytes_behind(&self) -> usize {
        self.behind.min(self.topic_bytes)
    }

    /// Counts a topic's messages that are kept for it, and says whether the topic should now wait for its turn.
    pub(crate) fn add_topic_bytes(&mut self, bytes: usize, last_id: u64, now: Timestamp) -> bool {
        if mem::replace(&mut self.last_counted, last_id) != last_id {
            self.behind = self.bytes_behind() + bytes;
        }
        if self.topic_bytes == 0 {
            self.topics_moved_at = now;
        }
        self.topic_bytes += bytes;
        self.lead += bytes;
        self.lead > MAX_LEAD && !self.has_left
    }

    /// Begins a turn, and gives the consumers whose topics have waited for it.
    pub(crate) fn take_laggards(&mut self) -> Vec<ConsumerKey> {
        (self.lead, self.needs_turn) = (0, false);
        mem::take(&mut self.laggards)
    }
}

/// All sessions by slot, and the line of those that need a turn.
#[derive(Default)]
pub(crate) struct Sessions {
    pub(crate) all: Slab<Session>,
    woken: VecDeque<usize>,
}

impl Sessions {
    /// Those who are taken out of it still count as woken, and so are not put in it again.
    #[cfg(feature = "tokio")]
    pub(crate) fn line(&mut self) -> &mut VecDeque<usize> {
        &mut self.woken
    }

    /// Puts a client in line, unless it is there already.
    pub(crate) fn wake(&mut self, client: usize) {
        if !mem::replace(&mut self.all[client].is_woken, true) {
            self.woken.push_back(client);
        }
    }

    pub(crate) fn next_woken(&mut self) -> Option<usize> {
        loop {
            let client = self.woken.pop_front()?;
            let Some(session) = self.all.get_mut(client) else { continue };
            session.is_woken = false;
            // The client whose call put it in line has usually written everything by now.
            if !session.outbox.is_empty() || session.answer.is_some() || session.needs_turn {
                return Some(client);
            }
        }
    }
}
