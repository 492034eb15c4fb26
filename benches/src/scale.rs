//! The cost of one operation with 100,000 things open, beside that with 10.
//!
//! Each operation picks one of them at random, and another is opened in its place.

use std::io::Write;

use fastrand::Rng;
use stomp_proto::{AckMode, Command, Limits, Options, Version, client, server, wire};

use crate::harness::{Bench, Clock};
use crate::sessions::{self, READ, drain, feed};

const OPERATIONS: usize = 8192;
/// Operations per read. With ten things open, no more can be in flight.
const BATCH: usize = 8;

type Round = Box<dyn FnMut(&mut Clock) -> u64>;

/// Makes a round with that many things open.
type Case = fn(usize) -> Round;

pub fn run(bench: &mut Bench) {
    let cases: [(_, Case); _] = [
        ("client, subscriptions", client_subscriptions),
        ("client, open receipts", client_receipts),
        ("client, unsettled messages", client_unsettled),
        ("client, open transactions", client_transactions),
        ("server, subscriptions", server_subscriptions),
        ("server, open receipts", server_receipts),
        ("server, unsettled messages", server_unsettled),
        ("server, open transactions", server_transactions),
    ];
    for (name, case) in cases {
        let work = format!("100,000 open: {name}");
        if bench.wants(&work) {
            bench.compare_parts(&work, (OPERATIONS, OPERATIONS as u64), &mut case(100_000), "10 open", &mut case(10));
        }
    }
}

/// Repeats `batch` with things taken at random from `open`, to which it adds new ones.
fn in_batches<T: 'static>(
    mut open: Vec<T>,
    mut batch: impl FnMut(&mut Clock, &[T], &mut Vec<T>) -> u64 + 'static,
) -> Round {
    let mut rng = Rng::with_seed(7);
    Box::new(move |clock| {
        let run = |_| {
            let picked: [T; BATCH] =
                clock.leave_out(|| std::array::from_fn(|_| open.swap_remove(rng.usize(..open.len()))));
            batch(clock, &picked, &mut open)
        };
        (0..OPERATIONS / BATCH).map(run).sum()
    })
}

fn frames<T>(clock: &mut Clock, items: &[T], frame: impl Fn(&mut Vec<u8>, &T) -> std::io::Result<()>) -> Vec<u8> {
    clock.leave_out(|| {
        let mut input = Vec::new();
        items.iter().for_each(|item| frame(&mut input, item).unwrap());
        input
    })
}

fn message(input: &mut Vec<u8>, subscription: &usize) -> std::io::Result<()> {
    let id = "T_s1@@session-YAMjMAltQR0CAgaZ-yD4LA@@12345";
    write!(
        input,
        "MESSAGE\nsubscription:s{subscription}\ndestination:/queue/a\nmessage-id:{id}\nack:{id}\ncontent-length:64\n\n{:64}\0\n",
        ""
    )
}

fn client_subscriptions(count: usize) -> Round {
    let mut connection = sessions::client(AckMode::Auto, count);
    in_batches((1..=count).collect(), move |clock, picked, open| {
        open.extend(picked);
        feed(&mut connection, &frames(clock, picked, message), READ, |_, event| {
            matches!(event, client::Event::Message(message) if message.subscription().is_some()).into()
        })
    })
}

fn client_receipts(count: usize) -> Round {
    let (mut connection, mut serials) = (sessions::client(AckMode::Auto, 0), 1..);
    let mut send = move |connection: &mut stomp_proto::Connection<_>| {
        connection.send_with("/queue/a", "hello", &Options::new().receipt(0)).unwrap();
        serials.next().unwrap_or(0_u64)
    };
    in_batches((0..count).map(|_| send(&mut connection)).collect(), move |clock, picked, open| {
        open.extend(picked.iter().map(|_| send(&mut connection)));
        let input = frames(clock, picked, |input, serial| write!(input, "RECEIPT\nreceipt-id:r{serial}\n\n\0\n"));
        feed(&mut connection, &input, READ, |_, event| matches!(event, client::Event::Receipt { .. }).into())
    })
}

fn client_unsettled(count: usize) -> Round {
    let (mut connection, mut input, mut open) =
        (sessions::client(AckMode::ClientIndividual, 1), Vec::new(), Vec::new());
    message(&mut input, &1).unwrap();
    let receive = |connection: &mut _, input: &[u8], open: &mut Vec<_>| {
        feed(connection, input, READ, |_, event| {
            let client::Event::Message(message) = event else { panic!("{event:?}") };
            open.push(message.token());
            1
        })
    };
    receive(&mut connection, &input.repeat(count), &mut open);
    let input = input.repeat(BATCH);
    in_batches(open, move |_, picked, open| {
        picked.iter().for_each(|token| assert_eq!(connection.ack(token), Ok(client::Settled::Queued)));
        receive(&mut connection, &input, open)
    })
}

