//! Whether the broker's time grows with the count of what a client can repeat, and no faster.
//!
//!     cargo run --release -p stomp-benches --bin repeats [TEXT]

mod clients;

use std::env;
use std::time::Duration;

use clients::Clients;
use cpu_time::ThreadTime;

/// Sets the broker up for a count, and gives the time of that many operations.
type Case = fn(&mut Clients, usize) -> Duration;

const CASES: &[(&str, usize, Case)] = &[
    ("Connect and close", 1000, |all, count| {
        timed(|| all.connect_many(count, "").into_iter().for_each(|id| all.close(id)))
    }),
    ("Subscribe to one queue", 20_000, |all, count| timed(|| crowd(all, count, |_| "/queue/a".into()))),
    ("Close subscriptions to one queue", 20_000, |all, count| close(all, count, |_| "/queue/a".into())),
    ("Close subscriptions to one topic", 20_000, |all, count| close(all, count, |_| "/topic/a".into())),
    ("Close subscriptions to as many topics", 10_000, |all, count| close(all, count, |n| format!("/topic/{n}"))),
    ("Subscribe and unsubscribe beside as many", 10_000, |all, count| {
        crowd(all, count, |_| "/queue/a".into());
        write(all, &"SUBSCRIBE\nid:s\ndestination:/queue/a\n\n\0UNSUBSCRIBE\nid:s\n\n\0".repeat(count))
    }),
    ("Send to one queue", 20_000, |all, count| write(all, &send("/queue/a", "").repeat(count))),
    ("Send to as many queues", 10_000, |all, count| write(all, &each(count, |n| send(&format!("/queue/{n}"), "")))),
    ("Send to as many consumers", 10_000, |all, count| {
        crowd(all, count, |_| "/queue/a".into());
        write(all, &send("/queue/a", "").repeat(count))
    }),
    ("Subscribers of 10 sends", 1000, |all, count| {
        all.connect_many(count, &subscribe(0, "/topic/a", "auto"));
        write(all, &send("/topic/a", "").repeat(10))
    }),
    ("Sends in a COMMIT to 1,000 stalled subscribers", 10_000, |all, count| {
        all.connect_many(1000, &subscribe(0, "/topic/a", "client\nprefetch-count:1"));
        let sends = send("/topic/a", "\ntransaction:t").repeat(count);
        write(all, &format!("BEGIN\ntransaction:t\n\n\0{sends}COMMIT\ntransaction:t\n\n\0"))
    }),
    ("Begin, send and abort", 10_000, |all, count| {
        let held = send("/queue/a", "\ntransaction:t");
        write(all, &format!("BEGIN\ntransaction:t\n\n\0{held}ABORT\ntransaction:t\n\n\0").repeat(count))
    }),
    ("Ack, newest first", 800, |all, count| settle(all, count, "ACK")),
    ("Nack, newest first", 800, |all, count| settle(all, count, "NACK")),
    ("Requests with as many reply queues", 10_000, |all, count| {
        write(all, &each(count, |n| send("/queue/a", &format!("\nreply-to:/temp-queue/{n}"))))
    }),
    ("Producers that wait for a full queue", 1000, |all, count| {
        write(all, &format!("SEND\ndestination:/queue/a\n\n{}\0", "x".repeat(1 << 20)).repeat(64));
        timed(|| {
            let producers = all.connect_many(count, &send("/queue/a", ""));
            all.router.purge("/queue/a");
            producers.into_iter().for_each(|id| all.write(id, ""));
            assert_eq!(all.router.depth("/queue/a"), count);
        })
    }),
    ("Headers in a message to 1,000 subscribers", 1000, |all, count| {
        fan_out(all, &each(count, |n| format!("\n{n}:")), 0)
    }),
    ("Bytes of body, for comparison", 5889, |all, count| fan_out(all, "", count)),
];

fn main() {
    let wanted = env::args().nth(1).unwrap_or_default();
    println!("| What is repeated | Count | ms | Ten times the count, ms | Ratio |\n|---|--:|--:|--:|--:|");
    for (name, count, case) in CASES.iter().filter(|(name, ..)| name.contains(&wanted)) {
        let best =
            |count| (0..5).map(|_| case(&mut Clients::default(), count).as_secs_f64() * 1e3).fold(f64::MAX, f64::min);
        let (few, many) = (best(*count), best(10 * count));
        println!("| {name} | {count} | {few:.2} | {many:.1} | {:.1} |", many / few);
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = ThreadTime::now();
    work();
    start.elapsed()
}

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn send(destination: &str, lines: &str) -> String {
    format!("SEND\ndestination:{destination}{lines}\n\n\0")
}

fn subscribe(id: usize, destination: &str, mode: &str) -> String {
    format!("SUBSCRIBE\nid:{id}\ndestination:{destination}\nack:{mode}\n\n\0")
}

fn write(all: &mut Clients, frames: &str) -> Duration {
    timed(|| all.connect_many(1, frames))
}

/// Makes subscriptions, a thousand on each connection.
fn crowd(all: &mut Clients, count: usize, name: fn(usize) -> String) -> Vec<stomp_broker::ClientId> {
    let frames = |first: usize| each(1000, |id| subscribe(id, &name(first + id), "auto"));
    (0..count).step_by(1000).flat_map(|first| all.connect_many(1, &frames(first))).collect()
}

fn close(all: &mut Clients, count: usize, name: fn(usize) -> String) -> Duration {
    let crowd = crowd(all, count, name);
    timed(|| crowd.into_iter().for_each(|id| all.close(id)))
}

fn settle(all: &mut Clients, count: usize, command: &str) -> Duration {
    let frames = subscribe(0, "/queue/a", "client-individual") + &send("/queue/a", "").repeat(count);
    let consumer = all.connect_many(1, &frames)[0];
    let frames = each(count, |n| format!("{command}\nmessage-id:{}\n\n\0", count - n));
    timed(|| all.write(consumer, &frames))
}

fn fan_out(all: &mut Clients, lines: &str, body: usize) -> Duration {
    all.connect_many(1000, &subscribe(0, "/topic/a", "auto"));
    write(all, &format!("SEND\ndestination:/topic/a{lines}\n\n{}\0", "x".repeat(body)).repeat(10))
}
