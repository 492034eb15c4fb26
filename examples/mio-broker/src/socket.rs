//! Moves bytes between one socket and its connection.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;
use stomp_broker::ClientId;
use stomp_proto::bytes::{Buf, Bytes};
use stomp_proto::{Connection, Server, Timestamp};

pub struct Socket {
    pub client: ClientId,
    pub connection: Connection<Server>,
    stream: TcpStream,
    /// Whether it is in the reactor's line for a turn.
    pub is_awake: bool,
    /// mio reports only changes, so this holds until a read would block.
    pub is_readable: bool,
    /// The reactor's timer for this socket.
    pub alarm: Option<Timestamp>,
    /// When to give up on a socket whose connection has finished.
    pub linger_until: Option<Timestamp>,
    in_hand: Bytes,
    is_streaming: bool,
    has_read_all: bool,
    is_write_closed: bool,
}

impl Socket {
    pub fn new(client: ClientId, stream: TcpStream, connection: Connection<Server>) -> Self {
        Self {
            client,
            connection,
            stream,
            is_awake: false,
            is_readable: true,
            alarm: None,
            linger_until: None,
            in_hand: Bytes::new(),
            is_streaming: false,
            has_read_all: false,
            is_write_closed: false,
        }
    }

    /// Reads once, so that a fast sender cannot keep the thread.
    pub fn read(&mut self, scratch: &mut [u8]) {
        if !self.is_readable {
            return;
        }
        // Bulk goes straight into the connection. A trickle is copied, which keeps its buffer small.
        let result = if self.is_streaming && self.connection.wants_read() {
            self.connection.receive_into(scratch.len(), |buffer| self.stream.read(buffer))
        } else {
            self.stream.read(scratch).inspect(|&count| self.connection.receive_bytes(&scratch[..count]))
        };
        match result {
            Ok(count @ 1..) => self.is_streaming = count == scratch.len(),
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => {
                (self.is_readable, self.has_read_all) = (false, true);
                self.connection.receive_eof();
            }
        }
    }

    /// Writes until the socket would block, and says whether all output has left.
    pub fn write(&mut self) -> bool {
        while !self.is_write_closed {
            if self.in_hand.is_empty() {
                let Some(next) = self.connection.poll_transmit() else {
                    // An empty `Bytes` still keeps its allocation alive.
                    self.in_hand = Bytes::new();
                    return true;
                };
                self.in_hand = next;
            }
            match self.stream.write(&self.in_hand) {
                Ok(count @ 1..) => self.in_hand.advance(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // The client may have left whole frames behind, so the reads go on until they find the end.
                Ok(0) | Err(_) => (self.is_write_closed, self.is_readable) = (true, true),
            }
        }
        false
    }

    /// Ends a finished connection, and says whether the socket can go. Closing it with input unread
    /// would send a reset, which can destroy the ERROR before the client has read it.
    pub fn linger(&mut self, scratch: &mut [u8]) -> bool {
        if self.write() {
            self.is_write_closed = true;
            _ = self.stream.shutdown(Shutdown::Write);
        }
        self.read(scratch);
        self.is_write_closed && self.has_read_all
    }
}
