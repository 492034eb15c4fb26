//! How the broker's rate grows from one thread to two. Its streams are in memory, so no client takes a core from it.

use std::io::Cursor;
use std::sync::Arc;

use stomp_broker::Broker;
use tokio::io::{AsyncReadExt, duplex, join, sink};
use tokio::runtime;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking, yield_now};
use tokio_util::io::InspectWriter;

use crate::table::{Cost, Row, measure, rounds};

const CONNECT: &str = "CONNECT\naccept-version:1.2\n\n\0";

#[derive(Clone, Copy)]
struct Traffic {
    /// Each has a publisher of its own.
    topics: usize,
    subscribers_each: usize,
    sends_each: usize,
    size: usize,
}

pub async fn run() {
    let cases = [
        (
            "1 topic, 1,000 subscribers, 100 B",
            Traffic { topics: 1, subscribers_each: 1000, sends_each: 1000, size: 100 },
        ),
        (
            "8 topics with one subscriber each, 100 B",
            Traffic { topics: 8, subscribers_each: 1, sends_each: 50_000, size: 100 },
        ),
        (
            "8 topics with one subscriber each, 16 KiB",
            Traffic { topics: 8, subscribers_each: 1, sends_each: 2000, size: 16 << 10 },
        ),
    ];
    for (name, traffic) in cases {
        let [two, one] = rounds(async || [on_threads(2, traffic).await, on_threads(1, traffic).await]).await;
        Row::new(format!("Two threads: {name}"), two, "one thread", one).print_rate();
    }
}

async fn on_threads(threads: usize, traffic: Traffic) -> Cost {
    let runtime = move || runtime::Builder::new_multi_thread().worker_threads(threads).enable_time().build().unwrap();
    spawn_blocking(move || runtime().block_on(deliver(traffic))).await.unwrap()
}

async fn deliver(Traffic { topics, subscribers_each, sends_each, size }: Traffic) -> Cost {
    let (broker, served, mut clients) = (Broker::anonymous(), Arc::new(Semaphore::new(0)), JoinSet::new());
    let mut far_ends = Vec::new();
    let mut serve = |input: String, frames: usize| {
        let (served, mut left) = (served.clone(), frames);
        // As on a WebSocket, each write is one frame.
        let output = InspectWriter::new(sink(), move |_| {
            left = left.checked_sub(1).expect("no more come");
            if left == 0 {
                served.add_permits(1);
            }
        });
        let (silence, far_end) = duplex(1);
        far_ends.push(far_end);
        clients.spawn(broker.serve_websocket(join(Cursor::new(input).chain(silence), output)));
    };
    let names = Vec::from_iter((0..topics).map(|number| format!("/topic/{number}")));
    for name in &names {
        (0..subscribers_each)
            .for_each(|_| serve(format!("{CONNECT}SUBSCRIBE\nid:0\ndestination:{name}\n\n\0"), 1 + sends_each));
        while broker.subscribers(name) < subscribers_each {
            yield_now().await;
        }
    }
    let send = |name| format!("SEND\ndestination:{name}\ncontent-length:{size}\n\n{}\0", "x".repeat(size));
    let inputs = Vec::from_iter(names.iter().map(|name| CONNECT.to_owned() + &send(name).repeat(sends_each)));
    measure(topics * subscribers_each * sends_each, async {
        inputs.into_iter().for_each(|input| serve(input, 1));
        served.acquire_many((topics * (subscribers_each + 1)) as u32).await.unwrap().forget();
    })
    .await
}
