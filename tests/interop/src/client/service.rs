//! The example order service, run as its operator would: through a failover, a new token, and SIGTERM.

use std::collections::HashSet;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::url_at;
use crate::cases::programs::example;
use crate::peer::{Broker, Peer, new_name};

const ORDERS: usize = 200;

pub async fn run(peer: Peer) -> Result<()> {
    let token = env::temp_dir().join(new_name());
    fs::write(&token, "guest\n")?;
    let result = operate(peer, token.to_str().context("the path is no text")?).await;
    fs::remove_file(token)?;
    result
}

async fn operate(peer: Peer, token: &str) -> Result<()> {
    let (name, first, second) = (new_name(), Relay::start(peer).await?, Relay::start(peer).await?);
    let urls = [&first, &second].map(|relay| url_at(peer, relay.port).replace("guest:guest@", ""));
    let mut service = Service::start(&name, ORDERS, token, &urls)?;
    let mut missing = HashSet::<_>::from_iter((0..ORDERS).map(|number| format!("order {number}")));
    service.bill_down_to(ORDERS * 3 / 4, &mut missing).await?;

    // The first broker goes away while the token is out of date. Only RabbitMQ checks it as installed.
    fs::write(token, if peer.broker == Broker::RabbitMq { "expired" } else { "guest" })?;
    drop(first);
    service
        .wait_for_log(if peer.broker == Broker::RabbitMq { "refused the connection" } else { "reconnecting" })
        .await?;
    fs::write(token, "guest")?;
    service.bill_down_to(0, &mut missing).await?;
    service.terminate().await?;

    let mut service = Service::start(&name, 0, token, &urls)?;
    service.wait_for_log("connected").await?;
    drop(second);
    service.wait_for_log("cannot reach").await?;
    service.terminate().await.context("during an outage")
}

struct Service {
    child: Child,
    invoices: UnboundedReceiver<String>,
    log: UnboundedReceiver<String>,
}

impl Service {
    fn start(name: &str, orders: usize, token: &str, urls: &[String]) -> Result<Self> {
        let mut child =
            example("examples/order_service").args([name, &orders.to_string(), "guest", token]).args(urls).spawn()?;
        let (invoices, log) = (child.stdout.take().context("no stdout")?, child.stderr.take().context("no stderr")?);
        Ok(Self { child, invoices: lines_of(invoices), log: lines_of(log) })
    }

    async fn bill_down_to(&mut self, count: usize, missing: &mut HashSet<String>) -> Result<()> {
        while missing.len() > count {
            let Ok(Some(invoice)) = timeout(Duration::from_secs(60), self.invoices.recv()).await else {
                bail!("{} invoices never came: {}", missing.len(), self.rest_of_log());
            };
            let (order, price) = invoice.split_once(" costs ").with_context(|| format!("no invoice: {invoice}"))?;
            ensure!(price == order.len().to_string(), "the reply to another request: {invoice}");
            missing.remove(order);
        }
        Ok(())
    }

    async fn wait_for_log(&mut self, words: &str) -> Result<()> {
        while !self.log.recv().await.with_context(|| format!("it ended without logging {words:?}"))?.contains(words) {}
        Ok(())
    }

    async fn terminate(mut self) -> Result<()> {
        let kill = format!("kill -TERM {}", self.child.id().context("the service has ended")?);
        ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success(), "{kill} failed");
        let status = timeout(Duration::from_secs(20), self.child.wait()).await.context("it hangs on SIGTERM")??;
        ensure!(status.success(), "{status}: {}", self.rest_of_log());
        Ok(())
    }

    fn rest_of_log(&mut self) -> String {
        let lines = Vec::from_iter(std::iter::from_fn(|| self.log.try_recv().ok()));
        lines[lines.len().saturating_sub(5)..].join(" | ")
    }
}

/// Reads all the time, so that the program never blocks on a full pipe.
fn lines_of(pipe: impl AsyncRead + Unpin + Send + 'static) -> UnboundedReceiver<String> {
    let (sender, receiver) = unbounded_channel();
    tokio::spawn(async move {
        let mut lines = BufReader::new(pipe).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            _ = sender.send(line);
        }
    });
    receiver
}

/// Another address for a broker, which goes down when this is dropped.
struct Relay {
    port: u16,
    _task: JoinSet<io::Result<()>>,
}

impl Relay {
    async fn start(peer: Peer) -> Result<Self> {
        let (listener, mut task) = (TcpListener::bind("127.0.0.1:0").await?, JoinSet::new());
        let port = listener.local_addr()?.port();
        task.spawn(async move {
            let mut links = JoinSet::new();
            loop {
                let (mut near, mut far) =
                    (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", peer.port())).await?);
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                links.spawn(async move { copy_bidirectional(&mut near, &mut far).await });
            }
        });
        Ok(Self { port, _task: task })
    }
}
