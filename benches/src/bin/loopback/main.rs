//! `stomp-tokio`'s client over real sockets, on tokio's default runtime. `benches/loopback` builds and runs this.
//!
//! It starts the example broker and its own `serve` as processes. Arguments keep the groups of rows that they name.

mod clients;
mod command;
mod cores;
mod gateway;
mod servers;
mod table;
mod wide;
mod work;
mod worker;

use std::env;

use clients::{Iridium, Library, Ours};
use servers::Servers;
use table::{Cost, Row, rounds};
use work::Load;

const SIZES: [(&str, usize, usize); 3] = [("64 B", 64, 100_000), ("4 KiB", 4 << 10, 20_000), ("1 MiB", 1 << 20, 192)];

#[tokio::main]
async fn main() {
    rlimit::increase_nofile_limit(u64::MAX).expect("the fan-out needs many sockets");
    let groups = Vec::from_iter(env::args().skip(1));
    if groups == ["serve"] {
        return servers::serve().await;
    }
    if groups == ["bare-writer"] {
        return tokio::spawn(gateway::bare_writer::serve()).await.unwrap();
    }
    let wants = |group: &str| groups.is_empty() || groups.iter().any(|wanted| wanted == group);
    let servers = Servers::start();
    table::print_head();
    if wants("client") {
        for (name, size, count) in SIZES {
            beside_iridium(name, &Load::new(&servers.mio, size, count), true).await;
        }
        let load = Load { prefetch: 1000, ..Load::new(&servers.mio, 64, 100_000) };
        beside_iridium("64 B, prefetch 1,000", &load, true).await;
        let load = to_nobody(&servers, 200_000);
        let [ours, theirs] =
            rounds(async || [work::flood::<Ours>(&load).await, work::flood::<Iridium>(&load).await]).await;
        let row = Row::new("Unconfirmed sends, 64 B", ours, Iridium::NAME, theirs);
        row.print_rate();
        row.print_cpu();
    }
    if wants("round-trip") {
        round_trips(&servers).await;
    }
    if wants("wide") {
        wide::run(&servers).await;
    }
    if wants("worker") {
        worker::run(&servers).await;
    }
    if wants("command") {
        command::run(&servers).await;
    }
    if wants("gateway") {
        gateway::run(&servers).await;
    }
    if wants("cores") {
        cores::run().await;
    }
    if wants("brokers") {
        let base: u16 = env::var("BROKER_PORT_BASE").ok().and_then(|base| base.parse().ok()).expect("BROKER_PORT_BASE");
        for (name, port) in [("RabbitMQ 4", base + 23), ("Artemis", base + 43)] {
            let (load, ours) =
                (Load::new(&format!("tcp://127.0.0.1:{port}"), 64, 10_000), Load::new(&servers.mio, 64, 100_000));
            let [ours, theirs] =
                rounds(async || [work::through_queue::<Ours>(&ours).await, work::through_queue::<Ours>(&load).await])
                    .await;
            Row::new("The example broker, 64 B through a queue, not persistent", ours, name, theirs).print_rate();
            // RabbitMQ takes so long over each that it stops reading heart-beats.
            if name == "Artemis" {
                wide::many_subscriptions(name, &load).await;
            }
            beside_iridium(&format!("64 B, persistent, {name}"), &Load { is_stored: true, ..load }, false).await;
        }
    }
}

/// A topic without subscribers, so that the broker keeps nothing.
fn to_nobody(servers: &Servers, count: usize) -> Load {
    Load { destination: "/topic/nobody".into(), ..Load::new(&servers.mio, 64, count) }
}

async fn beside_iridium(name: &str, load: &Load, with_cpu: bool) {
    async fn both<L: Library>(load: &Load) -> [Cost; 2] {
        [work::send::<L>(load, 64).await, work::consume::<L>(load).await]
    }
    let mut is_ours_first = true;
    let [send, consume, their_send, their_consume] = rounds(async || {
        // They take turns to go first, since a broker on a JVM gets faster as it runs.
        is_ours_first = !is_ours_first;
        let (ours, theirs) = if is_ours_first {
            (both::<Ours>(load).await, both::<Iridium>(load).await)
        } else {
            let theirs = both::<Iridium>(load).await;
            (both::<Ours>(load).await, theirs)
        };
        [ours[0], ours[1], theirs[0], theirs[1]]
    })
    .await;
    for (work, ours, theirs) in
        [("64 tasks, confirmed sends", send, their_send), ("Consume and ack", consume, their_consume)]
    {
        let row = Row::new(format!("{work}, {name}"), ours, Iridium::NAME, theirs);
        row.print_rate();
        if with_cpu {
            row.print_cpu();
        }
    }
}

async fn round_trips(servers: &Servers) {
    let load = to_nobody(servers, 10_000);
    let [ours, theirs, echo, blocking] = rounds(async || {
        [
            work::send::<Ours>(&load, 1).await,
            work::send::<Iridium>(&load, 1).await,
            work::echo(&servers.echo, &load).await,
            work::send_blocking(&load).await,
        ]
    })
    .await;
    Row::new("One confirmed send at a time", ours, Iridium::NAME, theirs).print_time();
    Row::new("One confirmed send at a time", ours, "a bare TCP echo", echo).print_time();
    Row::new("One confirmed send at a time, blocking", blocking, "async", ours).print_time();
}
