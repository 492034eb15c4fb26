//! What happens while a subscription is full: the connection is not read, which through TCP makes the broker wait.

use std::time::Duration;

use stomp_proto::SubscriptionId;
use tokio::time::Instant;

use super::{Phase, State};
use crate::{Error, ErrorKind};

/// How long a full subscription may hold up the rest of the connection.
const GRACE: Duration = Duration::from_secs(1);

/// The end of a connection can come a moment after the last of its backlog.
const CLOSE_LAG: Duration = Duration::from_secs(3);

const REMEDY: &str = "read faster, lower `prefetch` or raise `buffer_limit`";

/// Each names the subscription that is to blame, and since when.
#[derive(Default)]
pub(super) struct Pause {
    /// Events wait for its reader.
    full: Option<(SubscriptionId, Instant)>,
    /// The transport has not been read to its end. Reading a little now and then does not end this.
    behind: Option<(SubscriptionId, Instant)>,
    /// When it was read to its end after that.
    caught_up: Option<Instant>,
}

impl Pause {
    fn take_behind(&mut self, now: Instant) -> Option<(SubscriptionId, Instant)> {
        let is_recent = self.caught_up.take().is_none_or(|at| now < at + CLOSE_LAG);
        self.behind.take().filter(|_| is_recent)
    }
}

impl State {
    pub(super) fn is_paused(&self) -> bool {
        use stomp_proto::State::{Disconnecting, Draining, Open};
        // A handshake and a close bring few messages, and must not wait.
        self.pause.full.is_some() && matches!(self.connection.state(), Open | Draining | Disconnecting)
    }

    pub(super) fn pause_for(&mut self, id: SubscriptionId, now: Instant) {
        self.pause.full.get_or_insert((id, now));
    }

    pub(super) fn resume_after(&mut self, id: SubscriptionId) {
        if self.pause.full.take_if(|(full, _)| *full == id).is_some() {
            self.notify_task();
        }
    }

    /// The transport gave no input, either because it had none or because none was wanted.
    pub(super) fn note_no_input(&mut self) {
        let pause = &mut self.pause;
        match pause.full {
            _ if self.connection.wants_read() => {
                pause.caught_up = pause.behind.map(|_| pause.caught_up.unwrap_or_else(Instant::now));
            }
            Some((id, _)) => {
                let now = Instant::now();
                pause.behind = Some((id, pause.take_behind(now).map_or(now, |(_, since)| since)));
            }
            None => {}
        }
    }

    /// When a full subscription's grace ends, unless the last step has seen that.
    pub(super) fn end_of_grace(&self) -> Option<Instant> {
        self.pause.full.map(|(_, since)| since + GRACE).filter(|&end| end > self.last_step)
    }

    /// Ends a full subscription if something else needs the input that stands behind its messages.
    pub(super) fn end_overflow(&mut self, now: Instant) {
        let Some((id, _)) = self.pause.full.filter(|(_, since)| now >= *since + GRACE && self.is_paused()) else {
            return;
        };
        if self.calls.awaits_input()
            || !matches!(self.phase, Phase::Running)
            || self.inboxes.values().any(|inbox| inbox.is_starved())
        {
            self.overflow(id, "held up the connection, so later ones were not taken");
        }
    }

    /// A broker drops a connection that is not read, and with it a topic's backlog. Going on would hide that.
    pub(super) fn blame_close_on_pause(&mut self, now: Instant) {
        let behind = self.pause.take_behind(now).filter(|_| matches!(self.phase, Phase::Running));
        if let Some((id, _)) = behind.filter(|(_, since)| now >= *since + self.pacing().unread_patience) {
            self.overflow(id, "the connection ended while it was not read, so later ones may be lost");
        }
    }

    fn overflow(&mut self, id: SubscriptionId, consequence: &str) {
        let Some(limit) = self.inboxes.get(&id).map(|inbox| inbox.limit()) else { return };
        let why = format_args!("its unread messages passed {limit} bytes and {consequence}: {REMEDY}");
        self.end_inbox(id, &Error::new(ErrorKind::Overflow, why));
    }
}
