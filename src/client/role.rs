//! All that a client holds, beside its link.

use alloc::boxed::Box;
use core::fmt;

use crate::client::brokers::{Broker, Profile};
use crate::client::events::{AckToken, Outcome};
use crate::client::outcomes::{Position, Purpose, Tracker};
use crate::client::tables::*;
use crate::connection::{Arrival, Connection, Error, Key, Options, SharedSettings, Slot, Table, kind};
use crate::wire::{Command, DecodeError, Version};

/// The client [`Role`](crate::Role). See [`Connection::client`].
pub struct Client {
    pub(crate) shared: SharedSettings,
    pub(crate) settings: Settings,
    /// The version and the broker of the latest session.
    pub(crate) version: Version,
    pub(crate) profile: &'static Profile,
    /// The longest frame, if this session's transport takes only text.
    pub(crate) max_text_frame: Option<u32>,
    pub(crate) subscriptions: Subscriptions,
    pub(crate) stragglers: Stragglers,
    pub(crate) gone_queues: GoneQueues,
    pub(crate) acks: Acks,
    pub(crate) tracker: Tracker,
    pub(crate) transactions: Transactions,
    /// There from the first `begin` on.
    pub(crate) handlers: Option<&'static Handlers>,
    pub(crate) backoff: Backoff,
    pub(crate) last_frame: LastFrame,
    /// The message whose chunks are arriving.
    pub(crate) message_in_pieces: Option<AckToken>,
    pub(crate) lost_framing: Option<Box<LostFraming>>,
    pub(crate) arrival: Arrival,
}

/// The frame before DISCONNECT, whose receipt stands in for that of DISCONNECT where the broker may drop that.
#[derive(PartialEq, Eq)]
pub(crate) enum LastFrame {
    Unchecked,
    Probe(Position),
    Confirmed,
}

impl Client {
    pub(crate) fn new(shared: SharedSettings, settings: Settings) -> Self {
        Self {
            version: shared.versions.newest(),
            shared,
            tracker: Tracker::new(Broker::Plain.profile(), settings.error_window),
            settings,
            profile: Broker::Plain.profile(),
            max_text_frame: None,
            subscriptions: Subscriptions::default(),
            stragglers: Stragglers::default(),
            gone_queues: GoneQueues::default(),
            acks: Acks::default(),
            transactions: Transactions::default(),
            handlers: None,
            backoff: Backoff::default(),
            last_frame: LastFrame::Unchecked,
            message_in_pieces: None,
            lost_framing: None,
            arrival: Arrival::default(),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Why a session that can read no more is ending.
pub(crate) struct LostFraming {
    pub(crate) cause: DecodeError,
    pub(crate) token: AckToken,
    /// `disconnect` was called too.
    pub(crate) is_final: bool,
}

/// How the rest of the client calls into the code for transactions. Only `begin` names these
/// functions, so a linker leaves them out of firmware that has no transactions.
pub(crate) struct Handlers {
    pub(crate) hold_settlement: HoldSettlement,
    pub(crate) note_answer: NoteAnswer,
    pub(crate) abandon_open: fn(&mut Connection<Client>),
    pub(crate) give_up_all: fn(&mut Connection<Client>),
    pub(crate) trim: fn(&mut Table<kind::Transaction, Transaction>),
}

type HoldSettlement =
    fn(&mut Connection<Client>, Slot<kind::Transaction>, Span, Settlement, Command, &Options<'_>) -> Result<(), Error>;
type NoteAnswer = fn(&mut Connection<Client>, Key<kind::Transaction>, Purpose, Option<u64>, Outcome);
