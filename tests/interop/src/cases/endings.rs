//! A connection lasts while it should, and its end says what happened.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use stomp_proto::client::{Outcome, UnknownReason};
use stomp_proto::{AckMode, Cause, Options, Version};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use super::messages::subscribed;
use crate::peer::{Broker, Peer, guest};
use crate::session::{Session, close_reason, dial};

/// Outlasts three of the default intervals, after which either end gives up.
pub async fn idle(peer: Peer) -> Result<()> {
    let (mut session, queue) = subscribed(peer, Version::V1_2, AckMode::Auto).await?;
    let (send, receive) = session.connected.heart_beat();
    ensure!(!(send.is_zero() || receive.is_zero()), "no heart-beats were agreed");
    session.idle(Duration::from_secs(42)).await?;
    session.send(&queue, "awake").await?;
    session.expect("awake").await?;
    session.close().await.map(drop)
}

pub async fn dead_peer(peer: Peer) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = peer.url_at(listener.local_addr()?.port());
    // Both sockets outlive the relay, so the client hears neither bytes nor EOF.
    let (mut near, mut far) = (None, TcpStream::connect(("127.0.0.1", peer.port())).await?);
    let relay = async { copy_bidirectional(near.insert(listener.accept().await?.0), &mut far).await };
    let mut session = tokio::select! {
        session = Session::open_at(peer, &url, guest()) => session?,
        ended = relay => bail!("the relay ended: {ended:?}"),
    };
    let start = Instant::now();
    let reason = close_reason(&mut session.driver).await?;
    ensure!(matches!(reason.cause(), Cause::HeartBeatTimeout), "{reason}");
    ensure!((29..40).contains(&start.elapsed().as_secs()), "noticed after {:?}", start.elapsed());
    Ok(())
}

pub async fn wrong_password(peer: Peer) -> Result<()> {
    let reason = close_reason(&mut dial(&peer.url(), guest().credentials("guest", "not-it")).await?).await?;
    let words = match peer.broker {
        Broker::RabbitMq => "Access refused",
        _ => "password is invalid",
    };
    ensure!(matches!(reason.cause(), Cause::Refused(_)) && reason.to_string().contains(words), "{reason}");
    ensure!(!format!("{reason} {reason:?}").contains("not-it"), "the reason shows the passcode");
    Ok(())
}

pub async fn wrong_port(peer: Peer) -> Result<()> {
    let others: &[_] = if peer.broker == Broker::RabbitMq { &[(59, "AMQP"), (61, "HTTP")] } else { &[(3, "OpenWire")] };
    for &(offset, protocol) in others {
        let mut reason = String::new();
        // Now and then ActiveMQ closes before it has sent its greeting.
        for _ in 0..20 {
            let ended = close_reason(&mut dial(&peer.url_at(peer.port() + offset), guest()).await?).await?;
            reason = ended.to_string();
            if !matches!(ended.cause(), Cause::EofInHandshake) {
                break;
            }
        }
        ensure!(reason.contains(protocol) && reason.contains("port"), "{protocol}: {reason}");
    }
    Ok(())
}

pub async fn wrong_host(peer: Peer) -> Result<()> {
    match dial(&format!("tls://127.0.0.1:{}", peer.port()), guest()).await {
        Ok(_) => bail!("the certificate was accepted"),
        Err(error) => ensure!(format!("{error:#}").contains("not valid for name"), "{error:#}"),
    }
    Ok(())
}

async fn with_unanswered_receipt(peer: Peer) -> Result<Session> {
    let (mut session, queue) = subscribed(peer, Version::V1_2, AckMode::Auto).await?;
    session.connection().send_with(&queue, "arrives", &Options::new().receipt(0))?;
    session.expect("arrives").await?;
    Ok(session)
}

pub async fn missing_receipt(peer: Peer) -> Result<()> {
    let mut session = with_unanswered_receipt(peer).await?;
    let outcome = session.outcome(0).await?;
    ensure!(matches!(outcome, Outcome::Unknown(UnknownReason::TimedOut)), "{outcome}");
    session.close().await.map(drop)
}

pub async fn open_receipt(peer: Peer) -> Result<()> {
    let outcomes = with_unanswered_receipt(peer).await?.close().await?;
    ensure!(matches!(outcomes.get(&0), Some(Outcome::Unknown(UnknownReason::TimedOut))), "{outcomes:?}");
    Ok(())
}
