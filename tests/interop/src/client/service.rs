//! The example order service, run as its operator would: through a failover, a new token, and SIGTERM.

use std::collections::HashSet;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::relay::Relay;
use super::running::Running;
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
    let mut service = start(&name, ORDERS, token, &urls)?;
    let mut missing = HashSet::<_>::from_iter((0..ORDERS).map(|number| format!("order {number}")));
    bill_down_to(&mut service, ORDERS * 3 / 4, &mut missing).await?;

    // The first broker goes away while the token is out of date. Only RabbitMQ checks it as installed.
    fs::write(token, if peer.broker == Broker::RabbitMq { "expired" } else { "guest" })?;
    drop(first);
    service
        .wait_for_log(if peer.broker == Broker::RabbitMq { "refused the connection" } else { "reconnecting" })
        .await?;
    fs::write(token, "guest")?;
    bill_down_to(&mut service, 0, &mut missing).await?;
    service.terminate().await?;

    let mut service = start(&name, 0, token, &urls)?;
    service.wait_for_log("connected").await?;
    drop(second);
    service.wait_for_log("cannot reach").await?;
    service.terminate().await.context("during an outage").map(drop)
}

fn start(name: &str, orders: usize, token: &str, urls: &[String]) -> Result<Running> {
    Running::start(example("examples/order_service").args([name, &orders.to_string(), "guest", token]).args(urls))
}

async fn bill_down_to(service: &mut Running, count: usize, missing: &mut HashSet<String>) -> Result<()> {
    while missing.len() > count {
        let invoice = service.line().await.with_context(|| format!("{} invoices never came", missing.len()))?;
        let (order, price) = invoice.split_once(" costs ").with_context(|| format!("no invoice: {invoice}"))?;
        ensure!(price == order.len().to_string(), "the reply to another request: {invoice}");
        missing.remove(order);
    }
    Ok(())
}
