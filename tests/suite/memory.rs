//! What is allocated, copied and given back.

use std::hint::black_box;

use allocation_counter::measure;
use stomp_proto::bytes::Bytes;
use stomp_proto::{
    AckMode, Client, Connection, Decoder, Limits, Options, Server, SubscriptionId, Version, client, server, wire,
};

use crate::ends::{self, drain, message, next_message, output, rest, tick};

/// Runs a round until the buffers have their size, and counts the allocations of 300 more.
fn steady_allocations(mut round: impl FnMut(u64)) -> u64 {
    (0..300).for_each(&mut round);
    measure(|| (300..600).for_each(&mut round)).count_total
}

#[test]
fn a_client_allocates_nothing_per_message() {
    let message = message(&[b'x'; 64]);
    for (input, read) in
        [(message.clone(), 1000), (message.repeat(200), 16 << 10), (ends::message(&[1; 300_000]), 1460)]
    {
        let (mut connection, mut receipt, mut serial) = (ends::client(), Vec::with_capacity(64), 0);
        let count = steady_allocations(|round| {
            tick(&mut connection, round);
            for bytes in input.chunks(read) {
                connection.receive_bytes(bytes);
                while let Some(client::Event::Message(message)) = connection.poll_event() {
                    connection.ack(&message).unwrap();
                    connection.send_with("/b", "hello", &Options::new().header("a", "b").forward(&message)).unwrap();
                }
                drain(&mut connection);
            }
            connection.send_with("/b", "hello", &Options::new().receipt(1)).unwrap();
            serial += 1;
            receipt.clear();
            std::io::Write::write_fmt(&mut receipt, format_args!("RECEIPT\nreceipt-id:r{serial}\n\n\0")).unwrap();
            drain(&mut connection);
            connection.receive_bytes(&receipt);
            assert!(matches!(connection.poll_event(), Some(client::Event::Receipt { .. })));
        });
        assert_eq!(count, 0, "in reads of {read}");
    }
}

#[test]
fn messages_that_are_kept_share_their_buffers() {
    let (mut connection, input) = (ends::client_with(client::Config::new(), AckMode::Auto), message(b"hello"));
    let mut kept = Vec::with_capacity(600);
    let count = steady_allocations(|_| {
        connection.receive_bytes(&input);
        kept.push(next_message(&mut connection));
    });
    assert!(count <= 4, "{count} allocations");
}

/// A SEND with a receipt, its delivery and the ack.
fn carry_traffic(connection: &mut Connection<Server>, subscription: &SubscriptionId, send: &[u8]) {
    connection.receive_bytes(send);
    let Some(server::Event::Send { message, receipt, .. }) = connection.poll_event() else { panic!("no SEND") };
    connection.deliver_with(subscription, "/q", "m1", message.body(), 7, &Options::new().forward(&message)).unwrap();
    connection.confirm(receipt.unwrap()).unwrap();
    drop(message);
    drain(connection);
    connection.receive_bytes(b"ACK\nmessage-id:m1\n\n\0");
    assert!(matches!(connection.poll_event(), Some(server::Event::Ack { tags, .. }) if *tags == [7]));
}

fn send(body_len: usize) -> Vec<u8> {
    format!("SEND\ndestination:/q\nreceipt:r1\nx:y\n\n{}\0", "x".repeat(body_len)).into()
}

#[test]
fn a_server_allocates_nothing_per_message() {
    for send in [send(64), send(4096)] {
        let (mut connection, subscription) = ends::server();
        let count = steady_allocations(|round| {
            tick(&mut connection, round * 20);
            carry_traffic(&mut connection, &subscription, &send);
        });
        assert_eq!(count, 0);
    }
}

#[test]
fn wire_allocates_nothing() {
    let (input, mut out) = (b"SEND\na\\cb:c\\n\n\nhello\0", [0; 64]);
    let memory = measure(|| {
        let (frame, _) = wire::parse(input, Version::V1_2, Limits::default()).unwrap().unwrap();
        assert_eq!(frame.header("a:b").unwrap().unescape_into(&mut out), Ok(&b"c\n"[..]));
        let mut writer = wire::Writer::new(&mut out, frame.command(), Version::V1_2);
        frame.headers().for_each(|(name, value)| _ = writer.header(name, value));
        writer.without_content_length();
        assert_eq!(writer.finish(frame.body()), Ok(input.len()));
    });
    assert_eq!((memory.count_total, &out[..input.len()]), (0, &input[..]));
}

