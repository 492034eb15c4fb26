//! The tokio programs, run as their users run them.

use std::future::pending;

use anyhow::{Context, Result, ensure};
use stomp_proto::client::Message;
use stomp_tokio::{Consumer, Endpoint, Reconnecting};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::cases::programs::{example, succeeds};
use crate::peer::{Peer, guest, new_queue, setting};
use crate::session::{Session, expect_stored};

/// Ctrl-C comes in mid-flow. Each message must then be either printed or still in the queue, never both.
pub async fn tokio(peer: Peer) -> Result<()> {
    const COUNT: usize = 3000;
    // Together they overfill a pipe, so the consumer cannot finish before the signal.
    let mut lines = Vec::from_iter((0..COUNT).map(|number| format!("{number:<100}")));
    let arguments = [peer.url(), new_queue()];
    let mut producer = example("producer").args(&arguments).spawn()?;
    producer.stdin.take().context("no stdin")?.write_all(lines.join("\n").as_bytes()).await?;
    succeeds(producer, &format!("{COUNT} confirmed, 0 retried")).await?;

    let mut consumer = example("consumer").args(&arguments).spawn()?;
    let mut printed = BufReader::new(consumer.stdout.take().context("no stdout")?).lines();
    while let Some(line) = printed.next_line().await? {
        lines.remove(lines.iter().position(|sent| *sent == line).with_context(|| format!("{line} came twice"))?);
        if lines.len() == COUNT - 500 {
            let kill = format!("kill -INT {}", consumer.id().context("the consumer has ended")?);
            ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success(), "{kill} failed");
        }
    }
    let last_words = if peer.drops_last_receipt() { "finishing the work" } else { "disconnected gracefully" };
    succeeds(consumer, last_words).await?;
    ensure!(!lines.is_empty(), "Ctrl-C did not stop the consumer early");
    expect_stored(peer, &arguments[1], &Vec::from_iter(lines.iter().map(String::as_str))).await
}

pub async fn untrusted_certificate(peer: Peer) -> Result<()> {
    let mut consumer = example("consumer");
    // A certificate that has signed nothing stands in for the roots.
    consumer.env("SSL_CERT_FILE", setting("SSL_CERT_FILE").replace("ca.pem", "server.pem"));
    let mut consumer = consumer.args([peer.url(), new_queue()]).spawn()?;
    let mut log = BufReader::new(consumer.stderr.take().context("no stderr")?).lines();
    let line = log.next_line().await?.unwrap_or_default();
    ensure!(line.contains("invalid peer certificate: UnknownIssuer"), "{line}");
    Ok(consumer.kill().await?)
}

pub async fn failing_work(peer: Peer) -> Result<()> {
    let (mut session, queue) = (Session::open(peer, guest()).await?, new_queue());
    for body in ["good", "bad", "later"] {
        session.send(&queue, body).await?;
    }
    let handle = |message: Message| async move {
        ensure!(message.body() == b"good", "cannot do it");
        Ok(())
    };
    let consumer = Consumer { destination: queue.clone(), workers: 1, prefetch: 10 };
    let result = consumer.run(Reconnecting::new(Endpoint::new(&peer.url())?, guest())?, handle, pending::<()>()).await;
    ensure!(result.as_ref().is_err_and(|error| error.to_string() == "cannot do it"), "{result:?}");
    session.close_leaving(&queue, &["bad", "later"]).await
}
