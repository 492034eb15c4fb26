//! Peers that never stop, under the default limits. Each case has a cap on memory and on input.

use allocation_counter::measure;
use stomp_proto::{AckMode, CloseReason, Connection, Decoder, Error, Limits, Options, Role, client, server};

use crate::ends::{self, message, tick};

/// Feeds `start` and then `repeated` for as long as it is read, up to `cap` bytes.
/// Returns the close reason, the bytes fed and the most memory held.
fn flood<R: Role>(
    mut connection: Connection<R>,
    start: &str,
    repeated: &str,
    cap: usize,
    closed: fn(R::Event) -> Option<CloseReason>,
) -> (Option<String>, usize, usize) {
    let (read, mut fed, mut reason) = (repeated.repeat((16 << 10) / repeated.len()), 0, None);
    let memory = measure(|| {
        connection.receive_bytes(start.as_bytes());
        loop {
            reason = std::iter::from_fn(|| connection.poll_event()).find_map(closed);
            if reason.is_some() || fed >= cap || !connection.wants_read() {
                break;
            }
            connection.receive_bytes(read.as_bytes());
            fed += read.len();
        }
    });
    (reason.map(|reason| reason.to_string()), fed, memory.bytes_max as usize)
}

fn flood_client(start: &str, repeated: &str, cap: usize) -> (Option<String>, usize, usize) {
    flood(ends::client(), start, repeated, cap, |event| {
        if let client::Event::Closed(reason) = event { Some(reason) } else { None }
    })
}

fn flood_server(start: &str, repeated: &str, cap: usize) -> (Option<String>, usize, usize) {
    flood(ends::server().0, start, repeated, cap, |event| {
        if let server::Event::Closed { reason, .. } = event { Some(reason) } else { None }
    })
}

fn assert_refused((reason, fed, memory): (Option<String>, usize, usize), part: &str, limit: usize) {
    assert_eq!(reason.unwrap(), format!("limit passed: the frame's {part} is over the limit of {limit} bytes"));
    assert!(fed <= limit + (16 << 10), "{fed} bytes were read");
    // Growing by doubling holds the old buffer and the new one for a moment.
    assert!(memory <= 4 * fed + 4096, "{memory} bytes were held");
}

#[test]
fn an_endless_header_line_or_endless_headers_are_refused() {
    for repeated in ["x", "a:b\n", "\\\\", "é"] {
        assert_refused(flood_client("ERROR\nx:", repeated, 2 << 20), "head", 1 << 20);
        assert_refused(flood_server("SEND\nx:", repeated, 2 << 20), "head", 64 << 10);
    }
}

#[test]
fn a_message_head_that_never_ends_closes_without_being_stored() {
    let (reason, fed, memory) = flood_client("MESSAGE\nx:", "x", 100 << 20);
    assert!(
        reason.unwrap().contains("head is over the limit") && fed <= 65 << 20 && memory < 4 << 20,
        "{fed} {memory}"
    );
}

#[test]
fn an_endless_body_is_refused() {
    assert_refused(flood_client("ERROR\n\n", "x", 200 << 20), "body", 128 << 20);
    assert_refused(flood_server("SEND\n\n", "x", 200 << 20), "body", 16 << 20);
}

#[test]
fn a_huge_declared_length_is_refused_at_once() {
    for length in ["134217729", "18446744073709551616", &"9".repeat(1000)] {
        for (reason, fed, memory) in
            [flood_client, flood_server].map(|flood| flood(&format!("ERROR\ncontent-length:{length}\n\n"), "x", 1))
        {
            assert!(reason.unwrap().contains("body is over the limit") && fed == 0 && memory < 4096);
        }
    }
}

#[test]
fn endless_eols_take_no_memory() {
    for (reason, fed, memory) in [flood_client("", "\n\r\n", 4 << 20), flood_server("", "\n\r\n", 4 << 20)] {
        assert!(reason.is_none() && fed >= 4 << 20 && memory < 100 << 10, "{reason:?} {memory}");
    }
}

