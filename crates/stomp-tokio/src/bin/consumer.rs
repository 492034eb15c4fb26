//! Prints each message of a queue as a line, at least once, until Ctrl-C.

use std::io::{self, Write};
use std::process;

use anyhow::Result;
use stomp_proto::client::Message;
use stomp_tokio::{Consumer, cli};
use tokio::{signal::ctrl_c, task::spawn_blocking};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (client, destination) = cli::start("consumer")?;
    let shutdown = async {
        ctrl_c().await.expect("cannot listen for Ctrl-C");
        log::info!("finishing the work in hand; Ctrl-C again to quit at once");
        tokio::spawn(async { ctrl_c().await.map(|()| process::exit(130)) });
    };
    Consumer { destination, workers: 8, prefetch: 256 }.run(client, handle, shutdown).await
}

/// Your work goes here. It can see a message twice.
async fn handle(message: Message) -> Result<()> {
    // A full pipe must not block the thread that sends the heart-beats.
    Ok(spawn_blocking(move || io::stdout().write_all(&[message.body(), b"\n"].concat())).await??)
}
