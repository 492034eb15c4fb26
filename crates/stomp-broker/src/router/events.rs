//! What each event means.

use std::collections::HashSet;
use std::mem;

use stomp_proto::SubscriptionId;
use stomp_proto::server::{Event, Prepared};

use super::Router;
use super::waiting::Patience;
use crate::channels::Obstacle;
use crate::destination::Destination;
use crate::queue::Reach;
use crate::session::{Answer, Verdict};

/// An event, with what its caller has worked out beforehand.
pub(crate) struct Arrival {
    pub(crate) event: Event,
    /// The caller's reason to refuse it.
    pub(crate) objection: Option<String>,
    /// A SEND as [`content_of`](crate::queue::content_of) gives it with its own `reply-to`.
    pub(crate) content: Option<Prepared>,
}

impl From<Event> for Arrival {
    fn from(event: Event) -> Self {
        Self { event, objection: None, content: None }
    }
}

/// Why an event has had no effect.
pub(super) enum Setback {
    Wait(Obstacle),
    Refusal(String),
}

impl From<String> for Setback {
    fn from(message: String) -> Self {
        Self::Refusal(message)
    }
}

impl Router {
    /// Carries out or refuses an event, unless it has to wait.
    pub(super) fn attempt(
        &mut self,
        client: usize,
        event: &Event,
        content: Option<Prepared>,
        patience: Patience,
    ) -> Result<Answer, Obstacle> {
        match self.apply(client, event, content, patience) {
            Ok(()) => {
                let mut receipt = event.receipt();
                if let Some(jobs) = &mut self.session(client).jobs {
                    jobs.receipt = receipt.take();
                }
                Ok(Answer { receipt, verdict: Verdict::Done })
            }
            Err(Setback::Refusal(message)) => Ok(self.refusal(client, event, message)),
            Err(Setback::Wait(obstacle)) => Err(obstacle),
        }
    }

    pub(super) fn refusal(&mut self, client: usize, event: &Event, message: String) -> Answer {
        let (receipt, session) = (event.receipt(), self.session(client));
        match event {
            _ if !session.is_host() => {}
            Event::Send { transaction: Some(id), .. } => session.transactions.spoil(*id, &message),
            Event::Commit { transaction, acked, nacked, .. } => {
                session.transactions.release(transaction);
                self.channels.requeue(client, &[&acked[..], nacked].concat());
            }
            _ => {}
        }
        Answer { receipt, verdict: self.verdict_for_refusal(client, message) }
    }

    /// The host sends to many users on one connection, so that stays open, and only the frame is undone.
    pub(super) fn verdict_for_refusal(&mut self, client: usize, message: String) -> Verdict {
        let session = self.session(client);
        if session.is_host() {
            return Verdict::Declined(message);
        }
        session.is_ending = true;
        Verdict::Failed(message)
    }

    fn apply(
        &mut self,
        client: usize,
        event: &Event,
        content: Option<Prepared>,
        patience: Patience,
    ) -> Result<(), Setback> {
        match event {
            Event::Connect(_) => return Err(Setback::Refusal("this server has not checked the login".into())),
            Event::Send { message, transaction, .. } => {
                self.apply_send(client, (message, content), *transaction, patience)?
            }
            Event::Subscribe { subscription, mode, frame, .. } => {
                self.apply_subscribe(client, (*subscription, *mode), frame, patience)?
            }
            Event::Unsubscribe { subscription, unsettled, .. } => self.unsubscribe(client, *subscription, unsettled),
            Event::RemoveDurable { frame, .. } => {
                // A name that could not have been subscribed has nothing to remove.
                if let Ok(Some(name)) = self.durable_name(client, frame) {
                    self.channels.remove_durable(client, &name);
                }
            }
            Event::Ack { tags, .. } => self.consume(client, tags),
            // A connection with settings of the caller's own may not report this as an ack.
            Event::Nack { tags, frame, .. } if frame.header("requeue").is_some_and(|requeue| requeue == "false") => {
                self.consume(client, tags)
            }
            Event::Nack { tags, .. } => self.channels.requeue(client, tags),
            Event::Commit { transaction, acked, nacked, .. } => {
                if let Some(held) = self.channels.sessions.all[client].transactions.get(transaction) {
                    if let Some(fault) = &held.fault {
                        return Err(format!("a SEND of this transaction was refused: {fault}").into());
                    }
                    for name in &held.destinations {
                        self.check_destination_room(client, &Destination::parse(name, &self.rules)?, patience)?;
                    }
                }
                // Those that come back go first, or the acks' credit would be spent on newer messages.
                self.channels.requeue(client, nacked);
                self.consume(client, acked);
                let held = self.session(client).transactions.release(transaction);
                self.commit(client, held.messages);
                self.add_jobs(client, held.jobs);
            }
            Event::Abort { transaction, .. } => {
                self.session(client).transactions.release(transaction);
                self.channels.cleared.push(Obstacle::Storage);
            }
            _ => {}
        }
        Ok(())
    }

    fn unsubscribe(&mut self, client: usize, id: SubscriptionId, unsettled: &[u64]) {
        self.channels.unsubscribe(client, Some(id));
        let tags = [unsettled, &self.session(client).outbox.withdraw(id)].concat();
        self.channels.requeue(client, &tags);
    }

    fn consume(&mut self, client: usize, tags: &[u64]) {
        tags.iter().for_each(|&tag| self.channels.consume(client, tag));
    }

    /// Ends a client's session with an ERROR, which goes out in its next turn.
    pub(super) fn fail(&mut self, client: usize, message: String) {
        self.stop(client);
        self.session(client).answer = Some(Answer { receipt: None, verdict: Verdict::Failed(message) });
        self.channels.sessions.wake(client);
    }

    /// Stops applying a client's frames and dealing to it, and takes back all but the auto deliveries
    /// of queues: only its connection knows which of those have left.
    fn stop(&mut self, client: usize) {
        self.unpark(client);
        self.end_large_frame(client);
        self.channels.catch_up(client);
        let session = self.session(client);
        (session.is_ending, session.transactions) = (true, Default::default());
        while let Some((&id, _)) = self.session(client).subscriptions.first_key_value() {
            self.channels.unsubscribe(client, id);
        }
        let session = self.session(client);
        session.outbox = Default::default();
        session.unsent.retain(|&tag| {
            let delivery = &session.deliveries[tag as usize];
            delivery.queue.is_some() || delivery.entry.reach == Reach::Lent
        });
        let unsent: HashSet<u64> = session.unsent.iter().copied().collect();
        let tags: Vec<u64> =
            session.deliveries.iter().map(|(tag, _)| tag as u64).filter(|tag| !unsent.contains(tag)).collect();
        self.channels.requeue(client, &tags);
        self.channels.cleared.push(Obstacle::Storage);
    }

    /// Requeues all that a client has not consumed. That is more than its connection hands back if a
    /// COMMIT was refused, since the connection counts that one's acks as settled.
    pub(super) fn close(&mut self, client: usize, handed_back: &[u64]) {
        let handed_back: HashSet<&u64> = handed_back.iter().collect();
        let unsent = mem::take(&mut self.session(client).unsent);
        // Without their list, the ones that are handed back are requeued in order with the others.
        self.session(client).unsent = unsent.into_iter().filter(|tag| !handed_back.contains(tag)).collect();
        self.stop(client);
        let have_left = mem::take(&mut self.session(client).unsent);
        self.consume(client, &have_left);
        let session = self.session(client);
        session.trim();
        let was_counted = mem::take(&mut session.is_counted);
        self.counted_clients -= usize::from(was_counted);
    }
}
