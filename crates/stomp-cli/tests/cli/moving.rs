//! `stomp move`. The live tests add cuts and real brokers.

use crate::harness::{Broker, assert_fails, new_queue, numbers};

#[test]
fn a_move_keeps_the_order_and_stops_at_its_count() {
    let (source, other, target) = (Broker::serve(&[]), Broker::serve(&[]), new_queue());
    let queue = source.queue_of(&numbers(0..3000));
    let summary = source.ok(&["move", &queue, &target, "--count", "2001", "--to-url", &other.url], "");
    assert_eq!(summary, "2001 messages were moved\n");
    other.assert_holds(&target, &numbers(0..2001));
    source.assert_holds(&queue, &numbers(2001..3000));
}

#[test]
fn a_mistake_in_the_target_leaves_every_message_in_the_source() {
    let (broker, locked) = (Broker::serve(&[]), Broker::serve(&["--login", "dev:secret"]));
    let queue = broker.queue_of(&numbers(0..50));
    let transfer = |more: &[&str]| broker.run(&[&["move", &queue, "--idle", "1s"], more].concat(), "");
    assert_fails(&transfer(&["/qeue/jobs"]), 2, &["may be dropped", "--force"]);
    assert_fails(&transfer(&["/qeue/jobs", "--force"]), 4, &["0 messages were moved"]);
    assert_fails(&transfer(&["/queue/jobs", "--to-url", &locked.url]), 4, &["login"]);
    broker.assert_holds(&queue, &numbers(0..50));
}

#[test]
fn another_broker_gets_none_of_the_sources_headers() {
    let (source, other) = (Broker::serve(&[]), Broker::serve(&[]));
    let queue = source.queue_of("one\n");
    let flags = ["-n", "1", "--trace", "--connect-header", "tenant:a", "--to-url", &other.url, "--to-vhost", "far"];
    let trace =
        String::from_utf8(source.run(&[&["move", &queue, "/queue/b"], &flags[..]].concat(), "").stderr).unwrap();
    let connects = Vec::from_iter(trace.lines().filter(|line| line.starts_with("> CONNECT")));
    assert!(
        connects.len() > 1 && connects.iter().all(|line| line.contains("tenant") != line.contains("far")),
        "{trace}"
    );
    other.assert_holds("/queue/b", "one\n");
}

#[test]
fn a_faulty_secret_header_is_not_repeated() {
    let output = Broker::serve(&[]).run(&["send", "/queue/a", "x", "--http-header", "Bearer s3cret"], "");
    assert_fails(&output, 2, &["NAME:VALUE"]);
    assert!(!String::from_utf8_lossy(&output.stderr).contains("s3cret"));
}
