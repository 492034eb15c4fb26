//! A stand-in for a browser. It only counts frames, so that it takes little from the server's cores.

use memchr::memmem;
use stomp_tokio::{Endpoint, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// A frame's body. It has no NUL, so each NUL ends a frame.
pub const BODY: &str = concat!(
    r#"{"symbol":"ACME","bid":101.25,"ask":101.27,"volume":1200,"#,
    r#""time":"2027-01-08T12:00:00.000Z","seq":12}"#
);

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    WebSocket,
    SockJs,
}

pub struct Page {
    stream: Box<dyn Transport>,
    wire: Wire,
    /// The last bytes that were read, if they may be the start of a frame's end.
    rest: Vec<u8>,
}

impl Page {
    pub async fn open(address: &str, wire: Wire) -> Self {
        let url = match wire {
            Wire::WebSocket => format!("ws://{address}/ws"),
            Wire::SockJs => format!("ws://{address}/sockjs/000/{:x}/websocket", fastrand::u64(..)),
        };
        let mut page = Self { stream: Endpoint::new(&url).unwrap().dial().await.unwrap(), wire, rest: Vec::new() };
        page.write(&["CONNECT\naccept-version:1.2\nhost:bench\nlogin:bench\npasscode:secret\n\n\0"]).await;
        page.expect(1).await;
        page
    }

    pub async fn subscribe(&mut self, topic: &str) {
        self.write(&[format!("SUBSCRIBE\nid:sub-0\ndestination:{topic}\n\n\0")]).await;
    }

    /// Each frame is a WebSocket message of its own, and all share a write.
    pub async fn write(&mut self, frames: &[impl AsRef<str>]) {
        for frame in frames.iter().map(AsRef::as_ref) {
            match self.wire {
                Wire::WebSocket => self.stream.write_all(frame.as_bytes()).await.unwrap(),
                Wire::SockJs => self.stream.write_all(&serde_json::to_vec(&[frame]).unwrap()).await.unwrap(),
            }
        }
        self.stream.flush().await.unwrap();
    }

    pub async fn expect(&mut self, mut frames: usize) {
        let end: &[u8] = if self.wire == Wire::SockJs { br"\u0000" } else { b"\0" };
        let mut buffer = Vec::with_capacity(16 << 10);
        while frames != 0 {
            buffer.clear();
            buffer.append(&mut self.rest);
            let has_read = self.stream.read_buf(&mut buffer).await.unwrap() != 0;
            assert!(has_read && !buffer.starts_with(b"ERROR"), "{}", String::from_utf8_lossy(&buffer));
            frames = frames.checked_sub(memmem::find_iter(&buffer, end).count()).expect("no more come");
            self.rest.extend_from_slice(&buffer[buffer.len().saturating_sub(end.len() - 1)..]);
        }
    }
}

pub fn send_to(destination: &str, body: &str) -> String {
    format!("SEND\ndestination:{destination}\ncontent-length:{}\n\n{body}\0", body.len())
}
