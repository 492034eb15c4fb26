//! The brokers' own headers, as `docs/brokers.md` gives them.

use anyhow::{Context, Result};
use stomp_proto::{AckMode, Options};

use crate::peer::{Broker, Peer, guest, new_name, new_queue};
use crate::session::Session;

pub async fn prefetch(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    let one_at_a_time = match peer.broker {
        Broker::RabbitMq => Options::new().header("prefetch-count", "1"),
        Broker::ActiveMq => Options::new().header("activemq.prefetchSize", "1"),
        _ => Options::new().header("consumer-window-size", "0"),
    };
    session.command(one_at_a_time, |c, options| c.subscribe_with(&queue, AckMode::ClientIndividual, options)).await?;
    let bodies = ["first", "second", "third"];
    for body in bodies {
        session.send(&queue, body).await?;
    }
    for body in bodies {
        let message = session.expect(body).await?;
        session.expect_nothing().await?;
        session.connection().ack(&message)?;
    }
    session.close_leaving(&queue, &[]).await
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
    let (requests, replies) =
        (new_queue(), if peer.broker == Broker::Artemis { new_queue() } else { "/temp-queue/r".into() });
    answerer.subscribe(&requests, AckMode::Auto).await?;
    if peer.broker != Broker::RabbitMq {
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
