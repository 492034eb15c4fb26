//! What a sequence makes of each event.

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::client::{Broker, EndReason, Event, Message};
use stomp_proto::{AckMode, CloseReason, Frame, SubscriptionId};

use super::history::Session;
use super::sequence::{Delivery, Sequence};
use super::verdict::Allowance;
use crate::refusals::has_words;

impl Sequence {
    pub fn take_events(&mut self) {
        while let Some(event) = self.link.connection.poll_event() {
            if let Err(error) = self.on_event(event) {
                self.history.fault(format!("{error:#}"));
            }
        }
    }

    pub fn log(&mut self, line: String) {
        self.history.log.append(&mut self.frames.lock().unwrap());
        self.history.log.push(line);
    }

    pub fn session(&mut self) -> &mut Session {
        self.history.sessions.last_mut().expect("there is always a session")
    }

    pub fn interrupt_subscriptions(&mut self) {
        for subscription in &self.subscriptions {
            self.history.queues[subscription.queue].was_interrupted = true;
        }
    }

    fn on_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Connected(connected) => {
                self.log("! connected".into());
                ensure!(connected.broker() == self.history.broker, "taken for {:?}", connected.broker());
                let replayed = Vec::from_iter(self.subscriptions.iter().filter_map(|s| s.refusal));
                self.session().refusals.extend(replayed);
                Ok(())
            }
            Event::Message(message) => self.on_message(&message),
            Event::Receipt { tag, outcome } => {
                self.log(format!("! receipt {tag}: {outcome}"));
                let time = self.history.log.len();
                let receipt = self.history.receipts.get_mut(tag as usize).context("an outcome for a refused call")?;
                ensure!(receipt.outcome.replace((outcome, time)).is_none(), "receipt {tag} had two outcomes");
                Ok(())
            }
            Event::Error(error) => self.on_error(&error),
            Event::SubscriptionEnded { subscription, reason } => self.on_subscription_ended(subscription, &reason),
            Event::Closed(reason) => self.on_closed(&reason),
            other => bail!("unexpected: {other:?}"),
        }
    }

    fn on_message(&mut self, message: &Message) -> Result<()> {
        let number = number_of(message)?;
        self.log(format!("! message m{number}"));
        let sent = self.history.messages.get_mut(number).context("a message that was never sent")?;
        sent.last_delivery = Some(self.history.log.len());
        let queue = sent.queue.context("a refused message arrived")?;
        self.deliveries.push(Delivery {
            message: number,
            token: message.token(),
            source: (message.subscription(), self.history.current_session()),
            mode: self.history.queues[queue].mode,
            is_settled: false,
            claimed_by: None,
        });
        Ok(())
    }

    fn on_error(&mut self, error: &Frame) -> Result<()> {
        self.log(format!("! ERROR {}", error.summary()));
        let has_auto = self.history.queues.iter().any(|queue| queue.mode == AckMode::Auto && queue.was_interrupted);
        if self.history.broker == Broker::RabbitMq && has_auto && has_words(error, "no current subscription with tag") {
            self.history.allowances.push(Allowance::InFlightAtUnsubscribe);
            return Ok(());
        }
        if let Some(&refusal) = self.session().refusals.iter().find(|refusal| refusal.explains(error)) {
            let closes = self.history.closes_for(refusal);
            self.session().is_closing |= closes;
            return Ok(());
        }
        // RabbitMQ can say this of a later frame before it names the refusal that has ended its channel.
        let is_early = has_words(error, "Processing error") && self.history.is_doomed(self.history.current_session());
        self.session().is_closing |= is_early;
        ensure!(self.session().is_closing, "the library drew an ERROR: {}", error.summary());
        self.history.allowances.push(Allowance::WhileClosing);
        Ok(())
    }

    fn on_subscription_ended(&mut self, id: SubscriptionId, reason: &EndReason) -> Result<()> {
        self.log(format!("! a subscription has ended: {reason}"));
        let index = self.subscriptions.iter().position(|s| s.id == id).context("a subscription ended twice")?;
        let refusal = self.subscriptions.remove(index).refusal.context("a healthy subscription was ended")?;
        ensure!(reason.error_frame().is_some_and(|error| refusal.explains(error)), "ended with other words: {reason}");
        Ok(())
    }

    fn on_closed(&mut self, reason: &CloseReason) -> Result<()> {
        self.log(format!("! closed: {reason}"));
        self.interrupt_subscriptions();
        self.awaited.extend(self.open.drain(..).flat_map(|open| open.receipts));
        let is_disconnected = self.is_ending && reason.is_graceful();
        let is_asked_for = self.session().was_cut || self.history.is_doomed(self.history.current_session());
        ensure!(is_disconnected || is_asked_for, "the connection ended: {reason}");
        Ok(())
    }
}

pub fn number_of(message: &Message) -> Result<usize> {
    let number = str::from_utf8(message.body())?.strip_prefix('m').and_then(|digits| digits.parse().ok());
    number.context("a body was damaged")
}
