//! An ack settles what it should, and nothing else.

use anyhow::{Result, bail, ensure};
use stomp_proto::client::{Message, Settled};
use stomp_proto::{AckMode, Error, Options, Version};

use super::messages::subscribed;
use crate::peer::{Peer, guest, new_queue};
use crate::session::{Session, expect_stored};

pub async fn echo(session: &mut Session, queue: &str, body: &str) -> Result<Message> {
    session.send(queue, body).await?;
    session.expect(body).await
}

/// The message comes again, or the call is refused and the message stays.
pub async fn nack(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::ClientIndividual).await?;
    let message = echo(&mut session, &queue, "again").await?;
    match session.connection().nack(&message) {
        Ok(Settled::Queued) if peer.redelivers() => {
            let again = session.expect("again").await?;
            ensure!(again.header("redelivered").is_some_and(|flag| flag == *"true"), "not marked as redelivered");
        }
        Err(Error::NackUnsupported) if version == Version::V1_0 => {}
        Err(Error::NackWouldDrop) if !peer.redelivers() => {}
        other => bail!("nack gave {other:?}"),
    }
    session.close_leaving(&queue, &["again"]).await
}

pub async fn discard(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::ClientIndividual).await?;
    echo(&mut session, &queue, "kept").await?;
    let message = echo(&mut session, &queue, "dropped").await?;
    session.command(Options::new(), |c, options| c.discard_with(&message, options)).await?;
    session.expect_nothing().await?;
    session.close_leaving(&queue, &["kept"]).await
}

/// Another consumer gets the unacked messages while the first one's connection is still open.
pub async fn hand_back(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest().versions(&[version])).await?, new_queue());
    let id = session.command(Options::new(), |c, o| c.subscribe_with(&queue, AckMode::ClientIndividual, o)).await?;
    echo(&mut session, &queue, "first").await?;
    let acked = echo(&mut session, &queue, "acked").await?;
    echo(&mut session, &queue, "last").await?;
    session.connection().ack(&acked)?;
    session.command(Options::new(), |c, options| c.unsubscribe_with(&id, options)).await?;
    expect_stored(peer, &queue, &["first", "last"]).await?;
    session.close_leaving(&queue, &[]).await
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
