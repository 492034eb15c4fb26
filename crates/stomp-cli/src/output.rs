//! Messages on standard output, with an exact account of which were written.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};

use stomp_proto::Frame;

use crate::failure::Failure;
use crate::{json, terminal};

const BATCH: usize = 64 << 10;

pub struct Output {
    file: Box<dyn Write>,
    is_terminal: bool,
    /// What goes to a pipe often ends on the terminal too, where progress would garble it.
    pub is_file: bool,
    /// The file again, if what is written to it has to outlast a power cut.
    synced: Option<File>,
    is_json: bool,
    buffer: Vec<u8>,
    /// Where each message in the buffer ends.
    ends: Vec<usize>,
}

impl Output {
    /// `is_only_copy` says that the broker will drop what has been written.
    pub fn new(is_json: bool, is_only_copy: bool) -> Result<Self, Failure> {
        let is_terminal = io::stdout().is_terminal();
        let file = unbuffered().map_err(Failure::output)?;
        let is_file = file.metadata().is_ok_and(|metadata| metadata.is_file());
        // Only std's own writer shows text right on a Windows console.
        let synced = (is_file && is_only_copy).then(|| file.try_clone()).transpose().map_err(Failure::output)?;
        let file: Box<dyn Write> = if is_terminal { Box::new(io::stdout()) } else { Box::new(file) };
        Ok(Self { file, is_terminal, is_file, synced, is_json, buffer: Vec::new(), ends: Vec::new() })
    }

    pub fn push(&mut self, message: &Frame) {
        let start = self.buffer.len();
        if self.is_json {
            json::write(message, &mut self.buffer);
        } else {
            self.buffer.extend_from_slice(message.body());
        }
        if self.is_terminal {
            let line = self.buffer.split_off(start);
            self.buffer.extend_from_slice(terminal::escape(&line).as_bytes());
        }
        self.buffer.push(b'\n');
        self.ends.push(self.buffer.len());
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= BATCH
    }

    /// Writes the messages that were pushed, and returns how many are whole and safe.
    pub fn flush(&mut self) -> (usize, io::Result<()>) {
        let mut written = 0;
        let result = loop {
            if written == self.buffer.len() {
                break self.file.flush().inspect_err(|_| written = 0);
            }
            match self.file.write(&self.buffer[written..]) {
                Ok(0) => break Err(ErrorKind::WriteZero.into()),
                Ok(count) => written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        let synced = self.synced.as_ref().filter(|_| written > 0).map_or(Ok(()), File::sync_data);
        let synced = synced.map_err(|error| io::Error::new(error.kind(), format!("cannot sync the file: {error}")));
        let result = result.and(synced.inspect_err(|_| written = 0));
        let whole = self.ends.partition_point(|&end| end <= written);
        self.buffer.clear();
        self.ends.clear();
        (whole, result)
    }
}

/// `Stdout` counts bytes as written while they are still in its buffer.
fn unbuffered() -> io::Result<File> {
    #[cfg(unix)]
    let owned = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let owned = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    owned.map(File::from)
}
