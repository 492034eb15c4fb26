//! What a broker would confirm and then drop or ignore.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::Limits;
use stomp_proto::client::LookProbe;
use stomp_tokio::{AckMode, Client, Config, Error, ErrorKind};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::calls::{connect, next};
use super::url_at;
use crate::peer::{Broker, Peer, guest, new_name, new_queue};
use crate::session::{Session, expect_stored};

pub fn expect_failure<T>(result: Result<T, Error>, kind: ErrorKind) -> Result<()> {
    let error = result.err().context("the call was taken")?;
    ensure!(error.kind() == kind, "{error:?}");
    Ok(())
}

/// A copy outlives its original's expiry, and is no duplicate of it.
pub async fn dead_letter(peer: Peer) -> Result<()> {
    const LIFE: Duration = Duration::from_secs(8);
    let (client, queue, failed) = (connect(peer).await?, new_queue(), new_queue());
    let expiry = match peer.broker {
        Broker::RabbitMq => ("expiration", LIFE),
        _ => ("expires", SystemTime::now().duration_since(UNIX_EPOCH)? + LIFE),
    };
    let mut jobs = client.subscribe(&queue).await?;
    let send = client.send(&queue, "job").header(expiry.0, expiry.1.as_millis().to_string());
    send.header("_AMQ_DUPL_ID", new_name()).await?;
    let job = next(&mut jobs).await?;
    for _ in 0..2 {
        client.send(&failed, job.body()).forward(&job).await?;
    }
    job.ack().await?;
    client.shutdown().await?;
    sleep(LIFE + Duration::from_secs(1)).await;
    expect_stored(peer, &failed, &["job", "job"]).await
}

pub async fn unreadable_in_client_mode(peer: Peer) -> Result<()> {
    let small = Config::new().limits(Limits { max_body: 10, ..Limits::default() });
    let (client, queue) = (Client::builder([url_at(peer, peer.port())]).config(small).connect().await?, new_queue());
    for body in ["first", "far too large for it", "last"] {
        client.send(&queue, body).await?;
    }
    let mut messages = client.subscribe(&queue).mode(AckMode::Client).await?;
    next(&mut messages).await?;
    next(&mut messages).await?.ack().await?;
    client.shutdown().await?;
    expect_stored(peer, &queue, &["far too large for it"]).await
}

/// Each is refused exactly where the broker, taken for a plain one, shows that it has to be.
pub async fn ignored_headers(peer: Peer) -> Result<()> {
    let client = connect(peer).await?;
    for (name, value) in [("selector", "colour = 'red'"), ("browser", "true")] {
        let queue = new_queue();
        client.send(&queue, "blue").await?;
        let mut unguarded = Session::open(peer, guest().broker(Broker::Plain)).await?;
        let options = stomp_proto::Options::new().header(name, value).header("subscription-type", "ANYCAST");
        unguarded.command(options, |c, options| c.subscribe_with(&queue, AckMode::Auto, options)).await?;
        unguarded.idle(Duration::from_secs(2)).await?;
        unguarded.close().await?;
        let is_ignored = peer.broker == Broker::RabbitMq || (peer.broker, name) == (Broker::Artemis, "browser");
        expect_stored(peer, &queue, if is_ignored { &[] } else { &["blue"] }).await?;
        match client.subscribe(&queue).header(name, value).await {
            refused if is_ignored => expect_failure(refused, ErrorKind::Unsupported)?,
            accepted => drop(accepted?),
        }
    }
    let queue = new_queue();
    match client.send(&queue, "urgent").header("priority", "10").await {
        refused if peer.broker == Broker::Artemis => expect_failure(refused, ErrorKind::Unsupported)?,
        sent => sent.map(|()| expect_stored(peer, &queue, &["urgent"]))?.await?,
    }
    Ok(client.shutdown().await?)
}

/// STOMP can delete a queue only as the end of a durable subscription.
pub async fn delete(peer: Peer, name: &str) -> Result<()> {
    let durable = format!("id:d\ndurable:true\nauto-delete:false\nx-queue-name:{name}\n");
    let frames = format!(
        "CONNECT\nlogin:guest\npasscode:guest\n\n\0SUBSCRIBE\ndestination:/topic/{name}\n{durable}\n\0\
         UNSUBSCRIBE\n{durable}\n\0DISCONNECT\n\n\0"
    );
    let mut socket = TcpStream::connect(("127.0.0.1", peer.port())).await?;
    socket.write_all(frames.as_bytes()).await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    Ok(())
}

pub async fn deleted_queue(peer: Peer) -> Result<()> {
    let (client, name) = (connect(peer).await?, new_name());
    let queue = format!("/queue/{name}");
    let mut jobs = client.subscribe(&queue).await?;
    delete(peer, &name).await?;
    expect_failure(jobs.next().await.context("the stream has ended quietly")?, ErrorKind::Refused)?;
    expect_failure(client.send(&queue, "dropped").await, ErrorKind::Refused)?;
    // The first try costs the connection, whose record of the queue is what keeps it from being declared.
    expect_failure(client.subscribe(&queue).await, ErrorKind::Refused)?;
    while client.stats().reconnects == 0 {
        sleep(Duration::from_millis(50)).await;
    }
    client.send(&queue, "stored").await?;
    client.shutdown().await?;
    expect_stored(peer, &queue, &["stored"]).await
}

pub async fn look_probe(peer: Peer) -> Result<()> {
    for (kind, is_harmless) in [(Some("classic"), true), (Some("quorum"), false), (Some("stream"), true), (None, true)]
    {
        let (client, queue) = (connect(peer).await?, new_queue());
        if let Some(kind) = kind {
            client.send(&queue, "kept").header("x-queue-type", kind).await?;
        }
        let LookProbe::Subscribe { destination, header, .. } = peer.broker.look_probe(&queue, |_| None) else {
            bail!("there is no probe");
        };
        let answer = client.subscribe(destination).prefetch(1).header(header.0, header.1).await.err();
        let verdict =
            answer.as_ref().is_none_or(|error| error.frame().is_some_and(|f| peer.broker.is_look_harmless(f)));
        ensure!(verdict == is_harmless, "{kind:?}: {answer:?}");
    }
    Ok(())
}

/// The longest frame that the client lets through arrives, and what it refuses would not.
pub async fn text_only(peer: Peer) -> Result<()> {
    let (client, queue) = (connect(peer).await?, new_queue());
    let mut messages = client.subscribe(&queue).await?;
    let mut size = 64 << 10;
    while client.send(&queue, "x".repeat(size)).await.is_err_and(|error| error.kind() == ErrorKind::Unsupported) {
        size -= 1;
    }
    let message = next(&mut messages).await?;
    ensure!(size > 65_400 && message.body().len() == size, "{} of {size} bytes came", message.body().len());
    message.ack().await?;
    for body in [vec![b'x'; size + 1], vec![0xff]] {
        expect_failure(client.send(&queue, &body).await, ErrorKind::Unsupported)?;
        let unguarded = Config::new().broker(Broker::Vertx);
        let other = Client::builder([url_at(peer, peer.port())]).config(unguarded).connect().await?;
        let send = other.send(&queue, body).header("persistent", "true").timeout(Duration::from_secs(3));
        ensure!(send.await.is_err(), "the broker takes what the client refuses");
    }
    Ok(client.shutdown().await?)
}
