//! What the worker adds to the plain loop, with a handler that does nothing.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};

use stomp_tokio::{Message, Worker};
use tokio::sync::Notify;

use crate::clients::{Library, Ours};
use crate::servers::Servers;
use crate::table::{Cost, Row, measure, rounds};
use crate::work::{self, Load};

type Settings = fn(Worker) -> Worker;

pub async fn run(servers: &Servers) {
    let kinds: [(&str, Settings); 2] = [
        ("one at a time", |worker| worker),
        ("16 at once, by key", |worker| worker.concurrency(16).order_by_header("message-id")),
    ];
    for (size, load) in
        [("64 B", Load::new(&servers.mio, 64, 100_000)), ("4 KiB", Load::new(&servers.mio, 4 << 10, 20_000))]
    {
        for (kind, settings) in kinds {
            let [worker, plain] = rounds(async || {
                work::flood::<Ours>(&load).await;
                let worker = consume(&load, settings).await;
                work::flood::<Ours>(&load).await;
                [worker, work::consume::<Ours>(&load).await]
            })
            .await;
            Row::new(format!("The worker, {kind}, {size}"), worker, "the plain loop", plain).print_cpu();
        }
    }
}

async fn consume(load: &Load, settings: Settings) -> Cost {
    let (client, load) = (Ours::connect(load).await, load.clone());
    let count = load.count;
    let work = async move {
        let (handled, done) = (AtomicUsize::new(0), Notify::new());
        let worker = settings(client.0.subscribe(&load.destination).prefetch(load.prefetch).await.unwrap().worker());
        let handle = |message: Message| {
            assert_eq!(message.body().len(), load.body.len());
            if handled.fetch_add(1, Ordering::Relaxed) + 1 == count {
                done.notify_one();
            }
            std::future::ready(Ok::<(), Infallible>(()))
        };
        worker.run_until(done.notified(), handle).await.unwrap();
        client.close().await;
    };
    measure(count, async { tokio::spawn(work).await.unwrap() }).await
}
