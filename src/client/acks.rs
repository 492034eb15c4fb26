//! Acks, nacks and discards. A stale one ends the connection on some brokers, so none is ever written.

use alloc::collections::VecDeque;

use super::commands::write_ids;
use super::message::AckRequirement;
use super::profile::{AckFrame, Nack};
use super::receipts::Purpose;
use super::{AckToken, Client};
use crate::codec::Payload;
use crate::connection::kind::{Delivery, Subscription, Transaction};
use crate::connection::{AckMode, Connection, Error, Key, Ledger, NO_OPTIONS, Options, Slot, State};
use crate::wire::{self, Command, EncodeError, Frame, Version, Writer};

/// What came of an ack, a nack or a discard. Outside a transaction, races with the broker are not errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settled {
    /// The frame is queued, or is held for its transaction's commit.
    Queued,
    /// Nothing is due: the mode is `Auto`, the message has no subscription here, or it was settled.
    NotNeeded,
    /// The subscription or the connection is gone. The broker redelivers the message, at the
    /// latest when the connection ends.
    Expired,
}

impl Settled {
    /// A stable name for the result, for bindings, logs and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::NotNeeded => "not-needed",
            Self::Expired => "expired",
        }
    }
}

/// What the caller wants done with a message.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Settlement {
    #[default]
    Ack,
    Nack,
    Discard,
}

/// What the client notes about an unsettled message.
#[derive(Default)]
pub(super) struct Note {
    /// Its place in a stream, if its subscription reads one.
    pub(super) offset: u64,
    /// Its id came from the `ack` header rather than from `message-id`.
    has_ack_header: bool,
    names_subscription: bool,
    /// What the transaction that claims it will do.
    pub(super) held: Settlement,
}

/// Consecutive unsettled messages of one subscription.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) first: Slot<Delivery>,
    pub(super) last: Slot<Delivery>,
}

#[derive(Default)]
pub(super) struct Acks {
    pub(super) ledger: Ledger<Note>,
    last_serial: u64,
    /// Messages up to this serial came over an earlier transport.
    expired_through: u64,
    /// The latest nacks, to tell a second nack from one after an ack.
    nacked: VecDeque<u64>,
    nacks_forgotten_through: u64,
}

impl Acks {
    /// Notes a message as unsettled, if it has an id that an ack can carry.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn open(
        &mut self,
        subscription: Slot<Subscription>,
        message: &Frame<&[u8]>,
        version: Version,
        names_subscription: bool,
        offset: u64,
    ) -> Option<Key<Delivery>> {
        let ack = if version == Version::V1_2 { message.header("ack") } else { None };
        let id = match ack {
            Some(id) => id.as_wire(),
            None => message.header("message-id")?.as_wire(),
        };
        if wire::contains(id, 0) {
            return None;
        }
        self.last_serial += 1;
        let note = Note { offset, has_ack_header: ack.is_some(), names_subscription, held: Settlement::Ack };
        Some(self.ledger.open(subscription, self.last_serial, id, note))
    }

    /// Forgets a message whose frame has been queued.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn close(&mut self, slot: Slot<Delivery>, settlement: Settlement, remembered: usize) {
        if settlement == Settlement::Nack {
            self.note_nack(self.ledger.key(slot).serial, remembered);
        }
        self.ledger.remove(slot);
    }

    fn note_nack(&mut self, serial: u64, remembered: usize) {
        self.nacked.push_back(serial);
        if self.nacked.len() > remembered {
            self.nacks_forgotten_through = self.nacks_forgotten_through.max(self.nacked.pop_front().unwrap_or(0));
        }
    }

    fn may_have_nacked(&self, serial: u64) -> bool {
        serial <= self.nacks_forgotten_through || self.nacked.iter().any(|&nacked| nacked == serial)
    }

    /// The slot after `slot` in `span`.
    #[inline]
    pub(super) fn next_in(&self, span: Span, slot: Slot<Delivery>) -> Option<Slot<Delivery>> {
        if slot == span.last { None } else { self.ledger.next(slot) }
    }

    pub(super) fn expire_all(&mut self) {
        *self = Self { last_serial: self.last_serial, expired_through: self.last_serial, ..Self::default() };
    }
}

impl Connection<Client> {
    /// Tells the broker that a message, or its [`AckToken`], was consumed.
    /// In `Client` mode this covers the subscription's earlier messages, and nothing else.
    #[inline]
    pub fn ack(&mut self, message: impl Into<AckToken>) -> Result<Settled, Error> {
        self.ack_with(message, &NO_OPTIONS)
    }

    /// [`ack`](Self::ack) with headers, a receipt or a transaction.
    /// If no frame is written, the receipt ends as never sent.
    #[inline]
    pub fn ack_with(&mut self, message: impl Into<AckToken>, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle_ack(&message.into(), options)
    }

    /// Has the broker deliver a message again. Where the broker would drop it instead, this is
    /// refused with [`Error::NackWouldDrop`].
    /// In `Client` mode this covers the subscription's earlier messages, and nothing else.
    pub fn nack(&mut self, message: impl Into<AckToken>) -> Result<Settled, Error> {
        self.nack_with(message, &NO_OPTIONS)
    }

