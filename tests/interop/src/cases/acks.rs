//! An ack settles what it should, and nothing else.

use anyhow::{Result, ensure};
use stomp_proto::client::{Message, Settled};
use stomp_proto::{AckMode, Error, Options, Version};

use super::messages::subscribed;
use crate::peer::{Broker, Peer, new_queue};
use crate::session::{Session, expect_stored};

async fn echo(session: &mut Session, queue: &str, body: &str) -> Result<Message> {
    session.send(queue, body).await?;
    session.expect(body).await
}

pub async fn nack(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::ClientIndividual).await?;
    let message = echo(&mut session, &queue, "refused").await?;
    if version == Version::V1_0 {
        ensure!(session.connection().nack(&message) == Err(Error::NackUnsupported), "1.0 took a NACK");
        return session.close_leaving(&queue, &["refused"]).await;
    }
    session.command(Options::new(), |c, options| c.nack_with(&message, options)).await?;
    if peer.broker == Broker::RabbitMq {
        let again = session.expect("refused").await?;
        ensure!(again.header("redelivered").is_some_and(|flag| flag == *"true"), "not marked as redelivered");
        session.connection().ack(&again)?;
    }
    session.expect_nothing().await?;
    session.close_leaving(&queue, &[]).await
}

pub async fn transactions(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::ClientIndividual).await?;
    for (body, commits) in [("committed", true), ("aborted", false)] {
        let message = echo(&mut session, &queue, body).await?;
        let transaction = session.connection().begin()?;
        session.connection().ack_with(&message, &Options::new().transaction(&transaction))?;
        let end = if commits { stomp_proto::Connection::commit_with } else { stomp_proto::Connection::abort_with };
        session.command(Options::new(), |c, options| end(c, &transaction, options)).await?;
    }
    session.close_leaving(&queue, &["aborted"]).await
}

/// RabbitMQ's own cumulative ACK would also consume the other subscription's message.
pub async fn cumulative(peer: Peer, version: Version) -> Result<()> {
    let ((mut session, queue), other) = (subscribed(peer, version, AckMode::Client).await?, new_queue());
    session.subscribe(&other, AckMode::Client).await?;
    echo(&mut session, &other, "other").await?;
    let first = echo(&mut session, &queue, "first").await?;
    let second = echo(&mut session, &queue, "second").await?;
    echo(&mut session, &queue, "third").await?;
    session.command(Options::new(), |c, options| c.ack_with(&second, options)).await?;
    ensure!(session.connection().ack(&first)? == Settled::NotNeeded, "a covered message was acked again");
    session.close_leaving(&queue, &["third"]).await?;
    expect_stored(peer, &other, &["other"]).await
}
