use std::collections::VecDeque;
use std::iter;
use std::pin::pin;

use anyhow::{Result, anyhow, ensure};
use stomp_proto::client::{Event, Message};
use stomp_proto::{AckMode, Options};
use tokio::task::JoinSet;

use crate::Reconnecting;

/// Handles each message of a queue at least once.
pub struct Consumer {
    pub destination: String,
    /// How many messages are handled at a time, each in a task of its own.
    pub workers: usize,
    /// How many unacked messages the broker may send. Only this bounds the consumer's memory.
    pub prefetch: usize,
}

impl Consumer {
    /// Acks each message once `handle` has succeeded, until `shutdown` completes or `handle` fails.
    /// It then lets the running workers finish, and disconnects. The broker keeps the other messages.
    ///
    /// A failure is not nacked, since ActiveMQ and Artemis would not deliver that message again.
    pub async fn run<Work>(
        &self,
        mut client: Reconnecting,
        mut handle: impl FnMut(Message) -> Work,
        shutdown: impl Future,
    ) -> Result<()>
    where
        Work: Future<Output = Result<()>> + Send + 'static,
    {
        ensure!(self.workers > 0 && self.prefetch > 0, "workers and prefetch must be at least 1");
        client.connection().subscribe_with(&self.destination, AckMode::ClientIndividual, &self.prefetch_headers())?;
        let (mut backlog, mut workers, mut shutdown) = (VecDeque::<Message>::new(), JoinSet::new(), pin!(shutdown));
        // Set once the consumer is stopping.
        let mut result = None;
        loop {
            while result.is_none()
                && workers.len() < self.workers
                && let Some(message) = backlog.pop_front()
            {
                let (token, work) = (message.token(), handle(message));
                workers.spawn(async move { work.await.map(|()| token) });
            }
            if result.is_some() && workers.is_empty() {
                client.connection().disconnect();
            }
            tokio::select! {
                _ = &mut shutdown, if result.is_none() => result = Some(Ok(())),
                Some(first) = workers.join_next() => {
                    // Taking all that are done puts their acks into one write.
                    for done in iter::once(first).chain(iter::from_fn(|| workers.try_join_next())) {
                        match done.unwrap_or_else(|panic| Err(panic.into())) {
                            // After a reconnect this writes nothing, and the message comes again.
                            Ok(token) => _ = client.connection().ack(token)?,
                            Err(error) => result = Some(Err(error)),
                        }
                    }
                }
                event = client.next() => match event? {
                    Some(Event::Message(message)) => backlog.push_back(message),
                    // These can no longer be acked, so handling them would only make duplicates.
                    Some(Event::Closed(_)) => backlog.clear(),
                    Some(Event::SubscriptionEnded { reason, .. }) => {
                        result = Some(Err(anyhow!("the subscription has ended: {reason}")));
                    }
                    Some(_) => {}
                    None => return result.unwrap_or_else(|| Err(anyhow!("gave up reconnecting"))),
                },
            }
        }
    }

    /// Each broker ignores the other's header. Artemis counts bytes instead, and has a default.
    fn prefetch_headers(&self) -> Options<'static> {
        let count = self.prefetch.to_string();
        Options::new().header("prefetch-count", count.clone()).header("activemq.prefetchSize", count)
    }
}
