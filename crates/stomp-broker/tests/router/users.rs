//! A user's own destinations, and patterns.

use std::collections::BTreeSet;
use std::task::Poll;

use stomp_broker::{Audience, ClientId, Router, Rules, User};
use stomp_proto::server::Message;
use stomp_proto::{Command, Frame, Options, Timestamp};

use crate::harness::{LIMIT, World, header, named, text};

const INBOX: &str = "/user/alice/queue/inbox";
const ACKED: &str = "\nack:client-individual";

fn tab(world: &mut World, user: &str, destination: &str, terms: &str) -> ClientId {
    let client = world.connect_as(named(user));
    world.subscribe(client, destination, terms);
    client
}

fn publish(world: &mut World, audience: Audience, destination: &str, body: &str) -> usize {
    let message = Message::new(destination, body, &Options::new()).unwrap();
    let Poll::Ready(reached) = world.router.publish(&audience, &message, Timestamp::default()) else {
        panic!("it lags")
    };
    world.advance(0);
    reached.unwrap()
}

#[test]
fn each_tab_gets_a_stored_message_in_its_own_spelling_and_the_first_ack_consumes_it() {
    let mut world = World::new();
    let (short, long) = (tab(&mut world, "alice", "/user/queue/inbox", ACKED), tab(&mut world, "alice", INBOX, ACKED));
    let bob = tab(&mut world, "bob", "/user/queue/inbox", "");
    world.send(bob, INBOX, &["acked", "unacked"]);
    let ([acked, _], [other, _]) =
        (world.receive(short, ["acked", "unacked"]), world.receive(long, ["acked", "unacked"]));
    assert_eq!([header(&acked, "destination"), header(&other, "destination")], ["/user/queue/inbox", INBOX]);
    world.receive(bob, []);
    world.settle(short, "ACK", &acked);
    world.cut(short);
    world.receive(long, []);
    world.cut(long);
    let later = tab(&mut world, "alice", "/user/queue/inbox", "");
    let [again] = world.receive(later, ["unacked"]);
    assert_eq!((header(&again, "redelivered"), world.router.memory()), ("true".into(), 0));
}

#[test]
fn a_pattern_takes_what_waits_in_the_queues_that_it_matches() {
    let mut world = World::new();
    let bob = world.connect_as(named("bob"));
    for name in ["alice/queue/a/1", "alice/queue/a/2", "alice/queue/a/2/no", "alice/queue/b/1", "alicia/queue/a/1"] {
        world.send(bob, &format!("/user/{name}"), &[name]);
    }
    let alice = tab(&mut world, "alice", "/user/queue/*/?", "\nack:client\nprefetch-count:1");
    for name in ["a/1", "a/2", "b/1"] {
        let [message] = world.receive(alice, [&format!("alice/queue/{name}")]);
        assert_eq!(header(&message, "destination"), format!("/user/queue/{name}"));
        world.settle(alice, "ACK", &message);
    }
    world.receive(alice, []);
}

#[test]
fn a_slow_tab_alone_holds_up_the_producer_and_loses_nothing() {
    let mut world = World::new();
    let (producer, alice) = (world.connect(), tab(&mut world, "alice", "/user/queue/inbox", ""));
    world.set_reading(alice, false);
    let body = "x".repeat(LIMIT / 8);
    (0..30).for_each(|_| world.write(producer, &format!("SEND\ndestination:{INBOX}"), &body));
    assert!(world.router.memory() < 2 * LIMIT);
    world.set_reading(alice, true);
    world.receive(alice, [&*body; 30]);
}

#[test]
fn the_host_reaches_any_name_or_one_connection_and_stores_nothing() {
    let mut world = World::new();
    for name in ["alice", "a/b", "a%2Fb", "", "*", "queue", "two\nlines"] {
        let to_user = || Audience::User(name.into());
        assert_eq!(publish(&mut world, to_user(), "/queue/x", "early"), 0);
        let [first, second] = ["/user/queue/x", "/user/queue/*"].map(|own| tab(&mut world, name, own, ""));
        assert_eq!(publish(&mut world, to_user(), "/queue/x", "both"), 2);
        publish(&mut world, Audience::Client(second), "/queue/x", "one");
        world.receive(first, ["both"]);
        let [_, one] = world.receive(second, ["both", "one"]);
        assert_eq!(header(&one, "destination"), "/user/queue/x");
    }
    let [first, second] = [(); 2].map(|()| world.subscriber("/user/queue/x", ""));
    publish(&mut world, Audience::Client(first), "/queue/x", "no login");
    world.receive(first, ["no login"]);
    world.receive(second, []);
    assert_eq!(world.router.memory(), 0);
}

