//! Acks and nacks. A stale one kills a RabbitMQ connection, so none is ever written.

use alloc::collections::VecDeque;

use super::commands::Request;
use super::message::Duty;
use super::receipts::Purpose;
use super::session::State;
use super::{AckToken, Client};
use crate::connection::{AckMode, Claims, Connection, Error, Key, Ledger, Options, Span, Verdict};
use crate::wire::{self, Frame, Version};

/// What came of an ack or a nack. Races with the broker are not errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    /// The frame is queued.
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

/// An entry's tag, when its id came from the `ack` header rather than from `message-id`.
const BY_ACK_HEADER: u64 = 1;

#[derive(Default)]
pub(super) struct Acks {
    pub(super) ledger: Ledger,
    last_serial: u64,
    /// Messages up to this serial came over an earlier transport.
    expired_through: u64,
    nacked: Nacked,
}

/// The latest nacks, to tell a second nack from one after an ack.
#[derive(Default)]
struct Nacked {
    serials: VecDeque<u64>,
    forgotten_through: u64,
}

impl Nacked {
    fn note(&mut self, serial: u64, remembered: usize) {
        self.serials.push_back(serial);
        if self.serials.len() > remembered {
            self.forgotten_through = self.forgotten_through.max(self.serials.pop_front().unwrap_or(0));
        }
    }

    fn may_hold(&self, serial: u64) -> bool {
        serial <= self.forgotten_through || self.serials.iter().any(|&nacked| nacked == serial)
    }
}

impl Acks {
    /// Notes a message as unsettled, if it has an id that an ack can carry.
    #[inline(always)]
    pub(super) fn open(&mut self, subscription: u32, message: &Frame<&[u8]>, version: Version) -> Option<Key> {
        let ack = if version == Version::V1_2 { message.header("ack") } else { None };
        let (id, tag) = match ack {
            Some(id) => (id.as_wire(), BY_ACK_HEADER),
            None => (message.header("message-id")?.as_wire(), 0),
        };
        if wire::find(id, 0).is_some() {
            return None;
        }
        self.last_serial += 1;
        Some(self.ledger.open(subscription, self.last_serial, id, tag))
    }

    pub(super) fn commit(&mut self, claims: Claims, remembered: usize) {
        self.ledger.commit(claims, |key, entry| {
            if entry.pending == Some(Verdict::Nack) {
                self.nacked.note(key.serial, remembered);
            }
        });
    }

    pub(super) fn expire_all(&mut self) {
        *self = Self { last_serial: self.last_serial, expired_through: self.last_serial, ..Self::default() };
    }

    pub(super) fn trim(&mut self) {
        self.ledger.trim();
    }
}

impl Connection<Client> {
    /// Tells the broker that a message, or its [`AckToken`], was consumed.
    /// In `Client` mode this covers the subscription's earlier messages, and nothing else.
    #[inline]
    pub fn ack(&mut self, message: impl Into<AckToken>) -> Result<Settled, Error> {
        self.ack_with(message, &Options::new())
    }

    /// [`ack`](Self::ack) with headers, a receipt or a transaction.
    /// If no frame is written, the receipt ends as never sent.
    #[inline]
    pub fn ack_with(&mut self, message: impl Into<AckToken>, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle(Verdict::Ack, &message.into(), options)
    }

    /// Tells the broker that a message was not consumed. RabbitMQ redelivers it; ActiveMQ does not.
    /// In `Client` mode this covers the subscription's earlier messages, and nothing else.
    pub fn nack(&mut self, message: impl Into<AckToken>) -> Result<Settled, Error> {
        self.nack_with(message, &Options::new())
    }

    /// [`nack`](Self::nack) with headers, a receipt or a transaction.
    pub fn nack_with(&mut self, message: impl Into<AckToken>, options: &Options<'_>) -> Result<Settled, Error> {
        self.settle(Verdict::Nack, &message.into(), options)
    }

