//! A client's way out, and what an idle connection and a handshake cost.

use std::hint::black_box;

use async_stomp::client::ClientCodec;
use async_stomp::{Message, ToServer};
use bytes::BytesMut;
use fastrand::Rng;
use iridium_stomp::Frame;
use stomp_proto::{AckMode, Connection, Decoder, Limits, Options, Timestamp, client, server};
use tokio_util::codec::Encoder;

use crate::harness::Bench;
use crate::inputs::{FRAMES, body, word};
use crate::peers::{ASYNC_STOMP, Buffers, IRIDIUM, iridium_encode};
use crate::sessions::{self, READ, drain};

struct Outgoing {
    destination: String,
    trace: String,
    body: Vec<u8>,
}

type Encode = fn(&Outgoing, &mut BytesMut);

pub fn run(bench: &mut Bench) {
    for (work, len) in [("`send_with`: one header, 64 B", 64), ("`send_with`: one header, 4 KiB", 4096)] {
        let mut rng = Rng::with_seed(5);
        let mut message = || Outgoing {
            destination: format!("/queue/{}", word(&mut rng, 4..=12)),
            trace: word(&mut rng, 8..=20),
            body: body(&mut rng, len),
        };
        let messages: Vec<_> = (0..FRAMES / len.div_ceil(512)).map(|_| message()).collect();
        send(bench, work, &messages, IRIDIUM, |message, output| {
            let frame =
                Frame::new("SEND").header("destination", &message.destination).header("trace-id", &message.trace);
            iridium_encode(frame.set_body(&message.body[..]), output);
        });
        send(bench, work, &messages, ASYNC_STOMP, |message, output| {
            let headers = Some(vec![("trace-id".into(), message.trace.clone())]);
            let send = ToServer::Send {
                destination: message.destination.clone(),
                transaction: None,
                headers,
                body: Some(message.body.clone()),
            };
            ClientCodec::new().encode(Message::from(send), output).unwrap();
        });
    }
    idle(bench);
    bench.report("A whole handshake, both ends", (100, 100), &mut || (0..100).map(|_| handshake()).sum());
}

fn send(bench: &mut Bench, work: &str, messages: &[Outgoing], beside: &str, encode: Encode) {
    let (mut connection, mut peer) = (sessions::client(AckMode::Auto, 0), Buffers::default());
    let send_one = |connection: &mut Connection<_>, message: &Outgoing| {
        connection
            .send_with(&message.destination, &message.body, &Options::new().header("trace-id", &message.trace))
            .unwrap();
    };
    for message in messages {
        send_one(&mut connection, message);
        encode(message, &mut peer.output);
        check(&connection.poll_transmit().unwrap(), message);
        check(&peer.output.split(), message);
    }
    let batches = messages.chunks(READ / (messages[0].body.len() + 64));
    let ours = &mut || {
        let transmit = |batch: &[Outgoing]| {
            batch.iter().for_each(|message| send_one(&mut connection, message));
            u64::from(drain(&mut connection) > 0)
        };
        batches.clone().map(transmit).sum()
    };
    bench.compare(work, (messages.len(), batches.len() as u64), ours, beside, &mut || {
        let transmit = |batch: &[Outgoing]| {
            batch.iter().for_each(|message| encode(message, &mut peer.output));
            let has_output = !peer.output.is_empty();
            peer.drain();
            u64::from(has_output)
        };
        batches.clone().map(transmit).sum()
    });
}

fn check(output: &[u8], message: &Outgoing) {
    let mut decoder = Decoder::new(Limits::default());
    decoder.feed(output);
    let frame = decoder.next_frame().unwrap().unwrap();
    assert!(frame.header("trace-id").unwrap() == *message.trace && frame.body() == message.body);
}

fn idle(bench: &mut Bench) {
    let mut connection = sessions::client(AckMode::Auto, 1);
    bench.report("`tick` and `next_deadline`, idle", (FRAMES, FRAMES as u64), &mut || {
        let tick = |_| {
            connection.tick(black_box(Timestamp::from_millis(1)));
            u64::from(connection.next_deadline().is_some())
        };
        (0..FRAMES).map(tick).sum()
    });
}

fn handshake() -> u64 {
    let mut client = Connection::client(client::Config::new().credentials("guest", "guest")).unwrap();
    let mut server = Connection::server(server::Config::new());
    server.receive_bytes(&client.poll_transmit().unwrap());
    black_box(server.poll_event());
    server.accept().unwrap();
    client.receive_bytes(&server.poll_transmit().unwrap());
    matches!(client.poll_event(), Some(client::Event::Connected(_))).into()
}
