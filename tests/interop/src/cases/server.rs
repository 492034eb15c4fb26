//! The tokio driver in the server role, over WebSocket.

use std::future::poll_fn;
use std::pin::pin;

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::{AckMode, Connection, Options, Role, client, server};
use stomp_tokio::{Driver, Endpoint, Transport, WebSocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, split};
use tokio::net::TcpListener;

use crate::peer::guest;

const COUNT: u64 = 1000;

pub async fn whole_frames() -> Result<()> {
    let (listener, endpoint) = listen().await?;
    let client = async { talk(endpoint.connection(guest())?, endpoint.dial().await?).await };
    tokio::try_join!(echo(listener), client).map(drop)
}

/// The client's output is cut into WebSocket messages with no regard for its frames.
pub async fn split_and_joined() -> Result<()> {
    let (listener, endpoint) = listen().await?;
    let (near, far) = duplex(4096);
    let (mut from_client, mut to_client) = split(far);
    let relay = async {
        let (mut from_server, mut to_server) = split(endpoint.dial().await?);
        let chop = async {
            let (mut random, mut buffer) = (fastrand::Rng::with_seed(1), [0; 700]);
            while let count @ 1.. = from_client.read(&mut buffer[..random.usize(1..=700)]).await? {
                to_server.write_all(&buffer[..count]).await?;
                to_server.flush().await?;
            }
            Ok(())
        };
        Ok(tokio::try_join!(chop, tokio::io::copy(&mut from_server, &mut to_client))?)
    };
    tokio::try_join!(echo(listener), relay, talk(Connection::client(guest())?, near)).map(drop)
}

async fn listen() -> Result<(TcpListener, Endpoint)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = Endpoint::new(&format!("ws://{}", listener.local_addr()?))?;
    Ok((listener, endpoint))
}

/// Text and binary by turns.
fn body(number: u64) -> Vec<u8> {
    if number.is_multiple_of(2) {
        format!("żółć {number}").into()
    } else {
        [[0xff; 8], number.to_le_bytes()].concat()
    }
}

async fn talk(connection: Connection<stomp_proto::Client>, stream: impl Transport) -> Result<()> {
    let (mut driver, mut received, mut confirmed) = (Driver::new(connection, stream), 0, 0);
    driver.connection.subscribe("echo", AckMode::ClientIndividual)?;
    while let Some(event) = next_with_cancels(&mut driver).await {
        let connection = &mut driver.connection;
        match event {
            client::Event::Connected(_) => {
                (0..COUNT).try_for_each(|tag| connection.send_with("echo", body(tag), &Options::new().receipt(tag)))?;
            }
            client::Event::Receipt { outcome: client::Outcome::Confirmed, .. } => confirmed += 1,
            client::Event::Message(message) if message.body() == body(received) => {
                connection.ack(&message)?;
                received += 1;
                if received == COUNT {
                    connection.disconnect();
                }
            }
            client::Event::Closed(reason) if reason.is_graceful() => {}
            other => bail!("the client got {other:?}"),
        }
    }
    ensure!(confirmed == COUNT, "{confirmed} were confirmed");
    Ok(())
}

/// Drops the driver's future each time that it has to wait, also in the middle of a write.
async fn next_with_cancels<R: Role>(driver: &mut Driver<R, impl Transport>) -> Option<R::Event> {
    poll_fn(|cx| pin!(driver.next()).poll(cx)).await
}

async fn echo(listener: TcpListener) -> Result<()> {
    let stream = WebSocket::accept(listener.accept().await?.0).await?;
    let mut driver = Driver::new(Connection::server(server::Config::new().one_frame_per_buffer(true)), stream);
    let (mut subscriber, mut sent, mut acked) = (None, 0, Vec::new());
    while let Some(event) = next_with_cancels(&mut driver).await {
        let connection = &mut driver.connection;
        match &event {
            server::Event::Connect(_) => connection.accept()?,
            server::Event::Subscribe { subscription, .. } => subscriber = Some(*subscription),
            server::Event::Send { message, .. } => {
                let subscription = subscriber.context("SEND came before SUBSCRIBE")?;
                connection.deliver(&subscription, "echo", &format!("m{sent}"), message.body(), sent)?;
                sent += 1;
            }
            server::Event::Ack { tags, .. } => acked.extend_from_slice(tags),
            server::Event::Closed { reason, .. } => ensure!(reason.is_graceful(), "the server: {reason}"),
            _ => {}
        }
        event.receipt().map_or(Ok(()), |receipt| connection.confirm(receipt))?;
    }
    ensure!(acked.into_iter().eq(0..COUNT), "not every delivery was acked");
    Ok(())
}
