//! Confirmed means stored, and a refusal comes with the broker's words.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stomp_proto::Options;
use stomp_proto::client::Outcome;

use crate::peer::{Broker, Peer, guest, new_queue};
use crate::refusals;
use crate::session::{Session, expect_stored};

pub async fn without_subscriber(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    // RabbitMQ 4 would declare an exclusive queue for this one, and delete it with the connection.
    let transient = Options::new().header("persistent", "false");
    session.command(transient, |c, options| c.send_with(&queue, "transient", options)).await?;
    session.send(&queue, "persistent").await?;
    session.close_leaving(&queue, &["transient", "persistent"]).await
}

pub async fn over_a_restart(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    // Its loss shows that the restart took place.
    session.connection().send(&queue, "unconfirmed")?;
    session.send(&queue, "confirmed").await?;
    let transaction = session.connection().begin()?;
    session.connection().send_with(&queue, "committed", &Options::new().transaction(&transaction))?;
    session.command(Options::new(), |c, options| c.commit_with(&transaction, options)).await?;
    session.close().await?;
    peer.restart().await?;
    expect_stored(peer, &queue, &["confirmed", "committed"]).await
}

/// The outcome comes long before the time-out, and does not spoil that of the next send.
pub async fn refused_send(peer: Peer) -> Result<()> {
    for refusal in refusals::of_sends(peer.broker).iter().filter(|refusal| refusal.draws_error()) {
        let (mut session, queue, start) = (Session::resilient(peer, guest()).await?, new_queue(), Instant::now());
        let (destination, options) = refusal.apply(&queue, Options::new().receipt(0));
        session.connection().send_with(destination, "refused", &options)?;
        let outcome = session.outcome(0).await?;
        ensure!(outcome.error_frame().is_some_and(|error| refusal.explains(error)), "{destination}: {outcome}");
        ensure!(start.elapsed() < Duration::from_secs(20), "{destination}: it took {:?}", start.elapsed());
        // Only RabbitMQ does not say which frame it has refused.
        let is_rejected = matches!(outcome, Outcome::Rejected(_));
        ensure!(is_rejected == (peer.broker != Broker::RabbitMq), "{destination}: {outcome}");

        session.until(|session| session.reconnects == u32::from(refusal.closes)).await?;
        session.send(&queue, "next").await?;
        session.close_leaving(&queue, &["next"]).await?;
    }
    Ok(())
}
