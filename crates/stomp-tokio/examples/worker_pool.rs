//! Eight workers on one subscription. Ctrl-C lets them finish the jobs in hand, and the broker keeps the rest.
//!
//! `cargo run --example worker_pool -- tcp://guest:guest@localhost`

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use stomp_tokio::{BoxError, Client, Error, Message};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let client = Client::connect(std::env::args().nth(1).ok_or("give the broker's URL")?).await?;
    run(&client, tokio::signal::ctrl_c()).await?;
    Ok(client.shutdown().await?)
}

/// Works until `stop` completes.
pub async fn run(client: &Client, stop: impl Future) -> Result<(), Error> {
    let jobs = client.subscribe("/queue/jobs").prefetch(32).await?;
    jobs.take_until(stop).try_for_each_concurrent(8, handle).await
}

async fn handle(job: Message) -> Result<(), Error> {
    // A job that can never succeed is discarded, so that it does not come back for ever.
    let Some(millis) = str::from_utf8(job.body()).ok().and_then(|text| text.parse().ok()) else {
        eprintln!("job {} is no number of milliseconds", job.id());
        return job.discard().await.map(drop);
    };
    tokio::time::sleep(Duration::from_millis(millis)).await;
    job.ack().await.map(drop)
}
