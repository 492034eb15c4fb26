//! Both ends of a request and its reply.
//!
//! `cargo run --example request_reply -- tcp://guest:guest@localhost`

use std::time::Duration;

use stomp_tokio::{BoxError, Client, Error, Subscription};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let client = Client::connect(std::env::args().nth(1).ok_or("give the broker's URL")?).await?;
    println!("{}", run(&client).await?);
    Ok(client.shutdown().await?)
}

/// Starts the service, and asks it one question.
pub async fn run(client: &Client) -> Result<String, Error> {
    tokio::spawn(shout(client.subscribe("/queue/shout").await?));
    let answer = client.request("/queue/shout", "hello").timeout(Duration::from_secs(5)).await?;
    Ok(String::from_utf8_lossy(answer.body()).into_owned())
}

async fn shout(mut requests: Subscription) -> Result<(), Error> {
    while let Some(request) = requests.next().await {
        let request = request?;
        if let Err(error) = request.reply(request.body().to_ascii_uppercase()).await {
            eprintln!("cannot answer {}: {error}", request.id());
        }
        request.ack().await?;
    }
    Ok(())
}