    /// [`nack`](Self::nack) with headers, a receipt or a transaction.
    pub fn nack_with(&mut self, message: impl Into<AckToken>, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle(Settlement::Nack, &message.into(), options)
    }

    /// Has the broker drop a message, or dead-letter it if it is set up to.
    /// In `Client` mode this also discards the subscription's earlier messages, so ack those first.
    pub fn discard(&mut self, message: impl Into<AckToken>) -> Result<Settled, Error> {
        self.discard_with(message, &NO_OPTIONS)
    }

    /// [`discard`](Self::discard) with headers, a receipt or a transaction.
    pub fn discard_with(&mut self, message: impl Into<AckToken>, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle(Settlement::Discard, &message.into(), options)
    }

    /// Acks are the bulk of all settlements, so they get a copy that is compiled for them.
    fn settle_ack(&mut self, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle_as(Settlement::Ack, token, options)
    }

    fn settle(&mut self, settlement: Settlement, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle_as(settlement, token, options)
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn settle_as(&mut self, settlement: Settlement, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        if token.requirement() != AckRequirement::Nothing {
            self.link.owner.check(token.owner)?;
        }
        let command = if settlement == Settlement::Ack { Command::Ack } else { Command::Nack };
        let transaction = self.check_options(command, options)?.map(|key| key.slot);
        if let Some(settled) = self.reason_not_to_write(settlement, token)? {
            return self.decline_settlement(settled, settlement, token, transaction, options.receipt);
        }
        if settlement != Settlement::Ack {
            self.check_broker_can(settlement, token, transaction.is_some())?;
        }
        let is_cumulative = self.role.subscriptions.table[token.subscription.slot].mode == AckMode::Client;
        let span = match self.span(token.entry.slot, is_cumulative, transaction) {
            Some(span) => span,
            // `disconnect` has abandoned that transaction, so its messages have to come again.
            None if self.link.state == State::Draining => {
                return self.decline_settlement(Settled::Expired, settlement, token, transaction, options.receipt);
            }
            None => return Err(Error::CoversOtherTransaction),
        };
        match transaction.zip(self.role.transactions.handlers) {
            Some((slot, handlers)) => (handlers.hold_settlement)(self, slot, span, settlement, command, options)?,
            None => self.queue_settlement(span, settlement, options)?,
        }
        Ok(Settled::Queued)
    }

    #[inline]
    fn reason_not_to_write(&self, settlement: Settlement, token: &AckToken) -> Result<Option<Settled>, Error> {
        let (role, is_nack) = (&self.role, settlement == Settlement::Nack);
        match token.requirement() {
            AckRequirement::Auto if is_nack => return Err(Error::NackInAutoMode),
            AckRequirement::Auto | AckRequirement::Nothing => return Ok(Some(Settled::NotNeeded)),
            AckRequirement::Required => {}
        }
        let can_write = !self.link.has_input_ended() && matches!(self.link.state, State::Open | State::Draining);
        if !can_write
            || token.entry.serial <= role.acks.expired_through
            || role.subscriptions.live(token.subscription).is_none()
        {
            return Ok(Some(Settled::Expired));
        }
        if is_nack && role.version == Version::V1_0 {
            return Err(Error::NackUnsupported);
        }
        let was_removed = match role.acks.ledger.get(token.entry).map(|entry| (entry.claimed_by, entry.note.held)) {
            Some((None, _)) => return Ok(None),
            Some((Some(transaction), _)) if role.transactions.is_abandoned(transaction) => {
                return Ok(Some(Settled::Expired));
            }
            Some((Some(_), held)) => held != Settlement::Nack,
            None => is_nack && !role.acks.may_have_nacked(token.entry.serial),
        };
        if is_nack && was_removed { Err(Error::NackAfterAck) } else { Ok(Some(Settled::NotNeeded)) }
    }

    /// Answers a call that writes nothing. A transaction must not go on as if it had its ack.
    #[cold]
    fn decline_settlement(
        &mut self,
        settled: Settled,
        settlement: Settlement,
        token: &AckToken,
        transaction: Option<Slot<Transaction>>,
        receipt: Option<u64>,
    ) -> Result<Settled, Error> {
        if let Some(transaction) = transaction.filter(|_| token.requirement() == AckRequirement::Required) {
            let entry = self.role.acks.ledger.get(token.entry).filter(|_| settled == Settled::NotNeeded);
            let is_repeat = entry.is_some_and(|entry| {
                entry.claimed_by == Some(transaction)
                    && (entry.note.held == Settlement::Nack) == (settlement == Settlement::Nack)
            });
            if !is_repeat {
                self.role.transactions.table[transaction].has_lost_ack = true;
                return Err(Error::CannotSettle);
            }
        }
        self.decline_receipt(receipt);
        Ok(settled)
    }

    fn check_broker_can(&self, settlement: Settlement, token: &AckToken, is_in_transaction: bool) -> Result<(), Error> {
        let (role, profile) = (&self.role, self.role.profile);
        let redelivers = match profile.nack {
            Nack::Redelivers => !role.subscriptions.table[token.subscription.slot].is_declared_stream(profile),
            Nack::RedeliversIfAckHeader => {
                role.version != Version::V1_2 || role.acks.ledger[token.entry.slot].note.has_ack_header
            }
            Nack::Drops => false,
        };
        if settlement == Settlement::Nack && !redelivers {
            return Err(Error::NackWouldDrop);
        }
        let is_nack_frame = role.frame_for(settlement, token.subscription.slot) != AckFrame::Ack;
        if is_in_transaction && is_nack_frame && !profile.takes_nack_in_transaction {
            return Err(Error::NackInTransaction);
        }
        Ok(())
    }

    /// What settling the unclaimed message at `last` covers, or `None` if that would reach over the
    /// claims of an open transaction other than `own`. Those of a committed one are as good as settled.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn span(&self, last: Slot<Delivery>, is_cumulative: bool, own: Option<Slot<Transaction>>) -> Option<Span> {
        let (ledger, mut first) = (&self.role.acks.ledger, last);
        while is_cumulative && let Some(earlier) = ledger.previous(first) {
            match ledger[earlier].claimed_by {
                None => first = earlier,
                Some(other) if Some(other) == own || self.role.transactions.is_committing(other) => break,
                Some(_) => return None,
            }
        }
        Some(Span { first, last })
    }

