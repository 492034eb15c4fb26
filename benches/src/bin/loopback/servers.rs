//! The other processes: the example broker, and `stomp-broker` behind each transport.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use stomp_broker::Broker;
use stomp_tokio::rustls::pki_types::PrivateKeyDer;
use stomp_tokio::rustls::{ServerConfig, crypto};
use stomp_tokio::{WebSocket, configure_socket};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// Room for a whole round, which is sent before it is consumed.
const QUEUE_MIB: usize = 1024;

/// The processes end when this is dropped.
pub struct Servers {
    pub mio: String,
    pub echo: String,
    /// The URLs of one `stomp-broker`.
    pub tcp: String,
    pub tls: String,
    pub websocket: String,
    pub certificate: String,
    children: [Child; 2],
}

pub fn built(program: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(program)
}

impl Servers {
    pub fn start() -> Self {
        let (mio, greeting) = spawn(Command::new(built("mio-broker")).args(["127.0.0.1:0", &QUEUE_MIB.to_string()]));
        let (own, line) = spawn(Command::new(built("loopback")).arg("serve"));
        let [echo, tcp, tls, websocket, certificate] = serde_json::from_str(&line).unwrap();
        let url = greeting.trim().replace("listening on ", "tcp://");
        Self { mio: url, echo, tcp, tls, websocket, certificate, children: [mio, own] }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for child in &mut self.children {
            _ = child.kill().and(child.wait());
        }
    }
}

pub fn spawn(command: &mut Command) -> (Child, String) {
    let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
    (child, line)
}

/// Prints its addresses and its certificate, and serves until it is killed.
pub async fn serve() {
    let broker = Broker::builder().queue_limit(QUEUE_MIB << 20).anonymous();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let acceptor =
        TlsAcceptor::from(Arc::new(config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap()));

    let tcp = listen("tcp", &broker, async |broker, socket| broker.serve_stream(socket).await).await;
    let tls = listen("tls", &broker, move |broker, socket| {
        let handshake = acceptor.accept(socket);
        async move { broker.serve_stream(handshake.await.unwrap()).await }
    });
    let websocket = listen("ws", &broker, async |broker, socket| {
        broker.serve_websocket(WebSocket::accept(socket).await.unwrap()).await
    });
    println!("{}", serde_json::json!([echo(), tcp, tls.await, websocket.await, identity.cert.pem()]));
    std::future::pending().await
}

async fn listen<F>(scheme: &str, broker: &Broker, serve: impl Fn(Broker, TcpStream) -> F + Send + 'static) -> String
where
    F: Future<Output: Send> + Send + 'static,
{
    let (listener, broker) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), broker.clone());
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            configure_socket(&socket).unwrap();
            tokio::spawn(serve(broker.clone(), socket));
        }
    });
    url
}

/// One blocking thread, which is the least that a server can cost.
fn echo() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        for mut socket in listener.incoming().flatten() {
            socket.set_nodelay(true).unwrap();
            while let Ok(len @ 1..) = socket.read(&mut buffer) {
                socket.write_all(&buffer[..len]).unwrap();
            }
        }
    });
    address
}
