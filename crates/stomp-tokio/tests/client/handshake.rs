//! The client's WebSocket handshake: tokens, headers, and answers other than an upgrade.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use stomp_broker::Broker;
use stomp_tokio::{Client, ErrorKind, Status, WebSocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

async fn serve(is_allowed: impl Fn(&http::Request<()>) -> bool + Send + Sync + 'static) -> (Broker, String) {
    let ((listener, port), broker) = (listen().await, Broker::anonymous());
    let served = broker.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(stream) = WebSocket::accept_if(socket, &is_allowed).await {
                tokio::spawn(served.serve_websocket(stream));
            }
        }
    });
    (broker, format!("ws://127.0.0.1:{port}/ws"))
}

#[tokio::test]
async fn each_status_has_its_kind_and_its_advice() {
    for (status, kind, words) in [
        ("HTTP/1.1 401 No", ErrorKind::Refused, "401 Unauthorized: check the token"),
        ("HTTP/1.0 403 No", ErrorKind::Refused, "403 Forbidden: check the token"),
        ("HTTP/1.1 404 No", ErrorKind::Connect, "check the URL's path"),
        ("HTTP/1.1 302 No", ErrorKind::Connect, "redirects are not followed"),
        ("HTTP/1.1 400 No", ErrorKind::Connect, "passes WebSocket on"),
        ("HTTP/1.1 429 No", ErrorKind::Connect, "busy or down"),
        ("HTTP/1.0 503 No", ErrorKind::Connect, "busy or down"),
    ] {
        let (listener, port) = listen().await;
        let answer = async {
            let (mut socket, mut request) = (listener.accept().await.unwrap().0, Vec::new());
            while !request.ends_with(b"\r\n\r\n") {
                request.push(socket.read_u8().await.unwrap());
            }
            socket.write_all(format!("{status}\r\nlocation: /?token=hunter2\r\n\r\nhunter2").as_bytes()).await.unwrap();
        };
        let (result, ()) = tokio::join!(Client::connect(format!("ws://127.0.0.1:{port}/ws?token=hunter2")), answer);
        assert!(!assert_fails(result, kind, words).to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn the_hook_renews_the_token_in_the_url_and_a_refusal_is_tried_again() {
    let (log, valid) = (Log::capture(), Arc::new(AtomicU32::new(0)));
    let (wanted, issued) = (valid.clone(), AtomicU32::new(0));
    let (broker, url) =
        serve(move |request| *request.uri() == *format!("/ws?token=hunter,{}", wanted.load(Ordering::Relaxed))).await;
    let builder = Client::builder([url]).config(stomp_tokio::Config::new().reconnect_delay(SECOND / 100, SECOND / 100));
    let builder = builder.before_connect(move |attempt| {
        let url = format!("{}/ws?token=hunter,{}", attempt.address(), issued.fetch_add(1, Ordering::Relaxed));
        async { Ok(attempt.url(url)) }
    });
    let client = builder.connect().await.unwrap();
    let mut status = client.status();
    valid.store(2, Ordering::Relaxed);
    broker.cut_all();
    let is_refused = |status: &Status| matches!(status, Status::Reconnecting(why) if why.kind() == ErrorKind::Refused);
    tokio::time::timeout(60 * SECOND, status.wait_for(is_refused)).await.unwrap().unwrap();
    round_trip(&client, b"hi").await;
    assert!(log.text().contains("403") && !log.text().contains("hunter"), "{}", log.text());
}

#[tokio::test]
async fn the_builders_headers_are_sent_unless_the_hook_replaces_them() {
    let (_broker, url) = serve(|request| {
        let values = |name| Vec::from_iter(request.headers().get_all(name));
        values("origin") == ["https://shop.example"] && values("authorization") == ["new"]
    })
    .await;
    let builder = || Client::builder([&url]).http_header("Origin", "https://shop.example");
    builder().http_header("Authorization", "new").connect().await.unwrap();
    let stale = || builder().http_header("Authorization", "old");
    assert_fails(stale().connect().await, ErrorKind::Refused, "403");
    stale()
        .before_connect(|attempt| async { Ok(attempt.http_header("authorization", "new")) })
        .connect()
        .await
        .unwrap();

    for (name, value) in [("Authorization: hunter2", ""), ("Authorization", "hunter2\n")] {
        let error = assert_fails(builder().http_header(name, value).connect_lazily(), ErrorKind::Invalid, "HTTP");
        assert!(!error.to_string().contains("hunter2"));
    }
    assert_fails(scripted().0.http_header("Origin", "x").connect_lazily(), ErrorKind::Invalid, "would be ignored");
}
