//! Turns each order into an invoice. The order is consumed only if its invoice is stored.
//!
//! `cargo run --example transaction -- tcp://guest:guest@localhost`

use stomp_tokio::{BoxError, Client, Error, Message};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let client = Client::connect(std::env::args().nth(1).ok_or("give the broker's URL")?).await?;
    tokio::select! {
        result = run(&client) => result?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(client.shutdown().await?)
}

/// Works until the client is shut down.
pub async fn run(client: &Client) -> Result<(), Error> {
    let mut orders = client.subscribe("/queue/orders").await?;
    while let Some(order) = orders.next().await {
        let order = order?;
        match bill(client, &order).await {
            // The connection was lost, so the broker delivers the order again.
            Err(error) if order.is_expired() => eprintln!("order {} will come again: {error}", order.id()),
            result => result?,
        }
    }
    Ok(())
}

async fn bill(client: &Client, order: &Message) -> Result<(), Error> {
    let transaction = client.begin().await?;
    transaction.ack(order).await?;
    transaction.send("/queue/invoices", [b"invoice for ", order.body()].concat()).await?;
    transaction.commit().await
}
