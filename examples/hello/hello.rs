//! A whole STOMP conversation on the standard library alone.
//!
//! `cargo run --example hello -- HOST:PORT` talks to a broker as `guest`. With no address it talks
//! to a small server in this process.

use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{env, thread};

use stomp_proto::bytes::{Buf, Bytes};
use stomp_proto::{AckMode, Connection, Options, Role, client, server};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    match env::args().nth(1).map_or_else(start_server, Ok).and_then(|address| say_hello(&address)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn say_hello(address: &str) -> Result<()> {
    let socket = TcpStream::connect(address).map_err(|error| format!("cannot reach {address}: {error}"))?;
    let mut connection = Connection::client(client::Config::new().credentials("guest", "guest"))?;
    let queue = format!("/queue/hello-{}", process::id());
    connection.subscribe(&queue, AckMode::ClientIndividual)?;

    drive(socket, &mut connection, Instant::now(), |connection, event| {
        match event {
            client::Event::Connected(session) => {
                println!("connected to {address} with STOMP {}", session.version());
                println!("subscribed to {queue}");
                connection.send_with(
                    &queue,
                    "hello",
                    &Options::new().header("content-type", "text/plain").receipt(1),
                )?;
                println!("sent a message");
            }
            client::Event::Receipt { outcome: client::Outcome::Confirmed, .. } => println!("receipt: confirmed"),
            client::Event::Receipt { outcome, .. } => return Err(format!("receipt: {outcome}").into()),
            client::Event::Message(message) => {
                println!("received {:?}", String::from_utf8_lossy(message.body()));
                connection.ack(&message)?;
                println!("acked; disconnecting");
                // This waits for the receipt above, if it is still open.
                connection.disconnect();
            }
            client::Event::Error(error) => return Err(format!("the broker reports: {}", error.summary()).into()),
            client::Event::Closed(reason) if reason.is_graceful() => println!("{reason}"),
            client::Event::Closed(reason) => return Err(reason.into()),
            _ => {}
        }
        Ok(())
    })
}

/// Runs either end of a connection on a blocking socket until it is finished.
/// To go on after `reconnect`, call it again with a new socket and the same `start`.
fn drive<R: Role>(
    mut socket: TcpStream,
    connection: &mut Connection<R>,
    start: Instant,
    mut handle: impl FnMut(&mut Connection<R>, R::Event) -> Result<()>,
) -> Result<()> {
    const BRIEFLY: Duration = Duration::from_millis(1);
    let (mut outgoing, mut incoming) = (Bytes::new(), [0; 16 << 10]);
    socket.set_nodelay(true)?;
    // A broker stops reading when we do, so a write that could block for good would deadlock.
    socket.set_write_timeout(Some(BRIEFLY))?;
    loop {
        connection.tick(start.elapsed().into());
        while let Some(event) = connection.poll_event() {
            handle(connection, event)?;
        }
        if outgoing.is_empty() {
            outgoing = connection.poll_transmit().unwrap_or_default();
        }
        if connection.is_finished() {
            socket.set_write_timeout(Some(Duration::from_secs(1)))?;
            return Ok(socket.write_all(&outgoing)?);
        }
        let mut wait = connection.next_deadline().map(|due| due.saturating_duration_since(start.elapsed().into()));
        if !outgoing.is_empty() {
            wait = Some(BRIEFLY);
            match socket.write(&outgoing) {
                Ok(count) => outgoing.advance(count),
                Err(error) if is_retry(&error) => {}
                Err(_) => connection.receive_eof(),
            }
        }
        if !connection.wants_read() {
            thread::sleep(BRIEFLY);
            continue;
        }
        socket.set_read_timeout(wait.map(|wait| wait.max(BRIEFLY)))?;
        match socket.read(&mut incoming) {
            Err(error) if is_retry(&error) => {}
            Ok(0) | Err(_) => connection.receive_eof(),
            Ok(count) => connection.receive_bytes(&incoming[..count]),
        }
    }
}

fn is_retry(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// Serves one client on loopback, sending its messages back to it, and returns the address.
fn start_server() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || {
        let (mut subscriber, mut count) = (None, 0);
        drive(
            listener.accept()?.0,
            &mut Connection::server(server::Config::new()),
            Instant::now(),
            |connection, event| {
                match (&event, &subscriber) {
                    (server::Event::Connect(_), _) => connection.accept()?,
                    (server::Event::Subscribe { subscription, .. }, _) => subscriber = Some(*subscription),
                    (server::Event::Send { message, .. }, Some(subscription)) => {
                        count += 1;
                        let (destination, id) = (message.destination().to_str()?, format!("m{count}"));
                        let headers = Options::new().forward(message);
                        connection.deliver_with(subscription, &destination, &id, message.body(), count, &headers)?;
                    }
                    _ => {}
                }
                event.receipt().map_or(Ok(()), |receipt| Ok(connection.confirm(receipt)?))
            },
        )
    });
    Ok(address)
}
