//! The server's ways in and out.

use std::hint::black_box;

use bytes::Bytes;
use fastrand::Rng;
use iridium_stomp::Frame;
use stomp_proto::server::Event;
use stomp_proto::{AckMode, Connection, Limits, Options, Server, Version, wire};

use crate::harness::{Bench, Clock};
use crate::inputs::{self, FRAMES, body, word};
use crate::peers::{Buffers, IRIDIUM, iridium_encode};
use crate::sessions::{self, READ, drain, feed};

pub fn run(bench: &mut Bench) {
    for (size, frames, len) in [("64 B", FRAMES, 64), ("4 KiB", 512, 4096)] {
        let (stream, mut connection, mut peer) =
            (inputs::sends(frames, len), sessions::server(AckMode::Auto, 0).0, Buffers::default());
        let ours = &mut || {
            feed(&mut connection, &stream.bytes, READ, |_, event| match event {
                Event::Send { message, .. } => 1 + message.body().len() as u64,
                _ => panic!("another event"),
            })
        };
        bench.compare(&format!("Server: SEND in, {size}"), stream.expected(0), ours, IRIDIUM, &mut || {
            peer.iridium(&stream.bytes, READ, [])
        });
        deliver_and_ack(bench, &format!("Server: `deliver` and its ACK, {size}"), len);
    }
    forward(bench);
    fan_out(bench, "Server: 64 B to each of 1,000 subscribers", 64);
    fan_out(bench, "Server: 1 MiB to each of 1,000 subscribers", 1 << 20);
}

/// Plays the client: an ACK for each MESSAGE in `output`.
fn answer(output: &[u8], acks: &mut Vec<u8>) {
    let mut rest = output;
    acks.clear();
    while let Some((message, used)) = wire::parse(rest, Version::V1_2, Limits::default()).unwrap() {
        for part in [b"ACK\nid:", message.header("ack").unwrap().as_wire(), b"\n\n\0"] {
            acks.extend_from_slice(part);
        }
        rest = &rest[used..];
    }
}

fn deliver_and_ack(bench: &mut Bench, work: &str, len: usize) {
    let mut rng = Rng::with_seed(6);
    let mut message = || (format!("/queue/{}", word(&mut rng, 4..=12)), word(&mut rng, 4..=12), body(&mut rng, len));
    let messages: Vec<_> = (0..FRAMES / len.div_ceil(512)).map(|_| message()).collect();
    let batches = messages.chunks(READ / (len + 100));
    let ((mut connection, subscriptions), mut peer) =
        (sessions::server(AckMode::ClientIndividual, 1), Buffers::default());
    let (mut our_acks, mut their_acks) = (Vec::new(), Vec::new());
    let ours =
        &mut |clock: &mut Clock| {
            let mut settled = 0;
            for batch in batches.clone() {
                for (destination, id, body) in batch {
                    connection.deliver(&subscriptions[0], destination, id, body, 1).unwrap();
                }
                let output = connection.poll_transmit().unwrap();
                clock.leave_out(|| answer(&output, &mut our_acks));
                drop(output);
                settled += feed(&mut connection, &our_acks, READ, |_, event| {
                    if let Event::Ack { tags, .. } = event { tags[0] } else { 0 }
                });
            }
            settled
        };
    bench.compare_parts(work, (messages.len(), messages.len() as u64), ours, IRIDIUM, &mut |clock| {
        let mut settled = 0;
        for batch in batches.clone() {
            for (destination, id, body) in batch {
                iridium_encode(iridium_message(destination, id, body).header("ack", id), &mut peer.output);
            }
            clock.leave_out(|| answer(&peer.output, &mut their_acks));
            settled +=
                peer.iridium_with(&their_acks, READ, |frame, _| black_box(frame.get_header("id")).is_some().into());
        }
        settled
    });
}

fn iridium_message(destination: &str, id: &str, body: &[u8]) -> Frame {
    Frame::new("MESSAGE")
        .header("subscription", "s1")
        .header("destination", destination)
        .header("message-id", id)
        .set_body(body)
}

fn forward(bench: &mut Bench) {
    let (stream, (mut connection, subscriptions), mut peer) =
        (inputs::sends(FRAMES, 64), sessions::server(AckMode::Auto, 1), Buffers::default());
    let ours = &mut || {
        feed(&mut connection, &stream.bytes, READ, |connection, event| {
            let Event::Send { message, .. } = event else { panic!("another event") };
            let (destination, headers) = (message.destination().to_str().unwrap(), Options::new().forward(&message));
            connection.deliver_with(&subscriptions[0], &destination, "m1", message.body(), 0, &headers).unwrap();
            1 + message.body().len() as u64
        })
    };
    bench.compare(
        "Server: SEND in and out again with its headers, 64 B",
        stream.expected(0),
        ours,
        IRIDIUM,
        &mut || {
            peer.iridium_with(&stream.bytes, READ, |send, output| {
                let mut message = iridium_message(send.get_header("destination").unwrap(), "m1", &send.body);
                message.headers.extend(send.headers.iter().filter(|(name, _)| name != "destination").cloned());
                iridium_encode(message, output);
                1 + send.body.len() as u64
            })
        },
    );
}

fn fan_out(bench: &mut Bench, work: &str, len: usize) {
    const SUBSCRIBERS: usize = 1000;
    let body = Bytes::from(vec![b'x'; len]);
    let mut servers: Vec<(Connection<Server>, _)> =
        (0..SUBSCRIBERS).map(|_| sessions::server(AckMode::Auto, 1)).collect();
    let mut peer = Buffers::default();
    let ours = &mut || {
        let deliver = |(connection, subscriptions): &mut (Connection<Server>, Vec<_>)| {
            connection.deliver(&subscriptions[0], "/topic/a", "m1", &body, 0).unwrap();
            u64::from(drain(connection) > len)
        };
        servers.iter_mut().map(deliver).sum()
    };
    bench.compare(work, (SUBSCRIBERS, SUBSCRIBERS as u64), ours, IRIDIUM, &mut || {
        let deliver = |_| {
            iridium_encode(iridium_message("/topic/a", "m1", &body), &mut peer.output);
            let is_whole = peer.output.len() > len;
            peer.drain();
            u64::from(is_whole)
        };
        (0..SUBSCRIBERS).map(deliver).sum()
    });
}
