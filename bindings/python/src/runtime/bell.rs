//! Waking an event loop from the I/O thread, without the GIL.

use std::io::{self, Read, Write};
use std::mem;
#[cfg(windows)]
use std::net::TcpStream as Socket;
#[cfg(unix)]
use std::os::unix::net::UnixStream as Socket;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use pyo3::prelude::*;

use super::{Local, lock};

/// A socket that one event loop watches, and the keys of the calls that are ready to be polled there.
#[pyclass(module = "stomp_proto._native", frozen)]
pub struct Bell(Local<Arc<Shared>>);

/// It has both ends, so that a late waker never writes to a closed socket.
struct Shared {
    keys: Mutex<Vec<u64>>,
    reader: Socket,
    writer: Socket,
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> io::Result<Self> {
        let (reader, writer) = socket_pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Local::new(Arc::new(Shared { keys: Mutex::default(), reader, writer }))))
    }

    #[cfg(unix)]
    fn fileno(&self) -> i32 {
        std::os::fd::AsRawFd::as_raw_fd(&self.0.unchecked().reader)
    }

    #[cfg(windows)]
    fn fileno(&self) -> u64 {
        std::os::windows::io::AsRawSocket::as_raw_socket(&self.0.unchecked().reader)
    }

    fn take_keys(&self) -> PyResult<Vec<u64>> {
        let shared = self.0.get()?;
        // The read comes first: a key that is queued after it is either taken now or writes another byte.
        _ = (&shared.reader).read(&mut [0; 64]);
        let keys = mem::take(&mut *lock(&shared.keys));
        self.0.process.linger.expect_tasks(keys.len());
        Ok(keys)
    }
}

impl Bell {
    pub(super) fn waker(&self, key: u64) -> PyResult<Waker> {
        Ok(Arc::new(Ring { bell: self.0.get()?.clone(), key }).into())
    }
}

struct Ring {
    bell: Arc<Shared>,
    key: u64,
}

impl Wake for Ring {
    fn wake(self: Arc<Self>) {
        let mut keys = lock(&self.bell.keys);
        keys.push(self.key);
        if keys.len() == 1 {
            drop(keys);
            // If the socket is full, the loop has been told already.
            _ = (&self.bell.writer).write(&[0]);
        }
    }
}

#[cfg(unix)]
fn socket_pair() -> io::Result<(Socket, Socket)> {
    Socket::pair()
}

#[cfg(windows)]
fn socket_pair() -> io::Result<(Socket, Socket)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let writer = Socket::connect(listener.local_addr()?)?;
    writer.set_nodelay(true)?;
    match listener.accept()? {
        (reader, peer) if peer == writer.local_addr()? => Ok((reader, writer)),
        _ => Err(io::Error::other("another program connected to the event loop's socket")),
    }
}
