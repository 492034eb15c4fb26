//! Follows one connection on the wire, apart from the client's own bookkeeping.

use std::collections::HashSet;
use std::fmt;

use stomp_proto::{Command, Decoder, Frame, Limits};

#[derive(Clone, Default)]
pub struct Report {
    pub cuts: u32,
    /// The cuts that close nothing, so that only a time-out finds them.
    pub silent_cuts: u32,
    pub stalls: u32,
    pub acks: u64,
    pub complaints: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cuts ({} silent), {} stalls", self.cuts, self.silent_cuts, self.stalls)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Broker,
}

pub struct Audit {
    decoders: [Decoder; 2],
    unacked: HashSet<Vec<u8>>,
    is_disconnecting: bool,
}

impl Audit {
    pub fn new() -> Self {
        let decoders = [(); 2].map(|()| Decoder::new(Limits::default()));
        Self { decoders, unacked: HashSet::new(), is_disconnecting: false }
    }

    pub fn note_bytes(&mut self, from: Side, bytes: &[u8], report: &mut Report) {
        self.decoders[from as usize].feed(bytes);
        loop {
            match self.decoders[from as usize].next_frame() {
                Ok(Some(frame)) => self.note_frame(&frame, report),
                Ok(None) => return,
                Err(error) => return report.complaints.push(format!("a malformed frame: {error}")),
            }
        }
    }

    pub fn note_end(&self, from: Side, report: &mut Report) {
        if from == Side::Broker && !self.is_disconnecting {
            report.complaints.push("the broker closed the connection".into());
        }
    }

    fn note_frame(&mut self, frame: &Frame, report: &mut Report) {
        let header = |name| frame.header(name).unwrap_or_default();
        match frame.command() {
            Command::Message => _ = self.unacked.insert(header("ack").to_bytes().into()),
            Command::Ack if self.unacked.remove(&*header("id").to_bytes()) => report.acks += 1,
            Command::Ack => report.complaints.push(format!("a stale ACK: {}", header("id"))),
            Command::Error => report.complaints.push(format!("the broker sent ERROR: {}", frame.summary())),
            Command::Disconnect => self.is_disconnecting = true,
            _ => {}
        }
    }
}
