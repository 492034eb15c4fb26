//! Who may fill the queues, and what goes on when they are full.

use stomp_broker::{ClientId, User};
use stomp_proto::Command;

use crate::harness::{LIMIT, World, header, named};

/// Sends to queues that nobody reads until a send is not confirmed.
fn fill(world: &mut World, sender: ClientId, prefix: &str) {
    let body = "x".repeat(LIMIT / 32);
    let is_stopped = (0..1000).any(|number| {
        world.write(sender, &format!("SEND\ndestination:/queue/{prefix}-{number}\nreceipt:r"), &body);
        world.frames(sender).pop().is_none_or(|answer| answer.command() != Command::Receipt)
    });
    assert!(is_stopped);
}

#[test]
fn one_user_cannot_take_all_the_room_however_it_connects() {
    let mut world = World::new();
    for attempt in 0..20 {
        let greedy = world.connect_as(named("mallory"));
        world.subscribe(greedy, "/queue/unacked", "\nack:client");
        world.send(greedy, "/queue/unacked", &[&"x".repeat(LIMIT / 32)]);
        fill(&mut world, greedy, &attempt.to_string());
        world.advance(10_000);
        world.refusal(greedy, "this user's share of the memory is full");
    }
    let ann = world.connect_as(named("ann"));
    for _ in 0..5 {
        world.request(ann, "SEND\ndestination:/queue/anns", &"x".repeat(LIMIT / 10));
    }
}

#[test]
fn a_send_that_needs_no_storage_works_when_the_queues_are_full() {
    let mut world = World::new();
    let (host, sender) = (world.connect_as(User::Host), world.connect());
    fill(&mut world, host, "dead");
    assert!(world.router.memory() >= 4 * LIMIT);
    for destination in ["/topic/news", "/queue/live"] {
        let (reader, body) = (world.subscriber(destination, ""), "x".repeat(10_000));
        for from in [host, sender].repeat(200) {
            world.request(from, &format!("SEND\ndestination:{destination}"), &body);
            world.receive(reader, [&body]);
        }
    }
    world.request(sender, "SEND\ndestination:/topic/nobody", "");

    world.write(sender, "SEND\ndestination:/queue/stored\nreceipt:r", "");
    world.receive(sender, []);
    world.router.purge("/queue/dead-0");
    world.router.purge("/queue/dead-1");
    world.advance(0);
    assert_eq!(world.frames(sender)[0].command(), Command::Receipt);
}

#[test]
fn the_hosts_transaction_fails_as_a_whole_and_its_connection_stays() {
    let mut world = World::new();
    let host = world.connect_as(User::Host);
    world.send(host, "/queue/full", &[&"x".repeat(LIMIT)]);
    world.send(host, "/queue/jobs", &["job"]);
    world.subscribe(host, "/queue/jobs", "\nack:client");
    let [mut job] = world.receive(host, ["job"]);
    for (destination, cause) in [("/queue/full", "/queue/full is full"), ("/nowhere", "unknown destination")] {
        world.write(host, "BEGIN\ntransaction:t", "");
        for to in ["/queue/fine", destination] {
            world.write(host, &format!("SEND\ndestination:{to}\ntransaction:t"), "");
        }
        world.settle(host, "ACK\ntransaction:t", &job);
        world.write(host, "COMMIT\ntransaction:t\nreceipt:commit", "");
        let mut frames = world.frames(host);
        let error = frames.pop().unwrap();
        assert!(header(&error, "message").contains(cause) && header(&error, "receipt-id") == "commit");
        job = frames.pop().unwrap();
        assert_eq!((job.body(), world.router.depth("/queue/fine")), (&b"job"[..], 0));
    }
}

#[test]
fn the_hosts_refused_subscriptions_do_not_add_up() {
    let mut world = World::new();
    let host = world.connect_as(User::Host);
    for _ in 0..2 {
        world.subscribe(host, "/nowhere", "");
        world.refusal(host, "unknown destination");
    }
    world.request(host, "SEND\ndestination:/queue/a", "");
}
