//! The kinds of work that several rows share. Each runs in spawned tasks, as a service's would.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stomp_tokio::blocking;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};

use crate::clients::{Library, builder};
use crate::table::{Cost, measure};

#[derive(Clone)]
pub struct Load {
    pub url: String,
    /// The certificate to trust, in PEM.
    pub roots: Option<String>,
    pub destination: String,
    pub body: Arc<[u8]>,
    pub count: usize,
    pub is_stored: bool,
    /// Both clients are given the same, which starts as our default.
    pub prefetch: u32,
}

impl Load {
    pub fn new(url: &str, size: usize, count: usize) -> Self {
        let destination = format!("/queue/bench{}", std::process::id());
        Self {
            url: url.into(),
            roots: None,
            destination,
            body: vec![b'x'; size].into(),
            count,
            is_stored: false,
            prefetch: 100,
        }
    }
}

/// Makes `count` calls from `tasks` tasks, each of which waits for one before it starts the next.
pub async fn in_tasks<F>(tasks: usize, count: usize, call: impl Fn(Calls) -> F) -> Cost
where
    F: Future<Output = ()> + Send + 'static,
{
    let made = Arc::new(AtomicUsize::new(0));
    measure(count, async { JoinSet::from_iter((0..tasks).map(|_| call(Calls(made.clone(), count)))).join_all().await })
        .await
}

/// The numbers of the calls, shared out among the tasks.
pub struct Calls(Arc<AtomicUsize>, usize);

impl Iterator for Calls {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        Some(self.0.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < self.1)
    }
}

pub async fn send<L: Library>(load: &Load, tasks: usize) -> Cost {
    let client = L::connect(load).await;
    let cost = in_tasks(tasks, load.count, |calls| {
        let (client, load) = (client.clone(), load.clone());
        async move {
            for _ in calls {
                client.send(&load).await;
            }
        }
    });
    let cost = cost.await;
    client.close().await;
    cost
}

/// The close counts, since only then has everything left.
pub async fn flood<L: Library>(load: &Load) -> Cost {
    let (client, count, load) = (L::connect(load).await, load.count, load.clone());
    measure(count, async {
        let client = tokio::spawn(async move {
            client.flood(&load).await;
            client
        });
        client.await.unwrap().close().await;
    })
    .await
}

/// From a producer to a consumer at the same time, which shows the broker's speed.
pub async fn through_queue<L: Library>(load: &Load) -> Cost {
    measure(load.count, async { tokio::join!(flood::<L>(load), consume::<L>(load)) }).await
}

pub async fn consume<L: Library>(load: &Load) -> Cost {
    consume_all::<L>(std::slice::from_ref(load)).await
}

/// One subscription and one task for each load, on one connection. The close counts, since it flushes the acks.
pub async fn consume_all<L: Library>(loads: &[Load]) -> Cost {
    let client = L::connect(&loads[0]).await;
    measure(loads.iter().map(|load| load.count).sum(), async {
        let work = loads.iter().cloned().map(|load| (client.clone(), load));
        JoinSet::from_iter(work.map(|(client, load)| async move { client.consume(&load).await })).join_all().await;
        client.close().await;
    })
    .await
}

pub async fn send_blocking(load: &Load) -> Cost {
    let (count, load, builder) = (load.count, load.clone(), builder(load));
    let work = move || {
        let client = blocking::Client::from_builder(builder).unwrap();
        (0..count).for_each(|_| client.send(&load.destination, &load.body[..]).unwrap());
    };
    measure(count, async { spawn_blocking(work).await.unwrap() }).await
}

/// The same body, there and back, on a tokio socket with no protocol.
pub async fn echo(address: &str, load: &Load) -> Cost {
    let (mut socket, mut body) = (TcpStream::connect(address).await.unwrap(), load.body.to_vec());
    socket.set_nodelay(true).unwrap();
    let (count, mut answer) = (load.count, vec![0; 4096]);
    let work = async move {
        for _ in 0..count {
            socket.write_all(&body).await.unwrap();
            // A read that does not fill its buffer tells tokio that the socket is empty, which saves it a system call.
            let len = socket.read(&mut answer).await.unwrap();
            body.copy_from_slice(&answer[..len]);
        }
    };
    measure(count, async { tokio::spawn(work).await.unwrap() }).await
}
