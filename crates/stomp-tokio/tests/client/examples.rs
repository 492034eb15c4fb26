//! Runs the code of the short examples. The worker and the order service are live tests, since they take signals.
#![allow(dead_code, reason = "their `main` only connects and calls what is tested here")]

#[path = "../../examples/axum_service.rs"]
mod axum_service;
#[path = "../../examples/request_reply.rs"]
mod request_reply;
#[path = "../../examples/transaction.rs"]
mod transaction;

use stomp_broker::Broker;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn the_axum_service_accepts_only_what_is_confirmed() {
    let ((broker, client), (listener, port)) = (Broker::with_client().await.unwrap(), listen().await);
    tokio::spawn(axum::serve(listener, axum_service::app(client.clone())).into_future());
    let post = async || {
        let (mut socket, mut answer) =
            (tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap(), String::new());
        socket.write_all(b"POST /orders HTTP/1.1\r\nconnection: close\r\ncontent-length: 3\r\n\r\ntea").await.unwrap();
        socket.read_to_string(&mut answer).await.unwrap();
        answer[9..12].to_owned()
    };
    assert_eq!((&*post().await, broker.depth("/queue/orders")), ("202", 1));
    client.shutdown().await.unwrap();
    assert_eq!((&*post().await, broker.depth("/queue/orders")), ("503", 1));
}

#[tokio::test(start_paused = true)]
async fn the_request_is_answered() {
    let (_broker, client) = Broker::with_client().await.unwrap();
    assert_eq!(request_reply::run(&client).await.unwrap(), "HELLO");
}

#[tokio::test(start_paused = true)]
async fn each_order_becomes_one_invoice_through_a_cut() {
    let (broker, client) = Broker::with_client().await.unwrap();
    for number in 0..200 {
        client.send("/queue/orders", number.to_string()).await.unwrap();
    }
    let other = client.clone();
    let billing = tokio::spawn(async move { transaction::run(&other).await });
    while broker.depth("/queue/invoices") < 30 {
        tokio::task::yield_now().await;
    }
    broker.cut_all();
    eventually("all are billed", || broker.depth("/queue/orders") == 0).await;
    client.shutdown().await.and(billing.await.unwrap()).unwrap();
    assert_eq!((broker.depth("/queue/invoices"), client.stats().reconnects), (200, 1));
}

#[cfg(feature = "websocket")]
#[path = "../../examples/axum_driver.rs"]
mod axum_driver;

#[cfg(feature = "websocket")]
#[tokio::test]
async fn the_driver_serves_an_axum_route() {
    let (listener, port) = listen().await;
    tokio::spawn(axum::serve(listener, axum_driver::app()).into_future());
    let client = stomp_tokio::Client::connect(format!("ws://127.0.0.1:{port}/ws")).await.unwrap();
    client.send("/queue/a", b"\xff").await.unwrap();
    client.shutdown().await.unwrap();
}
