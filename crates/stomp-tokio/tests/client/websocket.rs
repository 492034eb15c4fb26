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

/// The server's end, and the raw bytes of the client's.
fn server_end() -> (WebSocket<DuplexStream>, DuplexStream) {
    let (near, far) = duplex(1 << 16);
    (WebSocket::from_upgraded(near), far)
}

/// Writes frames by their first byte and payload, and gives the payloads that are read and the code that answers.
async fn answer_to(is_server: bool, frames: &[(u8, &[u8])]) -> (Vec<u8>, Option<u16>) {
    let (mut end, mut peer) = if is_server { server_end() } else { client_end().await };
    let (mask_bit, mask) = if is_server { (0x80, &[0; 4][..]) } else { (0, &[][..]) };
    for (first, payload) in frames {
        peer.write_all(&[&[*first, mask_bit | payload.len() as u8], mask, payload].concat()).await.unwrap();
    }
    let mut received = Vec::new();
    _ = end.read_to_end(&mut received).now_or_never().expect("the input goes on");
    assert!(end.write_all(b"late").await.is_err());
    let mut close = [0; 256];
    let len = peer.read(&mut close).now_or_never().expect("no Close came").unwrap();
    assert_eq!(close[0], 0x88);
    let (mask, at) = if is_server { ([0; 2], 2) } else { ([close[2], close[3]], 6) };
    (received, (len > at).then(|| u16::from_be_bytes([close[at] ^ mask[0], close[at + 1] ^ mask[1]])))
}

#[tokio::test]
async fn either_role_answers_a_close_and_names_a_broken_frame_by_its_code() {
    for is_server in [true, false] {
        for (frames, code) in [
            (&[(0x88, &b"\x03\xe9bye"[..])][..], Some(1001)),
            (&[(0x88, b"\x0f\xa0")], Some(4000)),
            (&[(0x88, b"")], None),
            (&[(0x88, b"\x03")], Some(1002)),
            (&[(0x88, b"\x03\xed")], Some(1002)),
            (&[(0x88, b"\x03\xe8\xff")], Some(1007)),
            (&[(0x80, b"stray")], Some(1002)),
            (&[(0x01, b""), (0x81, b"inside")], Some(1002)),
            (&[(0xc1, b"deflated")], Some(1002)),
            (&[(0x83, b"")], Some(1002)),
            (&[(0x09, b"")], Some(1002)),
        ] {
            let answer = answer_to(is_server, &[&[(0x81, &b"ok"[..])], frames].concat()).await;
            assert_eq!(answer, (b"ok".to_vec(), code), "{frames:?}");
        }
    }
}

#[tokio::test]
async fn a_server_takes_only_utf8_as_text_however_it_is_cut() {
    let cut = [(0x01, &b"a\xf0"[..]), (0x00, b"\x9f"), (0x8a, b""), (0x80, b"\x98\x80b"), (0x82, b"\xff"), (0x88, b"")];
    assert_eq!(answer_to(true, &cut).await, (["a😀b".as_bytes(), b"\xff"].concat(), None));
    for frames in [
        &[(0x81, &b"\xff"[..])][..],
        &[(0x81, b"\xc3")],
        &[(0x01, b"\xc3"), (0x80, b"")],
        &[(0x01, b"\xc3"), (0x00, b"a")],
    ] {
        assert_eq!(answer_to(true, frames).await.1, Some(1007), "{frames:?}");
    }
}

#[tokio::test]
async fn a_write_after_the_peers_close_names_its_code_and_reason() {
    let (mut client, mut server) = client_end().await;
    server.write_all(b"\x88\x09\x03\xf1too big").await.unwrap();
    for error in [client.read_u8().await.unwrap_err(), client.write_u8(0).await.unwrap_err()] {
        assert!(error.to_string().contains("code 1009 \"too big\""), "{error}");
    }
}

#[tokio::test]
async fn the_client_refuses_what_it_has_not_offered() {
    for (name, value, words) in [
        ("sec-websocket-protocol", "mqtt", "subprotocol mqtt, which was not offered"),
        ("sec-websocket-protocol", "v12.stomp, v11.stomp", "besides another"),
        ("sec-websocket-extensions", "permessage-deflate", "extension permessage-deflate"),
        ("upgrade", "h2c", "does not upgrade"),
    ] {
        use tungstenite::handshake::{machine::TryParse, server};
        let (near, mut far) = duplex(1 << 16);
        let answer = async {
            let (mut request, mut head) = (Vec::new(), Vec::new());
            while !request.ends_with(b"\r\n\r\n") {
                request.push(far.read_u8().await.unwrap());
            }
            let (_, request) = server::Request::try_parse(&request).unwrap().unwrap();
            let mut response = stomp_tokio::upgrade_response(&request).unwrap();
            response.headers_mut().insert(name, value.parse().unwrap());
            server::write_response(&mut head, &response).unwrap();
            far.write_all(&head).await.unwrap();
        };
        let error = tokio::join!(WebSocket::connect("ws://host/".parse().unwrap(), near), answer).0.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn tungstenite_reads_and_writes_the_same_messages() {
    let (listener, port) = listen().await;
    let peer = tokio::task::spawn_blocking(move || {
        let socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        let (mut peer, _) = tungstenite::client("ws://host/", socket).unwrap();
        let messages = [tungstenite::Message::text("é".repeat(63)), tungstenite::Message::binary(vec![0xff; 300_001])];
        for message in messages {
            peer.send(message.clone()).unwrap();
            assert_eq!(peer.read().unwrap(), message);
        }
        assert!(peer.read().unwrap().is_close());
    });
    let mut server = WebSocket::accept(listener.accept().await.unwrap().0).await.unwrap();
    for len in [126, 300_001] {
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
    assert_fails(Client::connect(&url).await, ErrorKind::Refused, "403");
    let builder =
        Client::builder([url]).before_connect(|attempt| async { Ok(attempt.http_header("Authorization", "Bearer 1")) });
    let client = builder.connect().await.unwrap();
    round_trip(&client, &Vec::from_iter((0..=255).cycle().take(300_000))).await;
    client.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_failed_send_names_the_peers_close_code_and_reason() {
    use tungstenite::protocol::{CloseFrame, frame::coding::CloseCode};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let peer = tokio::task::spawn_blocking(move || {
        let mut peer = tungstenite::accept(listener.accept().unwrap().0).unwrap();
        peer.read().unwrap();
        peer.send(tungstenite::Message::text("CONNECTED\nversion:1.2\nserver:test\n\n\0")).unwrap();
        peer.read().unwrap();
        peer.close(Some(CloseFrame { code: CloseCode::Size, reason: "too big".into() })).unwrap();
    });
    let client = Client::connect(url).await.unwrap();
    let error = assert_fails(client.send("/queue/a", "1").await, ErrorKind::Unknown, "1009");
    assert!(error.to_string().contains("too big"), "{error}");
    peer.await.unwrap();
}