#[test]
fn an_idle_server_connection_takes_at_most_a_kibibyte() {
    const COUNT: usize = 100_000;
    let (mut connections, send) = (Vec::new(), send(2000));
    let memory = measure(|| {
        connections.reserve_exact(COUNT);
        for _ in 0..COUNT {
            let (mut connection, subscription) = ends::server();
            carry_traffic(&mut connection, &subscription, &send);
            rest(&mut connection);
            connections.push(connection);
        }
    });
    let each = memory.bytes_current as usize / COUNT;
    println!("{each} bytes each, of which {} are the value itself", size_of::<Connection<Server>>());
    assert!(each <= 1024, "{each} bytes each");
}

#[test]
fn an_idle_client_connection_keeps_only_its_subscriptions() {
    let (input, mut kept) = (message(&[b'x'; 2000]), None);
    let memory = measure(|| {
        let mut connection = ends::client();
        receive_and_send_back(&mut connection, &input);
        rest(&mut connection);
        kept = Some(Box::new(connection));
    });
    println!("{} bytes, of which {} are the value itself", memory.bytes_current, size_of::<Connection<Client>>());
    assert!(memory.bytes_current <= 2048, "{memory:?}");
}

fn receive_and_send_back(connection: &mut Connection<Client>, input: &[u8]) {
    for bytes in input.chunks(64 << 10) {
        connection.receive_bytes(bytes);
        while let Some(client::Event::Message(message)) = connection.poll_event() {
            connection.ack(&message).unwrap();
            connection.send("/q", message.body()).unwrap();
        }
        drain(connection);
    }
}

#[test]
fn memory_returns_to_its_idle_size_after_a_large_message() {
    let mut connection = ends::client();
    tick(&mut connection, 1000);
    let huge = message(&vec![b'x'; 100 << 20]);
    let held = measure(|| receive_and_send_back(&mut connection, &huge)).bytes_current;
    assert!(held < 2048, "{held} bytes are held before any tick");
    assert_eq!(held + measure(|| tick(&mut connection, 2000)).bytes_current, 0);

    let large = message(&vec![b'x'; 1 << 20]);
    let held = measure(|| receive_and_send_back(&mut connection, &large)).bytes_current;
    assert!(held > 1 << 20, "a buffer of this size is worth keeping for the next message");
    assert_eq!(held + measure(|| rest(&mut connection)).bytes_current, 0);
}

#[test]
fn large_buffers_are_given_back_once_traffic_is_small() {
    let (large, small) = (message(&vec![b'x'; 1 << 20]), message(b"x"));
    for (rounds, millis_per_round) in [(30, 100), (20_000, 0)] {
        let mut connection = ends::client();
        let memory = measure(|| {
            receive_and_send_back(&mut connection, &large);
            for round in 0..rounds {
                tick(&mut connection, round * millis_per_round);
                receive_and_send_back(&mut connection, &small);
            }
        });
        assert!(memory.bytes_current < 100 << 10, "{} bytes are held", memory.bytes_current);
    }
}

#[test]
fn frequent_ticks_do_not_keep_idle_buffers() {
    let (mut connection, input) = (ends::client(), message(&[b'x'; 5000]));
    tick(&mut connection, 1000);
    let held = measure(|| {
        let transaction = connection.begin().unwrap();
        connection.commit_with(&transaction, &Options::new().receipt(1)).unwrap();
        drain(&mut connection);
        connection.receive_bytes(b"RECEIPT\nreceipt-id:r1\n\n\0");
        connection.poll_event().unwrap();
        receive_and_send_back(&mut connection, &input);
        (1000..3000).for_each(|millis| tick(&mut connection, millis));
    });
    assert!(held.bytes_current > 5000);
    assert_eq!(held.bytes_current + measure(|| tick(&mut connection, 3000)).bytes_current, 0);
}

#[test]
fn tables_are_given_back_once_they_are_empty() {
    let (mut client, mut server) =
        (ends::client_with(client::Config::new().remembered(0), AckMode::Auto), ends::server().0);
    let memory = measure(|| {
        let frames = (0..500).flat_map(|id| {
            [format!("SUBSCRIBE\nid:{id}\ndestination:/q\n\n\0"), format!("BEGIN\ntransaction:{id}\n\n\0")]
        });
        let endings =
            (0..500).flat_map(|id| [format!("UNSUBSCRIBE\nid:{id}\n\n\0"), format!("ABORT\ntransaction:{id}\n\n\0")]);
        for frame in frames.chain(endings).chain(["UNSUBSCRIBE\nid:sub-0\n\n\0".to_owned()]) {
            server.receive_bytes(frame.as_bytes());
            assert!(server.poll_event().is_some());
        }
        (0..500).for_each(|_| _ = client.subscribe("/q", AckMode::Auto).unwrap());
        (1..=501).for_each(|id| client.unsubscribe_id(&format!("s{id}"), &Options::new()).unwrap());
        drain(&mut client);
        assert!(server.poll_event().is_none());
        tick(&mut client, 5000);
        tick(&mut server, 5000);
    });
    assert!(memory.bytes_current < 0, "{memory:?}");
}