    fn settle(&mut self, verdict: Verdict, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        self.link.owner.check(token.owner)?;
        let settled = match self.reason_not_to_write(verdict, token)? {
            Some(settled) => settled,
            None => self.queue_verdict(verdict, token, options)?,
        };
        if settled != Settled::Queued {
            self.decline_receipt(options.receipt);
        }
        Ok(settled)
    }

    #[inline]
    fn reason_not_to_write(&self, verdict: Verdict, token: &AckToken) -> Result<Option<Settled>, Error> {
        let (role, is_nack) = (&self.role, verdict == Verdict::Nack);
        match token.duty {
            Duty::Auto if is_nack => return Err(Error::NackInAutoMode),
            Duty::Auto | Duty::Nothing => return Ok(Some(Settled::NotNeeded)),
            Duty::Settle => {}
        }
        let can_write = !self.link.has_input_ended() && matches!(role.state, State::Open | State::Draining);
        if !can_write
            || token.entry.serial <= role.acks.expired_through
            || role.subscriptions.live(token.subscription).is_none()
        {
            return Ok(Some(Settled::Expired));
        }
        if is_nack && role.version == Version::V1_0 {
            return Err(Error::NackUnsupported);
        }
        let was_acked = match role.acks.ledger.get(token.entry).map(|entry| entry.pending) {
            Some(None) => return Ok(None),
            // `disconnect` has abandoned the transaction that claims it.
            Some(Some(_)) if role.state == State::Draining => return Ok(Some(Settled::Expired)),
            Some(Some(pending)) => pending == Verdict::Ack,
            None => is_nack && !role.acks.nacked.may_hold(token.entry.serial),
        };
        if is_nack && was_acked { Err(Error::NackAfterAck) } else { Ok(Some(Settled::NotNeeded)) }
    }

    #[inline]
    fn queue_verdict(&mut self, verdict: Verdict, token: &AckToken, options: &Options<'_>) -> Result<Settled, Error> {
        let request = self.request(verdict.command(), options)?;
        let role = &mut self.role;
        let is_cumulative = role.subscriptions.table[token.subscription.slot].mode == AckMode::Client;
        let transaction = request.transaction.map(|key| key.slot);
        let span = match role.acks.ledger.span(token.entry.slot, is_cumulative, transaction) {
            Some(span) => span,
            None if role.state == State::Draining => return Ok(Settled::Expired),
            None => return Err(Error::CoversOtherTransaction),
        };
        // ActiveMQ's NACK is not cumulative.
        let is_one_by_one = verdict == Verdict::Nack || !role.broker.has_cumulative_acks();
        self.write_verdicts(request, if is_one_by_one { span } else { Span { first: span.last, ..span } })?;
        self.await_receipt(&request, Purpose::Settle(token.subscription));

        let (acks, remembered) = (&mut self.role.acks, self.role.settings.remembered);
        match transaction {
            Some(slot) => acks.ledger.claim(span, verdict, slot, &mut self.role.transactions.table[slot].claims),
            None => acks.ledger.settle(span, |key, _| {
                if verdict == Verdict::Nack {
                    acks.nacked.note(key.serial, remembered);
                }
            }),
        }
        Ok(Settled::Queued)
    }

    /// Writes a frame for each message. Only the caller's headers can be refused, and they are
    /// the same in each, so either all are written or none.
    #[inline]
    fn write_verdicts(&mut self, request: Request<'_, '_>, span: Span) -> Result<(), Error> {
        let Client { acks, subscriptions, version, broker, .. } = &self.role;
        let mut next = Some(span.first);
        while let Some(slot) = next {
            next = acks.ledger.next_in(span, slot);
            let (entry, mut request) = (&acks.ledger[slot], request);
            request.receipt = request.receipt.filter(|_| next.is_none());
            request.write(&mut self.link, &|writer| {
                if broker.needs_id_in_acks(*version) {
                    writer.echo("id", &entry.id);
                }
                if entry.tag != BY_ACK_HEADER {
                    writer.echo("message-id", &entry.id);
                    if *version != Version::V1_0 {
                        writer.standard("subscription", &subscriptions.table[entry.subscription].id);
                    }
                }
            })?;
        }
        Ok(())
    }
}
