//! Measures this process's resident memory, and so has it to itself. Only Linux tells.
#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "served/harness.rs"]
mod harness;

use std::time::Duration;

use harness::{Peer, serve_http};
use stomp_broker::Broker;

const QUEUE_LIMIT: usize = 1 << 20;

fn peak_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    kib.map(|kib: usize| kib << 10).unwrap()
}

/// Twenty browsers never read and one reads slowly, each with a topic of its own.
#[tokio::test]
async fn slow_and_dead_browsers_neither_stall_the_others_nor_pass_the_memory_limit() {
    let broker = Broker::builder().queue_limit(QUEUE_LIMIT).anonymous();
    let address = serve_http(&broker).await;
    let browser = async |topic: &str| {
        let mut peer = Peer::websocket(address).await.log_in("").await;
        peer.request(&format!("SUBSCRIBE\nid:s\ndestination:/topic/{topic}"), "").await;
        peer
    };
    let (mut healthy, mut slow, mut dead) = (browser("healthy").await, browser("0").await, Vec::new());
    for topic in 1..=20 {
        dead.push(browser(&topic.to_string()).await);
    }
    tokio::spawn(async move {
        while slow.next().await.is_some() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });

    let (mut host, body, before) = (Peer::new(broker.stream()).log_in("").await, "x".repeat(32 << 10), peak_bytes());
    let topics = || (0..=20).map(|topic| format!("/topic/{topic}"));
    // The kernel's buffers take an amount that differs by system, so this goes on until all are dropped.
    for round in 0.. {
        for topic in topics() {
            host.request(&format!("SEND\ndestination:{topic}"), &body).await;
        }
        host.request("SEND\ndestination:/topic/healthy", &round.to_string()).await;
        assert_eq!(healthy.expect("MESSAGE").await.body(), round.to_string().as_bytes());
        if topics().all(|topic| broker.subscribers(&topic) == 0) {
            break;
        }
        assert!(round < 2000, "a browser that is 64 MiB behind is still subscribed");
    }
    let growth = peak_bytes() - before;
    println!("the process grew by {} KiB", growth >> 10);
    // The limit on all messages, and each connection's own buffers.
    assert!(growth < 8 * QUEUE_LIMIT + 22 * (384 << 10), "it grew by {growth} bytes");
}
