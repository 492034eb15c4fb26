use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use stomp_proto::client::{self, AckToken, Settled};
use stomp_proto::{Connection, Options, TransactionId};

use super::Call;
use super::message::Delivery;
use crate::engine::Action;
use crate::{Client, Error, IntoBody, Message, Publish};

/// Sends and acks that take effect together, at [`commit`](Self::commit). Dropping it aborts it.
///
/// It ends with its connection, and its calls then fail with [`NotSent`](crate::ErrorKind::NotSent). After an abort
/// its messages are unsettled again.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction {
    client: Client,
    id: TransactionId,
    /// The messages that it settles, which keep their subscriptions alive until it ends.
    deliveries: Mutex<Vec<Arc<Delivery>>>,
}

impl Transaction {
    pub(super) fn new(client: Client, id: TransactionId) -> Self {
        Self { client, id, deliveries: Mutex::default() }
    }

    /// Adds a message when awaited. It returns once that is queued; only the commit confirms it.
    pub fn send(&self, destination: impl Into<String>, body: impl IntoBody) -> Publish {
        self.client.send(destination, body).in_transaction(self.id)
    }

    /// Adds an ack. If the message has expired this fails, and so does the commit.
    pub async fn ack(&self, message: &Message) -> Result<(), Error> {
        self.settle(message, Connection::ack_with)
    }

    /// Adds a [`nack`](Message::nack).
    pub async fn nack(&self, message: &Message) -> Result<(), Error> {
        self.settle(message, Connection::nack_with)
    }

    /// Adds a [`discard`](Message::discard).
    pub async fn discard(&self, message: &Message) -> Result<(), Error> {
        self.settle(message, Connection::discard_with)
    }

    /// Applies the transaction, and is `Ok` once the broker has confirmed all of it.
    ///
    /// After an error of the kind [`Unknown`](crate::ErrorKind::Unknown) its sends may have taken effect, and its
    /// messages may come again. After any other, nothing has.
    pub async fn commit(self) -> Result<(), Error> {
        Call::new(self.client.clone(), Action::Commit(self.id), None).await?;
        let deliveries = self.deliveries.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = self.client.lock();
        deliveries.iter().for_each(|delivery| delivery.release(&mut state));
        Ok(())
    }

    /// Rolls the transaction back, as dropping it does.
    pub fn abort(self) {}

    fn settle(
        &self,
        message: &Message,
        verdict: impl FnOnce(&mut Connection<client::Client>, AckToken, &Options<'_>) -> Result<Settled, stomp_proto::Error>,
    ) -> Result<(), Error> {
        verdict(&mut self.client.lock().connection, message.token(), &Options::new().transaction(&self.id))?;
        self.deliveries.lock().unwrap_or_else(PoisonError::into_inner).push(message.delivery.clone());
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let mut state = self.client.lock();
        // It is refused once the transaction is committed or its connection is gone.
        if state.connection.abort(&self.id).is_ok() {
            state.notify_task();
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("id", &self.id).finish_non_exhaustive()
    }
}
