use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use stomp_proto::{Decoder, Frame, Limits};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mio-broker");
pub const CONNECT: &str = "CONNECT\naccept-version:1.2\n\n\0";
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Broker {
    process: Child,
    address: SocketAddr,
}

impl Broker {
    /// With queues of 1 MiB, which are quick to fill.
    pub fn start() -> Self {
        Self::spawn(Command::new(BINARY).args(["127.0.0.1:0", "1"]))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { process, address: line.trim().strip_prefix("listening on ").unwrap().parse().unwrap() }
    }

    pub fn dial(&self) -> Peer {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        Peer { stream, decoder: Decoder::new(Limits::default()) }
    }

    pub fn connect(&self) -> Peer {
        let mut peer = self.dial();
        peer.write(CONNECT);
        peer.expect("CONNECTED");
        peer
    }

    pub fn subscriber(&self, destination: &str, mode: &str) -> Peer {
        let mut peer = self.connect();
        peer.subscribe(destination, mode);
        peer
    }

    /// A field of the process's status, such as `VmRSS`. Only Linux tells.
    pub fn memory_kib(&self, field: &str) -> Option<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub struct Peer {
    pub stream: TcpStream,
    decoder: Decoder,
}

impl Peer {
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).unwrap();
    }

    /// `None` at a clean EOF. A reset fails the test.
    pub fn next(&mut self) -> Option<Frame> {
        let mut buffer = [0; 16 << 10];
        loop {
            if let Some(frame) = self.decoder.next_frame().unwrap() {
                return Some(frame);
            }
            match self.stream.read(&mut buffer).unwrap() {
                0 => return None,
                count => self.decoder.feed(&buffer[..count]),
            }
        }
    }

    #[track_caller]
    pub fn expect(&mut self, command: &str) -> Frame {
        let frame = self.next().expect("the broker has closed");
        assert_eq!(frame.command().as_str(), command, "{frame:?}");
        frame
    }

    /// Sends a frame and waits for its receipt, which has to be the next frame.
    #[track_caller]
    pub fn request(&mut self, head: &str, body: &str) {
        self.write(format!("{head}\nreceipt:r\n\n{body}\0"));
        self.expect("RECEIPT");
    }

    pub fn subscribe(&mut self, destination: &str, mode: &str) {
        self.write(format!("SUBSCRIBE\nid:s\ndestination:{destination}\nack:{mode}\n\n\0"));
    }

    pub fn publish(&mut self, destination: &str, bodies: &[&str]) {
        bodies.iter().for_each(|body| self.request(&format!("SEND\ndestination:{destination}"), body));
    }

    /// Sends ACK or NACK, with any further header lines.
    pub fn settle(&mut self, head: &str, message: &Frame) {
        self.write(format!("{head}\nid:{}\n\n\0", header(message, "ack")));
    }

    #[track_caller]
    pub fn receive<const N: usize>(&mut self, bodies: [&str; N], redelivered: bool) -> [Frame; N] {
        bodies.map(|body| {
            let message = self.expect("MESSAGE");
            assert_eq!(String::from_utf8_lossy(message.body()), body);
            assert_eq!(header(&message, "redelivered"), redelivered.to_string());
            message
        })
    }

    /// Shows that all earlier frames were handled, and that no message was on its way.
    #[track_caller]
    pub fn sync(&mut self) {
        self.request("SEND\ndestination:/topic/nobody", "");
    }

    #[track_caller]
    pub fn disconnect(mut self) {
        self.request("DISCONNECT", "");
        assert!(self.next().is_none());
    }

    #[track_caller]
    pub fn expect_refusal(&mut self, cause: &str) -> Frame {
        let error = std::iter::from_fn(|| self.next()).find(|frame| frame.command().as_str() == "ERROR");
        let error = error.unwrap_or_else(|| panic!("closed without an ERROR for {cause:?}"));
        let text = String::from_utf8_lossy(error.body());
        assert!(text.contains(cause), "{text:?} does not name {cause:?}");
        assert!(error.header("message").is_some());
        assert!(self.next().is_none(), "a frame followed the ERROR");
        error
    }
}

#[track_caller]
pub fn header(frame: &Frame, name: &str) -> String {
    frame.header(name).expect(name).to_string()
}
