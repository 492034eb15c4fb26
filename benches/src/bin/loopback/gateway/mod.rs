//! The server's CPU for each delivery: the example `gateway`, its Spring original, and a bare writer.

pub mod bare_writer;
mod page;
mod server;

use std::process::Command;

use self::page::{BODY, Wire};
use self::server::{Server, Work};
use crate::servers::{Servers, built};
use crate::table::{Row, rounds};

const SINGLE: (&str, Work) = ("1,000 subscribers, one message at a time", fan_out(Wire::WebSocket, 1, 50, small));
const BURSTS: (&str, Work) = ("1,000 subscribers, bursts of 100", fan_out(Wire::WebSocket, 100, 2, small));
const ROUTE: (&str, Work) = ("A SEND through a route and back, 100 pages", Work::RoundTrips);
const OTHERS: [(&str, Work); 6] = [
    ("1,000 topics with one subscriber each, bursts of 100", Work::OwnTopics("news")),
    ("The same with 1,000 patterns", Work::OwnTopics("*")),
    ROUTE,
    ("1,000 subscribers, one message of 6 KB at a time", fan_out(Wire::WebSocket, 1, 20, large)),
    ("The same over SockJS", fan_out(Wire::SockJs, 1, 20, large)),
    ("1,000 subscribers over SockJS, bursts of 100", fan_out(Wire::SockJs, 100, 2, small)),
];

const fn fan_out(wire: Wire, burst: usize, bursts: usize, body: fn() -> String) -> Work {
    Work::FanOut { wire, burst, bursts, body }
}

fn small() -> String {
    BODY.into()
}

/// Spring refuses a WebSocket message of over 8 KiB, SockJS's escapes included.
fn large() -> String {
    r#"{"city":"Zürich – 東京","note":"a line of a chat, as long as most of them are","seq":12},"#.repeat(64)
}

pub async fn run(servers: &Servers) {
    let gateway =
        |relay: &[&str]| Server::start(Command::new(built("examples/gateway")).arg("127.0.0.1:0").args(relay));
    let (ours, spring) = (gateway(&[]), Server::spring());
    let bare = Server::start(Command::new(built("loopback")).arg("bare-writer"));
    // Its compiler's time must not count.
    for (_, work) in [SINGLE, BURSTS].into_iter().chain(OTHERS).cycle().take(2 * (2 + OTHERS.len())) {
        spring.measure(work).await;
    }
    for (name, work) in [SINGLE, BURSTS] {
        let [ours, spring, bare] =
            rounds(async || [ours.measure(work).await, spring.measure(work).await, bare.measure(work).await]).await;
        Row::new(name, ours, "Spring", spring).print_cpu();
        Row::new(name, ours, "the bare writer", bare).print_cpu();
    }
    for (name, work) in OTHERS {
        let [ours, spring] = rounds(async || [ours.measure(work).await, spring.measure(work).await]).await;
        Row::new(name, ours, "Spring", spring).print_cpu();
    }
    let (relayed, (name, work)) = (gateway(&[&servers.mio]), ROUTE);
    let [relayed, alone] = rounds(async || [relayed.measure(work).await, ours.measure(work).await]).await;
    Row::new(format!("{name}, with a relay"), relayed, "none", alone).print_cpu();
}
