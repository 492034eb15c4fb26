//! A client gets past unreadable messages as the reference says, however the input is split.

use arbitrary::{Result, Unstructured};
use stomp_proto::client::{Config, Event};
use stomp_proto::{Cause, Command, Connection, Limit, Limits, Version, Violation};

use super::generate::{self, one_in};
use super::reference::{self, Fault, Plain, Rest};

#[derive(Debug, PartialEq)]
enum Seen {
    Message(Plain),
    Unreadable { cause: Fault, head: Plain, ends_session: bool },
    Malformed(Fault),
    UnexpectedCommand,
}

pub fn salvage(u: &mut Unstructured<'_>) -> Result<()> {
    let version = generate::version(u)?;
    let limits = Limits { max_head: u.int_in_range(23..=200)?, max_body: u.int_in_range(0..=30)? };
    let step = *u.choose(&[1, 2, 7, 64, 300, 5000])?;
    let mut input = Vec::new();
    for _ in 0..u.int_in_range(1..=4)? {
        input.extend(if one_in(u, 4)? { generate::wire(u)? } else { generate::large_message(u)? });
    }
    trace!("{version} {limits:?} in reads of {step}: {}", input.escape_ascii());
    let expected = expect(&input, version, limits);
    assert_eq!(receive(&input, usize::MAX, 1, version, limits), expected);
    assert_eq!(receive(&input, step, u.int_in_range(1..=3)?, version, limits), expected);
    Ok(())
}

fn expect(mut input: &[u8], version: Version, limits: Limits) -> Vec<Seen> {
    let mut seen = Vec::new();
    let last = loop {
        let cause = match reference::parse(input, false, version, limits) {
            Ok(None) => break None,
            Ok(Some((frame, used))) => {
                match frame.command {
                    Command::Message => seen.push(Seen::Message(frame)),
                    Command::Receipt | Command::Error => {}
                    _ => break Some(Seen::UnexpectedCommand),
                }
                input = &input[used..];
                continue;
            }
            Err(cause) => cause,
        };
        let (head, rest) = match reference::salvage(input, cause, version, limits) {
            Ok(Some(salvaged)) => salvaged,
            Ok(None) => break None,
            Err(cause) => break Some(Seen::Malformed(cause)),
        };
        seen.push(Seen::Unreadable { cause, head, ends_session: rest == Rest::Lost });
        match rest {
            Rest::After(used) => input = &input[used..],
            Rest::WrongTerminator => break Some(Seen::Malformed(Fault::Terminator)),
            Rest::Lost | Rest::Awaited => break None,
        }
    };
    seen.extend(last);
    seen
}

/// Polls only after every `reads_per_poll` reads, since input may pile up behind an error.
fn receive(input: &[u8], step: usize, reads_per_poll: usize, version: Version, limits: Limits) -> Vec<Seen> {
    let (mut client, mut seen) = (Connection::client(Config::new().limits(limits)).unwrap(), Vec::new());
    client.poll_transmit();
    client.receive_bytes(format!("CONNECTED\nversion:{version}\n\n\0").as_bytes());
    assert!(matches!(client.poll_event(), Some(Event::Connected(_))));
    for reads in input.chunks(step.saturating_mul(reads_per_poll)) {
        for (number, read) in reads.chunks(step).enumerate() {
            match number {
                1 => client.receive_with(read.len(), |room| room.put_slice(read)),
                _ => client.receive_bytes(read),
            }
        }
        while let Some(event) = client.poll_event() {
            seen.push(match event {
                Event::Message(message) => Seen::Message(message.as_borrowed().into()),
                Event::Unreadable(message) => Seen::Unreadable {
                    cause: message.cause().into(),
                    head: message.head().as_borrowed().into(),
                    ends_session: message.ends_session(),
                },
                Event::Closed(reason) => match reason.cause() {
                    Cause::Violation(Violation::Malformed(error)) | Cause::Limit(Limit::FrameSize(error)) => {
                        Seen::Malformed((*error).into())
                    }
                    Cause::Violation(Violation::Unexpected(_)) => Seen::UnexpectedCommand,
                    other => panic!("it closed with {other:?}"),
                },
                _ => continue,
            });
        }
    }
    seen
}
