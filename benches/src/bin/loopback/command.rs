//! The `stomp` command, from and to a file, beside the client that it wraps.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use futures_util::future::try_join_all;
use tokio::task::spawn_blocking;

use crate::clients::{Library, Ours};
use crate::servers::{Servers, built};
use crate::table::{Cost, Row, measure, rounds};
use crate::work::{self, Load};

pub async fn run(servers: &Servers) {
    let load = Load::new(&servers.mio, 64, 200_000);
    let (lines, path) = ([&load.body[..], b"\n"].concat().repeat(load.count), built("loopback.lines"));
    fs::write(&path, &lines).unwrap();
    let count = load.count.to_string();
    let [send, listen, pipelined, consume] = rounds(async || {
        [
            stomp(&load, ["send", &load.destination, "--lines"], File::open(&path).unwrap().into(), Stdio::null())
                .await,
            stomp(
                &load,
                ["listen", &load.destination, "--count", &count],
                Stdio::null(),
                File::create(&path).unwrap().into(),
            )
            .await,
            pipeline(&load).await,
            work::consume::<Ours>(&load).await,
        ]
    })
    .await;
    assert!(fs::read(&path).unwrap() == lines, "`listen` has not printed what `send` was given");
    fs::remove_file(path).unwrap();
    Row::new("`stomp send --lines`", send, "pipelined sends", pipelined).print_rate();
    Row::new("`stomp listen`", listen, "consume and ack", consume).print_rate();
    for (size, len, count) in [("64 B", 64, 100_000), ("64 KiB", 64 << 10, 2000)] {
        moves(size, &Load::new(&servers.mio, len, count)).await;
    }
}

async fn moves(size: &str, load: &Load) {
    let (target, count) = (Load { destination: "/queue/moved".into(), ..load.clone() }, load.count.to_string());
    let arguments = ["move", &load.destination, &target.destination, "--count", &count];
    let [moved, pipelined, _] = rounds(async || {
        let pipelined = pipeline(load).await;
        [stomp(load, arguments, Stdio::null(), Stdio::null()).await, pipelined, work::consume::<Ours>(&target).await]
    })
    .await;
    Row::new(format!("`stomp move`, {size}"), moved, "pipelined sends", pipelined).print_rate();
}

async fn stomp<const N: usize>(load: &Load, arguments: [&str; N], input: Stdio, output: Stdio) -> Cost {
    let mut command = Command::new(built("stomp"));
    command.args(["--url", &load.url]).args(arguments).stdin(input).stdout(output).stderr(Stdio::piped());
    measure(load.count, async {
        let output = spawn_blocking(move || command.output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{output:?}");
    })
    .await
}

/// One task that keeps its messages in order, and waits for the confirmations of each batch behind the next.
async fn pipeline(load: &Load) -> Cost {
    const BATCH: usize = 500;
    let (Ours(client), count, load) = (Ours::connect(load).await, load.count, load.clone());
    let work = async move {
        let mut earlier = Vec::new();
        for _ in 0..count / BATCH {
            let mut batch = Vec::new();
            for _ in 0..BATCH {
                batch.push(client.send(&load.destination, &load.body[..]).pipeline().await?);
            }
            for confirmation in std::mem::replace(&mut earlier, batch) {
                confirmation.await?;
            }
        }
        try_join_all(earlier).await?;
        client.shutdown().await
    };
    measure(count, async { tokio::spawn(work).await.unwrap().unwrap() }).await
}
