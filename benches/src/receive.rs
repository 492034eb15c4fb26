//! A client's way in.

use std::hint::black_box;

use iridium_stomp::Frame;
use stomp_proto::client::{Event, Settled};
use stomp_proto::{AckMode, Client, Connection, Decoder, Limits, Text, Version, wire};

use crate::harness::Bench;
use crate::inputs::{self, Rabbit, Stream, word};
use crate::peers::{ASYNC_STOMP, Buffers, IRIDIUM, iridium_encode};
use crate::sessions::{self, READ, feed};

/// What every row reads that does not say otherwise.
const TWO_HEADERS: [&str; 2] = ["destination", "message-id"];

pub fn run(bench: &mut Bench) {
    let (small, activemq) = (Rabbit::SMALL.stream(), inputs::activemq());
    let medium = Rabbit { frames: 512, body: 4096, ..Rabbit::SMALL }.stream();
    beside_iridium(bench, "Receive: RabbitMQ-like, 7 headers, 64 B", &small, READ);
    beside_iridium(bench, "Receive: ActiveMQ-like, 12 headers, 256 B", &activemq, READ);
    beside_iridium(bench, "Receive: 4 KiB", &medium, READ);
    beside_iridium(bench, "Receive: recorded from brokers", &inputs::recorded(), READ);
    large_bodies(bench);
    parse_only(bench, &small);
    ack(bench, "Receive and ack: RabbitMQ-like", &small, false);
    ack(bench, "Receive, read 3 headers, ack: RabbitMQ-like", &small, true);
    ack(bench, "Receive, read 3 headers, ack: ActiveMQ-like", &activemq, true);
    ack(bench, "Receive, read 3 headers, ack: 4 KiB", &medium, true);

    let with = |frames, more_headers| Rabbit { frames, more_headers, ..Rabbit::SMALL }.stream();
    let unusual = [
        ("CRLF", Rabbit { eol: "\r\n", ..Rabbit::SMALL }.stream(), READ),
        ("headers in random order", Rabbit { is_shuffled: true, ..Rabbit::SMALL }.stream(), READ),
        ("non-ASCII headers", with(2048, |rng| vec![format!("città:Zürich – 東京 {}", word(rng, 1..=9))]), READ),
        (
            "100 headers",
            with(256, |rng| (0..93).map(|_| format!("{}:{}", word(rng, 4..=24), word(rng, 1..=20))).collect()),
            READ,
        ),
        ("heavy escaping", with(2048, |rng| vec![format!("path:{}", "C\\c\\\\dir\\n".repeat(rng.usize(8..24)))]), READ),
        ("1,460-byte reads", small, 1460),
        ("1-byte reads", with(32, |_| Vec::new()), 1),
    ];
    for (name, stream, read) in unusual {
        let (work, mut connection, mut peer) =
            (format!("Unusual: {name}"), sessions::client(AckMode::Auto, 4), Buffers::default());
        // iridium-stomp rejects CRLF.
        if name != "CRLF" {
            beside_iridium(bench, &work, &stream, read);
        }
        let ours = &mut || messages(&mut connection, &stream, read);
        bench.compare(&work, stream.expected(2), ours, ASYNC_STOMP, &mut || peer.async_stomp(&stream.bytes, read));
    }
}

