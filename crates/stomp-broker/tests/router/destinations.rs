use stomp_broker::User;
use stomp_proto::Command;

use crate::harness::World;

fn named(name: &str) -> User {
    User::Named(name.into())
}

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
fn a_reply_queue_ends_with_its_subscription() {
    let mut world = World::new();
    let (asker, answerer) = (world.subscriber("/temp-queue/r", "\nack:client"), world.connect());
    world.send(answerer, "/temp-queue/r", &["in time"]);
    world.receive(asker, ["in time"]);
    world.write(asker, "UNSUBSCRIBE\nid:/temp-queue/r", "");
    // A late answer is not the fault of the one who gives it.
    world.write(answerer, "SEND\ndestination:/temp-queue/r\nreceipt:r", "late");
    assert_eq!(world.frames(answerer)[0].command(), Command::Receipt);
    assert_eq!(world.router.memory(), 0);
    world.subscribe(asker, "/temp-queue/r", "");
    world.receive(asker, []);
}

#[test]
fn a_reply_queue_is_private_to_the_user_who_asked() {
    let mut world = World::new();
    let [asker, reconnected, stranger] = ["ann", "ann", "bob"].map(|name| world.connect_as(named(name)));
    [asker, reconnected, stranger].into_iter().for_each(|client| world.subscribe(client, "/temp-queue/r", ""));
    world.refusal(stranger, "is private to another user");
    world.send(asker, "/temp-queue/r", &["answer"]);
    world.receive(reconnected, ["answer"]);
}

#[test]
fn other_destinations_are_refused() {
    let unknown = ["jobs", "/queue/", "/temp-queue/", "/user/ann", "/user/queue/a", "/user/ann/temp-queue/a"];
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
