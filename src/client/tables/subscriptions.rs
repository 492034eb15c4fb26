//! The subscriptions, which are replayed in each session.

use alloc::{boxed::Box, vec::Vec};

use super::{Settings, StreamPosition, mark_of};
use crate::client::brokers::{NO_CLIENT_ID, Profile};
use crate::connection::{AckMode, Error, Headers, Index, Key, List, Slot, Table, Terms};
use crate::connection::{fingerprint, hash, kind};
use crate::wire::{Frame, Text, Writer};

#[derive(Default)]
pub(crate) struct Subscriptions {
    pub(crate) table: Table<kind::Subscription, Subscription>,
    pub(crate) by_id: Index<kind::Subscription>,
    /// The latest to get a message, by the last byte of the id. That is found sooner than by `by_id`.
    recent: [Slot<kind::Subscription>; 8],
    /// In the order in which they were made, and are replayed.
    pub(crate) live: List<kind::Subscription>,
    /// Remembered for the messages that were in flight when they ended.
    ended: List<kind::Subscription>,
    ended_count: usize,
    /// Whether all of this session's that are no longer remembered leave stragglers. `None` if there are none.
    pub(crate) forgotten_leave_stragglers: Option<bool>,
    pub(crate) last_serial: u64,
    /// Whether one waits to be tried again.
    pub(crate) has_refused: bool,
    pub(crate) leaving: Vec<Leaving>,
}

#[derive(Default)]
pub(crate) struct Subscription {
    pub(crate) id: Box<str>,
    pub(crate) fingerprint: u64,
    /// `None` only in a free slot.
    pub(crate) mode: Option<AckMode>,
    pub(crate) status: Status,
    pub(crate) stream: StreamPosition,
    /// This session's SUBSCRIBE has asked for the first unsettled message of a stream.
    pub(crate) has_resumed: bool,
    pub(crate) destination: Box<str>,
    pub(crate) headers: Headers,
    pub(crate) terms: Option<Box<Terms>>,
    pub(crate) prefetch: Option<u32>,
    pub(crate) is_prefetch_a_hint: bool,
    /// It has ended by our UNSUBSCRIBE.
    pub(crate) has_left: bool,
    /// While it waits for its id, whether the latest round trip has brought nothing for the last holder.
    pub(crate) is_id_quiet: Option<bool>,
    /// That holder leaves stragglers, whose reports can come even later.
    pub(crate) inherits_stragglers: bool,
    /// The mark of that holder's queue, if a message from there cannot be this one's.
    pub(crate) earlier_queue: Option<u32>,
    /// The caller's tag for the first SUBSCRIBE, until that is queued.
    pub(crate) tag: Option<u64>,
    pub(crate) was_accepted: bool,
    /// Refusals since it was last accepted.
    pub(crate) refusals: u32,
}

#[derive(Default, PartialEq, Eq)]
pub(crate) enum Status {
    /// It waits for a session, or for its id to be free.
    #[default]
    Unsent,
    Asked,
    Accepted,
    /// It will be tried again.
    Refused,
    /// The caller has unsubscribed, and UNSUBSCRIBE waits for a commit that holds some of its acks.
    Leaving,
    Ended,
}