#[test]
fn a_read_buffer_asks_for_a_tick_only_above_a_kibibyte() {
    for (len, deadline) in [(1024, None), (1025, Some(6000))] {
        let mut connection = ends::client();
        tick(&mut connection, 5000);
        connection.receive_bytes(&vec![b'\n'; len]);
        assert!(connection.poll_event().is_none());
        assert_eq!(connection.next_deadline().map(|due| due.as_millis()), deadline);
    }
}

#[test]
fn ids_allocate_at_most_once() {
    // Small code keeps no id inline.
    for (id_len, first) in [(64, u64::from(cfg!(stomp_small_code))), (65, 1)] {
        let (mut connection, mut counts) = (ends::client(), Vec::with_capacity(4));
        for len in [1, id_len, 1, id_len] {
            connection.receive_bytes(
                format!("MESSAGE\nsubscription:s1\nack:{}\n\n{}\0", "x".repeat(len), " ".repeat(99 - len)).as_bytes(),
            );
            let mut token = None;
            counts.push(measure(|| token = Some(next_message(&mut connection).token())).count_total);
            connection.ack(token.unwrap()).unwrap();
        }
        assert_eq!(counts[1..], [first, 0, 0]);
    }
}

#[test]
fn a_declared_length_is_not_allocated_before_its_bytes_arrive() {
    let mut decoder = Decoder::new(Limits::default());
    let memory = measure(|| {
        decoder.feed(b"MESSAGE\ncontent-length:100000000\n\nx");
        assert!(decoder.next_frame().unwrap().is_none());
        decoder.feed(b"x");
    });
    assert!(memory.bytes_max < 200);
}

#[test]
fn a_compact_copy_lets_go_of_the_read_buffer() {
    let (input, mut kept) = (message(b"x").repeat(100), None);
    let memory = measure(|| {
        let mut connection = ends::client();
        connection.receive_bytes(&input);
        kept = Some(next_message(&mut connection).compact());
    });
    assert_eq!((memory.bytes_current as usize, kept.unwrap().body()), (input.len() / 100, &b"x"[..]));
}

#[test]
fn a_large_shared_body_is_not_copied_in_either_role() {
    let (body, mut client, (mut server, subscription)) =
        (Bytes::from(vec![b'x'; 16 << 10]), ends::client(), ends::server());
    client.send("/q", &body).unwrap();
    server.deliver(&subscription, "/q", "m1", body.clone(), 1).unwrap();
    for buffers in [output(&mut client), output(&mut server)] {
        assert!(buffers[0].ends_with(b"content-length:16384\n\n"));
        assert_eq!((buffers[1].as_ptr(), &buffers[1], &buffers[2][..]), (body.as_ptr(), &body, &b"\0"[..]));
    }
    client.send("/q", body.slice(1..)).unwrap();
    assert_eq!(output(&mut client).len(), 1);

    let mut websocket = ends::client_with(client::Config::new().one_frame_per_buffer(true), AckMode::Auto);
    websocket.send("/q", &body).unwrap();
    assert!(output(&mut websocket).iter().any(|buffer| body.as_ptr_range().contains(&buffer.as_ptr())));
}

#[test]
fn a_body_is_read_straight_into_its_message() {
    let (input, mut place) = (message(&[b'x'; 100_000]), std::ptr::null());
    let mut connection = ends::client();
    let count = connection.receive_into(200_000, |room| {
        room[..input.len()].copy_from_slice(&input);
        place = room.as_ptr();
        Ok::<_, ()>(input.len())
    });
    let message = next_message(&mut connection);
    assert_eq!(
        (count, message.as_wire().as_ptr(), message.as_wire()),
        (Ok(input.len()), place, &input[..input.len() - 1])
    );
    assert_eq!(black_box(message.body_bytes()).as_ptr(), message.body().as_ptr());
}

#[test]
fn events_stay_small() {
    assert!(size_of::<client::Event>() <= 136 && size_of::<server::Event>() <= 176);
    assert!(size_of::<client::AckToken>() <= 40);
}
