use std::io::Read;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use crate::harness::{BINARY, Broker, CONNECT, Peer, header};

/// 64 MiB in all: far more than a queue and the kernel's buffers hold.
const FLOOD: usize = 4096;

fn send(destination: &str, number: usize) -> String {
    format!("SEND\ndestination:{destination}\nn:{number}\n\n{}\0", "x".repeat(16 << 10))
}

fn next_number(consumer: &mut Peer) -> usize {
    header(&consumer.expect("MESSAGE"), "n").parse().unwrap()
}

fn assert_stayed_small(broker: &Broker) {
    let peak = broker.memory_kib("VmHWM");
    assert!(peak.is_none_or(|kib| kib < 24 << 10), "the broker grew to {peak:?} KiB");
}

#[test]
fn producers_wait_for_a_slow_consumer_and_nothing_is_lost() {
    let broker = Broker::start();
    let mut consumer = broker.subscriber("/queue/slow", "auto");
    let producers = [0, 1].map(|parity| {
        let mut producer = broker.connect();
        thread::spawn(move || {
            (parity..FLOOD).step_by(2).for_each(|number| producer.write(send("/queue/slow", number)));
            producer.disconnect();
        })
    });
    thread::sleep(Duration::from_secs(1));
    assert!(!producers.iter().any(|producer| producer.is_finished()));
    broker.connect().publish("/queue/other", &["alive"]);
    broker.subscriber("/queue/other", "auto").receive(["alive"], false);

    let mut expected = [0, 1];
    for _ in 0..FLOOD {
        let number = next_number(&mut consumer);
        assert_eq!(number, expected[number % 2]);
        expected[number % 2] += 2;
        assert!(expected[0].abs_diff(expected[1]) < FLOOD / 2, "one producer is starved: {expected:?}");
    }
    producers.into_iter().for_each(|producer| producer.join().unwrap());
    assert_stayed_small(&broker);
}

#[test]
fn a_queue_flows_past_a_stuck_consumer_and_gets_its_share_back() {
    let broker = Broker::start();
    let mut stuck = broker.subscriber("/queue/a", "client");
    stuck.sync();
    let (mut producer, mut consumer) = (broker.connect(), broker.subscriber("/queue/a", "auto"));
    let producer = thread::spawn(move || {
        (0..FLOOD).for_each(|number| producer.write(send("/queue/a", number)));
        producer.disconnect();
    });
    // The stuck one can hold 1 MiB unacked, which is 64 of them.
    let mut numbers: Vec<_> = (64..FLOOD).map(|_| next_number(&mut consumer)).collect();
    drop(stuck);
    numbers.extend((0..64).map(|_| next_number(&mut consumer)));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..FLOOD));
    producer.join().unwrap();
    assert_stayed_small(&broker);
}

#[test]
fn a_topic_drops_a_subscriber_that_falls_behind_and_tells_it() {
    let broker = Broker::start();
    let [mut slow, mut fast] = [(); 2].map(|()| broker.subscriber("/topic/a", "auto"));
    slow.sync();
    fast.sync();
    for number in 0..FLOOD / 2 {
        fast.write(send("/topic/a", number));
        assert_eq!(next_number(&mut fast), number);
    }
    slow.expect_refusal("too slow");
    assert_stayed_small(&broker);
}

#[test]
fn a_producer_that_finds_no_room_is_told_which_frame_was_refused() {
    let (one_queue, many_queues) = (Broker::start(), Broker::start());
    let body = "x".repeat(1 << 20);
    let (mut sender, mut committer, mut spreader) = (one_queue.connect(), one_queue.connect(), many_queues.connect());
    sender.publish("/queue/a", &[&body]);
    (0..3).for_each(|number| spreader.publish(&format!("/queue/{number}"), &[&body]));
    sender.publish("/queue/jobs", &["job"]);
    committer.subscribe("/queue/jobs", "client");
    let [job] = committer.receive(["job"], false);

    let extra = "SEND\ndestination:/queue/a\nreceipt:extra\n\n\0";
    sender.write(extra);
    spreader.write(extra);
    committer.write("BEGIN\ntransaction:t\n\n\0SEND\ndestination:/queue/a\ntransaction:t\n\n\0");
    committer.settle("ACK\ntransaction:t", &job);
    committer.write("COMMIT\ntransaction:t\nreceipt:extra\n\n\0");
    for (mut peer, cause) in [(sender, "/queue/a is full"), (committer, "/queue/a is full"), (spreader, "memory")] {
        assert_eq!(header(&peer.expect_refusal(cause), "receipt-id"), "extra");
    }
    // The refused COMMIT's ack does not count either.
    one_queue.subscriber("/queue/jobs", "auto").receive(["job"], true);
    let mut consumer = one_queue.subscriber("/queue/a", "auto");
    assert_eq!(consumer.expect("MESSAGE").body().len(), body.len());
    consumer.sync();
}

#[test]
fn a_waiting_producer_gets_heart_beats_and_is_not_blamed_for_its_silence() {
    let broker = Broker::start();
    let mut producer = broker.dial();
    producer.write("CONNECT\naccept-version:1.2\nheart-beat:1000,1000\n\n\0");
    producer.expect("CONNECTED");
    producer.publish("/queue/a", &[&"x".repeat(1 << 20)]);
    (0..10).for_each(|number| producer.write(send("/queue/a", number)));
    // Two a second, so this outlasts the three seconds of silence that a client is allowed.
    let mut beats = [0; 9];
    producer.stream.read_exact(&mut beats).unwrap();
    assert_eq!(beats, [b'\n'; 9]);
    let mut consumer = broker.subscriber("/queue/a", "auto");
    consumer.expect("MESSAGE");
    assert!((0..10).all(|number| next_number(&mut consumer) == number));
    producer.disconnect();
}

#[test]
fn ten_thousand_idle_connections_are_held() {
    const COUNT: usize = 10_000;
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    assert!(limit > COUNT as u64 + 200, "this test needs more than the hard limit of {limit} open files");
    let broker = Broker::start();
    let mut peers: Vec<_> = (0..COUNT).map(|_| broker.connect()).collect();
    peers.iter_mut().for_each(Peer::sync);
    thread::sleep(Duration::from_secs(2));
    if let Some(kib) = broker.memory_kib("VmRSS") {
        println!("the broker's RSS with {COUNT} idle connections: {kib} KiB");
        assert!(kib < 4 * COUNT);
    }
    peers.iter_mut().for_each(Peer::sync);
}

#[test]
#[cfg(unix)]
fn running_out_of_file_descriptors_only_delays_new_clients() {
    let script = r#"ulimit -n 16 && exec "$0" 127.0.0.1:0"#;
    let broker = Broker::spawn(Command::new("sh").args(["-c", script, BINARY]).stderr(Stdio::null()));
    let mut first = broker.connect();
    let crowd: Vec<_> = (0..20).map(|_| broker.dial()).collect();
    let mut last = broker.dial();
    last.write(CONNECT);
    first.sync();
    drop(crowd);
    last.expect("CONNECTED");
}
