//! No subscription dies silently, and none takes another down.

use anyhow::{Result, ensure};
use stomp_proto::{AckMode, Error, Frame, Options, SubscriptionId};

use super::acks::echo;
use crate::peer::{Peer, guest, new_name, new_queue};
use crate::refusals::{self, has_words};
use crate::session::Session;

/// Waits for the end of this subscription and no other, which must be for an ERROR that `is_its_own`.
async fn expect_end(session: &mut Session, id: SubscriptionId, is_its_own: impl Fn(&Frame) -> bool) -> Result<()> {
    while session.ended.is_empty() {
        session.step().await?;
    }
    let reason = session.ended.remove(&id);
    ensure!(reason.as_ref().and_then(|reason| reason.error_frame()).is_some_and(is_its_own), "{reason:?}");
    Ok(())
}

/// The refused one is written together with two healthy ones, between them.
pub async fn refused(peer: Peer) -> Result<()> {
    for refusal in refusals::of_subscriptions(peer.broker) {
        let (mut session, queues) = (Session::resilient(peer, guest()).await?, [(); 3].map(|()| new_queue()));
        let (destination, options) = refusal.apply(&queues[1], Options::new());
        let before = session.connection().subscribe(&queues[0], AckMode::Auto)?;
        let refused = session.connection().subscribe_with(destination, AckMode::Auto, &options)?;
        let after = session.connection().subscribe(&queues[2], AckMode::Auto)?;
        expect_end(&mut session, refused, |error| refusal.explains(error)).await?;
        if refusal.closes {
            session.next_session().await?;
        }

        for (id, queue) in [(before, &queues[0]), (after, &queues[2])] {
            session.until_accepted(&id).await?;
            echo(&mut session, queue, "alive").await?;
        }
        ensure!(session.reconnects <= 2, "{} reconnects", session.reconnects);
        session.close().await?;
    }
    Ok(())
}

/// The queue is deleted with its last consumer, so every replay is refused.
pub async fn refused_replay(peer: Peer) -> Result<()> {
    let (mut session, doomed, healthy) = (Session::resilient(peer, guest()).await?, new_queue(), new_queue());
    let short_lived = Options::new().header("auto-delete", "true").header("durable", "true");
    let mut owner = Session::open(peer, guest()).await?;
    owner.command(short_lived, |c, options| c.subscribe_with(&doomed, AckMode::Auto, options)).await?;
    let existing = format!("/amq{doomed}");
    let id = session.command(Options::new(), |c, options| c.subscribe_with(&existing, AckMode::Auto, options)).await?;
    let other =
        session.command(Options::new(), |c, options| c.subscribe_with(&healthy, AckMode::Auto, options)).await?;
    owner.close().await?;

    session.cut().await?;
    expect_end(&mut session, id, |error| has_words(error, "NOT_FOUND")).await?;
    session.next_session().await?;
    session.until_accepted(&other).await?;
    echo(&mut session, &healthy, "alive").await?;
    ensure!((3..=12).contains(&session.reconnects), "{} reconnects", session.reconnects);
    session.close().await.map(drop)
}

/// The broker has not noticed that the old connection is dead, and refuses the replay until it does.
pub async fn exclusive_replay(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::resilient(peer, guest()).await?, new_queue());
    let exclusive = Options::new().header("exclusive", "true").header("durable", "false");
    let id = session.command(exclusive, |c, options| c.subscribe_with(&queue, AckMode::Auto, options)).await?;
    let old_socket = session.cut_silently().await?;
    session.until(|session| session.reconnects >= 3).await?;
    drop(old_socket);

    session.until_accepted(&id).await?;
    echo(&mut session, &format!("/amq{queue}"), "alive").await?;
    session.close().await.map(drop)
}

/// It resumes at the first unsettled message, whichever offset it began with.
pub async fn stream(peer: Peer) -> Result<()> {
    for start in ["first", "next"] {
        let (mut session, name) = (Session::resilient(peer, guest()).await?, new_name());
        let (queue, existing) = (format!("/queue/{name}"), format!("/amq/queue/{name}"));
        let options = Options::new().header("x-queue-type", "stream").header("x-stream-offset", start).prefetch(10);
        session.command(options, |c, options| c.subscribe_with(&queue, AckMode::ClientIndividual, options)).await?;
        let acked = echo(&mut session, &existing, "acked").await?;
        let discarded = echo(&mut session, &existing, "discarded").await?;
        let unsettled = echo(&mut session, &existing, "unsettled").await?;
        ensure!(session.connection().nack(&unsettled) == Err(Error::NackWouldDrop), "a stream took a nack");
        session.connection().ack(&acked)?;
        session.command(Options::new(), |c, options| c.discard_with(&discarded, options)).await?;

        session.cut().await?;
        let again = session.expect("unsettled").await?;
        session.command(Options::new(), |c, options| c.ack_with(&again, options)).await?;

        // This one is sent while the subscriber is away.
        session.connection().receive_eof();
        let mut sender = Session::open(peer, guest()).await?;
        sender.send(&existing, "missed").await?;
        sender.close().await?;
        session.expect("missed").await?;
        session.expect_nothing().await?;
        ensure!(session.reconnects == 2, "{} reconnects", session.reconnects);
        session.close().await?;
    }
    Ok(())
}
