//! A stand-in for a browser. It only counts frames, so that it takes little from the server's cores.

use stomp_tokio::{Endpoint, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// A frame's body. It has no NUL, so each NUL ends a frame.
pub const BODY: &str = concat!(
    r#"{"symbol":"ACME","bid":101.25,"ask":101.27,"volume":1200,"#,
    r#""time":"2027-01-08T12:00:00.000Z","seq":12}"#
);

pub struct Page(Box<dyn Transport>);

impl Page {
    pub async fn open(url: &str) -> Self {
        let mut page = Self(Endpoint::new(url).unwrap().dial().await.unwrap());
        page.write(&["CONNECT\naccept-version:1.2\nhost:bench\nlogin:bench\npasscode:secret\n\n\0"]).await;
        page.expect(1).await;
        page
    }

    pub async fn subscribed(url: &str, topic: &str) -> Self {
        let mut page = Self::open(url).await;
        page.write(&[format!("SUBSCRIBE\nid:sub-0\ndestination:{topic}\n\n\0")]).await;
        page
    }

    /// Each frame is a WebSocket message of its own, and all share a write.
    pub async fn write(&mut self, frames: &[impl AsRef<[u8]>]) {
        for frame in frames {
            self.0.write_all(frame.as_ref()).await.unwrap();
        }
        self.0.flush().await.unwrap();
    }

    pub async fn expect(&mut self, mut frames: usize) {
        let mut buffer = Vec::with_capacity(16 << 10);
        while frames != 0 {
            buffer.clear();
            self.0.read_buf(&mut buffer).await.unwrap();
            assert!(!buffer.is_empty() && !buffer.starts_with(b"ERROR"), "{}", String::from_utf8_lossy(&buffer));
            frames = frames.checked_sub(buffer.iter().filter(|&&byte| byte == 0).count()).expect("no more come");
        }
    }
}

pub fn send_to(destination: &str) -> String {
    format!("SEND\ndestination:{destination}\ncontent-length:{}\n\n{BODY}\0", BODY.len())
}
