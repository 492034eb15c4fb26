//! A WebSocket front for a STOMP server that speaks only TCP.

use std::process::ExitCode;

use anyhow::Result;
use stomp_tokio::WebSocket;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

/// Prints its URL, and relays until it is killed. Each read from the server becomes one message,
/// so the client sees frames joined, and large ones split.
pub async fn serve(server: &str) -> Result<ExitCode> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("ws://{}", listener.local_addr()?);
    loop {
        let (near, mut far) = (listener.accept().await?.0, TcpStream::connect(server).await?);
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        tokio::spawn(async move { copy_bidirectional(&mut WebSocket::accept(near).await?, &mut far).await });
    }
}
