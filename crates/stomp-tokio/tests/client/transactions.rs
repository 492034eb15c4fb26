use stomp_broker::Broker;
use stomp_tokio::proto::Command;
use stomp_tokio::{Client, ErrorKind, Message, Settled, Subscription};
use tokio::time::sleep;

use crate::support::*;

async fn one_order() -> (Broker, Client, Subscription, Message) {
    let (broker, client) = Broker::with_client().await.unwrap();
    client.send("/queue/orders", "order").await.unwrap();
    let mut orders = client.subscribe("/queue/orders").await.unwrap();
    let order = next(&mut orders).await;
    (broker, client, orders, order)
}

async fn depths(broker: &Broker) -> [usize; 2] {
    sleep(5 * SECOND).await;
    ["/queue/orders", "/queue/invoices"].map(|queue| broker.depth(queue))
}

#[tokio::test(start_paused = true)]
async fn nothing_takes_effect_before_the_commit_even_if_the_stream_and_the_message_are_dropped() {
    let (broker, client, orders, order) = one_order().await;
    let transaction = client.begin().await.unwrap();
    transaction.send("/queue/invoices", "invoice").await.unwrap();
    transaction.ack(&order).await.unwrap();
    drop((orders, order));
    assert_eq!((depths(&broker).await, broker.subscribers("/queue/orders")), ([1, 0], 1));
    transaction.commit().await.unwrap();
    assert_eq!((depths(&broker).await, broker.subscribers("/queue/orders")), ([0, 1], 0));
}

#[tokio::test(start_paused = true)]
async fn dropping_aborts_and_leaves_the_message_to_be_settled() {
    let (broker, client, orders, order) = one_order().await;
    let transaction = client.begin().await.unwrap();
    transaction.send("/queue/invoices", "invoice").await.unwrap();
    transaction.ack(&order).await.unwrap();
    drop((orders, transaction));
    assert_eq!(depths(&broker).await, [1, 0]);
    assert_eq!(order.ack().await.unwrap(), Settled::Queued);
    assert_eq!(depths(&broker).await, [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_message_from_before_a_reconnect_fails_the_transaction() {
    let (broker, client, _orders, order) = one_order().await;
    broker.cut_all();
    outage(&client).await;
    let transaction = client.begin().await.unwrap();
    transaction.send("/queue/invoices", "invoice").await.unwrap();
    assert_fails(transaction.ack(&order).await, ErrorKind::NotSent, "");
    assert_fails(transaction.commit().await, ErrorKind::NotSent, "");
    assert_eq!(depths(&broker).await, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_transaction_ends_with_its_connection() {
    let (broker, client, _orders, _order) = one_order().await;
    let transaction = client.begin().await.unwrap();
    broker.cut_all();
    outage(&client).await;
    assert_fails(transaction.send("/queue/invoices", "in the outage").await, ErrorKind::NotSent, "transaction");
    sleep(5 * SECOND).await;
    assert_fails(transaction.send("/queue/invoices", "after it").await, ErrorKind::NotSent, "transaction");
    assert_fails(transaction.commit().await, ErrorKind::NotSent, "transaction");
    assert_eq!(depths(&broker).await, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_left_and_got_no_answer_is_unknown() {
    let (client, mut wire, mut server) = connected().await;
    let commit = start(client.begin().await.unwrap().commit()).await;
    wire.expect(Command::Begin).await;
    wire.expect(Command::Commit).await;
    drop(wire);
    assert_fails(commit.await, ErrorKind::Unknown, "");
    server.accept().await.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_send_fails_the_commit_and_keeps_the_input() {
    let (broker, client, _orders, order) = one_order().await;
    let transaction = client.begin().await.unwrap();
    transaction.send("/nowhere", "invoice").await.unwrap();
    transaction.ack(&order).await.unwrap();
    let error = transaction.commit().await.unwrap_err();
    assert!(error.to_string().contains("unknown destination"), "{error:?}");
    assert_eq!(depths(&broker).await, [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn retry_in_a_transaction_is_refused() {
    let (client, mut wire, _server) = connected().await;
    let transaction = client.begin().await.unwrap();
    assert_fails(transaction.send("/queue/a", "1").retry(1).await, ErrorKind::Invalid, "repeat the transaction");
    wire.expect(Command::Begin).await;
    wire.expect_silence().await;
}
