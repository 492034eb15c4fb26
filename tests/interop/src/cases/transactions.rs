//! A transaction never loses its input, and is confirmed only whole.

use anyhow::{Result, ensure};
use stomp_proto::client::{Outcome, UnknownReason};
use stomp_proto::{AckMode, Error, Options, Version};

use super::acks::echo;
use super::messages::subscribed;
use crate::peer::{Peer, guest, new_queue};
use crate::refusals;
use crate::session::{Session, expect_stored};

pub async fn sends(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::Auto).await?;
    let mut send_in_new = |body| {
        let transaction = session.connection().begin()?;
        let (options, tag) = session.with_receipt(Options::new().transaction(&transaction));
        session.connection().send_with(&queue, body, &options).map(|()| (transaction, tag))
    };
    let ((dropped, dropped_tag), (kept, kept_tag)) = (send_in_new("aborted")?, send_in_new("committed")?);
    session.expect_nothing().await?;

    session.command(Options::new(), |c, options| c.abort_with(&dropped, options)).await?;
    let outcome = session.outcome(dropped_tag).await?;
    ensure!(matches!(outcome, Outcome::Unknown(UnknownReason::Aborted)), "an aborted send was {outcome}");
    session.command(Options::new(), |c, options| c.commit_with(&kept, options)).await?;
    session.confirmed(kept_tag).await?;
    session.expect("committed").await?;
    session.expect_nothing().await?;
    session.close().await.map(drop)
}

/// The other transaction commits while the one that is aborted holds an ack.
pub async fn acks(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::ClientIndividual).await?;
    let (aborted, committed) = (session.connection().begin()?, session.connection().begin()?);
    for (body, transaction) in [("aborted", &aborted), ("committed", &committed)] {
        let message = echo(&mut session, &queue, body).await?;
        session.connection().ack_with(&message, &Options::new().transaction(transaction))?;
    }
    session.command(Options::new(), |c, options| c.commit_with(&committed, options)).await?;
    session.command(Options::new(), |c, options| c.abort_with(&aborted, options)).await?;
    session.close_leaving(&queue, &["aborted"]).await
}

pub async fn stale_ack(peer: Peer) -> Result<()> {
    let (mut session, orders, invoices) = (Session::resilient(peer, guest()).await?, new_queue(), new_queue());
    session.subscribe(&orders, AckMode::ClientIndividual).await?;
    let order = echo(&mut session, &orders, "order").await?;
    session.cut().await?;

    let connection = session.connection();
    let transaction = connection.begin()?;
    let inside = Options::new().transaction(&transaction);
    connection.send_with(&invoices, "invoice", &inside)?;
    let results = (connection.ack_with(&order, &inside), connection.commit(&transaction));
    ensure!(results == (Err(Error::CannotSettle), Err(Error::TransactionFailed)), "{results:?}");
    connection.abort(&transaction)?;
    session.expect("order").await?;
    session.close_leaving(&orders, &["order"]).await?;
    expect_stored(peer, &invoices, &[]).await
}

pub async fn refused_send(peer: Peer) -> Result<()> {
    for refusal in refusals::of_sends(peer.broker) {
        let (mut session, orders, invoices) = (Session::resilient(peer, guest()).await?, new_queue(), new_queue());
        session.subscribe(&orders, AckMode::ClientIndividual).await?;
        let order = echo(&mut session, &orders, "order").await?;

        let connection = session.connection();
        let transaction = connection.begin()?;
        let inside = Options::new().transaction(&transaction);
        let (destination, spoiled) = refusal.apply(&invoices, inside.clone());
        connection.send_with(destination, "invoice", &spoiled)?;
        connection.ack_with(&order, &inside)?;
        connection.commit_with(&transaction, &Options::new().receipt(0))?;
        let outcome = session.outcome(0).await?;
        ensure!(!matches!(outcome, Outcome::Confirmed), "confirmed without its send to {destination}");
        drop(session);
        expect_stored(peer, &orders, &["order"]).await?;
    }
    Ok(())
}
