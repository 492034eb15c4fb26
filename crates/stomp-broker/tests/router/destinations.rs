use stomp_broker::{Router, User};

use crate::harness::{LIMIT, World, header, named};

#[test]
fn only_its_owner_and_the_host_subscribe_to_a_private_destination() {
    for destination in ["/user/ann/queue/mail", "/user/ann/topic/news"] {
        for allowed in [named("ann"), User::Host] {
            let mut world = World::new();
            let (reader, sender) = (world.connect_as(allowed), world.connect_as(named("bob")));
            world.subscribe(reader, destination, "");
            world.send(sender, destination, &["hello"]);
            world.receive(reader, ["hello"]);
        }
        for stranger in [named("bob"), named("an"), named("Ann"), named("ann/queue"), named(""), User::Anonymous] {
            let mut world = World::new();
            let stranger = world.connect_as(stranger);
            world.subscribe(stranger, destination, "");
            world.refusal(stranger, "is private to another user");
        }
    }
}

#[test]
fn other_destinations_are_refused() {
    let unknown = ["jobs", "/queue/", "/temp-queue/", "/user/ann", "/user/queue/", "/user/ann/temp-queue/a"];
    let long = format!("/queue/{}", "x".repeat(1018));
    for (destination, cause) in
        unknown.map(|name| (name, "unknown destination")).into_iter().chain([(&*long, "longer")])
    {
        let mut world = World::new();
        let (sender, subscriber) = (world.connect(), world.connect());
        world.write(subscriber, &format!("SUBSCRIBE\nid:s\ndestination:{destination}"), "");
        world.send(sender, destination, &[""]);
        world.refusal(sender, cause);
        world.refusal(subscriber, cause);
    }
}

#[test]
fn a_destination_that_nobody_could_read_is_refused() {
    let mut world = World::of(Router::new(LIMIT).without_logins());
    for destination in ["/user/ann/queue/mail", "/user/ann/topic/news", "/user//queue/mail"] {
        let sender = world.connect();
        world.send(sender, destination, &["hello"]);
        world.refusal(sender, "nobody could read");
    }
    let (_host, sender) = (world.connect_as(User::Host), world.connect());
    world.request(sender, "SEND\ndestination:/user/ann/queue/mail", "for the host to read");
}

#[test]
fn a_header_name_that_a_browser_would_trim_is_refused() {
    let spaces =
        [" ", "\t", "\x0b", "\x0c", "\\n", "\\r", "\u{a0}", "\u{1680}", "\u{2003}", "\u{2028}", "\u{3000}", "\u{feff}"];
    let mut world = World::new();
    for name in spaces.iter().flat_map(|space| [format!("from{space}"), format!("{space}from")]) {
        for command in ["SEND", "SUBSCRIBE\nid:s"] {
            let bob = world.connect();
            world.write(bob, &format!("{command}\ndestination:/queue/a\n{name}:server\nfrom:bob"), "");
            world.refusal(bob, "has white space at an end");
        }
    }
    let reader = world.subscriber("/queue/a", "");
    world.write(reader, "SEND\ndestination:/queue/a\nsent by:bob\nfrom\u{85}:x\nżółć:y", "only this");
    let [message] = world.receive(reader, ["only this"]);
    assert_eq!(["sent by", "from\u{85}", "żółć"].map(|name| header(&message, name)), ["bob", "x", "y"]);
}

#[test]
fn a_subscription_that_asks_for_what_the_broker_cannot_do_is_refused_by_name() {
    let mut world = World::new();
    let producer = world.connect();
    world.send(producer, "/queue/a", &["job"]);
    for (destination, line) in [
        ("/queue/a", "browser:true"),
        ("/queue/a", "selector:region = 'eu'"),
        ("/queue/a", "activemq.exclusive:true"),
        ("/queue/a", "x-stream-offset:first"),
        ("/queue/a", "x-message-ttl:1000"),
        ("/queue/a", "subscription-type:MULTICAST"),
        ("/topic/a", "durable:true"),
        ("/topic/a", "auto-delete:false"),
        ("/topic/a", "x-queue-name:audit"),
        ("/topic/a", "activemq.subscriptionName:audit"),
        ("/topic/a", "durable-subscriber-name:audit"),
        ("/topic/a", "no-local:true"),
    ] {
        let client = world.subscriber(destination, &format!("\n{line}"));
        world.refusal(client, &format!("the header {} is not supported", line.split_once(':').unwrap().0));
    }
    let harmless = "\nbrowser:false\nselector:\ndurable:true\nauto-delete:false\nsubscription-type:ANYCAST\nx-mine:1";
    let consumer = world.subscriber("/queue/a", harmless);
    world.receive(consumer, ["job"]);
}

#[test]
fn the_host_lists_and_purges_destinations() {
    let mut world = World::new();
    let (producer, reader) = (world.connect(), world.subscriber("/topic/b", "\nack:client\nprefetch-count:1"));
    world.subscribe(reader, "/temp-queue/mine", "");
    world.send(producer, "/topic/b", &["1", "2", "3"]);
    world.send(producer, "/queue/a", &[&"x".repeat(LIMIT), "waits for room"]);
    let listed = world.router.destinations();
    let rows = Vec::from_iter(listed.iter().map(|it| (&*it.name, it.waiting, it.unacked, it.subscribers)));
    assert_eq!(rows, [("/queue/a", 1, 0, 0), ("/topic/b", 2, 1, 1)]);
    assert!(listed[0].waiting_bytes > LIMIT);

    assert_eq!(["/queue/a", "/topic/b", "/queue/none"].map(|name| world.router.purge(name)), [1, 2, 0]);
    let consumer = world.subscriber("/queue/a", "");
    world.receive(consumer, ["waits for room"]);
    let [first] = world.receive(reader, ["1"]);
    world.settle(reader, "ACK", &first);
    world.send(producer, "/topic/b", &["4"]);
    world.receive(reader, ["4"]);
}
