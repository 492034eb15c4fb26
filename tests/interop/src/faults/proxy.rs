//! A loopback proxy whose faults come at seeded byte counts.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use super::audit::{Audit, Report, Side};
use crate::peer::Peer;

/// It stops when it is dropped.
pub struct Proxy {
    pub port: u16,
    report: Arc<Mutex<Report>>,
    _task: JoinSet<io::Result<()>>,
}

impl Proxy {
    /// Each connection is cut before it has carried `max_bytes`, both directions together.
    pub async fn start(peer: Peer, seed: u64, max_bytes: u64) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, report, mut task) = (listener.local_addr()?.port(), Arc::default(), JoinSet::new());
        let shared = Arc::clone(&report);
        task.spawn(async move {
            let (mut random, mut links) = (Rng::with_seed(seed), JoinSet::new());
            for number in 1.. {
                let (client, broker) =
                    (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", peer.port())).await?);
                // One in ten falls in the handshake or the first frames after it.
                let budget = random.u64(1..if number % 10 == 5 { 600 } else { max_bytes });
                let link = Link { state: Mutex::new((budget, Audit::new())), report: Arc::clone(&shared) };
                links.spawn(link.carry(client, broker, random.fork(), number % 60 == 0));
            }
            Ok(())
        });
        Ok(Self { port, report, _task: task })
    }

    pub fn report(&self) -> Report {
        self.report.lock().unwrap().clone()
    }
}

struct Link {
    /// The bytes left until the cut, and what has been seen.
    state: Mutex<(u64, Audit)>,
    report: Arc<Mutex<Report>>,
}

impl Link {
    async fn carry(
        self,
        mut client: TcpStream,
        mut broker: TcpStream,
        mut random: Rng,
        is_silent: bool,
    ) -> io::Result<()> {
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let ((from_client, to_client), (from_broker, to_broker)) = (client.split(), broker.split());
        let ended = tokio::select! {
            ended = self.pump(Side::Client, from_client, to_broker, random.fork()) => ended,
            ended = self.pump(Side::Broker, from_broker, to_client, random.fork()) => ended,
        };
        if let Err(side) = ended {
            self.state.lock().unwrap().1.note_end(side, &mut self.report.lock().unwrap());
            return Ok(());
        }
        self.report.lock().unwrap().cuts += 1;
        if is_silent {
            self.report.lock().unwrap().silent_cuts += 1;
            tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
        } else if random.bool() {
            // A reset, where the others end with FIN.
            client.set_zero_linger()?;
            broker.set_zero_linger()?;
        }
        Ok(())
    }

    /// Returns at the cut, or fails with the side that has closed first.
    async fn pump(
        &self,
        side: Side,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        mut random: Rng,
    ) -> Result<(), Side> {
        let other = if side == Side::Client { Side::Broker } else { Side::Client };
        let mut buffer = vec![0; 8192];
        loop {
            // Lengths of every order of magnitude, down to one byte.
            let most = 1 << random.u8(0..=13);
            let count = from.read(&mut buffer[..random.usize(1..=most)]).await.ok().filter(|&count| count > 0);
            let bytes = &buffer[..count.ok_or(side)?];
            let (allowed, is_cut) = {
                let (budget, audit) = &mut *self.state.lock().unwrap();
                audit.note_bytes(side, bytes, &mut self.report.lock().unwrap());
                let allowed = (*budget).min(bytes.len() as u64);
                *budget -= allowed;
                (allowed as usize, *budget == 0)
            };
            if random.u16(..400) == 0 {
                self.report.lock().unwrap().stalls += 1;
                sleep(Duration::from_millis(random.u64(1..60))).await;
            }
            to.write_all(&bytes[..allowed]).await.map_err(|_| other)?;
            if is_cut {
                return Ok(());
            }
            // Lets the reader see this piece on its own.
            yield_now().await;
        }
    }
}
