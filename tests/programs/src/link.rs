//! The link between the audited client and its broker, which can stall and be cut.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use crate::Dial;

const BUFFER: usize = 64 << 10;

/// RabbitMQ resets a connection that is not read for this long, so the link does that for every broker.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum Toward {
    Broker,
    Client,
}

#[derive(Clone, Default)]
pub struct Link(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By direction.
    stalled_until: [Option<Instant>; 2],
    carriers: Vec<AbortHandle>,
}

impl Link {
    pub async fn open(self, dial: Dial) -> io::Result<DuplexStream> {
        let (link, broker, (near, far)) = (self.clone(), dial().await?, tokio::io::duplex(BUFFER));
        let carrier = tokio::spawn(async move {
            let ((from_broker, to_broker), (from_client, to_client)) =
                (tokio::io::split(broker), tokio::io::split(far));
            tokio::select! {
                _ = link.pump(Toward::Broker, from_client, to_broker) => {}
                _ = link.pump(Toward::Client, from_broker, to_client) => {}
            }
        });
        self.0.lock().unwrap().carriers.push(carrier.abort_handle());
        Ok(near)
    }

    async fn pump(
        &self,
        toward: Toward,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut buffer = vec![0; BUFFER];
        loop {
            let count = from.read(&mut buffer).await?;
            let stalled_until = self.0.lock().unwrap().stalled_until[toward as usize];
            if let Some(end) = stalled_until.filter(|&end| end > Instant::now()) {
                sleep_until(end).await;
            }
            if count == 0 {
                return Ok(());
            }
            match toward {
                Toward::Broker => to.write_all(&buffer[..count]).await?,
                Toward::Client => timeout(PATIENCE, to.write_all(&buffer[..count])).await??,
            }
        }
    }

    pub fn stall(&self, toward: Toward, span: Duration) {
        self.0.lock().unwrap().stalled_until[toward as usize] = Some(Instant::now() + span);
    }

    /// It ends every connection, and what is on its way is lost.
    pub fn cut(&self) {
        self.0.lock().unwrap().carriers.drain(..).for_each(|carrier| carrier.abort());
    }
}
