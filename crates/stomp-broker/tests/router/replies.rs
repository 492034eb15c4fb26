use stomp_broker::ClientId;

use crate::harness::{World, header, named};

/// Sends a request that the service gets, and gives the address to answer it at.
fn ask(world: &mut World, asker: ClientId, service: ClientId) -> String {
    world.write(asker, "SEND\ndestination:/queue/service\nreply-to:/temp-queue/r", "ping");
    let [request] = world.receive(service, ["ping"]);
    header(&request, "reply-to")
}

#[test]
fn a_reply_queue_belongs_to_its_connection_with_or_without_a_subscription() {
    for subscribes in [true, false] {
        let mut world = World::new();
        let service = world.subscriber("/queue/service", "");
        let tabs = [(); 2].map(|()| world.connect_as(named("ann")));
        if subscribes {
            tabs.into_iter().for_each(|tab| world.subscribe(tab, "/temp-queue/r", ""));
        }
        let addresses = tabs.map(|tab| ask(&mut world, tab, service));
        assert!(addresses[0].starts_with("/temp-queue/"));
        world.send(service, &addresses[0], &["first"]);
        world.write(service, "BEGIN\ntransaction:t", "");
        world.write(service, &format!("SEND\ndestination:{}\ntransaction:t", addresses[1]), "second");
        world.write(service, "COMMIT\ntransaction:t", "");
        for (tab, body) in tabs.into_iter().zip(["first", "second"]) {
            let [reply] = world.receive(tab, [body]);
            assert_eq!(["subscription", "destination"].map(|name| header(&reply, name)), ["/temp-queue/r"; 2]);
        }
        assert_eq!(world.router.memory(), 0);
    }
}

#[test]
fn a_subscription_that_follows_the_request_gets_the_reply() {
    let mut world = World::new();
    let (service, asker) = (world.subscriber("/queue/service", ""), world.connect());
    let address = ask(&mut world, asker, service);
    world.write(asker, "SUBSCRIBE\nid:late\ndestination:/temp-queue/r", "");
    world.send(service, &address, &["pong"]);
    assert_eq!(header(&world.receive(asker, ["pong"])[0], "subscription"), "late");
}

#[test]
fn a_late_reply_is_confirmed_and_reaches_nobody() {
    let mut world = World::new();
    let (service, asker) = (world.subscriber("/queue/service", ""), world.subscriber("/temp-queue/r", ""));
    let late = format!("SEND\ndestination:{}", ask(&mut world, asker, service));
    world.write(asker, "UNSUBSCRIBE\nid:/temp-queue/r", "");
    world.request(service, &late, "late");
    world.receive(asker, []);
    world.cut(asker);
    let successor = world.subscriber("/temp-queue/r", "");
    assert_eq!(successor.index(), asker.index());
    world.request(service, &late, "later");
    world.receive(successor, []);
    assert_eq!(world.router.memory(), 0);
}

#[test]
fn a_stranger_can_neither_read_nor_guess_a_reply_queue() {
    let mut world = World::new();
    let (service, asker) = (world.subscriber("/queue/service", ""), world.subscriber("/temp-queue/r", ""));
    world.subscribe(asker, "/temp-queue/other", "");
    let address = ask(&mut world, asker, service);
    let (reader, guesser) = (world.subscriber(&address, ""), world.connect());
    world.refusal(reader, "private to another connection");
    world.send(guesser, &format!("{}other", address.strip_suffix('r').unwrap()), &["forged"]);
    world.send(guesser, "/temp-queue/r", &["forged"]);
    world.refusal(guesser, "send to its message's reply-to");
    world.receive(asker, []);
}
