//! The brokers' own headers, as `docs/brokers.md` gives them.

use anyhow::{Context, Result, ensure};
use stomp_proto::{AckMode, Options};

use super::messages::has_header;
use crate::peer::{Broker, Peer, guest, new_name, new_queue};
use crate::session::{QUIET, Session};

pub async fn prefetch(peer: Peer) -> Result<()> {
    const COUNT: usize = 5;
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    // Artemis counts bytes. With its own headers, this is the 1 KiB that the hint reckons with.
    let body = "x".repeat(800);
    for _ in 0..3 * COUNT {
        session.send(&queue, &body).await?;
    }
    let options = Options::new().prefetch(COUNT as u32);
    session.command(options, |c, options| c.subscribe_with(&queue, AckMode::ClientIndividual, options)).await?;
    let in_flight = if peer.broker == Broker::Artemis { COUNT - 2..=COUNT + 2 } else { COUNT..=COUNT };
    session.until(|session| session.messages.len() >= *in_flight.start()).await?;
    session.idle(QUIET).await?;
    ensure!(in_flight.contains(&session.messages.len()), "{} were in flight", session.messages.len());
    for _ in 0..3 * COUNT {
        let message = session.expect(&body).await?;
        session.connection().ack(&message)?;
    }
    session.close_leaving(&queue, &[]).await
}

/// A message from a queue is passed on to a topic and to another queue, with its headers.
pub async fn forward(peer: Peer) -> Result<()> {
    let (mut session, name, onward) = (Session::open(peer, guest()).await?, new_name(), new_queue());
    let (source, topic) = (format!("/queue/{name}"), format!("/topic/{}", new_name()));
    let declare = match peer.broker {
        Broker::RabbitMq => Options::new().header("x-queue-type", "quorum"),
        _ => Options::new(),
    };
    session.command(declare.clone(), |c, options| c.subscribe_with(&source, AckMode::Client, options)).await?;
    let options = declare.header("colour", "red").header("persistent", "false");
    session.command(options, |c, options| c.send_with(&source, "passed on", options)).await?;
    let original = session.expect("passed on").await?;
    for destination in [topic, onward] {
        session.subscribe(&destination, AckMode::Auto).await?;
        let options = Options::new().forward(&original);
        session.command(options, |c, options| c.send_with(&destination, original.body(), options)).await?;
        let copy = session.expect("passed on").await?;
        has_header(&copy, "colour", "red")?;
        has_header(&copy, "persistent", "true")?;
    }
    session.connection().ack(&original)?;
    session.close().await.map(drop)
}

pub async fn durable(peer: Peer) -> Result<()> {
    let name = new_name();
    let topic = format!("/topic/{name}");
    let durable = match peer.broker {
        Broker::RabbitMq => Options::new().header("durable", "true").header("auto-delete", "false"),
        Broker::ActiveMq => Options::new().header("activemq.subscriptionName", &name),
        _ => Options::new().header("durable-subscription-name", &name),
    };
    let resume = async || -> Result<_> {
        let mut session = Session::open(peer, guest().header("client-id", &name)).await?;
        let id = session.command(durable.clone(), |c, options| c.subscribe_as(&name, &topic, AckMode::Auto, options));
        Ok((id.await?, session))
    };
    let mut sender = Session::open(peer, guest()).await?;
    resume().await?.1.close().await?;

    sender.send(&topic, "kept").await?;
    let (id, mut session) = resume().await?;
    session.expect("kept").await?;
    if peer.broker == Broker::ActiveMq {
        // It refuses to remove a subscription that is in use.
        session.command(Options::new(), |c, options| c.unsubscribe_with(&id, options)).await?;
        session.command(durable.clone(), |c, options| c.unsubscribe_id(&name, options)).await?;
    } else {
        session.command(durable.clone(), |c, options| c.unsubscribe_with(&id, options)).await?;
    }
    session.close().await?;

    sender.send(&topic, "dropped").await?;
    let (_, mut session) = resume().await?;
    session.expect_nothing().await?;
    session.close().await?;
    sender.close().await.map(drop)
}

pub async fn reply(peer: Peer) -> Result<()> {
    let (mut asker, mut answerer) = (Session::open(peer, guest()).await?, Session::open(peer, guest()).await?);
    let (requests, replies) = (new_queue(), format!("{}{}", peer.broker.reply_prefix(), new_name()));
    answerer.subscribe(&requests, AckMode::Auto).await?;
    if peer.broker.subscribes_to_replies() {
        asker.subscribe(&replies, AckMode::Auto).await?;
    }
    asker
        .command(Options::new().header("reply-to", &replies), |c, options| c.send_with(&requests, "ping", options))
        .await?;
    let reply_to = answerer.expect("ping").await?.header("reply-to").context("no reply-to")?.to_string();
    answerer.send(&reply_to, "pong").await?;
    let reply = asker.expect("pong").await?;
    // No ACK is due, and RabbitMQ would close on one.
    asker.connection().ack(&reply)?;
    answerer.close().await?;
    asker.close().await.map(drop)
}