impl Subscription {
    /// Whether it is still there for the caller.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        !matches!(self.status, Status::Leaving | Status::Ended)
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status, Status::Ended)
    }

    /// A free slot has the fingerprint 0, which no id has.
    #[inline(always)]
    fn has_id(&self, id: &[u8], print: u64) -> bool {
        self.fingerprint == print && (id.len() < 8 || self.id.as_bytes() == id)
    }

    /// Whether the messages that were on their way to it need a NACK, and can take one.
    pub(crate) fn leaves_stragglers(&self, profile: &Profile) -> bool {
        let is_stream = self.stream.has_offsets() || self.is_declared_stream(profile);
        if self.has_left { self.mode != Some(AckMode::Auto) && !is_stream } else { self.inherits_stragglers }
    }

    /// Takes over the id of one that has ended.
    pub(crate) fn succeed(&mut self, earlier: &Self, profile: &Profile) {
        // Messages can come even behind the receipt for UNSUBSCRIBE.
        let must_wait = profile.answers.sends_receipts && (earlier.has_left || earlier.is_id_quiet.is_some());
        (self.is_id_quiet, self.inherits_stragglers) = (must_wait.then_some(false), earlier.leaves_stragglers(profile));
        let Some((prefix, wildcards)) = profile.destinations.late_queue else { return };
        let is_apart =
            earlier.destination != self.destination && !self.destination.bytes().any(|c| wildcards.contains(&c));
        let is_told_apart = is_apart && earlier.destination.starts_with(prefix) && self.destination.starts_with('/');
        self.earlier_queue = is_told_apart.then(|| mark_of(earlier.destination.as_bytes()));
    }

    /// Whether a message with its id is its own, and not the last holder's.
    #[inline(always)]
    pub(crate) fn owns(&self, message: &Frame<&[u8]>) -> bool {
        self.is_id_quiet.is_none() && self.earlier_queue.is_none_or(|mark| mark != mark_of_destination(message))
    }

    /// Whether it is durable, on a broker where that changes more than what is kept.
    pub(crate) fn is_durable(&self, profile: &Profile) -> bool {
        profile.destinations.durable_header.is_some_and(|header| self.headers.has(header))
    }

    /// Gives it the headers for this session's broker, and fails if that would not deliver what is asked for.
    pub(crate) fn adapt(&mut self, profile: Option<&Profile>, settings: &Settings) -> Result<(), Error> {
        let to = settings.addressee(profile, &self.destination);
        if let Some(terms) = &self.terms {
            (terms.translate)(terms, to, &mut self.headers)?;
        }
        let Some(profile) = profile else { return Ok(()) };
        if self.is_durable(profile) && to.client_id.is_none() {
            return Err(Error::InvalidDurable(NO_CLIENT_ID));
        }
        let matters = |name, wanted: Option<&str>| {
            self.headers.get(name).is_some_and(|value| wanted.map_or(!value.is_empty(), |wanted| value == wanted))
        };
        let ignored = profile.destinations.ignored_headers.iter().find(|(name, value, _)| matters(name, *value));
        ignored.map_or(Ok(()), |(.., why)| Err(Error::Unsupported(why)))
    }

    /// A header of the caller's goes first, and a hint is left off where a limit loses messages. So is any limit that would stall.
    fn write_prefetch(&self, writer: &mut Writer<'_>, profile: &Profile) {
        let Some((count, prefetch)) = self.prefetch.zip(profile.destinations.prefetch) else { return };
        let is_lossy = prefetch.lossy_prefix.is_some_and(|prefix| self.destination.starts_with(prefix));
        let would_stall = prefetch.needs_acks && self.mode == Some(AckMode::Auto);
        if !(self.headers.has(prefetch.header)
            || would_stall
            || is_lossy && self.is_prefetch_a_hint && !self.is_durable(profile))
        {
            writer.put(prefetch.header.as_bytes());
            writer.put_number(":", count.saturating_mul(prefetch.unit).min(prefetch.max).into(), "\n");
        }
    }

    pub(crate) fn write(&self, writer: &mut Writer<'_>, profile: &Profile) {
        let mode = self.mode.filter(|&mode| mode != AckMode::Client || profile.acks.are_cumulative);
        writer.standard("id", &self.id);
        writer.standard("destination", &self.destination);
        writer.standard("ack", mode.unwrap_or(AckMode::ClientIndividual).as_str());
        let marker = profile.marker_for(&self.destination);
        if let Some(marker) = marker.filter(|marker| !self.headers.has(marker.in_subscribe)) {
            writer.echo(marker.in_subscribe, marker.value.as_bytes());
        }
        self.write_prefetch(writer, profile);
        let mut replaced = None;
        if let (StreamPosition::Next(offset), Some(stream)) = (self.stream, profile.destinations.stream) {
            writer.put(stream.header.as_bytes());
            writer.put_number(stream.start_prefix, offset, "\n");
            replaced = Some(stream.header);
        }
        for (name, value) in self.headers.0.iter().filter(|(name, _)| Some(&**name) != replaced) {
            writer.header(name, value);
        }
    }
}

