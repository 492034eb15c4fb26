//! The calls that a sequence makes, each noted in its history.

use stomp_proto::client::Settled;
use stomp_proto::{AckMode, Error, Options};

use super::history::{Call, End, Receipt, Removal, Sent};
use super::sequence::{OUTPUT_QUEUE, Sequence, Subscription, Transaction};
use crate::refusals::{self, Refusal};

impl Sequence {
    /// `within` is a position among the open transactions, here and below.
    pub fn send(&mut self, within: Option<usize>) {
        let (call, options) = self.draw_options(within);
        let to_output = self.random.u8(..6) < if call.transaction.is_some() { 4 } else { 1 };
        let queue = if to_output { OUTPUT_QUEUE } else { self.random.usize(..OUTPUT_QUEUE) };
        let refusal = self.random.choice(refusals::of_sends(self.history.broker));
        let refusal =
            refusal.filter(|_| self.has_refusals && self.random.u8(..if within.is_some() { 5 } else { 12 }) == 0);
        let (name, body) = (self.history.queues[queue].name.clone(), format!("m{}", self.history.messages.len()));
        let (destination, options) = match refusal {
            Some(refusal) => refusal.apply(&name, options),
            None => (name.as_str(), options),
        };
        let result = self.link.connection.send_with(destination, &body, &options);
        let target = if refusal.is_some() { "be refused".into() } else { format!("q{queue}") };
        if self.note(format!("send {body} to {target}"), call, result).is_ok() {
            self.session().refusals.extend(refusal);
            let queue = refusal.is_none().then_some(queue);
            let makes_broker_close = refusal.is_some_and(|refusal| self.history.closes_for(refusal));
            self.history.messages.push(Sent {
                queue,
                makes_broker_close,
                call,
                last_delivery: None,
                removals: Vec::new(),
                is_left: false,
            });
        }
    }

    /// Acks, nacks or discards a message, which may be from an earlier session or settled already.
    pub fn settle(&mut self, within: Option<usize>) {
        let (session, is_careless) = (self.history.current_session(), self.random.u8(..8) == 0);
        let candidates = self.deliveries.iter().enumerate().filter(|(_, delivery)| {
            is_careless || !delivery.is_settled && delivery.claimed_by.is_none() && delivery.source.1 == session
        });
        let Some(index) = self.random.choice(Vec::from_iter(candidates.map(|(index, _)| index))) else { return };
        let (call, options) = self.draw_options(within);
        let (connection, delivery) = (&mut self.link.connection, &self.deliveries[index]);
        let (verb, result) = match self.random.u8(..5) {
            0 => ("nack", connection.nack_with(delivery.token, &options)),
            1 => ("discard", connection.discard_with(delivery.token, &options)),
            _ => ("ack", connection.ack_with(delivery.token, &options)),
        };
        match self.note(format!("{verb} m{}", delivery.message), call, result) {
            Ok(Settled::Queued) => self.note_settled(index, call, verb != "nack"),
            // The caller has been told that the transaction holds this ack.
            Ok(Settled::Expired) if call.transaction.is_some() => self.note_settled(index, call, verb != "nack"),
            Err(Error::CannotSettle) => {
                let failed = self.open.iter_mut().filter(|open| Some(open.number) == call.transaction);
                failed.for_each(|open| open.has_failed_ack = true);
            }
            _ => {}
        }
    }

    fn note_settled(&mut self, named: usize, call: Call, removes: bool) {
        let source = self.deliveries[named].source;
        for (index, delivery) in self.deliveries[..=named].iter_mut().enumerate() {
            let is_named = index == named;
            if is_named || delivery.mode == AckMode::Client && delivery.source == source && !delivery.is_settled {
                // A message that a transaction has claimed is due again if that fails, which may go unreported.
                let is_covered = is_named || delivery.claimed_by.is_none();
                if removes {
                    self.history.messages[delivery.message].removals.push(Removal { call, is_covered, is_named });
                }
                if is_covered {
                    (delivery.is_settled, delivery.claimed_by) = (call.transaction.is_none(), call.transaction);
                }
            }
        }
    }

    pub fn begin(&mut self) {
        let (number, result) = (self.history.transactions.len(), self.link.connection.begin());
        self.log(format!("begin t{number} -> {:?}", result.as_ref().map(drop)));
        if let Ok(id) = result {
            self.history.transactions.push(End::NotCommitted);
            self.open.push(Transaction { id, number, receipts: Vec::new(), has_failed_ack: false });
        }
    }

