//! The least that a fan-out can cost: one thread that writes the same bytes to every socket.

use std::io::Write;

use stomp_tokio::{WebSocket, configure_socket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::page::BODY;

/// Prints its address, and serves until it is killed. Subscribers have to come one by one, and the publisher last.
pub async fn serve() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("Listening on {},", listener.local_addr().unwrap());
    let head = "MESSAGE\ndestination:/topic/open/0\nsubscription:sub-0\nmessage-id:100000\ncontent-length:100";
    let frame = format!("{head}\n\n{BODY}\0");
    let message = [&[0x81, 126], &(frame.len() as u16).to_be_bytes(), frame.as_bytes()].concat();
    let (mut subscribers, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    while let Ok((mut socket, _)) = listener.accept().await {
        configure_socket(&socket).unwrap();
        let mut client = WebSocket::accept(&mut socket).await.unwrap();
        assert_ne!(client.read(&mut buffer).await.unwrap(), 0);
        client.write_all(b"CONNECTED\nversion:1.2\n\n\0").await.and(client.flush().await).unwrap();
        let mut len = client.read(&mut buffer).await.unwrap();
        if buffer.starts_with(b"SUBSCRIBE") {
            subscribers.push(socket.into_std().unwrap());
            continue;
        }
        while len != 0 {
            let burst = message.repeat(buffer[..len].iter().filter(|&&byte| byte == 0).count());
            subscribers.iter_mut().for_each(|socket| socket.write_all(&burst).unwrap());
            len = client.read(&mut buffer).await.unwrap_or(0);
        }
        subscribers.clear();
    }
}
