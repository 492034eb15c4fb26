//! What only a real broker can show about single calls.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use stomp_tokio::{Client, Config, ErrorKind, Message, Subscription};
use tokio::time::sleep;

use super::url_at;
use crate::peer::{Peer, new_name, new_queue, setting};
use crate::session::expect_stored;

pub async fn connect(peer: Peer) -> Result<Client> {
    Ok(Client::connect(url_at(peer, peer.port())).await?)
}

pub async fn next(subscription: &mut Subscription) -> Result<Message> {
    Ok(subscription.next().await.context("the stream has ended")??)
}

/// For the brokers that store nothing.
pub async fn unconfirmed(peer: Peer) -> Result<()> {
    let (client, topic) = (connect(peer).await?, format!("/topic/{}", new_name()));
    let mut messages = client.subscribe(&topic).await?;
    for number in 0..100 {
        client.send(&topic, number.to_string()).unconfirmed().await?;
    }
    for number in 0..100 {
        let message = next(&mut messages).await?;
        ensure!(message.body() == number.to_string().as_bytes(), "{message:?} came as number {number}");
        message.ack().await?;
    }
    let answer = async {
        let request = next(&mut messages).await?;
        request.ack().await?;
        anyhow::Ok(request.reply("pong").unconfirmed().await?)
    };
    let (reply, answered) = tokio::join!(client.request(&topic, "ping"), answer);
    ensure!(answered.and(Ok(reply?))?.body() == b"pong");
    match client.send(&topic, "confirm this").await {
        Ok(()) => ensure!(peer.confirms(), "it was confirmed"),
        Err(error) => ensure!(!peer.confirms() && error.to_string().contains("unconfirmed"), "{error:?}"),
    }
    Ok(client.shutdown().await?)
}

/// As many sends in flight as the client allows by default.
pub async fn burst(peer: Peer) -> Result<()> {
    const COUNT: usize = 5000;
    let (client, queue) = (connect(peer).await?, new_queue());
    try_join_all((0..COUNT).map(|number| client.send(&queue, number.to_string()).into_future())).await?;
    let mut messages = client.subscribe(&queue).await?;
    for _ in 0..COUNT {
        next(&mut messages).await?.ack().await?;
    }
    client.shutdown().await?;
    ensure!(client.stats().reconnects == 0, "{:?}", client.stats());
    expect_stored(peer, &queue, &[]).await
}

pub async fn untrusted_certificate(peer: Peer) -> Result<()> {
    let roots = std::fs::read(setting("SSL_CERT_FILE").replace("ca.pem", "stranger.pem"))?;
    let result = Client::builder([url_at(peer, peer.port())]).root_certificates(roots).connect().await;
    ensure!(result.as_ref().is_err_and(|error| error.to_string().contains("UnknownIssuer")), "{result:?}");
    Ok(())
}

/// Web STOMP delivers it as one text message, which is not UTF-8 and is over the usual limit of WebSocket libraries.
pub async fn large_binary(peer: Peer) -> Result<()> {
    let (queue, body) = (new_queue(), Vec::from_iter((0..=255).cycle().take(20 << 20)));
    let (sender, client) = (connect(Peer::named("rabbitmq")?).await?, connect(peer).await?);
    sender.send(&queue, &body).await?;
    let message = next(&mut client.subscribe(&queue).await?).await?;
    ensure!(message.body() == body, "the body was damaged");
    message.ack().await?;
    sender.shutdown().await.and(client.shutdown().await)?;
    expect_stored(peer, &queue, &[]).await
}

/// Both make RabbitMQ 4 close, and neither may keep the messages around it from arriving.
pub async fn poison(peer: Peer) -> Result<()> {
    let quick = Config::new().reconnect_delay(Duration::from_millis(50), Duration::from_millis(200));
    let client = Client::builder([url_at(peer, peer.port())]).config(quick).connect().await?;
    let queue = new_queue();
    for (destination, body) in
        [("/exchange/missing", vec![0; 1]), (&*queue, vec![0; 5 << 20]), (&*queue, vec![0; 40 << 20])]
    {
        let good = |_| client.send(&queue, "good").retry(1).into_future();
        let (before, bad, after) = tokio::join!(
            join_all((0..10).map(good)),
            client.send(destination, body).retry(2),
            join_all((0..10).map(good))
        );
        before.into_iter().chain(after).collect::<Result<(), _>>().with_context(|| format!("beside {bad:?}"))?;
        let error = bad.err().context("the poison was confirmed")?;
        ensure!(matches!(error.kind(), ErrorKind::Unknown | ErrorKind::NotSent), "{error:?}");
        ensure!(destination == queue || error.to_string().contains("missing"), "{error:?}");
    }
    let mut messages = client.subscribe(&queue).await?;
    client.send(&queue, "last").await?;
    for count in 0.. {
        let message = next(&mut messages).await?;
        message.ack().await?;
        if message.body() == b"last" {
            ensure!(count >= 60, "only {count} good ones arrived");
            break;
        }
    }
    Ok(client.shutdown().await?)
}

/// A quorum queue drops a message after 20 deliveries, and a disconnect would count against all that are prefetched.
pub async fn failing_handler(peer: Peer) -> Result<()> {
    let (client, queue) = (connect(peer).await?, new_queue());
    let mut messages = client.subscribe(&queue).header("x-queue-type", "quorum").await?;
    for number in 0..50 {
        client.send(&queue, number.to_string()).header("x-queue-type", "quorum").await?;
    }
    let (mut failures, mut good) = (0, Vec::new());
    while failures < 20 || good.len() < 49 {
        let message = next(&mut messages).await?;
        if message.body() == b"0" {
            failures += 1;
            if failures < 20 {
                message.nack().await?
            } else {
                message.discard().await?
            };
        } else {
            good.push(message);
        }
    }
    sleep(Duration::from_millis(200)).await;
    for message in &good {
        ensure!(!message.is_expired() && message.header("redelivered").is_none_or(|again| again == "false"));
        message.ack().await?;
    }
    Ok(client.shutdown().await?)
}
