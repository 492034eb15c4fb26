use std::net::SocketAddr;
use std::time::Duration;

use stomp_broker::{Broker, Login};
use stomp_proto::{Decoder, Frame, Limits};
use stomp_tokio::{Transport, WebSocket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

/// A login hook for which everyone's passcode is `secret`.
pub async fn check_secret(login: Login) -> Option<String> {
    login.passcode_matches("secret").then(|| login.name())
}

/// Serves the broker at `/ws`.
pub async fn serve_http(broker: &Broker) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/ws", broker.websocket())).into_future());
    address
}

pub async fn enter(broker: &Broker, name: &str) -> Peer {
    Peer::new(broker.stream()).log_in(name).await
}

pub struct Peer {
    pub stream: Box<dyn Transport>,
    decoder: Decoder,
}

impl Peer {
    pub fn new(stream: impl Transport + 'static) -> Self {
        Self { stream: Box::new(stream), decoder: Decoder::new(Limits::default()) }
    }

    pub async fn websocket(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::new(WebSocket::connect(format!("ws://{address}/ws").parse().unwrap(), socket).await.unwrap())
    }

    pub async fn ask_to_enter(&mut self, name: &str, passcode: &str) {
        self.write(&format!("CONNECT\naccept-version:1.2\nlogin:{name}\npasscode:{passcode}"), "").await;
    }

    pub async fn log_in(mut self, name: &str) -> Self {
        self.ask_to_enter(name, "secret").await;
        self.expect("CONNECTED").await;
        self
    }

    pub async fn write(&mut self, head: &str, body: &str) {
        self.stream.write_all(format!("{head}\n\n{body}\0").as_bytes()).await.unwrap();
        self.stream.flush().await.unwrap();
    }

    /// Sends a frame and waits for its receipt, which has to be the next frame.
    pub async fn request(&mut self, head: &str, body: &str) {
        self.write(&format!("{head}\nreceipt:r"), body).await;
        self.expect("RECEIPT").await;
    }

    /// `None` once the broker has closed.
    pub async fn next(&mut self) -> Option<Frame> {
        let mut buffer = vec![0; 16 << 10];
        loop {
            if let Some(frame) = self.decoder.next_frame().unwrap() {
                return Some(frame);
            }
            match timeout(PATIENCE, self.stream.read(&mut buffer)).await.expect("the broker is silent").unwrap() {
                0 => return None,
                count => self.decoder.feed(&buffer[..count]),
            }
        }
    }

    pub async fn expect(&mut self, command: &str) -> Frame {
        let frame = self.next().await.expect("the broker has closed");
        assert_eq!(frame.command().as_str(), command, "{frame:?}");
        frame
    }

    pub async fn subscribe(&mut self, destination: &str) {
        self.request(&format!("SUBSCRIBE\nid:{destination}\ndestination:{destination}"), "").await;
    }

    pub async fn expect_message(&mut self, body: &str) -> Frame {
        let message = self.expect("MESSAGE").await;
        assert_eq!(String::from_utf8_lossy(message.body()), body);
        message
    }

    pub async fn expect_refusal(&mut self, cause: &str) -> Frame {
        let error = self.expect("ERROR").await;
        assert!(String::from_utf8_lossy(error.body()).contains(cause), "{error:?}");
        assert!(self.next().await.is_none());
        error
    }
}
