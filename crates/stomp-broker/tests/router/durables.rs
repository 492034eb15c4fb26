use stomp_broker::ClientId;

use crate::harness::{LIMIT, World, header, named};

const AUDIT: &str = "\ndurable-subscription-name:audit\nack:client-individual";
const REMOVE: &str = "UNSUBSCRIBE\nid:any\ndurable-subscription-name:audit";

fn attach(world: &mut World, user: &str, topic: &str) -> ClientId {
    let client = world.connect_with(named(user), "\nclient-id:billing");
    world.subscribe(client, topic, AUDIT);
    client
}

#[test]
fn a_durable_subscription_keeps_what_is_published_and_what_is_unacked() {
    let mut world = World::new();
    let (producer, first) = (world.connect(), attach(&mut world, "alice", "/topic/a"));
    let plain = world.subscriber("/topic/a", "");
    world.send(producer, "/topic/a", &["1", "2"]);
    let [one, _] = world.receive(first, ["1", "2"]);
    world.settle(first, "ACK", &one);
    world.request(first, "UNSUBSCRIBE\nid:/topic/a", "");
    world.write(producer, "BEGIN\ntransaction:t", "");
    world.write(producer, "SEND\ndestination:/topic/a\ntransaction:t", "3");
    world.write(producer, "COMMIT\ntransaction:t", "");
    world.receive(plain, ["1", "2", "3"]);
    assert_eq!(world.router.depth("/topic/a"), 2);

    let second = attach(&mut world, "alice", "/topic/a");
    let [two, three] = world.receive(second, ["2", "3"]);
    assert_eq!([header(&two, "redelivered"), header(&three, "redelivered")], ["true", "false"]);
    assert_eq!(header(&two, "destination"), "/topic/a");
}

#[test]
fn two_subscribers_of_one_name_split_the_messages() {
    let mut world = World::new();
    let [first, second] = [(); 2].map(|()| attach(&mut world, "alice", "/topic/a"));
    let producer = world.connect();
    world.send(producer, "/topic/a", &["1", "2"]);
    world.receive(first, ["1"]);
    world.cut(first);
    world.receive(second, ["2", "1"]);
}

#[test]
fn another_user_can_neither_read_nor_remove_it() {
    let mut world = World::new();
    let (producer, alice) = (world.connect(), attach(&mut world, "alice", "/topic/a"));
    world.cut(alice);
    world.send(producer, "/topic/a", &["kept"]);
    let bob = attach(&mut world, "bob", "/topic/a");
    world.receive(bob, []);
    world.request(bob, REMOVE, "");
    let alice = attach(&mut world, "alice", "/topic/a");
    world.receive(alice, ["kept"]);
}

#[test]
fn removal_frees_the_backlog_and_tells_other_subscribers() {
    let mut world = World::new();
    let (producer, reader) = (world.connect(), attach(&mut world, "alice", "/topic/a"));
    world.send(producer, "/topic/a", &["unacked"]);
    let remover = world.connect_with(named("alice"), "\nclient-id:billing");
    world.request(remover, REMOVE, "");
    world.refusal(reader, "has removed or changed the durable subscription 'audit'");
    world.request(remover, REMOVE, "");
    world.send(producer, "/topic/a", &["late"]);
    assert_eq!((world.router.memory(), world.router.destinations().len()), (0, 0));
}

#[test]
fn a_changed_topic_replaces_it() {
    let mut world = World::new();
    let (producer, first) = (world.connect(), attach(&mut world, "alice", "/topic/a"));
    world.cut(first);
    world.send(producer, "/topic/a", &["old"]);
    let second = attach(&mut world, "alice", "/topic/b");
    world.send(producer, "/topic/a", &["old"]);
    world.send(producer, "/topic/b", &["new"]);
    world.receive(second, ["new"]);
    assert_eq!(world.router.depth("/topic/a"), 0);
}

#[test]
fn it_needs_a_client_id_and_a_topic() {
    let mut world = World::new();
    let nameless = world.subscriber("/topic/a", AUDIT);
    world.refusal(nameless, "needs a client-id");
    let on_queue = attach(&mut world, "alice", "/queue/a");
    world.refusal(on_queue, "needs a topic");
}

#[test]
fn a_full_one_holds_up_no_publisher_and_its_owner_is_told() {
    let mut world = World::new();
    let (producer, first) = (world.connect(), attach(&mut world, "alice", "/topic/a"));
    world.cut(first);
    let body = "x".repeat(LIMIT / 2);
    (0..5).for_each(|_| world.request(producer, "SEND\ndestination:/topic/a", &body));
    assert!(world.router.memory() < LIMIT + LIMIT / 8);

    let told = attach(&mut world, "alice", "/topic/a");
    world.refusal(told, "was full and has missed messages");
    let resumed = attach(&mut world, "alice", "/topic/a");
    for kept in world.receive(resumed, [&body, &body]) {
        world.settle(resumed, "ACK", &kept);
    }
    world.send(producer, "/topic/a", &["new"]);
    world.receive(resumed, ["new"]);
}

#[test]
fn backlogs_use_up_only_their_owners_share() {
    let mut world = World::new();
    let (producer, hoarder) = (world.connect(), world.connect_with(named("mallory"), "\nclient-id:m"));
    for number in 0..50 {
        world.write(
            hoarder,
            &format!("SUBSCRIBE\nid:{number}\ndestination:/topic/a\ndurable-subscription-name:{number}"),
            "",
        );
    }
    world.cut(hoarder);
    (0..20).for_each(|_| world.request(producer, "SEND\ndestination:/topic/a", &"x".repeat(10_000)));
    assert!((2 * LIMIT..3 * LIMIT + LIMIT / 8).contains(&world.router.memory()));
    world.request(producer, "SEND\ndestination:/queue/b", "there is still room");
}
