use crate::harness::{Broker, header};

#[test]
fn a_queue_keeps_messages_and_deals_them_out_in_turn() {
    let broker = Broker::start();
    let mut producer = broker.connect();
    producer.publish("/queue/a", &["early"]);
    let mut first = broker.subscriber("/queue/a", "auto");
    first.receive(["early"], false);
    let mut second = broker.subscriber("/queue/a", "auto");
    second.sync();
    producer.publish("/queue/other", &["stray"]);
    producer.publish("/queue/a", &["1", "2", "3", "4"]);
    first.receive(["1", "3"], false);
    second.receive(["2", "4"], false);
    first.disconnect();
    second.sync();
}

#[test]
fn a_topic_reaches_all_who_are_subscribed_at_the_time() {
    let broker = Broker::start();
    let mut producer = broker.connect();
    producer.publish("/topic/a", &["early"]);
    let [mut first, mut second] = ["auto", "client"].map(|mode| broker.subscriber("/topic/a", mode));
    first.sync();
    second.sync();
    producer.publish("/topic/a", &["1"]);
    first.receive(["1"], false);
    let [message] = second.receive(["1"], false);
    second.settle("NACK", &message);
    second.receive(["1"], true);
    second.disconnect();
    first.request("UNSUBSCRIBE\nid:s", "");
    producer.publish("/topic/a", &["late"]);
    first.sync();
}

#[test]
fn a_senders_headers_are_passed_on_but_cannot_pose_as_the_brokers() {
    let broker = Broker::start();
    let head = "SEND\ndestination:/queue/a\nnote:a\\cb\\n\nsubscription:x\nmessage-id:x\nack:x\nredelivered:x";
    broker.connect().request(&format!("{head}\ncontent-length:3"), "a\0b");
    let [message] = broker.subscriber("/queue/a", "auto").receive(["a\0b"], false);
    assert_eq!(header(&message, "note"), "a:b\n");
    assert!(message.headers().all(|(name, value)| value != *"x" && name != *"receipt"), "{message:?}");
}

#[test]
fn a_body_larger_than_the_queue_arrives_whole() {
    let broker = Broker::start();
    let body = "0123456789".repeat(500_000);
    broker.connect().publish("/queue/a", &[&body]);
    assert!(broker.subscriber("/queue/a", "auto").expect("MESSAGE").body() == body.as_bytes());
}

#[test]
fn an_ack_in_client_mode_settles_the_earlier_messages_too() {
    let broker = Broker::start();
    broker.connect().publish("/queue/a", &["1", "2", "3"]);
    let mut consumer = broker.subscriber("/queue/a", "client");
    let [_, second, _] = consumer.receive(["1", "2", "3"], false);
    consumer.settle("ACK", &second);
    consumer.disconnect();
    broker.subscriber("/queue/a", "auto").receive(["3"], true);
}

#[test]
fn what_a_lost_client_has_not_acked_goes_to_the_next() {
    let broker = Broker::start();
    broker.connect().publish("/queue/a", &["1", "2", "3"]);
    let mut consumer = broker.subscriber("/queue/a", "client-individual");
    let [_, second, _] = consumer.receive(["1", "2", "3"], false);
    let mut next = broker.subscriber("/queue/a", "auto");
    next.sync();
    consumer.settle("ACK", &second);
    drop(consumer);
    next.receive(["1", "3"], true);
}

#[test]
fn redeliveries_keep_their_order_and_go_before_newer_messages() {
    let broker = Broker::start();
    let [mut first, mut second] = [(); 2].map(|()| {
        let mut consumer = broker.subscriber("/queue/a", "client");
        consumer.sync();
        consumer
    });
    let mut producer = broker.connect();
    producer.publish("/queue/a", &["1", "2", "3", "4"]);
    first.receive(["1", "3"], false);
    second.receive(["2", "4"], false);
    first.request("UNSUBSCRIBE\nid:s", "");
    second.receive(["1", "3"], true);
    second.disconnect();
    producer.publish("/queue/a", &["5"]);
    first.subscribe("/queue/a", "auto");
    first.receive(["1", "2", "3", "4"], true);
    first.receive(["5"], false);
}

#[test]
fn a_transactions_sends_appear_only_at_commit() {
    let broker = Broker::start();
    let (mut producer, mut consumer) = (broker.connect(), broker.subscriber("/queue/a", "auto"));
    for name in ["committed", "aborted", "abandoned"] {
        producer.request(&format!("BEGIN\ntransaction:{name}"), "");
        producer.request(&format!("SEND\ndestination:/queue/a\ntransaction:{name}"), name);
    }
    consumer.sync();
    producer.request("ABORT\ntransaction:aborted", "");
    producer.request("COMMIT\ntransaction:committed", "");
    producer.disconnect();
    consumer.receive(["committed"], false);
    consumer.sync();
}

#[test]
fn a_transactions_acks_count_only_at_commit() {
    let broker = Broker::start();
    broker.connect().publish("/queue/a", &["1", "2", "3"]);
    let mut consumer = broker.subscriber("/queue/a", "client-individual");
    let [first, second, third] = consumer.receive(["1", "2", "3"], false);
    consumer.write("BEGIN\ntransaction:kept\n\n\0BEGIN\ntransaction:undone\n\n\0");
    consumer.settle("ACK\ntransaction:kept", &first);
    consumer.settle("ACK\ntransaction:undone", &second);
    consumer.settle("NACK\ntransaction:kept", &third);
    consumer.request("ABORT\ntransaction:undone", "");
    consumer.write("COMMIT\ntransaction:kept\n\n\0");
    consumer.receive(["3"], true);
    consumer.disconnect();
    broker.subscriber("/queue/a", "auto").receive(["2", "3"], true);
}
