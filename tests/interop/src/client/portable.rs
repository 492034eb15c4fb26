//! Each portable call, judged by what arrives.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use stomp_tokio::{Client, ErrorKind, Message, Subscription};
use tokio::time::sleep;

use super::calls::{connect, next};
use super::guards::expect_failure;
use super::url_at;
use crate::peer::{Broker, Peer, new_name, new_queue};
use crate::session::expect_stored;

pub async fn expect(messages: &mut Subscription, body: &str) -> Result<Message> {
    let message = next(messages).await?;
    ensure!(
        message.body() == body.as_bytes(),
        "{:.40} came in place of {body:.40}",
        String::from_utf8_lossy(message.body())
    );
    Ok(message)
}

pub fn has_selectors(peer: Peer) -> bool {
    matches!(peer.broker, Broker::ActiveMq | Broker::Artemis)
}

pub async fn durable(peer: Peer) -> Result<()> {
    let (publisher, id) = (connect(peer).await?, new_name());
    let topic = format!("/topic/{id}");
    let lazily = |id: &str| Client::builder([url_at(peer, peer.port())]).client_id(id).connect_lazily();
    let (client, neighbour) = (lazily(&id)?, lazily(&new_name())?);
    let mut messages = client.subscribe(&topic).durable("audit").await?;
    let mut others =
        [client.subscribe(&topic).durable("other").await?, neighbour.subscribe(&topic).durable("audit").await?];
    for body in ["acked", "unacked"] {
        publisher.send(&topic, body).await?;
    }
    expect(&mut messages, "acked").await?.ack_confirmed().await?;
    // Another name, or another client id, is another subscription.
    for other in &mut others {
        expect(other, "acked").await?.ack().await?;
    }
    client.shutdown().await.and(neighbour.remove_durable(&topic, "audit").await)?;
    publisher.send(&topic, "away").await?;

    let client = lazily(&id)?;
    client.remove_durable(&topic, "other").await?;
    let mut messages = client.subscribe(&topic).durable("audit").await?;
    let _held = (expect(&mut messages, "unacked").await?, expect(&mut messages, "away").await?);
    let reconnects = client.stats().reconnects;
    client.remove_durable(&topic, "audit").await?;
    expect_failure(messages.next().await.context("the stream has ended quietly")?, ErrorKind::Ended)?;
    publisher.send(&topic, "dropped").await?;
    client.remove_durable(&topic, "never-made").await?;

    for name in ["audit", "other"] {
        let mut messages = client.subscribe(&topic).durable(name).await?;
        publisher.send(&topic, name).await?;
        expect(&mut messages, name).await?.ack().await?;
        client.remove_durable(&topic, name).await?;
    }
    ensure!(client.stats().reconnects == reconnects, "a removal has cost the connection");
    Ok(client.shutdown().await?)
}

pub async fn selector(peer: Peer) -> Result<()> {
    const SELECTOR: &str = "region = 'eu' AND total > 100";
    let (name, queue) = (new_name(), new_queue());
    let (client, topic) =
        (Client::builder([url_at(peer, peer.port())]).client_id(&name).connect().await?, format!("/topic/{name}"));
    let durable = || client.subscribe(&topic).durable("eu").selector(SELECTOR);
    if !has_selectors(peer) {
        client.send(&queue, "kept").await?;
        expect_failure(client.subscribe(&queue).selector(SELECTOR).await, ErrorKind::Unsupported)?;
        expect_failure(durable().await, ErrorKind::Unsupported)?;
        return expect_stored(peer, &queue, &["kept"]).await;
    }
    durable().await?.unsubscribe().await?;
    for (region, total) in [("us", "500"), ("eu", "99"), ("eu", "1000")] {
        for destination in [&queue, &topic] {
            client.send(destination, total).header("region", region).header("total", total).await?;
        }
    }
    expect_failure(durable().selector("region == 'eu'").await, ErrorKind::Refused)?;
    for subscribe in [client.subscribe(&queue).selector(SELECTOR), durable()] {
        expect(&mut subscribe.await?, "1000").await?.ack_confirmed().await?;
    }
    client.remove_durable(&topic, "eu").await?;
    expect_failure(client.subscribe(&queue).selector("no = = sense").await, ErrorKind::Refused)?;
    expect_stored(peer, &queue, &["500", "99"]).await
}

pub async fn ttl(peer: Peer) -> Result<()> {
    let (client, queue) = (Client::builder([url_at(peer, peer.port())]).connect_lazily()?, new_queue());
    client.send(&queue, "minutes").ttl(Duration::from_secs(300)).await?;
    client.send(&queue, "seconds").ttl(Duration::from_secs(3)).await?;
    client.send(&queue, "ages").ttl(Duration::MAX).await?;
    sleep(Duration::from_secs(4)).await;
    expect_stored(peer, &queue, &["minutes", "ages"]).await
}

/// The connection is dropped straight after each, with whatever is still on its way.
pub async fn confirmations(peer: Peer) -> Result<()> {
    let (client, queue) = (connect(peer).await?, new_queue());
    let server = client.connected().context("no session")?.header("version").context("no version")?.to_string();
    ensure!(server == "1.2", "CONNECTED has the version {server}");
    for number in 0..200 {
        client.send(&queue, number.to_string()).unconfirmed().await?;
    }
    client.flush().await?;
    client.reconnect();

    let mut messages = client.subscribe(&queue).prefetch(1).await?;
    for number in 0..198 {
        expect(&mut messages, &number.to_string()).await?.ack().await?;
    }
    expect(&mut messages, "198").await?.ack_confirmed().await?;
    client.reconnect();
    drop(messages);
    expect_stored(peer, &queue, &["199"]).await?;
    ensure!(client.stats().reconnects >= 1, "the connection was not dropped");
    Ok(())
}

pub async fn size_limit(peer: Peer) -> Result<()> {
    let error = connect(peer).await?.send(new_queue(), vec![0; (4 << 20) + 1]).await.err().context("it was taken")?;
    ensure!(error.to_string().contains("stomp.max_frame_size"), "{error}");
    Ok(())
}
