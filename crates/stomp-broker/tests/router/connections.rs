//! Clients that leave, stop in the middle of a frame, or are too many.

use stomp_broker::{Router, User};
use stomp_proto::{Connection, Timestamp};

use crate::harness::{LIMIT, World};

#[test]
fn what_a_client_has_sent_whole_is_applied_however_it_ends() {
    for ending in ["EOF", "DISCONNECT", "silence", "removal"] {
        let mut world = World::new();
        let (publisher, reader) = (world.connect(), world.subscriber("/topic/busy", ""));
        let leaver = world.dial(User::Anonymous);
        world.write(leaver, "CONNECT\naccept-version:1.2\nheart-beat:1000,0", "");
        world.send(publisher, "/queue/full", &[&"x".repeat(LIMIT)]);
        world.feed(publisher, "SEND\ndestination:/topic/busy", &"x".repeat(100_000));
        world.turn(publisher);
        // The reader has not had its turn, so the leaver's frames have to wait.
        world.feed(leaver, "SEND\ndestination:/topic/busy", "last words");
        if ending != "removal" {
            world.feed(leaver, "SEND\ndestination:/queue/full", "");
        }
        if ending == "DISCONNECT" {
            world.feed(leaver, "DISCONNECT", "");
        }
        world.turn(leaver);
        match ending {
            "silence" => {}
            "removal" => world.cut(leaver),
            _ => world.hang_up(leaver),
        }
        (0..12).for_each(|_| world.advance(1000));
        assert_eq!(world.frames(reader)[1].body(), b"last words", "{ending}");
        assert_eq!(world.router.depth("/queue/full"), if ending == "removal" { 1 } else { 2 }, "{ending}");
    }
}

#[test]
fn a_busy_topic_holds_up_no_other() {
    let mut world = World::new();
    let (publisher, other) = (world.connect(), world.connect());
    let _readers = ["/topic/busy", "/topic/calm"].map(|topic| world.subscriber(topic, ""));
    world.feed(publisher, "SEND\ndestination:/topic/busy", &"x".repeat(100_000));
    world.turn(publisher);
    world.feed(other, "SEND\ndestination:/topic/calm", "");
    world.turn(other);
    assert_eq!(world.router.depth("/topic/calm"), 1);
}

#[test]
fn a_frame_that_has_stopped_has_a_deadline() {
    let mut world = World::new();
    let [stopped, slow, idle] = [(); 3].map(|()| world.connect());
    for client in [stopped, slow] {
        world.pour(client, b"SEND\ndestination:/queue/a\n\nhalf");
    }
    for _ in 0..5 {
        world.advance(20_000);
        world.pour(slow, b".");
    }
    world.refusal(stopped, "the rest of a frame did not come in time");
    world.pour(slow, b"\0");
    assert_eq!(world.router.depth("/queue/a"), 1);
    world.receive(idle, []);
}

fn large_frame(len: usize) -> Vec<u8> {
    [&b"SEND\ndestination:/topic/a\nreceipt:r\n\n"[..], &vec![b'x'; len], b"\0"].concat()
}

#[test]
fn large_frames_take_turns_and_those_that_stall_make_way() {
    let (mut world, frame) = (World::new(), large_frame(4 << 20));
    // The first twelve never send their last byte.
    let mut senders = Vec::from_iter((0..24).map(|n| (world.connect(), &frame[..frame.len() - usize::from(n < 12)])));
    let small = world.connect();
    for round in 0..400 {
        for (sender, rest) in &mut senders {
            *rest = &rest[world.pour(*sender, &rest[..rest.len().min(1 << 20)])..];
            assert!(world.router.connection_memory() < 40 << 20, "in round {round}");
        }
        world.request(small, "SEND\ndestination:/topic/a", "");
        world.advance(100);
    }
    for (sender, _) in &senders[12..] {
        assert_eq!(world.frames(*sender).pop().unwrap().command().as_str(), "RECEIPT");
    }
    world.refusal(senders[0].0, "a large frame had stalled");
}

