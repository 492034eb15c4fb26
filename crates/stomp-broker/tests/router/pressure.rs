use stomp_proto::Command;

use crate::harness::{LIMIT, World, header};

#[test]
fn a_producer_that_has_waited_gets_the_room_before_one_that_has_not() {
    let mut world = World::new();
    let (patient, newcomer, filler) = (world.connect(), world.connect(), "x".repeat(LIMIT));
    world.send(patient, "/queue/a", &[&filler, "first"]);
    let consumer = world.connect();
    world.feed(consumer, "SUBSCRIBE\nid:s\ndestination:/queue/a", "");
    world.turn(consumer);
    world.send(newcomer, "/queue/a", &["second"]);
    world.receive(consumer, [&filler, "first", "second"]);
}

#[test]
fn a_producer_waits_ten_seconds_for_room() {
    let mut world = World::new();
    let producer = world.connect();
    world.send(producer, "/queue/a", &[&"x".repeat(LIMIT)]);
    world.write(producer, "SEND\ndestination:/queue/a\nreceipt:r", "");
    world.send(producer, "/queue/b", &["behind it"]);
    world.advance(9_999);
    world.receive(producer, []);
    world.advance(1);
    assert_eq!(header(&world.refusal(producer, "/queue/a is full"), "receipt-id"), "r");
    assert_eq!((world.router.depth("/queue/a"), world.router.depth("/queue/b")), (1, 0));
}

#[test]
fn a_producer_that_hangs_up_while_it_waits_loses_nothing() {
    let mut world = World::new();
    let (producer, filler) = (world.connect(), "x".repeat(LIMIT));
    [&filler, "waits", "behind it"]
        .into_iter()
        .for_each(|body| world.feed(producer, "SEND\ndestination:/queue/a", body));
    world.hang_up(producer);
    world.advance(0);
    world.advance(9_000);
    let consumer = world.subscriber("/queue/a", "");
    world.receive(consumer, [&filler, "waits", "behind it"]);
}

#[test]
fn a_publisher_with_more_turns_cannot_outrun_a_subscriber_that_reads() {
    let mut world = World::new();
    let (publisher, subscriber, body) = (world.connect(), world.subscriber("/topic/a", ""), "x".repeat(1000));
    for _ in 0..3000 {
        world.feed(publisher, "SEND\ndestination:/topic/a", &body);
        world.turn(publisher);
    }
    assert!(world.router.memory() < LIMIT / 8);
    world.run(publisher);
    world.receive(subscriber, [body.as_str(); 3000]);
}

#[test]
fn a_client_may_fall_behind_by_the_limit_on_all_its_topics_together() {
    let mut world = World::new();
    let (publisher, slow, body) = (world.connect(), world.connect(), "x".repeat(10_000));
    let topics = ["/topic/a", "/topic/b", "/topic/c"];
    topics.iter().for_each(|topic| world.subscribe(slow, topic, ""));
    world.set_reading(slow, false);
    topics.iter().for_each(|topic| world.send(publisher, topic, &[body.as_str(); 30]));
    assert_eq!(world.router.subscribers("/topic/a"), 1);
    world.send(publisher, "/topic/a", &[body.as_str(); 30]);
    assert_eq!(world.router.memory(), 0);
    world.set_reading(slow, true);
    world.refusal(slow, "too slow");
}

#[test]
fn subscribers_that_fill_the_memory_together_are_dropped_and_stall_nobody() {
    let mut world = World::new();
    let (publisher, healthy, body) = (world.connect(), world.subscriber("/topic/news", ""), "x".repeat(10_000));
    for number in 0..20 {
        let topic = format!("/topic/{number}");
        let slow = world.subscriber(&topic, "");
        world.set_reading(slow, false);
        world.send(publisher, &topic, &[body.as_str(); 90]);
        assert!(world.router.memory() < 6 * LIMIT + 2 * body.len());
        world.send(publisher, "/topic/news", &["alive"]);
        world.receive(healthy, ["alive"]);
    }
    let kept = (0..20).filter(|number| world.router.subscribers(&format!("/topic/{number}")) == 1).count();
    assert_eq!(kept, 6);
}

#[test]
fn full_queues_are_not_blamed_on_a_topics_subscriber() {
    let mut world = World::new();
    let (producer, subscriber) = (world.connect(), world.subscriber("/topic/a", "\nack:client"));
    world.send(producer, "/topic/a", &["unacked"]);
    (0..3).for_each(|number| world.send(producer, &format!("/queue/{number}"), &[&"x".repeat(LIMIT)]));
    world.write(producer, "SEND\ndestination:/queue/more\nreceipt:r", "");
    world.receive(producer, []);
    world.subscriber("/queue/0", "");
    assert_eq!(world.frames(producer)[0].command(), Command::Receipt);
    world.receive(subscriber, ["unacked"]);
}

#[test]
fn a_message_counts_once_for_a_client_with_several_subscriptions() {
    for terms in ["", "\nack:client"] {
        let mut world = World::new();
        let (publisher, reader, body) = (world.connect(), world.connect(), "x".repeat(LIMIT / 4));
        (0..5).for_each(|id| world.write(reader, &format!("SUBSCRIBE\nid:{id}\ndestination:/topic/a{terms}"), ""));
        world.set_reading(reader, false);
        world.send(publisher, "/topic/a", &[&body, &body, &body, "small"]);
        assert_eq!(world.router.subscribers("/topic/a"), 5);
        world.send(publisher, "/topic/a", &[&body, "over the limit"]);
        world.set_reading(reader, true);
        world.refusal(reader, "too slow");
    }
}

#[test]
fn a_client_with_several_subscriptions_may_stay_behind_for_good() {
    let mut world = World::new();
    let (publisher, reader, body) = (world.connect(), world.connect(), "x".repeat(LIMIT / 4));
    let terms = "destination:/topic/a\nack:client\nprefetch-count:1";
    (0..3).for_each(|id| world.write(reader, &format!("SUBSCRIBE\nid:{id}\n{terms}"), ""));
    world.send(publisher, "/topic/a", &[&body, &body]);
    for _ in 0..20 {
        world.send(publisher, "/topic/a", &[&body]);
        world.receive(reader, [body.as_str(); 3]).iter().for_each(|message| world.settle(reader, "ACK", message));
    }
}

#[test]
fn open_transactions_cannot_use_up_the_reserve() {
    let mut world = World::new();
    let host = world.connect_as(stomp_broker::User::Host);
    (0..4).for_each(|number| world.send(host, &format!("/queue/{number}"), &[&"x".repeat(LIMIT)]));
    for _ in 0..8 {
        let hoarder = world.connect();
        world.feed(hoarder, "BEGIN\ntransaction:t", "");
        (0..1000).for_each(|_| world.feed(hoarder, "SEND\ndestination:/topic/a\ntransaction:t", ""));
        world.run(hoarder);
    }
    let (producer, consumer) = (world.connect(), world.subscriber("/queue/jobs", ""));
    world.send(producer, "/queue/jobs", &["job"]);
    world.receive(consumer, ["job"]);
}
