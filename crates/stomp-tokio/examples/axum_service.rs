//! A web service that accepts an order only once the broker has confirmed it.
//!
//! `cargo run --example axum_service -- tcp://guest:guest@localhost`, then `curl -d tea localhost:3000/orders`

use std::time::Duration;

use axum::{Router, extract::State, http::StatusCode, routing::post};
use stomp_tokio::{BoxError, Bytes, Client, ErrorKind};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let client = Client::connect(std::env::args().nth(1).ok_or("give the broker's URL")?).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    let stop = async { _ = tokio::signal::ctrl_c().await };
    axum::serve(listener, app(client.clone())).with_graceful_shutdown(stop).await?;
    Ok(client.shutdown().await?)
}

/// The routes, which all share one client.
pub fn app(client: Client) -> Router {
    Router::new().route("/orders", post(place_order)).with_state(client)
}

async fn place_order(State(client): State<Client>, order: Bytes) -> (StatusCode, &'static str) {
    match client.send("/queue/orders", order).timeout(Duration::from_secs(5)).await.map_err(|error| error.kind()) {
        Ok(()) => (StatusCode::ACCEPTED, "the order is queued\n"),
        Err(ErrorKind::Unknown) => (StatusCode::GATEWAY_TIMEOUT, "the order may or may not be queued\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the order is not queued: try again\n"),
    }
}
