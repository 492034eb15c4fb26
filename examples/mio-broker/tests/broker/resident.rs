//! The limits have to hold for the process's resident memory, whatever the messages are like.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::harness::{BINARY, Broker};

fn peak_mib(broker: &Broker) -> usize {
    let mib = broker.memory_kib("VmHWM").unwrap() >> 10;
    println!("the broker's peak RSS: {mib} MiB");
    mib
}

#[test]
fn queued_messages_do_not_keep_the_buffers_of_larger_ones() {
    let broker = Broker::spawn(Command::new(BINARY).arg("127.0.0.1:0"));
    let frame = |to: &str, len| format!("SEND\ndestination:{to}\ncontent-length:{len}\n\n{}\0", "x".repeat(len));
    let (mut producer, pair) = (broker.connect(), frame("/queue/a", 70_000) + &frame("/topic/empty", 3 << 20));
    // 60 MiB stay queued.
    (0..900).for_each(|_| producer.write(&pair));
    producer.sync();
    assert!(peak_mib(&broker) < 64 + 24);
}

/// With queues of 4 MiB, all messages together may take 32 MiB.
fn assert_empty_messages_stay_within_the_limit(queues: usize) {
    let broker = Broker::spawn(Command::new(BINARY).args(["127.0.0.1:0", "4"]));
    let (mut producer, before) = (broker.connect(), peak_mib(&broker));
    producer.write((0..300_000).map(|n| format!("SEND\ndestination:/queue/{}\n\n\0", n % queues)).collect::<String>());
    producer.expect_refusal("memory is full");
    assert!(peak_mib(&broker) - before <= 33);
}

#[test]
fn a_messages_bookkeeping_counts() {
    assert_empty_messages_stay_within_the_limit(16);
}

#[test]
fn a_queues_bookkeeping_counts() {
    assert_empty_messages_stay_within_the_limit(usize::MAX);
}