    pub fn commit(&mut self, within: Option<usize>) {
        let Some(index) = within else { return };
        let (call, options) = self.draw_receipt(9);
        let Transaction { id, number, has_failed_ack, .. } = &self.open[index];
        let (number, has_failed_ack, result) =
            (*number, *has_failed_ack, self.link.connection.commit_with(id, &options));
        if self.note(format!("commit t{number}"), call, result).is_err() {
            return self.abort(within);
        }
        if has_failed_ack {
            self.history.fault(format!("t{number} was committed without one of its acks"));
        }
        self.history.transactions[number] = End::Committed { receipt: call.receipt };
        self.awaited.extend(self.open.remove(index).receipts);
    }

    pub fn abort(&mut self, within: Option<usize>) {
        let Some(index) = within else { return };
        let Transaction { id, number, receipts, .. } = self.open.remove(index);
        let result = self.link.connection.abort(&id);
        self.log(format!("abort t{number} -> {result:?}"));
        self.awaited.extend(receipts);
        for delivery in &mut self.deliveries {
            delivery.claimed_by.take_if(|claimant| *claimant == number);
        }
    }

    pub fn resubscribe(&mut self) {
        let idle = (0..OUTPUT_QUEUE).find(|&queue| self.subscriptions.iter().all(|s| s.queue != queue));
        if let Some(queue) = idle {
            self.subscribe(queue, None);
        }
    }

    pub fn unsubscribe(&mut self) {
        let queue = self.random.usize(..OUTPUT_QUEUE);
        let Some(index) = self.subscriptions.iter().position(|s| s.queue == queue) else { return };
        let (call, options) = self.draw_receipt(5);
        let result = self.link.connection.unsubscribe_with(&self.subscriptions[index].id, &options);
        if self.note(format!("unsubscribe from q{queue}"), call, result).is_ok() {
            self.subscriptions.remove(index);
            self.history.queues[queue].was_interrupted = true;
        }
    }

    pub fn subscribe_badly(&mut self) {
        let refusal = self.random.choice(refusals::of_subscriptions(self.history.broker));
        self.subscribe(OUTPUT_QUEUE, refusal);
    }

    pub fn subscribe(&mut self, queue: usize, refusal: Option<&'static Refusal>) {
        let (name, mode) = (self.history.queues[queue].name.clone(), self.history.queues[queue].mode);
        let (call, options) = self.draw_receipt(3);
        let (destination, options) = match refusal {
            Some(refusal) => refusal.apply(&name, options),
            None => (name.as_str(), options),
        };
        let result = self.link.connection.subscribe_with(destination, mode, &options);
        let target = if refusal.is_some() { "be refused".into() } else { format!("q{queue}") };
        if let (Ok(()), Ok(id)) = (self.note(format!("subscribe to {target}"), call, result.map(drop)), result) {
            self.session().refusals.extend(refusal);
            self.subscriptions.push(Subscription { id, queue, refusal });
        }
    }

    /// Options with a receipt, so many times in ten.
    fn draw_receipt(&mut self, tenths: u8) -> (Call, Options<'static>) {
        let receipt = (self.random.u8(..10) < tenths).then_some(self.history.receipts.len());
        let options = receipt.map_or(Options::new(), |tag| Options::new().receipt(tag as u64));
        (
            Call { time: self.history.log.len(), receipt, transaction: None, session: self.history.current_session() },
            options,
        )
    }

    fn draw_options(&mut self, within: Option<usize>) -> (Call, Options<'static>) {
        let Some(index) = within else { return self.draw_receipt(8) };
        let (call, options) = self.draw_receipt(3);
        (Call { transaction: Some(self.open[index].number), ..call }, options.transaction(&self.open[index].id))
    }

    /// Logs a call, and expects its receipt if it was taken.
    fn note<T: std::fmt::Debug>(&mut self, what: String, call: Call, result: Result<T, Error>) -> Result<T, Error> {
        let transaction = call.transaction.map(|number| format!(" in t{number}")).unwrap_or_default();
        let receipt = call.receipt.map(|tag| format!(", receipt {tag}")).unwrap_or_default();
        self.log(format!("{what}{transaction}{receipt} -> {result:?}"));
        if let (Some(tag), Ok(_)) = (call.receipt, &result) {
            self.history.receipts.push(Receipt { session: call.session, outcome: None });
            match self.open.iter_mut().find(|open| Some(open.number) == call.transaction) {
                Some(open) => open.receipts.push(tag),
                None => self.awaited.push(tag),
            }
        }
        result
    }
}