#[test]
fn a_frame_of_a_modest_length_does_not_wait_behind_the_largest() {
    let (mut world, frame) = (World::new(), large_frame(15 << 20));
    for _ in 0..5 {
        let stalled = world.connect();
        world.pour(stalled, &frame[..frame.len() - 1]);
    }
    let (sender, body) = (world.connect(), "x".repeat(1 << 20));
    world.pour(sender, format!("SEND\ndestination:/queue/a\ncontent-length:1048576\n\n{body}\0").as_bytes());
    assert_eq!(world.router.depth("/queue/a"), 1);
}

#[test]
fn strangers_with_unfinished_frames_cannot_fill_the_memory() {
    let mut world = World::new();
    let (member, start) = (world.connect(), [&b"CONNECT\nlogin:"[..], &[b'x'; 60_000]].concat());
    world.pour(member, &large_frame(200_000)[..200_000]);
    let strangers = Vec::from_iter((0..1000).map(|_| world.dial(User::Anonymous)));
    for &stranger in &strangers {
        world.pour(stranger, &start);
        assert!(world.router.connection_memory() < 24 << 20);
    }
    world.refusal(strangers[0], "memory was full");
    world.pour(member, b"\0");
    assert_eq!(world.frames(member)[0].command().as_str(), "RECEIPT");
    world.connect();
}

#[test]
fn subscriptions_count_toward_the_memory() {
    let (mut world, name) = (World::new(), "x".repeat(900));
    for _ in 0..20 {
        let client = world.connect();
        (0..1024)
            .for_each(|id| world.feed(client, &format!("SUBSCRIBE\nid:{id}{name}\ndestination:/topic/{id}{name}"), ""));
        world.run(client);
    }
    assert!((1..12).contains(&world.router.subscribers(&format!("/topic/0{name}"))));
}

#[test]
fn a_connection_over_the_limit_is_refused_until_another_has_closed() {
    let mut world = World::of(Router::new(LIMIT).max_connections(2));
    let (first, _second, third) = (world.connect(), world.dial(User::Anonymous), world.dial(User::Anonymous));
    world.write(third, "CONNECT\naccept-version:1.2", "");
    world.refusal(third, "limit of 2 connections");
    world.write(first, "DISCONNECT", "");
    world.connect();
}

#[test]
fn the_id_of_a_removed_or_foreign_client_touches_nobody() {
    let mut world = World::new();
    let removed = world.connect();
    world.cut(removed);
    let successor = world.subscriber("/queue/a", "");
    for stale in [removed, Router::default().add_client()] {
        assert_eq!(stale.index(), successor.index());
        let mut connection = Connection::server(Router::connection_config());
        assert!(!world.router.turn(stale, &mut connection, Timestamp::default()));
        assert!(connection.poll_transmit().unwrap().starts_with(b"ERROR"));
        assert_eq!(world.router.deadline(stale), None);
        world.router.remove_client(stale);
    }
    world.send(successor, "/queue/a", &["alive"]);
    world.receive(successor, ["alive"]);
}

#[test]
fn memory_that_closing_clients_hold_is_not_blamed_on_the_others() {
    let mut world = World::new();
    let (sender, polite) = (world.connect(), world.subscriber("/topic/news", "\nack:client"));
    world.send(sender, "/topic/news", &["unacked"]);
    let mut leavers = Vec::new();
    for _ in 0..10 {
        let leaver = world.subscriber("/topic/large", "");
        world.set_reading(leaver, false);
        world.send(sender, "/topic/large", &[&"x".repeat(LIMIT)]);
        world.take_one_buffer(leaver);
        world.write(leaver, "DISCONNECT", "");
        leavers.push(leaver);
        assert!(world.router.memory() < 7 * LIMIT);
        for cut in Vec::from_iter(leavers.iter().copied().filter(|&leaver| world.router.must_cut(leaver))) {
            world.cut(cut);
        }
    }
    assert!(world.router.memory() > 4 * LIMIT);
    world.receive(polite, ["unacked"]);
}
