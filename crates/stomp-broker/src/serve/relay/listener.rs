//! The task that hears the relay's topic, and closes the clients' connections when it may have missed something.

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use stomp_proto::{AckMode, Frame, Limits};
use stomp_tokio::{Status, Subscription};
use tokio::time::{Instant, sleep, timeout};

use super::envelope::{self, Envelope};
use super::numbering::{BEAT, Numbering, SILENCE};
use super::{RELAY_IS_DOWN, Relay};
use crate::serve::publish::oversize;
use crate::serve::state::Shared;

/// The task ends soon after the broker is dropped.
pub(in crate::serve) fn spawn(relay: Arc<Relay>, shared: &Arc<Shared>) {
    let shared = Arc::downgrade(shared);
    tokio::spawn(async move {
        let is_dropped = async {
            while shared.strong_count() != 0 {
                sleep(BEAT).await;
            }
        };
        let mut listener = Listener { relay: &relay, shared: &shared, heard: None };
        tokio::select! {
            () = is_dropped => {}
            _ = listener.run() => {}
        }
    });
}

struct Listener<'a> {
    relay: &'a Relay,
    shared: &'a Weak<Shared>,
    /// Set while the relay is up.
    heard: Option<Heard>,
}

struct Heard {
    session: u64,
    since: Instant,
    numbering: Numbering,
}

impl Listener<'_> {
    async fn run(&mut self) -> Infallible {
        let relay = self.relay;
        loop {
            let cause = match relay.client.subscribe(&relay.topic).mode(AckMode::Auto).await {
                Ok(subscription) => tokio::select! {
                    cause = self.listen(subscription) => cause,
                    never = beat(relay) => match never {},
                },
                Err(error) => error.to_string(),
            };
            tracing::error!(cause, topic = relay.topic, "the relay has no subscription");
            self.go_down(&cause);
            sleep(BEAT).await;
        }
    }

    /// Gives the reason for the subscription's end.
    async fn listen(&mut self, mut subscription: Subscription) -> String {
        let mut status = self.relay.client.status();
        loop {
            tokio::select! {
                biased;
                Ok(()) = status.changed() => {
                    let status = status.borrow_and_update().clone();
                    // A reconnect can be over before this task has seen it begin.
                    let is_same_session = self.heard.as_ref().is_some_and(|heard| heard.session == self.relay.session());
                    if !is_same_session || !matches!(status, Status::Connected { .. }) {
                        self.go_down(&format!("{status:?}"));
                    }
                }
                next = timeout(SILENCE, subscription.next()) => match next {
                    Ok(Some(Ok(message))) => self.receive(&message).await,
                    Ok(Some(Err(error))) => return error.to_string(),
                    Ok(None) => return "its client was shut down".into(),
                    Err(_) => return "not even this instance's own beats come back".into(),
                },
            }
        }
    }

    async fn receive(&mut self, frame: &Frame) {
        let Some(shared) = self.shared.upgrade() else { return };
        let (stamp, is_beat) = (envelope::stamp_of(frame), envelope::is_beat(frame));
        let own = stamp.filter(|stamp| stamp.instance == self.relay.instance);
        // One from an earlier session may have waited in the client, and says nothing about the present one.
        if self.heard.is_none()
            && let Some(own) = own
            && matches!(*self.relay.client.status().borrow(), Status::Connected { .. })
            && own.session == self.relay.session()
        {
            self.heard = Some(Heard { session: own.session, since: Instant::now(), numbering: Numbering::default() });
            self.relay.is_up.send_replace(true);
            tracing::info!(topic = self.relay.topic, "the relay is up");
        }
        if let (Some(stamp), Some(heard)) = (&stamp, &mut self.heard)
            && heard.numbering.shows_gap(stamp, is_beat, heard.since.elapsed())
        {
            tracing::warn!(topic = self.relay.topic, "the relay has missed messages, so the clients have to reconnect");
            shared.with_router(|router| router.dismiss_clients("this instance has missed messages; connect again"));
        }
        let mut reached = None;
        if !is_beat {
            let outcome = deliver(&shared, frame).await;
            reached = outcome.inspect_err(|cause| tracing::warn!(cause, "dropped a message from the relay")).ok();
        }
        own.inspect(|own| self.relay.note_return(own.number, reached));
    }

    fn go_down(&mut self, cause: &str) {
        if self.heard.take().is_none() {
            return;
        }
        tracing::warn!(cause, topic = self.relay.topic, "the relay is down, so the clients have to reconnect");
        // This comes first, so that no client is let in between the two.
        self.relay.is_up.send_replace(false);
        self.relay.senders().clear();
        if let Some(shared) = self.shared.upgrade() {
            shared.with_router(|router| router.dismiss_clients(RELAY_IS_DOWN));
        }
    }
}

async fn deliver(shared: &Shared, frame: &Frame) -> Result<usize, String> {
    let (audience, message) = envelope::open(frame)?;
    // A head that its sender's instance has taken can have doubled by escaping.
    let limits = shared.settings.config.frame_limits();
    oversize(&message, Limits { max_head: limits.max_head.saturating_mul(2), ..limits }).map_or(Ok(()), Err)?;
    shared.publish_here(&audience, &message).await
}

/// Repeats the last number, and at once after a reconnect, since the relay is up when that comes back.
async fn beat(relay: &Relay) -> Infallible {
    let mut status = relay.client.status();
    loop {
        if matches!(*status.borrow_and_update(), Status::Connected { .. }) {
            // One that fails shows by not coming back.
            _ = timeout(SILENCE, relay.queue(Envelope::default(), None)).await;
        }
        tokio::select! {
            Ok(()) = status.changed() => {}
            () = sleep(BEAT) => {}
        }
    }
}
