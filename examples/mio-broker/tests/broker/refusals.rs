use crate::harness::{Broker, CONNECT, header};

/// Each input gets an ERROR that names its cause and then the close, while a bystander carries on.
fn assert_refused(opening: &str, cases: &[(&[u8], &str)]) {
    let broker = Broker::start();
    let mut bystander = broker.subscriber("/queue/bystander", "auto");
    for (input, cause) in cases {
        let mut offender = broker.dial();
        offender.write([opening.as_bytes(), input].concat());
        offender.expect_refusal(cause);
        bystander.write("SEND\ndestination:/queue/bystander\n\nalive\0");
        bystander.receive(["alive"], false);
    }
}

#[test]
fn bad_handshakes() {
    let huge = format!("CONNECT\n\n{}\0", "x".repeat(70_000));
    assert_refused(
        "",
        &[
            (b"SEND\ndestination:/queue/a\n\n\0", "SEND came before the handshake"),
            (b"CONNECT\naccept-version:2.0\n\n\0", "no version of STOMP in common"),
            (b"CONNECT\naccept-version:1.2\nheart-beat:soon\n\n\0", "heart-beat header has an invalid value"),
            (b"GET / HTTP/1.1\r\n\r\n", "speaks HTTP"),
            (huge.as_bytes(), "over the limit"),
        ],
    );
}

#[test]
fn bad_frames() {
    assert_refused(
        CONNECT,
        &[
            (b"SHOUT\n\n\0", "unknown command"),
            (b"SEND\ndestination:\xff\n\n\0", "not UTF-8"),
            (b"SEND\ndestination\n\n\0", "no colon"),
            (b"SEND\n:value\n\n\0", "name is empty"),
            (b"SEND\ndestination:a\0b\n\n\0", "holds a NUL"),
            (b"SEND\ndestination:\\t\n\n\0", "undefined escape"),
            (b"SEND\ndestination:/queue/a\ncontent-length:-1\n\n\0", "not a number of bytes"),
            (b"SEND\ndestination:/queue/a\ncontent-length:1\n\nab\0", "no NUL terminator"),
            (b"SEND\n\n\0", "SEND lacks the header destination"),
            (b"BEGIN\ntransaction:t\n\nbody\0", "must not have a body"),
            (b"SUBSCRIBE\nid:s\ndestination:/queue/a\nack:maybe\n\n\0", "ack header has an invalid value"),
            (b"SEND\ndestination:/exchange/a\n\n\0", "unknown destination '/exchange/a'"),
            (b"SUBSCRIBE\nid:s\ndestination:/queue/\n\n\0", "use /queue/NAME or /topic/NAME"),
        ],
    );
}

#[test]
fn commands_out_of_order() {
    assert_refused(
        CONNECT,
        &[
            (CONNECT.as_bytes(), "CONNECT is not allowed here"),
            (b"MESSAGE\n\n\0", "MESSAGE is not allowed here"),
            (&b"SUBSCRIBE\nid:s\ndestination:/queue/a\n\n\0".repeat(2), "repeats the id of an open subscription"),
            (b"ACK\nid:1\n\n\0", "ACK names no unsettled message"),
            (b"NACK\nid:1\n\n\0", "NACK names no unsettled message"),
            (&b"BEGIN\ntransaction:t\n\n\0".repeat(2), "repeats the id of an open transaction"),
            (b"COMMIT\ntransaction:t\n\n\0", "COMMIT names no open transaction"),
            (b"ABORT\ntransaction:t\n\n\0", "ABORT names no open transaction"),
            (b"SEND\ndestination:/queue/a\ntransaction:t\n\n\0", "SEND names no open transaction"),
        ],
    );
}

#[test]
fn passed_limits() {
    let numbered = |start: &str| (0..1025).map(|n| format!("{start}{n}\n\n\0")).collect::<String>();
    let held = format!("SEND\ndestination:/queue/a\ntransaction:t\n\n{}\0", "x".repeat(100_000)).repeat(12);
    assert_refused(
        CONNECT,
        &[
            (format!("SEND\nlong:{}\n\n\0", "x".repeat(70_000)).as_bytes(), "head is over the limit"),
            (b"SEND\ndestination:/queue/a\ncontent-length:17000000\n\n", "body is over the limit"),
            (format!("SEND\ndestination:/queue/a\n\n{}", "x".repeat(17_000_000)).as_bytes(), "body is over the limit"),
            (numbered("SUBSCRIBE\ndestination:/topic/a\nid:").as_bytes(), "more than 1024 subscriptions"),
            (numbered("BEGIN\ntransaction:").as_bytes(), "more than 1024 open transactions"),
            (format!("BEGIN\ntransaction:t\n\n\0{held}").as_bytes(), "open transactions hold over 1048576 bytes"),
        ],
    );
}

#[test]
fn silence() {
    assert_refused("", &[(b"CONNECT\naccept-version:1.2\nheart-beat:1000,0\n\n\0", "stopped sending heart-beats")]);
}

#[test]
fn an_error_names_its_frame_and_outlasts_the_input_behind_it() {
    let broker = Broker::start();
    let mut offender = broker.connect();
    offender.write("SEND\ndestination:nowhere\nreceipt:42\n\n\0");
    offender.write(vec![b'\n'; 20 << 20]);
    assert_eq!(header(&offender.expect_refusal("unknown destination"), "receipt-id"), "42");
}
