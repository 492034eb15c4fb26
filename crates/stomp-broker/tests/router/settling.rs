use crate::harness::{World, header};

const ONE_AT_A_TIME: &str = "\nack:client-individual\nprefetch-count:1";

#[test]
fn a_subscription_has_no_more_unacked_than_its_prefetch() {
    let mut world = World::new();
    let producer = world.connect();
    world.send(producer, "/queue/a", &["1", "2", "3", "4", "5"]);
    let consumer = world.subscriber("/queue/a", "\nack:client\nprefetch-count:2");
    let [_, second] = world.receive(consumer, ["1", "2"]);
    assert_eq!((world.router.depth("/queue/a"), world.router.unacked("/queue/a")), (5, 2));
    world.settle(consumer, "ACK", &second);
    world.receive(consumer, ["3", "4"]);
    let other = world.subscriber("/queue/a", ONE_AT_A_TIME);
    world.receive(other, ["5"]);
    assert_eq!((world.router.depth("/queue/a"), world.router.subscribers("/queue/a")), (3, 2));
}

#[test]
fn a_prefetch_of_zero_or_in_auto_mode_is_no_limit() {
    for terms in ["\nack:client\nprefetch-count:0", "\nack:auto\nprefetch-count:1"] {
        let mut world = World::new();
        let client = world.subscriber("/topic/a", terms);
        world.send(client, "/topic/a", &["1", "2", "3"]);
        world.receive(client, ["1", "2", "3"]);
    }
}

#[test]
fn a_prefetch_that_is_no_number_is_refused_by_its_receipt() {
    let mut world = World::new();
    let client = world.subscriber("/queue/a", "\nprefetch-count:many\nreceipt:r");
    assert_eq!(header(&world.refusal(client, "prefetch-count is 'many'"), "receipt-id"), "r");
}

#[test]
fn a_nack_delivers_again_unless_it_says_not_to_requeue() {
    let mut world = World::new();
    let client = world.subscriber("/queue/a", ONE_AT_A_TIME);
    world.send(client, "/queue/a", &["1", "2"]);
    let [first] = world.receive(client, ["1"]);
    world.settle(client, "NACK", &first);
    let [again] = world.receive(client, ["1"]);
    assert_eq!([&first, &again].map(|message| header(message, "redelivered")), ["false", "true"]);
    world.settle(client, "NACK\nrequeue:false", &again);
    world.receive(client, ["2"]);
    assert_eq!(world.router.depth("/queue/a"), 1);
}

#[test]
fn a_message_that_was_dealt_but_never_written_comes_back_as_new() {
    let mut world = World::new();
    let (producer, leaver) = (world.connect(), world.subscriber("/queue/a", "\nack:client"));
    world.feed(producer, "SEND\ndestination:/queue/a", "1");
    world.turn(producer);
    assert_eq!(world.router.unacked("/queue/a"), 1);
    world.cut(leaver);
    let next = world.subscriber("/queue/a", "");
    let [message] = world.receive(next, ["1"]);
    assert_eq!(header(&message, "redelivered"), "false");
}

#[test]
fn an_auto_delivery_comes_back_only_if_it_has_not_left() {
    let mut world = World::new();
    let (producer, consumer) = (world.connect(), world.subscriber("/queue/a", ""));
    world.send(producer, "/queue/a", &["left"]);
    world.set_reading(consumer, false);
    world.send(producer, "/queue/a", &["stuck"]);
    world.cut(consumer);
    let next = world.subscriber("/queue/a", "");
    world.receive(next, ["stuck"]);
}

#[test]
fn a_busy_subscription_does_not_starve_another_of_the_same_client() {
    let mut world = World::new();
    let (client, body) = (world.connect(), "x".repeat(10_000));
    world.send(client, "/queue/busy", &[body.as_str(); 90]);
    world.send(client, "/queue/quiet", &["quiet"]);
    world.set_reading(client, false);
    world.subscribe(client, "/queue/busy", "");
    world.subscribe(client, "/queue/quiet", "");
    world.set_reading(client, true);
    let frames = world.frames(client);
    assert_eq!(frames.len(), 91);
    assert!(frames[..45].iter().any(|frame| frame.body() == b"quiet"));
}

#[test]
fn a_nack_that_says_not_to_requeue_holds_in_a_transaction() {
    for (end, left) in [("COMMIT", 1), ("ABORT", 2)] {
        let mut world = World::new();
        let client = world.subscriber("/queue/a", "\nack:client-individual");
        world.send(client, "/queue/a", &["dropped", "again"]);
        let [dropped, again] = world.receive(client, ["dropped", "again"]);
        world.write(client, "BEGIN\ntransaction:t", "");
        world.settle(client, "NACK\ntransaction:t\nrequeue:false", &dropped);
        world.settle(client, "NACK\ntransaction:t", &again);
        world.request(client, &format!("{end}\ntransaction:t"), "");
        assert_eq!(world.router.depth("/queue/a"), left);
    }
}

#[test]
fn a_second_ack_for_a_delivery_does_nothing() {
    let mut world = World::new();
    let client = world.subscriber("/queue/a", "\nack:client");
    world.send(client, "/queue/a", &["1", "2", "3"]);
    let [first, second, _] = world.receive(client, ["1", "2", "3"]);
    world.settle(client, "ACK", &second);
    for (command, message) in [("ACK", &second), ("ACK", &first), ("NACK", &first)] {
        world.request(client, &format!("{command}\nid:{}", header(message, "ack")), "");
        world.request(client, &format!("{command}\nmessage-id:{}", header(message, "message-id")), "");
    }
    assert_eq!((world.router.depth("/queue/a"), world.router.unacked("/queue/a")), (1, 1));
}

#[test]
fn a_client_that_falls_silent_gives_its_messages_back() {
    const MINUTE: u64 = 60_000;
    let mut world = World::new();
    let [vanished, beating] = [(); 2].map(|()| world.subscriber("/queue/a", ONE_AT_A_TIME));
    let (idle, producer) = (world.subscriber("/queue/b", "\nack:client"), world.connect());
    world.advance(60 * MINUTE);
    world.send(producer, "/queue/a", &["1", "2"]);
    let next = world.subscriber("/queue/a", "");
    world.advance(14 * MINUTE);
    world.pour(beating, b"\n");
    world.receive(next, []);
    world.advance(MINUTE);
    world.refusal(vanished, "silent for 900 s");
    world.receive(next, ["1"]);
    world.receive(beating, ["2"]);
    world.receive(idle, []);
}
