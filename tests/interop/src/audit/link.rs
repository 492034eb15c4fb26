//! A socket that moves bytes only when told to, so that a cut can fall anywhere.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use stomp_proto::{Client, Connection};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub struct Link {
    pub connection: Connection<Client>,
    port: u16,
    socket: Option<TcpStream>,
    origin: Instant,
}

impl Link {
    pub fn new(connection: Connection<Client>, port: u16) -> Self {
        Self { connection, port, socket: None, origin: Instant::now() }
    }

    pub async fn dial(&mut self) -> Result<()> {
        let socket = self.socket.insert(TcpStream::connect(("127.0.0.1", self.port)).await?);
        Ok(socket.set_nodelay(true)?)
    }

    /// Writes all that is queued, and reads once. Output that the input causes stays queued.
    pub async fn exchange(&mut self, wait: Duration) {
        let output = self.output();
        let Some(socket) = &mut self.socket else { return };
        // After a failed write there may still be an ERROR to read.
        _ = socket.write_all(&output).await;
        let mut input = Vec::with_capacity(4096);
        match timeout(wait, socket.read_buf(&mut input)).await {
            Ok(Ok(1..)) => self.connection.receive_bytes(&input),
            Ok(_) => self.connection.receive_eof(),
            Err(_) => {}
        }
        self.connection.tick(self.origin.elapsed().into());
    }

    /// Ends the connection after none, some or all of the queued output, by FIN or by a reset.
    pub async fn cut(&mut self, random: &mut Rng) -> String {
        let output = if random.u8(..4) == 0 { Vec::new() } else { self.output() };
        let len = if random.bool() { output.len() } else { random.usize(..=output.len()) };
        let resets = random.u8(..4) == 0;
        if let Some(mut socket) = self.socket.take() {
            _ = socket.write_all(&output[..len]).await;
            if resets {
                _ = socket.set_zero_linger();
            } else {
                _ = socket.shutdown().await;
                // The broker goes on with what it has, while the next session begins.
                tokio::spawn(timeout(
                    Duration::from_secs(10),
                    async move { io::copy(&mut socket, &mut io::sink()).await },
                ));
            }
        }
        self.connection.receive_eof();
        format!("{} after {len} of {} bytes", if resets { "reset" } else { "cut" }, output.len())
    }

    fn output(&mut self) -> Vec<u8> {
        std::iter::from_fn(|| self.connection.poll_transmit()).flatten().collect()
    }
}
