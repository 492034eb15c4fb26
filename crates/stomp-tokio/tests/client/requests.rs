use futures_util::future::try_join_all;
use stomp_broker::Broker;
use stomp_tokio::ErrorKind;
use stomp_tokio::proto::Command;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn any_number_of_requests_get_their_own_replies_in_any_order() {
    const COUNT: usize = 3000;
    let (broker, service) = Broker::with_client().await.unwrap();
    let mut requests = service.subscribe("/queue/double").prefetch(COUNT as u32).await.unwrap();
    let client = broker.client().await.unwrap();
    let answers =
        start(try_join_all((0..COUNT).map(|n| client.request("/queue/double", n.to_string()).into_future()))).await;
    let mut received = Vec::new();
    while received.len() < COUNT {
        received.push(next(&mut requests).await);
    }
    for request in received.iter().rev() {
        request.reply(text(request).repeat(2)).await.unwrap();
    }
    for (number, answer) in answers.await.unwrap().iter().enumerate() {
        assert_eq!(text(answer), number.to_string().repeat(2));
    }
    assert_eq!(client.stats().open_calls, 0);
}

#[tokio::test(start_paused = true)]
async fn a_late_reply_answers_no_other_request() {
    let (_broker, client) = Broker::with_client().await.unwrap();
    let mut requests = client.subscribe("/queue/a").await.unwrap();
    assert_fails(client.request("/queue/a", "1").timeout(SECOND).await, ErrorKind::NoReply, "the time ran out");
    let second = start(client.request("/queue/a", "2")).await;
    for _ in 0..2 {
        let request = next(&mut requests).await;
        request.reply(request.body()).await.unwrap();
    }
    assert_eq!(text(&second.await.unwrap()), "2");
}

#[tokio::test(start_paused = true)]
async fn a_cut_fails_the_open_requests_and_later_ones_work() {
    let (broker, client) = Broker::with_client().await.unwrap();
    let lost = start(client.request("/queue/nobody", "1")).await;
    broker.cut_all();
    assert_fails(lost.await, ErrorKind::NoReply, "the connection ended");
    let mut requests = client.subscribe("/queue/a").await.unwrap();
    let answer = start(client.request("/queue/a", "2")).await;
    next(&mut requests).await.reply("two").await.unwrap();
    assert_eq!(text(&answer.await.unwrap()), "two");
}

#[tokio::test(start_paused = true)]
async fn rabbitmq_replies_without_a_subscription() {
    let (client, mut wire, _server) = connected_with(|builder| builder, "server:RabbitMQ/4.2.5").await;
    let answer = start(client.request("/queue/a", "ping")).await;
    let request = wire.expect_send("ping").await;
    let (address, id) = (header(&request, "reply-to"), header(&request, "correlation-id"));
    wire.write(format!("MESSAGE\nsubscription:{address}\ncorrelation-id:{id}\n\npong\0")).await;
    assert_eq!(text(&answer.await.unwrap()), "pong");
    wire.confirm(&request).await;
    eventually("the late receipt is taken", || client.stats().open_confirmations == 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_reply_queue_fails_the_request_at_once() {
    let (client, mut wire, _server) = connected().await;
    let answer = start(client.request("/queue/a", "ping")).await;
    let subscribe = wire.expect(Command::Subscribe).await;
    wire.refuse(&subscribe, "not allowed").await;
    assert_fails(answer.await, ErrorKind::NoReply, "not allowed");
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_named() {
    let (_broker, client) = Broker::with_client().await.unwrap();
    assert_fails(client.request("/queue/a", "").header("reply-to", "/queue/b").await, ErrorKind::Invalid, "reserved");
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    client.send("/queue/a", "no request").await.unwrap();
    assert_fails(next(&mut messages).await.reply("").await, ErrorKind::Invalid, "reply-to");
    assert_fails(client.request("/nowhere", "").await, ErrorKind::Refused, "unknown destination");
}
