//! A STOMP server of your own on an axum route: it confirms each message and prints it.
//!
//! `cargo run --example axum_driver`, then `stomp --url ws://localhost:3000/ws send /queue/a hello`

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Router, body::Body, routing::get};
use hyper_util::rt::TokioIo;
use stomp_tokio::proto::{Connection, server};
use stomp_tokio::{BoxError, Driver, WebSocket, upgrade_response};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    Ok(axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app()).await?)
}

/// The server, at `/ws`.
pub fn app() -> Router {
    Router::new().route("/ws", get(upgrade))
}

/// A route that goes by cookies also has to check `Origin`, as `stomp-broker` does.
async fn upgrade(request: Request) -> Result<Response, StatusCode> {
    let response = upgrade_response(&request).map_err(|_| StatusCode::BAD_REQUEST)?;
    tokio::spawn(async move { serve(request).await.inspect_err(|error| eprintln!("{error}")) });
    Ok(response.map(|()| Body::empty()))
}

async fn serve(request: Request) -> Result<(), BoxError> {
    let socket = WebSocket::from_upgraded(TokioIo::new(hyper::upgrade::on(request).await?));
    let mut driver = Driver::new(Connection::server(server::Config::new().one_frame_per_buffer(true)), socket);
    while let Some(event) = driver.next().await {
        match &event {
            server::Event::Connect(_) => driver.connection.accept()?,
            server::Event::Send { message, .. } => println!("{}", String::from_utf8_lossy(message.body())),
            _ => {}
        }
        if let Some(receipt) = event.receipt() {
            driver.connection.confirm(receipt)?;
        }
    }
    Ok(())
}
