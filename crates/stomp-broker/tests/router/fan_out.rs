//! Many subscriptions, many messages and many headers.

use stomp_broker::{Router, User};

use crate::harness::{LIMIT, World, header, text};

#[test]
fn a_large_commit_to_many_subscribers_is_kept_once() {
    const SENDS: usize = 20_000;
    let mut world = World::of(Router::default());
    let readers = Vec::from_iter((0..300).map(|_| world.subscriber("/topic/a", "")));
    readers.iter().for_each(|&reader| world.set_reading(reader, false));
    let producer = world.connect();
    world.feed(producer, "BEGIN\ntransaction:t", "");
    (0..SENDS).for_each(|n| world.feed(producer, "SEND\ndestination:/topic/a\ntransaction:t", &n.to_string()));
    world.request(producer, "COMMIT\ntransaction:t", "");
    assert!(world.router.memory() < 300 * SENDS, "{} bytes", world.router.memory());
    assert_eq!(world.router.depth("/topic/a"), 300 * SENDS);

    world.set_reading(readers[7], true);
    assert!(world.frames(readers[7]).iter().map(|frame| text(frame).parse::<usize>().unwrap()).eq(0..SENDS));
    readers.into_iter().for_each(|reader| world.cut(reader));
    assert_eq!(world.router.memory(), 0);
}

#[test]
fn a_small_commit_keeps_its_order_across_destinations() {
    let mut world = World::new();
    let (client, destinations) = (world.connect(), ["/topic/a", "/queue/b", "/topic/c"]);
    destinations.iter().for_each(|destination| world.subscribe(client, destination, ""));
    world.write(client, "BEGIN\ntransaction:t", "");
    for (number, destination) in destinations.repeat(2).iter().enumerate() {
        world.write(client, &format!("SEND\ndestination:{destination}\ntransaction:t"), &number.to_string());
    }
    world.write(client, "COMMIT\ntransaction:t", "");
    world.receive(client, ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_queue_keeps_its_turns_while_most_of_its_subscriptions_end() {
    let mut world = World::new();
    let (first, crowd, last) = (world.subscriber("/queue/a", ""), world.connect(), world.connect());
    (0..1000).for_each(|id| world.feed(crowd, &format!("SUBSCRIBE\nid:{id}\ndestination:/queue/a"), ""));
    world.run(crowd);
    world.subscribe(last, "/queue/a", "");
    world.cut(crowd);
    let newcomer = world.subscriber("/queue/other", "");
    world.send(newcomer, "/queue/a", &["1", "2", "3"]);
    world.receive(first, ["1", "3"]);
    world.receive(last, ["2"]);
    world.receive(newcomer, []);
}

#[test]
fn prepared_headers_are_escaped_for_each_version() {
    let mut world = World::new();
    let readers = ["1.0", "1.1", "1.2"].map(|version| {
        let reader = world.dial(User::Anonymous);
        world.write(reader, &format!("CONNECT\naccept-version:{version}"), "");
        world.request(reader, "SUBSCRIBE\nid:s\ndestination:/topic/a", "");
        reader
    });
    let (sender, lines) = (world.connect(), "a:x\\cy\nlf:\\n\ncr:\\r\na:again\nack:forged\nredelivered:forged");
    world.write(sender, &format!("SEND\ndestination:/topic/a\n{lines}"), "hi");
    for (reader, passed) in readers.into_iter().zip(["a:x:y\n", "a:x\\cy\nlf:\\n\n", "a:x\\cy\nlf:\\n\ncr:\\r\n"]) {
        let [message] = world.receive(reader, ["hi"]);
        let start = "MESSAGE\nsubscription:s\ndestination:/topic/a\nmessage-id:1\nredelivered:false";
        assert_eq!(str::from_utf8(message.as_wire()).unwrap(), format!("{start}\n{passed}content-length:2\n\nhi\0"));
    }
}

#[test]
fn a_topics_nacked_message_comes_again_to_that_subscription_alone() {
    let mut world = World::new();
    let [nacker, other] = [(); 2].map(|()| world.subscriber("/topic/a", "\nack:client-individual\nprefetch-count:1"));
    world.send(other, "/topic/a", &["1", "2"]);
    let [first] = world.receive(nacker, ["1"]);
    world.settle(nacker, "NACK", &first);
    assert_eq!(header(&world.receive(nacker, ["1"])[0], "redelivered"), "true");
    world.receive(other, ["1"]);
}

#[test]
fn a_large_message_counts_until_it_has_left_the_output() {
    let mut world = World::new();
    let (reader, sender) = (world.subscriber("/topic/a", "\nack:client"), world.connect());
    world.set_reading(reader, false);
    world.send(sender, "/topic/a", &[&"x".repeat(LIMIT / 2)]);
    world.write(reader, "UNSUBSCRIBE\nid:/topic/a", "");
    assert!(world.router.memory() > LIMIT / 2);
    world.set_reading(reader, true);
    assert_eq!(world.router.memory(), 0);
}
