//! What `send` makes of its standard input.

use crate::harness::{Broker, assert_fails, new_queue};

#[test]
fn without_lines_the_bytes_are_untouched() {
    let (broker, body) = (Broker::serve(&[]), b"\xef\xbb\xbfa\r\n\n\0\xff\n");
    broker.ok(&["send", "/queue/a", "-H", "url: http://a:1"], body);
    let message = broker.client().subscribe("/queue/a").unwrap().next().unwrap().unwrap();
    assert_eq!((message.body(), message.header("url").unwrap()), (&body[..], "http://a:1".into()));
}

#[test]
fn a_file_from_windows_gives_the_same_messages_as_a_clean_one() {
    let broker = Broker::serve(&[]);
    for (format, one, two) in [("--lines", "one", "two"), ("--json", r#"{"body":"one"}"#, r#"{"body":"two"}"#)] {
        broker.ok(&["send", "/queue/a", format], format!("\u{feff}{one}\r\n\r\n  \r\n{two}"));
        broker.assert_holds("/queue/a", "one\ntwo\n");
    }
}

#[test]
fn a_bad_line_is_named_and_only_those_before_it_are_sent() {
    let broker = Broker::serve(&[]);
    for (line, fault) in [
        (&b"caf\xe9"[..], "is not UTF-8"),
        (b"{\0}\0", "is not UTF-8"),
        (br#"{"body":"cut sho"#, "is not a message"),
        (br#"{"body":"a"} {"body":"b"}"#, "is not a message: trailing characters"),
        (br#"{"body":"a","header":{}}"#, "is not a message: unknown field `header`"),
        (br#"{"body":"a","body":"b"}"#, "is not a message: duplicate field"),
        (br#"{"body":{"id":7}}"#, "is not a message: invalid type"),
        (br#"{"body":"a","headers":{"n":7}}"#, "is not a message: invalid type"),
        (br#"[1,{},{},"a",null]"#, "is not a JSON object"),
        (br#"{"headers":{}}"#, "needs either"),
        (br#"{"body":"a","body_base64":"YQ=="}"#, "needs either"),
        (br#"{"body_base64":"!"}"#, "has a bad body_base64"),
        (br#"{"version":2,"body":"a"}"#, "has version 2"),
        (br#"{"payload":"a","version":2}"#, "has version 2"),
    ] {
        let (queue, input) = (new_queue(), [b"{\"body\":\"good\"}\n\n", line, b"\n{\"body\":\"later\"}\n"].concat());
        let output = broker.run(&["send", &queue, "--json"], input);
        assert_fails(&output, 1, &[&format!("line 3 {fault}"), "1 message was confirmed"]);
        broker.assert_holds(&queue, "good\n");
    }
}

/// The file must never change: it stands for those that people have kept.
#[test]
fn version_1_of_the_json_lines_is_read_whole() {
    let broker = Broker::serve(&[]);
    let output = broker.run(&["send", "/queue/a", "--json"], include_bytes!("../fixtures/version-1.jsonl"));
    assert_fails(&output, 0, &["line 3 is sent without the headers that no SEND can carry"]);
    let expected: [(&[u8], &[_]); 5] = [
        ("żółć\n".as_bytes(), &[("content-type", "text/plain")]),
        (b"\0\xff\n\xfe", &[("a:b\\c", " line\r\nbreak "), ("empty", ""), ("naïve", "✓")]),
        (b"a\0b", &[("kept", "yes")]),
        (b"", &[]),
        (b"typed by hand", &[]),
    ];
    let of_the_delivery =
        ["subscription", "destination", "message-id", "ack", "redelivered", "content-length", "persistent"];
    for ((body, headers), message) in expected.into_iter().zip(broker.client().subscribe("/queue/a").unwrap()) {
        let message = message.unwrap();
        let own: Vec<_> =
            message.headers().filter(|(name, _)| of_the_delivery.iter().all(|other| name != other)).collect();
        assert_eq!(own, headers.iter().map(|&(name, value)| (name.into(), value.into())).collect::<Vec<_>>());
        assert_eq!((message.body(), message.destination()), (body, "/queue/a".into()));
    }
}

#[test]
fn a_saved_text_message_of_a_jms_broker_stays_one() {
    let broker = Broker::serve(&[]);
    for (headers, has_length) in
        [(r#""message-id":"1""#, false), (r#""message-id":"1","content-length":"1""#, true), ("", true)]
    {
        let output = broker
            .run(&["send", "/queue/a", "--json", "--trace"], format!(r#"{{"headers":{{{headers}}},"body":"a"}}"#));
        let trace = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            trace.lines().find(|line| line.starts_with("> SEND")).unwrap().contains("content-length"),
            has_length
        );
    }
}