#[test]
fn a_large_connect_is_refused_before_any_login_check() {
    let closed = |event| if let server::Event::Closed { reason, .. } = event { Some(reason) } else { None };
    assert_refused(
        flood(Connection::server(server::Config::new()), "CONNECT\n\n", "x", 1 << 20, closed),
        "body",
        (64 << 10) - 9,
    );
}

#[test]
fn a_client_that_wants_receipts_and_never_reads_is_paused() {
    let (reason, fed, memory) = flood_server("", "SEND\ndestination:/q\nreceipt:r\n\n\0", 64 << 20);
    assert!(reason.is_none() && fed < 128 << 10 && memory < 512 << 10, "{fed} {memory}");
}

#[test]
fn a_peer_that_never_reads_meets_the_output_mark() {
    let (mut client, (mut server, subscription)) =
        (ends::client(), ends::server_with(server::Config::new(), AckMode::Auto));
    let mut counts = [0; 2];
    let memory = measure(|| {
        counts[0] = (0..100_000).take_while(|_| client.send("/q", [0; 1000]).is_ok()).count();
        counts[1] =
            (0..100_000).take_while(|&tag| server.deliver(&subscription, "/q", "m", [0; 1000], tag).is_ok()).count();
    });
    assert!(
        counts.iter().all(|count| (7700..8100).contains(count)) && memory.bytes_max < 48 << 20,
        "{counts:?} {memory:?}"
    );
    assert!(client.send("/q", "").unwrap_err().is_retryable());
    assert!(ends::output(&mut client).iter().all(|buffer| buffer.len() <= 64 << 10 && buffer.ends_with(b"\0")));

    tick(&mut server, 0);
    tick(&mut server, 60_000);
    let Some(server::Event::Closed { unsettled, .. }) = server.poll_event() else { panic!("it is still open") };
    assert_eq!(unsettled.len(), counts[1]);
}

#[test]
fn a_client_that_never_acks_meets_the_limit_of_unsettled_messages() {
    let (mut server, subscription) = ends::server();
    let mut refusal = None;
    let memory = measure(|| {
        refusal = (0..100_000).find_map(|tag| {
            ends::drain(&mut server);
            server.deliver(&subscription, "/q", "m", [0; 1000], tag).err().map(|error| (tag, error))
        });
    });
    assert_eq!(refusal, Some((65_536, Error::TooManyUnsettled)));
    assert!(memory.bytes_max < 12 << 20 && Error::TooManyUnsettled.is_retryable() && !Error::Closed.is_retryable());
}

#[test]
fn a_broker_that_never_confirms_leaves_no_receipts_behind() {
    let mut client = ends::client();
    let memory = measure(|| {
        for second in 0..5000 {
            client.send_with("/q", "", &Options::new().receipt(second)).unwrap();
            ends::drain(&mut client);
            tick(&mut client, second * 1000);
            assert_eq!(client.poll_event().is_some(), second >= 30);
        }
    });
    assert!(memory.bytes_max < 16 << 10);
}

/// These ids share their length, their ends and their value under every hash that sums or
/// multiplies by 31.
fn colliding_id(number: usize) -> String {
    let middle: String = (0..17).map(|bit| if number >> bit & 1 == 0 { "Aa" } else { "BB" }).collect();
    format!("0123456789abcdef{middle}0123456789abcdef")
}

#[test]
fn a_flood_of_subscriptions_or_transactions_is_refused() {
    for (head, expected) in
        [("SUBSCRIBE\ndestination:/q\nid", "1024 subscriptions"), ("BEGIN\ntransaction", "1024 open transactions")]
    {
        let frames: String = (0..2000).map(|number| format!("{head}:{}\n\n\0", colliding_id(number))).collect();
        let (reason, _, memory) = flood_server(&frames, "\n", 0);
        assert!(reason.unwrap().ends_with(expected) && memory < 1 << 20, "{memory}");
    }
}

