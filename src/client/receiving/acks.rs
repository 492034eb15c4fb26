//! Acks, nacks and discards. A stale one ends the connection on some brokers, so none is ever written.

use crate::client::brokers::{AckFrame, Nack};
use crate::client::commands::write_ids;
use crate::client::events::{AckRequirement, AckToken, Settled};
use crate::client::outcomes::Purpose;
use crate::client::role::Client;
use crate::client::tables::{Reading, Settlement, Span};
use crate::codec::Payload;
use crate::connection::{AckMode, Connection, Error, NO_OPTIONS, Options, Slot, State, kind};
use crate::wire::{Command, EncodeError, Version, Writer};

impl Connection<Client> {
    /// Tells the broker that a message, or its [`AckToken`], was consumed.
    /// In `Client` mode this covers the subscription's earlier readable messages, and nothing else.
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
    /// An unreadable message is always discarded alone.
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
    fn settle_as(&mut self, what: Settlement, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        if token.requirement() != AckRequirement::Nothing {
            self.link.owner.check(token.owner)?;
        }
        let command = if what == Settlement::Ack { Command::Ack } else { Command::Nack };
        let transaction = self.check_options(command, options)?.map(|key| key.slot);
        if let Some(settled) = self.reason_not_to_write(what, token)? {
            return self.decline_settlement(settled, what, token, transaction, options.receipt);
        }
        if what != Settlement::Ack {
            self.check_broker_can(what, token, transaction.is_some())?;
        }
        let is_cumulative = self.role.subscriptions.table[token.subscription.slot].mode == Some(AckMode::Client);
        let alone = Span { first: token.entry.slot, last: token.entry.slot };
        let span = match if is_cumulative { self.span(alone.last, transaction) } else { Ok(alone) } {
            Ok(span) => span,
            // `disconnect` has abandoned that transaction, so its messages have to come again.
            Err(Error::CoversOtherTransaction) if self.link.state == State::Draining => {
                return self.decline_settlement(Settled::Expired, what, token, transaction, options.receipt);
            }
            Err(Error::CoversUnreadable) if self.defer_discard(alone, what, options) => return Ok(Settled::Queued),
            Err(refusal) => return Err(refusal),
        };
        match transaction.zip(self.role.handlers) {
            Some((slot, handlers)) => (handlers.hold_settlement)(self, slot, span, what, command, options)?,
            None => self.queue_settlement(span, what, options)?,
        }
        if is_cumulative {
            self.queue_discards_that_waited(token.subscription.slot);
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
        let entry = role.acks.ledger.get(token.entry).filter(|entry| entry.note.reading != Reading::Discarded);
        let was_removed = match entry.map(|entry| (entry.claimed_by, entry.note.held)) {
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
        transaction: Option<Slot<kind::Transaction>>,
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
        let redelivers = match profile.acks.nack {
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
        if is_in_transaction && is_nack_frame && !profile.acks.takes_nack_in_transaction {
            return Err(Error::NackInTransaction);
        }
        Ok(())
    }

    /// What settling the unclaimed message at `last` covers in `Client` mode. It must not reach over the
    /// claims of an open transaction other than `own`. Those of a committed one are as good as settled.
    fn span(&self, last: Slot<kind::Delivery>, own: Option<Slot<kind::Transaction>>) -> Result<Span, Error> {
        let (ledger, mut first, mut next) = (&self.role.acks.ledger, last, last);
        let is_unreadable = |slot: Slot<kind::Delivery>| ledger[slot].note.reading == Reading::Unreadable;
        let is_settled = |by| Some(by) == own || self.role.transactions.is_committing(by);
        while let Some(earlier) = ledger.previous(next) {
            match (is_unreadable(last) || is_unreadable(earlier), ledger[earlier].claimed_by) {
                // A transaction can hold an unreadable message without those before it.
                (_, Some(other)) if is_settled(other) && is_unreadable(earlier) => {}
                (_, Some(other)) if is_settled(other) => break,
                (true, _) if self.role.profile.acks.are_cumulative => return Err(Error::CoversUnreadable),
                (true, _) => {}
                (false, None) => first = earlier,
                (false, Some(_)) => return Err(Error::CoversOtherTransaction),
            }
            next = earlier;
        }
        Ok(Span { first, last })
    }

    /// Only the caller's headers can be refused, and they are the same in each frame, so either
    /// all are written or none.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn queue_settlement(&mut self, span: Span, settlement: Settlement, options: &Options<'_>) -> Result<(), Error> {
        let mut next = Some(if self.role.settles_one_by_one(settlement) { span.first } else { span.last });
        while let Some(slot) = next {
            next = self.role.acks.next_in(span, slot);
            let receipt = options.receipt.filter(|_| next.is_none()).map(|_| self.role.tracker.next_serial());
            self.write_settlement(slot, settlement, &move |writer| {
                write_ids(writer, None, receipt);
                options.write(writer);
            })?;
        }
        self.role.tracker.note_work(self.written());
        if options.receipt.is_some() {
            self.await_receipt(options.receipt, Purpose::Settle(None), 0);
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
    pub(crate) fn write_settlement(
        &mut self,
        slot: Slot<kind::Delivery>,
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
                if role.version == Version::V1_2 || role.profile.acks.needs_id {
                    writer.echo("id", &entry.id);
                }
                if !entry.note.has_ack_header {
                    writer.echo("message-id", &entry.id);
                    if entry.note.names_subscription {
                        writer.standard("subscription", &role.subscriptions.table[entry.subscription].id);
                    }
                }
                if frame == AckFrame::NackWithoutRequeue {
                    writer.put(b"requeue:false\n");
                }
                other_headers(writer);
            },
        )
    }

    /// [`write_settlement`](Self::write_settlement) for headers that have been checked.
    #[inline(never)]
    pub(crate) fn write_own_settlement(
        &mut self,
        slot: Slot<kind::Delivery>,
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
    pub(crate) fn settles_one_by_one(&self, settlement: Settlement) -> bool {
        settlement != Settlement::Ack || !self.profile.acks.are_cumulative
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    fn frame_for(&self, settlement: Settlement, subscription: Slot<kind::Subscription>) -> AckFrame {
        match settlement {
            Settlement::Ack => AckFrame::Ack,
            Settlement::Nack => AckFrame::Nack,
            Settlement::Discard if self.can_write_nack(subscription) => self.profile.acks.discard,
            Settlement::Discard => AckFrame::Ack,
        }
    }

    /// A NACK on a stream ends the connection.
    pub(crate) fn can_write_nack(&self, subscription: Slot<kind::Subscription>) -> bool {
        (self.version != Version::V1_0 || self.profile.acks.takes_nack_in_1_0)
            && !self.subscriptions.table[subscription].stream.has_offsets()
    }
}
