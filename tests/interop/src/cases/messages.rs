//! Messages arrive whole, in order and unchanged.

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::client::{Message, Settled};
use stomp_proto::{AckMode, Error, Options, Version};

use crate::peer::{Broker, Peer, guest, new_queue};
use crate::session::Session;

const AWKWARD: [(&str, &str); 5] =
    [("colon", "a:b"), ("backslash", r"a\b\n\c"), ("line", "a\nb"), ("na:me", "x"), ("text", "żółć ✓")];

/// A session in just this version, and a new queue that it has subscribed to.
pub async fn subscribed(peer: Peer, version: Version, mode: AckMode) -> Result<(Session, String)> {
    let config = guest().versions(&[version]);
    // Before 1.2, nothing in its frames tells Spring from a plain server.
    let config =
        if peer.broker == Broker::Spring && version != Version::V1_2 { config.broker(peer.broker) } else { config };
    let (mut session, queue) = (Session::open(peer, config).await?, new_queue());
    session.subscribe(&queue, mode).await?;
    Ok((session, queue))
}

pub async fn defaults(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    ensure!(session.connected.broker() == peer.broker, "taken for {:?}", session.connected.broker());
    ensure!(session.connected.version() == Version::V1_2, "agreed on {}", session.connected.version());
    session.subscribe(&queue, AckMode::ClientIndividual).await?;
    session.send(&queue, "hello").await?;
    let message = session.expect("hello").await?;
    session.connection().ack(&message)?;
    session.close_leaving(&queue, &[]).await
}

pub async fn bulk(peer: Peer, count: usize, size: usize) -> Result<()> {
    let (mut session, queue) = subscribed(peer, Version::V1_2, AckMode::ClientIndividual).await?;
    let body = |number: usize| format!("{number:<8}").repeat(size / 8);
    // Spring drops a client for which 512 KiB are waiting, and Web STOMP one that meets its flow control.
    // The others get all that the connection takes.
    let window = if peer.is_websocket() { 64 } else { count };
    let mut tags = Vec::new();
    for received in 0..count {
        while tags.len() < count.min(received + window) && session.connection().can_send() {
            let (options, tag) = session.with_receipt(Options::new());
            session.connection().send_with(&queue, body(tags.len()), &options)?;
            tags.push(tag);
        }
        let message = session.expect(body(received)).await?;
        if session.connection().ack(&message)? != Settled::Queued {
            bail!("no ack was written for {received}: {:?}", session.close().await.err().map(|end| end.to_string()));
        }
    }
    for tag in tags {
        session.confirmed(tag).await?;
    }
    session.close_leaving(&queue, &[]).await
}

pub async fn bodies(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::Auto).await?;
    // Spring takes frames of up to 64 KiB, and only in several WebSocket messages.
    let large = if peer.broker == Broker::Spring { 60_000 } else { 1 << 20 };
    let every_byte = |len| Vec::from_iter((0..=u8::MAX).cycle().take(len));
    let text = "żółć ✓".repeat(large / 12).into_bytes();
    for body in [vec![], vec![0], b"\0\nSEND\n\n\0".to_vec(), every_byte(256), every_byte(large), text] {
        session.send(&queue, &body).await?;
        session.expect(&body).await?;
    }
    session.close().await.map(drop)
}

pub async fn escapes(peer: Peer, version: Version) -> Result<()> {
    let (mut session, queue) = subscribed(peer, version, AckMode::Auto).await?;
    let has_escapes =
        version != Version::V1_0 || matches!(peer.broker, Broker::RabbitMq | Broker::Vertx | Broker::Spring);
    for (name, value) in AWKWARD {
        // Vert.x does not unescape names.
        if peer.broker == Broker::Vertx && name.contains(':') {
            continue;
        }
        let options = Options::new().header(name, value);
        if !has_escapes && (value.contains('\n') || name.contains(':')) {
            let refused = session.connection().send_with(&queue, "x", &options);
            ensure!(matches!(refused, Err(Error::Unwritable(_))), "1.0 took {name}: {refused:?}");
            continue;
        }
        session.command(options, |c, options| c.send_with(&queue, name, options)).await.context(name)?;
        has_header(&session.expect(name).await?, name, value)?;
    }
    session.close().await.map(drop)
}

/// An echo hides an escape that is wrong in both directions, so the other end here speaks 1.2.
pub async fn across_versions(peer: Peer, version: Version) -> Result<()> {
    for (from, to) in [(version, Version::V1_2), (Version::V1_2, version)] {
        let (mut receiver, queue) = subscribed(peer, to, AckMode::Auto).await?;
        let mut sender = Session::open(peer, guest().versions(&[from])).await?;
        let options = AWKWARD.into_iter().fold(Options::new(), |options, (name, value)| options.header(name, value));
        sender.command(options, |c, options| c.send_with(&queue, "x", options)).await?;
        let message = receiver.expect("x").await?;
        for (name, value) in AWKWARD {
            has_header(&message, name, value).with_context(|| format!("from {from} to {to}"))?;
        }
        sender.close().await?;
        receiver.close().await?;
    }
    Ok(())
}

pub fn has_header(message: &Message, name: &str, value: &str) -> Result<()> {
    let found = message.header(name).map(|text| text.to_string());
    ensure!(found.as_deref() == Some(value), "{name} was sent as {value:?} and came as {found:?}");
    Ok(())
}