    /// Only the caller's headers can be refused, and they are the same in each frame, so either
    /// all are written or none.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn queue_settlement(&mut self, span: Span, settlement: Settlement, options: &Options<'_>) -> Result<(), Error> {
        let mut next = Some(if self.role.settles_one_by_one(settlement) { span.first } else { span.last });
        while let Some(slot) = next {
            next = self.role.acks.next_in(span, slot);
            let receipt = options.receipt.filter(|_| next.is_none()).map(|_| self.role.receipts.next_serial());
            self.write_settlement(slot, settlement, &move |writer| {
                write_ids(writer, None, receipt);
                options.write(writer);
            })?;
        }
        if options.receipt.is_some() {
            self.await_receipt(options.receipt, Purpose::Settle(None));
        }
        let mut next = Some(span.first);
        while let Some(slot) = next {
            next = self.role.acks.next_in(span, slot);
            self.role.acks.close(slot, settlement, self.role.settings.remembered);
        }
        if self.link.state == State::Draining {
            self.disconnect_if_drained();
        }
        Ok(())
    }

    /// Queues the ACK or NACK for one message.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(super) fn write_settlement(
        &mut self,
        slot: Slot<Delivery>,
        settlement: Settlement,
        other_headers: &(impl Fn(&mut Writer<'_>) + ?Sized),
    ) -> Result<(), EncodeError> {
        let (role, entry) = (&self.role, &self.role.acks.ledger[slot]);
        let frame = role.frame_for(settlement, entry.subscription);
        self.link.write(
            if frame == AckFrame::Ack { Command::Ack } else { Command::Nack },
            Payload::default(),
            #[cfg_attr(not(stomp_small_code), inline(always))]
            move |writer| {
                if role.version == Version::V1_2 || role.profile.needs_id_in_acks {
                    writer.echo("id", &entry.id);
                }
                if !entry.note.has_ack_header {
                    writer.echo("message-id", &entry.id);
                    if entry.note.names_subscription {
                        writer.standard("subscription", &role.subscriptions.table[entry.subscription].id);
                    }
                }
                if let AckFrame::NackWith(name, value) = frame {
                    writer.echo(name, value.as_bytes());
                }
                other_headers(writer);
            },
        )
    }

    /// [`write_settlement`](Self::write_settlement) for headers that have been checked.
    #[inline(never)]
    pub(super) fn write_own_settlement(
        &mut self,
        slot: Slot<Delivery>,
        settlement: Settlement,
        other_headers: &dyn Fn(&mut Writer<'_>),
    ) {
        let written = self.write_settlement(slot, settlement, other_headers);
        debug_assert_eq!(written, Ok(()));
    }
}

impl Client {
    /// Whether each message of a span needs a frame. Not every server's NACK is cumulative.
    #[inline]
    pub(super) fn settles_one_by_one(&self, settlement: Settlement) -> bool {
        settlement != Settlement::Ack || !self.profile.has_cumulative_acks
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn frame_for(&self, settlement: Settlement, subscription: Slot<Subscription>) -> AckFrame {
        match settlement {
            Settlement::Ack => AckFrame::Ack,
            Settlement::Nack => AckFrame::Nack,
            Settlement::Discard if self.can_write_nack(subscription) => self.profile.discard,
            Settlement::Discard => AckFrame::Ack,
        }
    }

    /// A NACK on a stream ends the connection.
    pub(super) fn can_write_nack(&self, subscription: Slot<Subscription>) -> bool {
        (self.version != Version::V1_0 || self.profile.takes_nack_in_1_0)
            && !self.subscriptions.table[subscription].stream.has_offsets()
    }
}
