//! A production consumer: a durable subscription, concurrent handlers that keep each customer's orders in order,
//! retries, a dead-letter queue and a clean stop. It runs as it is on RabbitMQ, ActiveMQ, Artemis and `stomp serve`.
//!
//! `cargo run --example worker -- tcp://guest:guest@localhost`

use stomp_tokio::{BoxError, Client, Message};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    #[cfg(unix)]
    let mut stop = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut stop = tokio::signal::windows::ctrl_c()?;

    let url = std::env::args().nth(1).ok_or("give the broker's URL")?;
    let client = Client::builder([url]).client_id("billing").connect().await?;
    let orders = client.subscribe("/topic/orders").durable("invoices").await?;
    tracing::info!("subscribed");
    // An order that fails three times goes to /queue/invoices.failed.
    orders.worker().concurrency(16).order_by_header("customer").attempts(3).run_until(stop.recv(), bill).await?;
    Ok(client.shutdown().await?)
}

async fn bill(order: Message) -> Result<(), BoxError> {
    let cents: u64 = str::from_utf8(order.body())?.parse()?;
    println!("{} owes {cents}", order.header("customer").unwrap_or_default());
    Ok(())
}