#[test]
fn a_slow_consumer_holds_little_and_is_not_timed_out() {
    let mut connection = Connection::client(client::Config::new()).unwrap();
    connection.receive_bytes(b"CONNECTED\nversion:1.2\nheart-beat:10000,0\n\n\0");
    connection.poll_event().unwrap();
    let backlog = message(b"x").repeat(100_000);
    let (mut reads, mut taken) = (backlog.chunks(16 << 10), 0);
    let memory = measure(|| {
        for second in 0..110_000 {
            while connection.wants_read()
                && let Some(read) = reads.next()
            {
                connection.receive_bytes(read);
            }
            tick(&mut connection, second * 1000);
            taken += u32::from(matches!(connection.poll_event(), Some(client::Event::Message(_))));
        }
    });
    assert!(taken == 100_000 && memory.bytes_max < 512 << 10, "{taken} {memory:?}");
}

#[test]
fn ten_times_the_size_takes_ten_times_the_memory() {
    let decode = |start: &str, repeated: &str, count| {
        let (input, mut decoder) =
            ([start, &repeated.repeat(count), "\n\n\0"].concat(), Decoder::new(Limits::default()));
        let mut frames = 0;
        let memory = measure(|| {
            for read in input.as_bytes().chunks(1460) {
                decoder.feed(read);
                frames += decoder.next_frame().unwrap().iter().count();
            }
        });
        assert_eq!(frames, 1);
        memory.bytes_total as f64 / input.len() as f64
    };
    for (start, repeated, count) in
        [("SEND\n\n", "x", 6_400_000), ("SEND\nx:", "x", 100_000), ("SEND", "\na:b", 25_000)]
    {
        // All that is ever allocated bounds all that is ever copied.
        assert!([count, 10 * count].iter().all(|&count| decode(start, repeated, count) < 4.1));
    }
}

#[test]
fn the_longest_ids_and_destinations_take_little_memory_and_give_it_back() {
    let (mut server, destination) = (ends::server().0, "d".repeat(60_000));
    let mut for_each_id = |frames: &dyn Fn(String) -> String| {
        measure(|| {
            for number in 1..1024 {
                server.receive_bytes(frames(format!("{number:1024}")).as_bytes());
                assert_eq!(std::iter::from_fn(|| server.poll_event()).count(), 2);
            }
        })
    };
    let open =
        for_each_id(&|id| format!("SUBSCRIBE\nid:{id}\ndestination:{destination}\n\n\0BEGIN\ntransaction:{id}\n\n\0"));
    let ended = for_each_id(&|id| format!("UNSUBSCRIBE\nid:{id}\n\n\0ABORT\ntransaction:{id}\n\n\0"));
    assert!(open.bytes_max < 3 << 20 && open.bytes_current + ended.bytes_current < 512 << 10, "{open:?} {ended:?}");
}

#[test]
fn a_cumulative_ack_that_is_aborted_costs_nothing_for_each_delivery_that_it_covers() {
    let (mut server, subscription) = ends::server_with(server::Config::new(), AckMode::Client);
    for tag in 0..65_536 {
        server.deliver(&subscription, "/q", "m", "", tag).unwrap();
    }
    ends::drain(&mut server);
    let round = "BEGIN\ntransaction:t\n\n\0ACK\nid:a65537x65535\ntransaction:t\n\n\0ABORT\ntransaction:t\n\n\0";
    // Noting each delivery would take half a mebibyte a round.
    let memory = measure(|| {
        server.receive_bytes(round.repeat(800).as_bytes());
        assert_eq!(std::iter::from_fn(|| server.poll_event()).count(), 2400);
    });
    assert!(memory.bytes_total < 512 << 10, "{memory:?}");
}
