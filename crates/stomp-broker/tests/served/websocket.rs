use std::net::SocketAddr;

use stomp_broker::Broker;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Peer, serve_http};

const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Protocol: v10.stomp, v12.stomp\r\n";

async fn read_through(socket: &mut TcpStream, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(socket.read_u8().await.unwrap());
    }
    String::from_utf8_lossy(&bytes).into()
}

/// The socket, and the head of the response.
async fn get(address: SocketAddr, headers: &str) -> (TcpStream, String) {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(format!("GET /ws HTTP/1.1\r\nHost: chat.example\r\n{headers}\r\n").as_bytes()).await.unwrap();
    let head = read_through(&mut socket, "\r\n\r\n").await;
    (socket, head)
}

/// The header of a text message, with a mask that changes nothing.
fn message_header(len: u64) -> Vec<u8> {
    [&[0x81, 0x80 | 127][..], &len.to_be_bytes(), &[0; 4]].concat()
}

#[tokio::test]
async fn a_page_has_to_be_from_the_same_host_or_on_the_list() {
    let address = serve_http(&Broker::builder().allow_origin("https://friend.example/").anonymous()).await;
    for (origin, status) in [
        ("https://chat.example", "101"),
        ("http://CHAT.example", "101"),
        ("https://friend.example", "101"),
        ("http://friend.example", "403"),
        ("https://chat.example:8443", "403"),
        ("https://chat.example.other.example", "403"),
        ("https://notchat.example", "403"),
        ("null", "403"),
        ("", "403"),
    ] {
        let (_, head) = get(address, &format!("{UPGRADE}Origin: {origin}\r\n")).await;
        assert_eq!(&head[9..12], status, "{origin}");
    }
    assert!(get(address, UPGRADE).await.1.contains("sec-websocket-protocol: v12.stomp"));
    assert!(get(address, "").await.1.starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn the_login_hook_sees_the_http_request() {
    let broker = Broker::builder().login(async |login| {
        let cookie = login.http()?.headers.get("cookie")?;
        (cookie == "session=ann").then(|| "ann".into())
    });
    let address = serve_http(&broker).await;
    for (cookie, answer) in [("session=ann", "CONNECTED"), ("session=old", "ERROR")] {
        let (mut socket, _) = get(address, &format!("{UPGRADE}Cookie: {cookie}\r\n")).await;
        socket.write_all(&[&message_header(10)[..], b"CONNECT\n\n\0"].concat()).await.unwrap();
        assert!(read_through(&mut socket, "\0").await.contains(answer));
    }
}

#[tokio::test]
async fn a_large_message_before_the_login_is_refused_before_it_has_arrived() {
    let (mut socket, _) = get(serve_http(&Broker::anonymous()).await, UPGRADE).await;
    socket.write_all(&[&message_header(8 << 20)[..], b"CONNECT\n\n", &[b'x'; 70_000]].concat()).await.unwrap();
    read_through(&mut socket, "over the limit").await;
}

#[tokio::test]
async fn a_large_message_after_the_login_arrives_whole() {
    let address = serve_http(&Broker::anonymous()).await;
    let (mut peer, body) = (Peer::websocket(address).await.log_in("").await, "żółć".repeat(500_000));
    peer.request("SEND\ndestination:/queue/a", &body).await;
    peer.write("SUBSCRIBE\nid:s\ndestination:/queue/a", "").await;
    assert!(peer.expect("MESSAGE").await.body() == body.as_bytes());
}
