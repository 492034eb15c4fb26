//! Another address for a broker, which goes down when it is dropped.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::peer::Peer;

const KEPT: usize = 4096;

pub struct Relay {
    pub port: u16,
    /// The first bytes that clients have sent.
    heard: Arc<Mutex<Vec<u8>>>,
    /// How many bytes it has carried, in both directions.
    carried: watch::Sender<usize>,
    cuts: watch::Sender<()>,
    _task: JoinSet<io::Result<()>>,
}

impl Relay {
    pub async fn start(peer: Peer) -> io::Result<Self> {
        let (listener, mut task) = (TcpListener::bind("127.0.0.1:0").await?, JoinSet::new());
        let (port, heard) = (listener.local_addr()?.port(), Arc::<Mutex<Vec<u8>>>::default());
        let (carried, cuts) = (watch::Sender::new(0), watch::Sender::new(()));
        let shared = (heard.clone(), carried.clone(), cuts.clone());
        task.spawn(async move {
            let mut links = JoinSet::new();
            loop {
                let (mut near, mut far) =
                    (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", peer.port())).await?);
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                let (heard, carried, mut cut) = (shared.0.clone(), shared.1.clone(), shared.2.subscribe());
                links.spawn(async move {
                    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
                    let both = async {
                        tokio::try_join!(
                            pump(from_near, to_far, Some(&heard), &carried),
                            pump(from_far, to_near, None, &carried)
                        )
                    };
                    tokio::select! {
                        _ = cut.changed() => {}
                        _ = both => {}
                    }
                });
            }
        });
        Ok(Self { port, heard, carried, cuts, _task: task })
    }

    pub fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock().unwrap()).into()
    }

    /// Returns once it has carried so many more bytes.
    pub async fn carry(&self, bytes: usize) {
        let end = *self.carried.borrow() + bytes;
        _ = self.carried.subscribe().wait_for(|carried| *carried >= end).await;
    }

    /// Ends the connections that are open.
    pub fn cut(&self) {
        self.cuts.send_replace(());
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    heard: Option<&Mutex<Vec<u8>>>,
    carried: &watch::Sender<usize>,
) -> io::Result<()> {
    let mut buffer = vec![0; 8192];
    loop {
        let count = from.read(&mut buffer).await?;
        if count == 0 {
            return to.shutdown().await;
        }
        if let Some(mut heard) = heard.map(|heard| heard.lock().unwrap()).filter(|heard| heard.len() < KEPT) {
            heard.extend(&buffer[..count]);
        }
        carried.send_modify(|carried| *carried += count);
        to.write_all(&buffer[..count]).await?;
    }
}