#[test]
fn messages_for_a_user_and_for_a_connection_keep_their_order() {
    let mut world = World::new();
    let alice = tab(&mut world, "alice", "/user/queue/x", "\nack:client\nprefetch-count:1");
    let bodies = ["1", "2", "3", "4", "5"];
    for (number, body) in bodies.into_iter().enumerate() {
        let audience = if number % 2 == 0 { Audience::Client(alice) } else { Audience::User("alice".into()) };
        publish(&mut world, audience, "/queue/x", body);
    }
    for body in bodies {
        let [message] = world.receive(alice, [body]);
        world.settle(alice, "ACK", &message);
    }
}

#[test]
fn overlapping_subscriptions_each_get_a_copy_of_one_message() {
    let mut world = World::of(Router::new(LIMIT).with_rules(Rules::default().topic_prefix("/sub")));
    let (producer, reader) = (world.connect(), world.subscriber("/sub/a/b", ACKED));
    ["/sub/**", "/sub/*/b", "/sub/*"].into_iter().for_each(|pattern| world.subscribe(reader, pattern, ACKED));
    let body = "x".repeat(10_000);
    world.send(producer, "/sub/a/b", &[&body]);
    assert!(world.receive(reader, [&*body; 3]).iter().all(|copy| header(copy, "destination") == "/sub/a/b"));
    assert!(world.router.memory() < 2 * body.len());
    // In a SEND a wildcard is an ordinary character.
    world.send(producer, "/sub/*", &["once each"]);
    world.receive(reader, ["once each"; 2]);
}

#[test]
fn a_pattern_that_cannot_be_served_is_refused() {
    let mut world = World::new();
    let long = format!("/topic/{}", "*a".repeat(200));
    for (user, pattern, cause) in [
        (named("alice"), "/queue/**", "a shared queue has to be named"),
        (named("alice"), "/**", "unknown destination"),
        (named("alice"), "/user/*/queue/x", "private to another user"),
        (User::Host, "/user/*/queue/x", "across users"),
        (named("alice"), &long, "longer than 256"),
    ] {
        let client = world.connect_as(user);
        world.subscribe(client, pattern, "");
        world.refusal(client, cause);
    }
}

#[test]
fn a_user_has_a_budget_for_wildcards_that_are_not_at_the_end() {
    let mut world = World::new();
    let first = world.connect_as(named("alice"));
    (0..128).for_each(|number| world.subscribe(first, &format!("/topic/*/?/{number}"), ""));
    (0..500).for_each(|number| world.subscribe(first, &format!("/topic/{number}/**"), ""));
    let [same, over] = ["/topic/*/?/0", "/topic/*/new"].map(|pattern| tab(&mut world, "alice", pattern, ""));
    world.refusal(over, "over 256 wildcards");
    let bob = tab(&mut world, "bob", "/topic/*/bob", "");
    world.request(first, "UNSUBSCRIBE\nid:/topic/*/?/1", "");
    let later = tab(&mut world, "alice", "/topic/*/new", "");
    [same, bob, later].into_iter().for_each(|client| _ = world.receive(client, []));
}

/// Tabs come, go, stall and settle at random. Each stored message has to be acked, and then never be sent anew.
#[test]
fn a_users_queue_loses_and_leaks_nothing() {
    for seed in 0..100 {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let open = |world: &mut World, random: &mut fastrand::Rng| {
            let destination = ["/user/queue/inbox", INBOX, "/user/queue/**"][random.usize(..3)];
            (
                tab(world, "alice", destination, &format!("{ACKED}\nprefetch-count:{}", random.usize(1..5))),
                Vec::<Frame>::new(),
            )
        };
        let (producer, mut tabs) = (world.connect(), [(); 3].map(|()| open(&mut world, &mut random)));
        let (mut sent, mut acked) = (0, BTreeSet::new());
        for _ in 0..200 {
            let (id, held) = &mut tabs[random.usize(..3)];
            held.extend(world.frames(*id));
            match random.u8(..10) {
                0..3 => {
                    world.feed(producer, &format!("SEND\ndestination:{INBOX}"), &sent.to_string());
                    world.turn(producer);
                    sent += 1;
                }
                3..8 if !held.is_empty() => {
                    let (message, is_ack) = (held.swap_remove(random.usize(..held.len())), random.u8(..4) != 0);
                    assert_eq!(message.command(), Command::Message);
                    world.settle(*id, if is_ack { "ACK" } else { "NACK" }, &message);
                    acked.extend(is_ack.then(|| text(&message).parse::<usize>().unwrap()));
                }
                8 => world.set_reading(*id, random.bool()),
                9 => {
                    world.cut(*id);
                    (*id, *held) = open(&mut world, &mut random);
                }
                _ => {}
            }
        }
        tabs.iter().for_each(|(id, _)| world.cut(*id));
        let last = tab(&mut world, "alice", INBOX, "");
        let left = Vec::from_iter(world.frames(last).iter().map(|message| text(message).parse::<usize>().unwrap()));
        assert_eq!(left, Vec::from_iter((0..sent).filter(|number| !acked.contains(number))), "seed {seed}");
        assert_eq!(world.router.memory(), 0);
    }
}