fn client_transactions(count: usize) -> Round {
    let mut connection = sessions::client(AckMode::Auto, 0);
    in_batches((0..count).map(|_| connection.begin().unwrap()).collect(), move |clock, picked, open| {
        for transaction in picked {
            connection.send_with("/queue/a", "hello", &Options::new().transaction(transaction)).unwrap();
            connection.commit(transaction).unwrap();
            open.push(connection.begin().unwrap());
        }
        // A COMMIT waits for the receipts of its sends.
        let mut commits = 0;
        while let Some(output) = connection.poll_transmit() {
            connection.receive_bytes(&clock.leave_out(|| confirm(&output, &mut commits)));
            while connection.poll_event().is_some() {}
        }
        commits
    })
}

/// Plays the broker: a RECEIPT for each frame in `output` that asks for one.
fn confirm(mut output: &[u8], commits: &mut u64) -> Vec<u8> {
    let mut receipts = Vec::new();
    while let Some((frame, used)) = wire::parse(output, Version::V1_2, Limits::default()).unwrap() {
        if let Some(id) = frame.header("receipt") {
            write!(receipts, "RECEIPT\nreceipt-id:{id}\n\n\0\n").unwrap();
        }
        *commits += u64::from(frame.command() == Command::Commit);
        output = &output[used..];
    }
    receipts
}

fn server_subscriptions(count: usize) -> Round {
    let (mut connection, subscriptions) = sessions::server(AckMode::Auto, count);
    in_batches(subscriptions, move |_, picked, open| {
        open.extend(picked);
        picked.iter().for_each(|subscription| connection.deliver(subscription, "/queue/a", "m1", [0; 64], 0).unwrap());
        u64::from(drain(&mut connection) > 0) * BATCH as u64
    })
}

fn server_receipts(count: usize) -> Round {
    let (mut connection, mut open) = (sessions::server(AckMode::Auto, 0).0, Vec::new());
    let send = b"SEND\ndestination:/queue/a\nreceipt:r12345\n\nhello\0";
    let receive = |connection: &mut _, input: &[u8], open: &mut Vec<_>| {
        feed(connection, input, READ, |_, event: server::Event| {
            event.receipt().map(|receipt| open.push(receipt)).is_some().into()
        })
    };
    receive(&mut connection, &send.repeat(count), &mut open);
    let input = send.repeat(BATCH);
    in_batches(open, move |_, picked, open| {
        picked.iter().for_each(|&receipt| connection.confirm(receipt).unwrap());
        receive(&mut connection, &input, open)
    })
}

fn server_unsettled(count: usize) -> Round {
    let ((mut connection, subscriptions), mut open) = (sessions::server(AckMode::ClientIndividual, 1), Vec::new());
    let deliver = move |connection: &mut stomp_proto::Connection<_>, count| {
        (0..count).for_each(|_| connection.deliver(&subscriptions[0], "/queue/a", "m1", [0; 64], 1).unwrap());
        connection.poll_transmit().unwrap()
    };
    let note = |mut output: &[u8], open: &mut Vec<String>| {
        while let Some((message, used)) = wire::parse(output, Version::V1_2, Limits::default()).unwrap() {
            open.push(message.header("ack").unwrap().to_string());
            output = &output[used..];
        }
    };
    (0..count).for_each(|_| note(&deliver(&mut connection, 1), &mut open));
    in_batches(open, move |clock, picked, open| {
        let input = frames(clock, picked, |input, id| write!(input, "ACK\nid:{id}\n\n\0"));
        let settled = feed(&mut connection, &input, READ, |_, event| matches!(event, server::Event::Ack { .. }).into());
        let output = deliver(&mut connection, BATCH);
        clock.leave_out(|| note(&output, open));
        settled
    })
}

fn server_transactions(count: usize) -> Round {
    let mut connection = sessions::server(AckMode::Auto, 0).0;
    let begins: String = (0..count).map(|id| format!("BEGIN\ntransaction:tx-{id}\n\n\0")).collect();
    feed(&mut connection, begins.as_bytes(), READ, |_, _| 0);
    in_batches((0..count).collect(), move |clock, picked, open| {
        open.extend(picked);
        let input = frames(clock, picked, |input, id| {
            let name = format!("transaction:tx-{id}");
            write!(input, "SEND\ndestination:/queue/a\n{name}\n\nhello\0COMMIT\n{name}\n\n\0BEGIN\n{name}\n\n\0")
        });
        feed(&mut connection, &input, READ, |_, event| matches!(event, server::Event::Commit { .. }).into())
    })
}
