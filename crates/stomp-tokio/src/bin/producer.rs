//! Sends each line of standard input as a message, and exits with 0 once all are confirmed.

use std::io::{self, BufRead};
use std::thread;

use anyhow::Result;
use stomp_tokio::{Producer, cli};
use tokio::sync::mpsc;

/// Small enough to stay clear of RabbitMQ's flow control, on which Web STOMP in 3.10 drops the connection.
const WINDOW: usize = 128;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (client, destination) = cli::start("producer")?;
    let (lines, bodies) = mpsc::channel(WINDOW);
    // A read of tokio's stdin cannot be cancelled, and would hold up the exit after an error.
    let reader = thread::spawn(move || -> Result<()> {
        io::stdin().lock().split(b'\n').try_for_each(|line| Ok(lines.blocking_send(line?.into())?))
    });
    let produced = Producer { destination, window: WINDOW }.run(client, bodies).await?;
    log::info!("{} confirmed, {} retried", produced.confirmed, produced.retried);
    reader.join().expect("the reader does not panic")
}