/// Counts a message, its body and the headers that it has.
#[inline(always)]
fn count(body: &[u8], headers: [Option<Text<'_>>; 2]) -> u64 {
    (1 + body.len() + headers.iter().filter_map(|header| header.map(|text| black_box(text.as_wire()))).count()) as u64
}

fn messages(connection: &mut Connection<Client>, stream: &Stream, read: usize) -> u64 {
    feed(connection, &stream.bytes, read, |_, event| {
        let Event::Message(message) = event else { panic!("another event") };
        count(message.body(), [message.header(TWO_HEADERS[0]), message.header(TWO_HEADERS[1])])
    })
}

fn beside_iridium(bench: &mut Bench, work: &str, stream: &Stream, read: usize) {
    let (mut connection, mut peer) = (sessions::client(AckMode::Auto, 4), Buffers::default());
    let ours = &mut || messages(&mut connection, stream, read);
    bench.compare(work, stream.expected(2), ours, IRIDIUM, &mut || peer.iridium(&stream.bytes, read, TWO_HEADERS));
}

fn large_bodies(bench: &mut Bench) {
    for (work, is_counted) in
        [("Receive: 1 MiB with content-length", true), ("Receive: 1 MiB without content-length", false)]
    {
        let stream = Rabbit { frames: 8, body: 1 << 20, is_counted, ..Rabbit::SMALL }.stream();
        let (mut connection, mut copy) = (sessions::client(AckMode::Auto, 4), Vec::new());
        bench.compare(
            work,
            stream.expected(2),
            &mut || messages(&mut connection, &stream, READ),
            "memcpy",
            &mut || {
                for message in stream.bytes.chunks(stream.bytes.len().div_ceil(stream.frames)) {
                    copy.clear();
                    message.chunks(READ).for_each(|read| black_box(&mut copy).extend_from_slice(read));
                }
                stream.expected(2).1
            },
        );
    }
}

fn parse_only(bench: &mut Bench, stream: &Stream) {
    let frames = || {
        let mut input = &stream.bytes[..];
        std::iter::from_fn(move || {
            let (frame, used) = wire::parse(input, Version::V1_2, Limits::default()).unwrap()?;
            input = &input[used..];
            Some(frame)
        })
    };
    let heads: Vec<_> =
        frames().map(|frame| (&frame.as_wire()["MESSAGE\n".len()..], frame.body().len() as u64)).collect();
    let ours = &mut || {
        frames().map(|frame| count(frame.body(), [frame.header(TWO_HEADERS[0]), frame.header(TWO_HEADERS[1])])).sum()
    };
    bench.compare("`wire::parse`", stream.expected(2), ours, "httparse", &mut || {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let parse = |&(head, body_len)| {
            let headers = httparse::parse_headers(head, &mut headers).unwrap().unwrap().1;
            let find =
                |name: &&str| headers.iter().find(|header| header.name == *name).map(|header| black_box(header.value));
            1 + body_len + TWO_HEADERS.iter().filter_map(find).count() as u64
        };
        heads.iter().map(parse).sum()
    });

    let (mut decoder, mut peer) = (Decoder::new(Limits::default()), Buffers::default());
    let ours = &mut || {
        let decode = |read| {
            decoder.feed(read);
            std::iter::from_fn(|| decoder.next_frame().unwrap())
                .map(|frame| count(frame.body(), [frame.header(TWO_HEADERS[0]), frame.header(TWO_HEADERS[1])]))
                .sum::<u64>()
        };
        stream.bytes.chunks(READ).map(decode).sum()
    };
    bench.compare("`Decoder`", stream.expected(2), ours, IRIDIUM, &mut || {
        peer.iridium(&stream.bytes, READ, TWO_HEADERS)
    });
}

fn ack(bench: &mut Bench, work: &str, stream: &Stream, reads_headers: bool) {
    let (mut connection, mut peer) = (sessions::client(AckMode::ClientIndividual, 4), Buffers::default());
    let ours = &mut || {
        feed(&mut connection, &stream.bytes, READ, |connection, event| {
            let Event::Message(message) = event else { panic!("another event") };
            assert_eq!(connection.ack(&message), Ok(Settled::Queued));
            let read = || [message.id(), message.destination(), message.header("content-type").unwrap()];
            1 + message.body().len() as u64
                + if reads_headers {
                    read().iter().map(|text| black_box(&*text.to_str().unwrap()).len() as u64).sum()
                } else {
                    0
                }
        })
    };
    let mut theirs = || {
        peer.iridium_with(&stream.bytes, READ, |frame, output| {
            iridium_encode(Frame::new("ACK").header("id", frame.get_header("ack").unwrap()), output);
            let names = if reads_headers { &["message-id", "destination", "content-type"][..] } else { &[] };
            1 + frame.body.len() as u64
                + names.iter().map(|name| black_box(frame.get_header(name).unwrap()).len() as u64).sum::<u64>()
        })
    };
    bench.compare(work, (stream.frames, theirs()), ours, IRIDIUM, &mut theirs);
}
