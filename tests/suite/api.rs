//! The parts of the interface that a scenario does not reach.

use std::fmt::Debug;
use std::time::Duration;

use stomp_proto::bytes::Bytes;
use stomp_proto::client::{AckToken, EndReason, Event, Outcome, Settled};
use stomp_proto::{
    AckMode, Client, CloseReason, Connection, Decoder, Error, Frame, Limits, Options, Server, SubscriptionId,
    Timestamp, TransactionId, client, server, websocket,
};

use crate::ends::{self, message, next_message, output, tick};

#[test]
fn public_types_are_debug_send_and_sync() {
    fn check<T: Debug + Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    check::<(Connection<Client>, Connection<Server>, client::Config, server::Config, Options<'_>, Decoder)>();
    check::<(Event, server::Event, Error, CloseReason, Frame, AckToken)>();
}

#[test]
fn a_handle_from_another_connection_never_acts() {
    let [(mut first, subscription, transaction, token), (mut second, ..)] = [(); 2].map(|()| {
        let mut connection = ends::client();
        connection.receive_bytes(&message(b""));
        let (message, transaction) = (next_message(&mut connection), connection.begin().unwrap());
        ends::drain(&mut connection);
        (connection, message.subscription().unwrap(), transaction, message.token())
    });
    let results = [
        second.unsubscribe(&subscription),
        second.commit(&transaction),
        second.abort(&transaction),
        second.send_with("/q", "", &Options::new().transaction(&transaction)),
        second.ack(token).map(drop),
        second.nack(token).map(drop),
    ];
    assert_eq!((results, second.poll_transmit()), ([Err(Error::ForeignHandle); 6], None));
    assert_eq!(
        (first.nack(token), first.abort(&transaction), first.unsubscribe(&subscription)),
        (Ok(Settled::Queued), Ok(()), Ok(()))
    );
    assert_eq!(output(&mut first).concat().split(|&byte| byte == 0).count(), 4);

    let [(_, subscription, receipt), (mut second, ..)] = [(); 2].map(|()| {
        let (mut connection, subscription) = ends::server();
        connection.receive_bytes(b"BEGIN\ntransaction:t\nreceipt:r\n\n\0");
        let receipt = connection.poll_event().unwrap().receipt().unwrap();
        (connection, subscription, receipt)
    });
    let results =
        [second.deliver(&subscription, "/q", "m", "", 1), second.confirm(receipt), second.fail_receipt(receipt, "")];
    assert_eq!((results, Error::ForeignHandle.code()), ([Err(Error::ForeignHandle); 3], "foreign-handle"));
}

#[test]
fn handles_survive_their_plain_form_and_forgeries_do_nothing() {
    let mut connection = ends::client();
    connection.receive_bytes(&message(b""));
    let (message, transaction) = (next_message(&mut connection), connection.begin().unwrap());
    let (token, subscription) = (message.token(), message.subscription().unwrap());
    assert_eq!(SubscriptionId::from_bytes(subscription.to_bytes()), Some(subscription));
    assert_eq!(TransactionId::from_bytes(transaction.to_bytes()), Some(transaction));
    assert_eq!((AckToken::from_bytes(token.to_bytes()), AckToken::from(&token)), (Some(token), token));
    assert_eq!((SubscriptionId::from_bytes([0; _]), AckToken::from_bytes([0; _])), (None, None));
    for position in 0..AckToken::LEN {
        let mut bytes = token.to_bytes();
        bytes[position] ^= 0x41;
        assert_ne!(AckToken::from_bytes(bytes).map(|forged| connection.ack(forged)), Some(Ok(Settled::Queued)));
    }
    assert_eq!([&message].iter().map(AckToken::from).collect::<Vec<_>>(), [token]);
    assert_eq!(connection.ack(&message.compact()), Ok(Settled::Queued));
}

#[test]
fn no_debug_or_error_text_shows_a_passcode() {
    let config = client::Config::new().credentials("alice", "hunter2").header("authorization", "hunter2");
    let (mut client, mut server) =
        (Connection::client(config.clone()).unwrap(), Connection::server(server::Config::new()));
    let connect =
        Connection::client(client::Config::new().credentials("alice", "hunter2")).unwrap().poll_transmit().unwrap();
    let mut decoder = Decoder::new(Limits::default());
    decoder.feed(&connect);
    server.receive_bytes(&connect);
    let mut texts =
        vec![format!("{config:?} {client:?} {server:?} {decoder:?} {:?}", Options::new().header("token", "hunter2"))];
    texts.push(format!("{:?}", server.poll_event().unwrap()));
    client
        .receive_bytes(&[b"ERROR\nmessage:cannot read \xff login=alice, passcode=hunter2\n\n", &connect[..]].concat());
    texts.push(format!("{:?}", client.poll_event().unwrap()));
    texts.push(client.set_credentials("alice", "hunter2\n").unwrap_err().to_string());
    texts.push(config.clone().set("credentials", &["hunter2"]).unwrap_err().to_string());
    for input in [&b"ERROR\nmessage:passcode\\chunter2\n\n{\"passcode\":\"hunter2\"}\0"[..], b"passcode:hunter2\n"] {
        client.reconnect().unwrap();
        client.receive_bytes(input);
        let Some(Event::Closed(reason)) = client.poll_event() else { panic!("it is still open") };
        texts.push(format!("{reason} {reason:?}"));
    }
    assert!(texts.iter().all(|text| !text.contains("hun")), "{texts:#?}");
    for part in ["Some(\"alice\")", "state: Dialling", "state: Connecting", "buffered: ", "[\"token\"]"] {
        assert!(texts[0].contains(part), "{part} is not in {}", texts[0]);
    }
    assert!(
        texts[1].contains("login: ***, passcode: ***") && texts[2].contains("read \\xff login=alice, passcode=***")
    );
}

#[test]
fn settings_by_name_refuse_what_does_not_suit() {
    let mut config = client::Config::default().host("kept");
    for (name, values) in
        [("hots", &["x"][..]), ("headers", &["odd"]), ("versions", &["2.0"]), ("seed", &["-1"]), ("host", &["a", "b"])]
    {
        assert_eq!(config.set(name, values).unwrap_err().code(), "invalid-setting");
    }
    config.set("idle_after", &["70"]).unwrap();
    config.set("heart_beat", &["99999999999999", "1"]).unwrap();
    let connect = Connection::client(config.clone()).unwrap().poll_transmit().unwrap();
    assert!(connect.ends_with(b"host:kept\nheart-beat:2147483647,1\n\n\0"));
    let mut connection = ends::client_with(config, AckMode::Auto);
    connection.send("/q", [0; 2000]).unwrap();
    ends::drain(&mut connection);
    assert_eq!(connection.next_deadline(), Some(Timestamp::from_millis(70)));
}

#[test]
fn times_round_safely_and_saturate() {
    assert_eq!(Timestamp::from(Duration::from_micros(2_001_999)).as_millis(), 2001);
    assert_eq!(Timestamp::from(Duration::MAX).as_millis(), u64::MAX);
    let [early, late] = [1, 5].map(Timestamp::from_millis);
    assert_eq!(
        [late.saturating_duration_since(early), early.saturating_duration_since(late)],
        [Duration::from_millis(4), Duration::ZERO]
    );

    let config =
        client::Config::new().heart_beat(Duration::from_nanos(1), Duration::ZERO).handshake_timeout(Duration::MAX);
    let mut connection = Connection::client(config).unwrap();
    assert!(connection.poll_transmit().unwrap().ends_with(b"heart-beat:1,0\n\n\0"));
    assert_eq!(connection.next_deadline(), None);

    let mut connection = ends::client_with(client::Config::new().receipt_timeout(Duration::MAX), AckMode::Auto);
    connection.send_with("/q", "", &Options::new().receipt(1)).unwrap();
    ends::drain(&mut connection);
    tick(&mut connection, 0);
    assert_eq!(connection.next_deadline(), None);

    let (mut server, subscription) =
        ends::server_with(server::Config::default().stall_timeout(Duration::MAX), AckMode::Auto);
    server.deliver(&subscription, "/q", "m", "", 1).unwrap();
    assert_eq!(server.next_deadline(), None);
}

#[test]
fn every_kind_of_body_is_sent_alike() {
    let mut connection = ends::client();
    let results = [
        connection.send("/q", "hi"),
        connection.send("/q", String::from("hi")),
        connection.send("/q", b"hi"),
        connection.send("/q", &b"hi"[..]),
        connection.send("/q", b"hi".to_vec()),
        connection.send("/q", Bytes::from("hi")),
    ];
    assert_eq!(
        (results, output(&mut connection).concat()),
        ([Ok(()); 6], b"SEND\ndestination:/q\ncontent-length:2\n\nhi\0".repeat(6))
    );
}

#[test]
fn bytes_can_be_read_in_place() {
    let (mut connection, input) =
        (ends::client_with(client::Config::new().read_mark(20), AckMode::Auto), message(b"hello"));
    assert_eq!(connection.receive_with(10, |room| (room.remaining_mut(), room.put_slice(&input[..10]))), (10, ()));
    assert_eq!(connection.receive_into(10, |_| Err("would block")), Err("would block"));
    assert_eq!(connection.receive_into(10, |room| std::io::Read::read(&mut &input[10..], room)).unwrap(), 10);
    assert!(connection.wants_read());
    connection.receive_with(usize::MAX, |room| room.put_slice(&input[20..]));
    assert!(!connection.wants_read());
    connection.receive_eof();
    connection.receive_with(1000, |room| room.put_slice(&input));

    let message = next_message(&mut connection);
    assert!(message.destination() == "/q" && message.id().as_wire().ends_with(b"@@12345"));
    assert_eq!(Frame::from(message).body(), b"hello");
    assert!(matches!(connection.poll_event(), Some(Event::Closed(_))));
}

#[test]
fn the_error_behind_an_event_is_at_hand() {
    let mut connection = ends::client();
    connection.subscribe_with("/b", AckMode::Auto, &Options::new().receipt(1)).unwrap();
    connection.send_with("/q", "", &Options::new().receipt(2)).unwrap();
    ends::drain(&mut connection);
    connection.send("/q", "").unwrap();
    connection.receive_bytes(b"ERROR\nreceipt-id:r1\n\nfirst\0ERROR\n\nsecond\0RECEIPT\nreceipt-id:r2\n\n\0MESS");
    connection.receive_eof();
    let mut bodies = Vec::new();
    while let Some(event) = connection.poll_event() {
        let frame = match &event {
            Event::Receipt { outcome, .. } => outcome.error_frame(),
            Event::SubscriptionEnded { reason, .. } => reason.error_frame().filter(|_| reason.code() == "error"),
            Event::Closed(reason) => {
                reason.cause().error_frame().filter(|_| reason.frame_cut_short() && reason.output_unsent())
            }
            _ => continue,
        };
        bodies.push(frame.unwrap().summary().to_string());
    }
    assert_eq!(bodies, ["first", "first", "second", "second"]);

    connection.reconnect().unwrap();
    connection.close();
    let Some(Event::Closed(reason)) = connection.poll_event() else { panic!("it is still open") };
    assert!(reason.cause().error_frame().is_none() && !reason.frame_cut_short() && !reason.output_unsent());
    let unwritable = EndReason::Unwritable(stomp_proto::EncodeError::BufferTooSmall { needed: 1 });
    assert!(
        Outcome::Confirmed.error_frame().is_none()
            && unwritable.error_frame().is_none()
            && unwritable.code() == "unwritable"
    );
}

#[test]
fn the_small_device_profile_takes_any_body_in_little_memory() {
    let (input, mut len) = (message(&vec![b'x'; 1 << 20]), 0);
    let memory = allocation_counter::measure(|| {
        let mut connection = ends::client_with(client::Config::small_device(), AckMode::Client);
        for read in input.chunks(128) {
            connection.receive_bytes(read);
            while let Some(event) = connection.poll_event() {
                len += if let Event::Chunk { bytes, .. } = event { bytes.len() } else { 0 };
            }
        }
        assert_eq!((0..100).take_while(|_| connection.send("/q", [0; 100]).is_ok()).count(), 4);
        connection.receive_bytes(format!("MESSAGE\nx:{:1024}\n\n\0", "").as_bytes());
        assert!(matches!(connection.poll_event(), Some(Event::Unreadable(_))));
    });
    assert!(len == 1 << 20 && memory.bytes_max < 6 << 10, "{memory:?}");
}

#[test]
fn the_largest_threshold_still_means_pieces() {
    let config =
        client::Config::new().limits(Limits { max_head: 1000, max_body: 2 }).bodies_in_pieces_above(usize::MAX);
    let mut connection = ends::client_with(config, AckMode::Auto);
    connection.receive_bytes(&message(b"abc"));
    assert!(matches!(connection.poll_event(), Some(Event::MessageHead(_))));
}

#[test]
fn ids_of_any_length_find_their_subscription() {
    let mut connection = ends::client();
    let ids: Vec<_> =
        (1..40).flat_map(|len| ["a".repeat(len), "a".repeat(len) + "b", "b".to_owned() + &"a".repeat(len)]).collect();
    let subscriptions: Vec<_> =
        ids.iter().map(|id| connection.subscribe_as(id, "/q", AckMode::Auto, &Options::new()).unwrap()).collect();
    for (id, subscription) in ids.iter().zip(subscriptions) {
        connection
            .receive_bytes(format!("MESSAGE\nsubscription:{id}\n\n\0MESSAGE\nsubscription:\0{id}\n\n\0").as_bytes());
        assert_eq!([(); 2].map(|()| next_message(&mut connection).subscription()), [Some(subscription), None]);
    }
}

#[test]
fn a_websocket_message_is_text_where_it_can_be() {
    assert_eq!(websocket::as_text("SEND\n\né\0".as_bytes()), Some("SEND\n\né\0"));
    assert_eq!(websocket::as_text(b"SEND\n\n\xff\xfe\0"), None);
}

#[test]
fn an_observer_sees_each_frame_once_it_is_read_or_has_left() {
    let (sender, seen) = std::sync::mpsc::channel();
    let mut connection = Connection::client(client::Config::new().max_joined(512)).unwrap();
    connection.observe_frames(move |direction, frame| {
        sender.send(format!("{direction:?} {} {}", frame.command(), frame.body().len())).unwrap()
    });
    connection.receive_bytes(b"CONNECTED\nversion:1.2\n\n\0\nMESSAGE\n\nhi\0");
    ends::drain(&mut connection);
    while connection.poll_event().is_some() {}
    connection.send("/q", [0; 2000]).unwrap();
    ends::drain(&mut connection);
    connection.send("/q", [0; 3000]).unwrap();
    connection.poll_transmit().unwrap();
    connection.close();
    connection.poll_event().unwrap();
    connection.reconnect().unwrap();
    ends::drain(&mut connection);
    assert_eq!(
        seen.try_iter().collect::<Vec<_>>(),
        ["Sent CONNECT 0", "Received CONNECTED 0", "Received MESSAGE 2", "Sent SEND 2000", "Sent CONNECT 0"]
    );
}

#[test]
fn a_message_made_for_a_test_reads_as_given_and_settles_nothing() {
    let (options, mut connection) = (Options::new().header("a:b", "c\nd"), ends::client());
    let message = client::Message::new("/q", b"\0hi", &options).unwrap();
    assert!(message.destination() == "/q" && message.header("a:b").unwrap() == "c\nd" && message.body() == b"\0hi");
    assert_eq!((connection.ack(&message), connection.poll_transmit()), (Ok(Settled::NotNeeded), None));
    assert_eq!(server::Message::new("/q", "hi", &options).unwrap().body(), b"hi");
    assert_eq!(client::Message::new("\0", "", &options).unwrap_err().code(), "unwritable");
}

#[test]
#[cfg(feature = "std")]
fn clients_with_default_settings_do_not_reconnect_in_step() {
    let first_delay = |_| {
        let mut connection = Connection::client(client::Config::new()).unwrap();
        connection.receive_eof();
        connection.poll_event().unwrap();
        connection.reconnect().unwrap()
    };
    assert!((0..50).map(first_delay).collect::<std::collections::BTreeSet<_>>().len() > 20);
}

#[test]
fn a_login_for_one_server_can_be_taken_back() {
    let config = client::Config::new().header("client-id", "c");
    let mut connection = Connection::client(config.clone()).unwrap();
    connection.set_credentials("alice", "secret").unwrap();
    connection.set_header("token", Some("secret")).unwrap();
    connection.set_host(Some("other")).unwrap();
    connection.reset_login(&config).unwrap();
    assert_eq!(connection.stats().frames_sent, 1);
    assert_eq!(output(&mut connection), output(&mut Connection::client(config).unwrap()));
}

#[test]
fn a_failed_dial_counts_no_frame() {
    let mut connection = Connection::client(client::Config::new()).unwrap();
    connection.receive_eof();
    assert!(matches!(connection.poll_event(), Some(client::Event::Closed(_))));
    assert_eq!(connection.stats().frames_sent, 0);
}

#[test]
fn each_broker_has_its_name_and_its_way_to_reply_and_to_browse() {
    use client::Broker::{self, *};
    let all = [RabbitMq, ActiveMq, Artemis, Vertx, Spring, StompBroker, Plain];
    assert_eq!(all.map(|broker| Broker::from_name(broker.code())), all.map(Some));
    let those = |test: fn(Broker) -> bool| all.into_iter().filter(|&broker| test(broker)).collect::<Vec<_>>();
    assert_eq!(those(|broker| !broker.sends_receipts()), [Spring]);
    assert_eq!(those(|broker| !broker.subscribes_to_replies()), [RabbitMq]);
    assert_eq!(those(|broker| broker.reply_prefix() != "/temp-queue/"), [Spring]);
    assert_eq!(those(|broker| broker.browse_header() == Some(("browser", "true"))), [ActiveMq]);
    let end = client::Message::new("/q", "", &Options::new().header("browser", "end")).unwrap();
    assert!(ActiveMq.ends_browse(&end) && !RabbitMq.ends_browse(&end));
}
