use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stomp_tokio::proto::{Command, Decoder, Limits};
use stomp_tokio::{Client, ClientBuilder, Error, ErrorKind, Frame, Message, Status, Subscribe, Subscription};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::subscriber::DefaultGuard;

pub const SECOND: Duration = Duration::from_secs(1);
pub const RABBITMQ: &str = "server:RabbitMQ/4.2.5";
pub const ACTIVEMQ: &str = "server:ActiveMQ/6.3.3";

/// Hands the test each connection that a client makes.
pub struct Server(mpsc::UnboundedReceiver<DuplexStream>);

/// The server's end of one connection. Dropping it cuts the connection.
pub struct Wire {
    pub stream: DuplexStream,
    decoder: Decoder,
}

/// Attempts fail once the `Server` is dropped.
pub fn scripted() -> (ClientBuilder, Server) {
    let (streams, server) = mpsc::unbounded_channel();
    let builder = Client::with_connector(move || {
        let (near, far) = duplex(4096);
        let result = streams.send(far).map(|()| near).map_err(|_| io::ErrorKind::ConnectionRefused.into());
        async { result }
    });
    (builder, Server(server))
}

pub async fn connected() -> (Client, Wire, Server) {
    connected_with(|builder| builder, "server:test").await
}

pub async fn connected_to(server: &str) -> (Client, Wire, Server) {
    connected_with(|builder| builder, server).await
}

pub async fn connected_with(
    settings: impl FnOnce(ClientBuilder) -> ClientBuilder,
    headers: &str,
) -> (Client, Wire, Server) {
    let (builder, mut server) = scripted();
    let (client, wire) = tokio::join!(settings(builder).connect(), server.accept_with(headers));
    (client.unwrap(), wire, server)
}

impl Server {
    pub async fn next(&mut self) -> Wire {
        let stream = timeout(600 * SECOND, self.0.recv()).await.expect("the client does not dial").unwrap();
        Wire { stream, decoder: Decoder::new(Limits::default()) }
    }

    pub async fn accept(&mut self) -> Wire {
        self.accept_with("server:test").await
    }

    pub async fn accept_with(&mut self, headers: &str) -> Wire {
        let mut wire = self.next().await;
        wire.expect(Command::Connect).await;
        wire.write(format!("CONNECTED\nversion:1.2\n{headers}\n\n\0")).await;
        wire
    }
}

impl Wire {
    /// The next frame, or `None` at the end or after `patience`.
    pub async fn frame_within(&mut self, patience: Duration) -> Option<Frame> {
        let read = async {
            let mut buffer = [0; 4096];
            loop {
                if let Some(frame) = self.decoder.next_frame().unwrap() {
                    return Some(frame);
                }
                let count = self.stream.read(&mut buffer).await.ok().filter(|&count| count > 0)?;
                self.decoder.feed(&buffer[..count]);
            }
        };
        timeout(patience, read).await.ok()?
    }

    pub async fn expect(&mut self, command: Command) -> Frame {
        let frame = self.frame_within(600 * SECOND).await.unwrap_or_else(|| panic!("no {command} came"));
        assert_eq!(frame.command(), command, "{frame:?}");
        frame
    }

    pub async fn expect_send(&mut self, body: &str) -> Frame {
        let frame = self.expect(Command::Send).await;
        assert_eq!(text(&frame), body);
        frame
    }

    pub async fn expect_silence(&mut self) {
        assert_eq!(self.frame_within(SECOND).await, None);
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).await.unwrap();
    }

    pub async fn confirm(&mut self, frame: &Frame) {
        self.write(format!("RECEIPT\nreceipt-id:{}\n\n\0", header(frame, "receipt"))).await;
    }

    pub async fn confirm_next(&mut self, command: Command) -> Frame {
        let frame = self.expect(command).await;
        self.confirm(&frame).await;
        frame
    }

    pub async fn refuse(&mut self, frame: &Frame, words: &str) {
        self.write(format!("ERROR\nreceipt-id:{}\nmessage:{words}\n\n\0", header(frame, "receipt"))).await;
    }

    /// Accepts a subscription, and gives its id on the wire too.
    pub async fn subscribe(&mut self, subscribe: Subscribe) -> (Subscription, String) {
        let (subscription, frame) = tokio::join!(subscribe, self.confirm_next(Command::Subscribe));
        (subscription.unwrap(), header(&frame, "id"))
    }

    pub async fn deliver(&mut self, subscription: &str, id: &str, body: &str) {
        self.deliver_with(subscription, id, "", body).await;
    }

    /// Each of `headers` ends with a line break.
    pub async fn deliver_with(&mut self, subscription: &str, id: &str, headers: &str, body: &str) {
        let head = format!("MESSAGE\nsubscription:{subscription}\nmessage-id:{id}\nack:{id}\n{headers}");
        self.write(format!("{head}\n{body}\0")).await;
    }
}

pub fn text(frame: &Frame) -> &str {
    str::from_utf8(frame.body()).unwrap()
}

pub fn header(frame: &Frame, name: &str) -> String {
    frame.header(name).unwrap_or_else(|| panic!("no {name} in {frame:?}")).to_string()
}

pub async fn next(subscription: &mut Subscription) -> Message {
    timeout(600 * SECOND, subscription.next()).await.expect("no message came").expect("the stream ended").unwrap()
}

/// Starts a call in a task of its own, and lets it get as far as it can.
pub async fn start<T: Send + 'static>(
    call: impl IntoFuture<Output = T, IntoFuture: Send + 'static>,
) -> impl Future<Output = T> {
    let task = tokio::spawn(call.into_future());
    sleep(Duration::from_millis(1)).await;
    async { task.await.unwrap() }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    error
}

pub async fn outage(client: &Client) {
    client.status().wait_for(|status| matches!(status, Status::Reconnecting(_))).await.unwrap();
}

pub async fn eventually(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(10)).await;
    }
    panic!("it never became true that {what}");
}

/// All that is logged on this thread, at any level.
pub struct Log {
    bytes: Arc<Mutex<Vec<u8>>>,
    _guard: DefaultGuard,
}

struct LogWriter(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn capture() -> Self {
        // While only one subscriber exists, tracing caches for all threads what the first one to log has found.
        static SECOND_SUBSCRIBER: std::sync::OnceLock<tracing::Dispatch> = std::sync::OnceLock::new();
        SECOND_SUBSCRIBER.get_or_init(|| tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new()));
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let shared = bytes.clone();
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        let subscriber = subscriber.with_writer(move || LogWriter(shared.clone())).finish();
        Self { bytes, _guard: tracing::subscriber::set_default(subscriber) }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut *self.0.lock().unwrap(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn listen() -> (tokio::net::TcpListener, u16) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A port of ours on which nothing listens, for as long as the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// Sends a message and takes it back, which shows that the client works.
#[cfg(any(feature = "tls", feature = "ring", feature = "websocket"))]
pub async fn round_trip(client: &Client, body: &[u8]) {
    let mut echoes = client.subscribe("/queue/echo").await.unwrap();
    client.send("/queue/echo", body).await.unwrap();
    let echo = next(&mut echoes).await;
    assert!(echo.body() == body, "the body was damaged");
    echo.ack().await.unwrap();
}