#[cold]
fn mark_of_destination(message: &Frame<&[u8]>) -> u32 {
    mark_of(message.header("destination").unwrap_or_default().as_wire())
}

impl Subscriptions {
    /// A live subscription or one that has lately ended.
    #[inline(never)]
    pub(crate) fn find(&self, id: Text<'_>) -> Option<Slot<kind::Subscription>> {
        // Our ids hold no backslash, so one on the wire is an escape.
        self.find_plain(id.as_wire()).or_else(|| self.find_escaped(id))
    }

    /// [`find`](Self::find) for the id in a MESSAGE.
    #[inline(always)]
    pub(crate) fn find_and_remember(&mut self, id: Text<'_>) -> Option<Slot<kind::Subscription>> {
        if !crate::wire::HAS_SHORT_CUTS {
            return self.find(id);
        }
        let place = usize::from(id.as_wire().last().copied().unwrap_or(0)) % self.recent.len();
        let (slot, print) = (self.recent[place], fingerprint(id.as_wire()));
        if !self.table.at(slot).is_some_and(|subscription| subscription.has_id(id.as_wire(), print)) {
            self.recent[place] = self.find(id.rebuilt())?;
        }
        Some(self.recent[place])
    }

    #[inline]
    fn find_plain(&self, id: &[u8]) -> Option<Slot<kind::Subscription>> {
        let print = fingerprint(id);
        self.by_id.find(hash(print), |slot| self.table[slot].has_id(id, print))
    }

    #[inline(never)]
    fn find_escaped(&self, id: Text<'_>) -> Option<Slot<kind::Subscription>> {
        self.find_plain(&id.to_bytes())
    }

    pub(crate) fn find_id(&self, id: &str) -> Option<Slot<kind::Subscription>> {
        self.find_escaped(id.into())
    }

    pub(crate) fn find_by_destination(&self, destination: Option<Text<'_>>) -> Option<Slot<kind::Subscription>> {
        let destination = destination?;
        self.table.slots(self.live).find(|&slot| destination == *self.table[slot].destination)
    }

    #[inline]
    pub(crate) fn live(&self, key: Key<kind::Subscription>) -> Option<&Subscription> {
        self.table.get(key).filter(|subscription| subscription.is_live())
    }

    pub(crate) fn trim(&mut self) {
        self.table.trim();
        self.by_id.trim();
    }

    pub(crate) fn retire(&mut self, slot: Slot<kind::Subscription>, remembered: usize, profile: &Profile) {
        self.table[slot].status = Status::Ended;
        self.table.relink(&mut self.live, &mut self.ended, slot);
        self.ended_count += 1;
        self.forget_down_to(remembered, profile);
    }

    pub(crate) fn forget_down_to(&mut self, count: usize, profile: &Profile) {
        while let Some(oldest) = self.ended.first().filter(|_| self.ended_count > count) {
            let leaves_stragglers = self.forget(oldest).leaves_stragglers(profile);
            *self.forgotten_leave_stragglers.get_or_insert(true) &= leaves_stragglers;
        }
    }

    pub(crate) fn forget(&mut self, slot: Slot<kind::Subscription>) -> Subscription {
        self.by_id.remove(hash(self.table[slot].fingerprint), slot);
        self.ended_count -= 1;
        self.table.remove(&mut self.ended, slot)
    }
}

/// An UNSUBSCRIBE that waits for a commit.
pub(crate) struct Leaving {
    pub(crate) slot: Slot<kind::Subscription>,
    pub(crate) headers: Headers,
    pub(crate) tag: Option<u64>,
}
