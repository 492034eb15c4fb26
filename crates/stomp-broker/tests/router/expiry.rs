use std::time::Duration;

use stomp_proto::{Command, Timestamp};

use crate::harness::{LIMIT, World};

#[test]
fn expired_messages_leave_a_queue_from_anywhere_and_the_rest_keep_their_order() {
    let mut world = World::new();
    world.router.set_wall_clock(Timestamp::from_millis(0), Duration::from_secs(1000));
    let producer = world.connect();
    for (body, line) in [
        ("1", "expiration:101"),
        ("2", "expires:0"),
        ("gone", "expiration:100"),
        ("gone", "expires:1000100"),
        ("gone", "expires:5\nexpiration:9999"),
        ("3", "expires:1000101"),
        ("4", "other:1"),
    ] {
        world.request(producer, &format!("SEND\ndestination:/queue/a\n{line}"), body);
    }
    world.advance(100);
    assert_eq!(world.router.depth("/queue/a"), 4);
    let consumer = world.subscriber("/queue/a", "\nack:client");
    world.receive(consumer, ["1", "2", "3", "4"]);
    world.advance(1);
    world.cut(consumer);
    let consumer = world.subscriber("/queue/a", "");
    world.receive(consumer, ["2", "4"]);
    assert_eq!(world.router.memory(), 0);
}

#[test]
fn expiry_makes_room_for_a_producer_that_waits() {
    let mut world = World::new();
    let producer = world.connect();
    world.request(producer, "SEND\ndestination:/queue/a\nexpiration:500", &"x".repeat(LIMIT));
    world.write(producer, "SEND\ndestination:/queue/a\nreceipt:r", "waits");
    assert_eq!(world.router.deadline(producer), Some(Timestamp::from_millis(500)));
    world.advance(500);
    assert_eq!(world.frames(producer)[0].command(), Command::Receipt);
    assert!(world.router.memory() < 2000);
}

#[test]
fn a_topics_slow_subscriber_skips_what_has_expired() {
    let mut world = World::new();
    let (producer, reader) = (world.connect(), world.subscriber("/topic/a", "\nack:client\nprefetch-count:1"));
    world.send(producer, "/topic/a", &["1"]);
    world.write(producer, "SEND\ndestination:/topic/a\nexpiration:10", "gone");
    world.send(producer, "/topic/a", &["2"]);
    world.advance(10);
    let [first] = world.receive(reader, ["1"]);
    world.settle(reader, "ACK", &first);
    world.receive(reader, ["2"]);
}

#[test]
fn a_message_that_expires_after_it_was_dealt_is_not_written() {
    let mut world = World::new();
    let (producer, consumer) = (world.connect(), world.subscriber("/queue/a", ""));
    world.feed(producer, "SEND\ndestination:/queue/a\nexpiration:10", "gone");
    world.feed(producer, "SEND\ndestination:/queue/a", "kept");
    world.turn(producer);
    world.router.expire(Timestamp::from_millis(10));
    world.run(consumer);
    world.receive(consumer, ["kept"]);
    assert_eq!(world.router.memory(), 0);
}

#[test]
fn a_time_that_cannot_be_kept_is_refused() {
    let mut world = World::new();
    for (line, cause) in
        [("expiration:soon", "not a number"), ("expires:-1", "not a number"), ("expires:5", "no wall clock")]
    {
        let producer = world.connect();
        world.write(producer, &format!("SEND\ndestination:/queue/a\n{line}"), "");
        world.refusal(producer, cause);
    }
}
