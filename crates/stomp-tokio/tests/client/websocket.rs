use futures_util::FutureExt;
use stomp_broker::Broker;
use stomp_tokio::{Client, ErrorKind, WebSocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use crate::support::*;

/// The client's end, and the raw bytes of the server's.
async fn client_end() -> (WebSocket<DuplexStream>, DuplexStream) {
    let (near, mut far) = duplex(1 << 16);
    let (client, server) =
        tokio::join!(WebSocket::connect("ws://host/ws".parse().unwrap(), near), WebSocket::accept(&mut far));
    server.unwrap();
    (client.unwrap(), far)
}

#[tokio::test]
async fn payloads_are_passed_on_as_they_arrive_whatever_their_kind() {
    let (mut client, mut server) = client_end().await;
    // A text message that is not UTF-8, in two fragments with a ping between them, a byte at a time.
    let mut received = Vec::new();
    for byte in b"\x01\x02a\xff\x89\x02hi\x80\x01b" {
        server.write_u8(*byte).await.unwrap();
        received.extend(client.read_u8().now_or_never().transpose().unwrap());
    }
    assert_eq!(received, b"a\xffb");
    let mut pong = [0; 8];
    server.read_exact(&mut pong).await.unwrap();
    assert_eq!([pong[0], pong[1], pong[6] ^ pong[2], pong[7] ^ pong[3]], *b"\x8a\x82hi");

    // The start of a message of a terabyte.
    server.write_all(b"\x82\x7f\0\0\x01\0\0\0\0\0start").await.unwrap();
    let mut start = [0; 5];
    client.read_exact(&mut start).await.unwrap();
    assert_eq!(&start, b"start");
}

#[tokio::test]
async fn a_bad_frame_or_a_close_for_a_reason_is_an_error_after_the_data() {
    for (bytes, words) in [
        (&b"\x88\x09\x03\xf1too big"[..], "code 1009 \"too big\""),
        (b"\xc1\x00", "reserved bit"),
        (b"\x81\x80\0\0\0\0", "masking"),
        (b"\x89\x7e\x01\x00", "control frame"),
        (b"\x83\x00", "opcode"),
    ] {
        let (mut client, mut server) = client_end().await;
        server.write_all(&[b"\x81\x02ok", bytes].concat()).await.unwrap();
        let mut received = Vec::new();
        let error = client.read_to_end(&mut received).await.unwrap_err();
        assert!(received == b"ok" && error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn tungstenite_reads_and_writes_the_same_messages() {
    let (listener, port) = listen().await;
    let peer = tokio::task::spawn_blocking(move || {
        let socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut peer, _) = tungstenite::client("ws://host/", socket).unwrap();
        let messages = [tungstenite::Message::text("é".repeat(63)), tungstenite::Message::binary(vec![0xff; 70_001])];
        for message in messages {
            peer.send(message.clone()).unwrap();
            assert_eq!(peer.read().unwrap(), message);
        }
        assert!(peer.read().unwrap().is_close());
    });
    let mut server = WebSocket::accept(listener.accept().await.unwrap().0).await.unwrap();
    for len in [126, 70_001] {
        let mut payload = vec![0; len];
        // Reads of an odd length make the mask resume in mid-word.
        for piece in payload.chunks_mut(1001) {
            server.read_exact(piece).await.unwrap();
        }
        server.write_all(&payload).await.and(server.flush().await).unwrap();
    }
    server.shutdown().await.unwrap();
    peer.await.unwrap();
}

#[tokio::test]
async fn the_client_sends_its_path_and_headers_and_names_a_refusal() {
    let ((listener, port), broker) = (listen().await, Broker::anonymous());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let is_allowed = |request: &http::Request<()>| {
                let has = |name, value: &str| request.headers().get(name).is_some_and(|found| found == value);
                request.uri() == "/ws?a=b"
                    && has("authorization", "Bearer 1")
                    && has("host", &format!("127.0.0.1:{port}"))
            };
            if let Ok(stream) = WebSocket::accept_if(socket, is_allowed).await {
                tokio::spawn(broker.serve_websocket(stream));
            }
        }
    });
    let url = format!("ws://me:secret@127.0.0.1:{port}/ws?a=b");
    assert_fails(Client::connect(&url).await, ErrorKind::Connect, "403");
    let builder =
        Client::builder([url]).before_connect(|attempt| async { Ok(attempt.http_header("Authorization", "Bearer 1")) });
    let client = builder.connect().await.unwrap();
    round_trip(&client, &Vec::from_iter((0..=255).cycle().take(300_000))).await;
    client.shutdown().await.unwrap();
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn the_driver_serves_axums_websocket() {
    use axum::extract::ws;
    use stomp_tokio::proto::{Connection, server};
    use stomp_tokio::{Driver, MessageStream};

    async fn confirm_all(socket: ws::WebSocket) {
        let connection = Connection::server(server::Config::new().one_frame_per_buffer(true));
        let mut driver = Driver::new(connection, MessageStream::new(socket));
        while let Some(event) = driver.next().await {
            match &event {
                server::Event::Connect(_) => driver.connection.accept().unwrap(),
                server::Event::Send { message, .. } => assert_eq!(message.body(), b"\xff"),
                _ => {}
            }
            if let Some(receipt) = event.receipt() {
                driver.connection.confirm(receipt).unwrap();
            }
        }
    }
    let upgrade = async |upgrade: ws::WebSocketUpgrade| upgrade.on_upgrade(confirm_all);
    let (listener, port) = listen().await;
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/", axum::routing::any(upgrade))).into_future());
    let client = Client::connect(format!("ws://127.0.0.1:{port}")).await.unwrap();
    client.send("/queue/a", b"\xff").timeout(60 * SECOND).await.unwrap();
    client.shutdown().await.unwrap();
}
