//! Sends numbered messages through a broker as `guest`, and takes them back.

mod driver;

use std::{env, process};

use anyhow::{Context, Result, bail, ensure};
use smol::net::TcpStream;
use stomp_proto::client::{Config, Event, Outcome};
use stomp_proto::{AckMode, Connection, Options};

use driver::Driver;

const COUNT: u64 = 1000;

fn main() -> Result<()> {
    smol::block_on(round_trip(&env::args().nth(1).context("usage: stomp-smol HOST:PORT")?))
}

async fn round_trip(address: &str) -> Result<()> {
    let socket = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
    socket.set_nodelay(true)?;
    let mut driver = Driver::new(Connection::client(Config::new().credentials("guest", "guest"))?, socket);
    let (queue, mut received) = (format!("/queue/smol-{}", process::id()), 0);
    driver.connection.subscribe(&queue, AckMode::ClientIndividual)?;

    while let Some(event) = driver.next().await {
        let connection = &mut driver.connection;
        match event {
            Event::Connected(_) => {
                for number in 0..COUNT {
                    connection.send_with(&queue, number.to_string(), &Options::new().receipt(number))?;
                }
            }
            Event::Receipt { outcome: Outcome::Confirmed, .. } => {}
            Event::Receipt { tag, outcome } => bail!("message {tag} was {outcome}"),
            Event::Message(message) => {
                ensure!(message.body() == received.to_string().as_bytes(), "message {received} is missing");
                connection.ack(&message)?;
                received += 1;
                if received == COUNT {
                    connection.disconnect();
                }
            }
            Event::Unreadable(message) => bail!("{message}"),
            Event::SubscriptionEnded { reason, .. } => bail!(reason),
            Event::Error(error) => bail!("the broker reports: {}", error.summary()),
            Event::Closed(reason) if reason.is_graceful() => println!("received {received} messages; {reason}"),
            Event::Closed(reason) => bail!(reason),
            _ => {}
        }
    }
    Ok(())
}
