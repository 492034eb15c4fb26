//! Calls that a broker would take, and not carry out.

use stomp_tokio::proto::{Command, Limits};
use stomp_tokio::{AckMode, ClientBuilder, Config, Disposition, ErrorKind};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_selector_on_rabbitmq_is_refused_also_before_the_broker_is_known() {
    let (builder, mut server) = scripted();
    let client = builder.connect_lazily().unwrap();
    let subscribe = || client.subscribe("/queue/a").header("selector", "a = 1");
    let early = start(subscribe()).await;
    let mut wire = server.accept_with(RABBITMQ).await;
    assert_fails(early.await, ErrorKind::Unsupported, "ignores a selector");
    assert_fails(subscribe().await, ErrorKind::Unsupported, "ignores a selector");
    wire.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn activemqs_websocket_gets_no_frame_over_64_kib_and_springs_relay_does() {
    for is_relay in [false, true] {
        let config = Config::new().one_frame_per_buffer(true).spring_relay(is_relay);
        let (client, mut wire, _server) = connected_with(|builder| builder.config(config), ACTIVEMQ).await;
        let send = |size| client.send("/q", "x".repeat(size)).unconfirmed();
        send(65_493).await.unwrap();
        assert_eq!(wire.expect(Command::Send).await.as_wire().len(), 65_536);
        match send(65_494).await {
            refused if !is_relay => drop(assert_fails(refused, ErrorKind::Unsupported, "spring_relay")),
            sent => assert!(sent.is_ok() && wire.expect(Command::Send).await.body().len() == 65_494),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_message_and_its_neighbours_are_settled_apart_in_client_mode() {
    for (disposition, expected) in
        [(Disposition::Leave, &["m1", "m3"][..]), (Disposition::Discard, &["m2", "m1", "m3"])]
    {
        let config = Config::new().limits(Limits { max_body: 10, ..Limits::default() });
        let (client, mut wire, _server) =
            connected_with(|builder: ClientBuilder| builder.config(config), RABBITMQ).await;
        let subscribe = client.subscribe("/queue/a").mode(AckMode::Client).on_unreadable(move |_| disposition);
        let (mut messages, id) = wire.subscribe(subscribe).await;
        for (name, body) in [("m1", ""), ("m2", "far too large for it"), ("m3", "")] {
            wire.deliver(&id, name, body).await;
        }
        next(&mut messages).await;
        next(&mut messages).await.ack().await.unwrap();
        for name in expected {
            let command = if *name == "m2" { Command::Nack } else { Command::Ack };
            assert_eq!(header(&wire.expect(command).await, "id"), *name);
        }
        wire.expect_silence().await;
    }
}
