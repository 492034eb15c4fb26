//! Each failure is one sentence and an exit code of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{env, thread};

use crate::harness::{Broker, assert_fails, numbers, run, stomp};

#[test]
fn a_wrong_port() {
    // A bound socket that does not listen keeps the port ours, and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let output = run(stomp(&format!("tcp://{address}"), &["send", "/queue/a", "x"]), b"");
    assert_fails(&output, 3, &[&address, "refused"]);
}

#[test]
fn a_wrong_url_or_header() {
    assert_fails(&run(stomp("amqp://127.0.0.1", &["listen", "/queue/a"]), b""), 2, &["stomp://"]);
    assert_fails(&run(stomp("tcp://127.0.0.1/orders", &["listen", "/queue/a"]), b""), 2, &["--vhost"]);
    assert_fails(&Broker::serve(&[]).run(&["send", "/queue/a", "x", "-H", "destination:b"], ""), 2, &["reserved"]);
}

#[test]
fn a_wrong_login_and_no_passcode_in_any_output() {
    let broker = Broker::serve(&["--login", "dev:s3cret:1"]);
    let send_as = |login: &str, flags: &[&str]| {
        let mut command = stomp(&broker.url.replace("//", &format!("//{login}@")), &["send", "/queue/a", "hi"]);
        command.args(flags);
        run(command, b"")
    };
    for login in ["dev:s3cret", "other:s3cret%3A1"] {
        assert_fails(&send_as(login, &[]), 4, &["wrong login or passcode"]);
    }
    for flags in [["--trace"], ["--help"]] {
        let output = send_as("dev:s3cret%3A1", &flags);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && !text.contains("s3cret"), "{text}");
        assert!(text.contains("> CONNECT") && text.contains("< RECEIPT") || text.contains("STOMP_URL"), "{text}");
    }
}

#[test]
#[ignore = "needs a broker with TLS, which tests/rabbitmq starts"]
fn a_wrong_certificate_or_login_on_a_real_broker() {
    let [url, ca_file] = ["STOMP_TEST_TLS_URL", "STOMP_TEST_CA_FILE"].map(|name| env::var(name).expect(name));
    let send = |url: &str, flags: &[&str]| run(stomp(url, &[&["send", "/topic/cli", "x"], flags].concat()), b"");
    assert!(send(&url, &["--ca-file", &ca_file]).status.success());
    assert_fails(&send(&url, &[]), 3, &["certificate", "--ca-file"]);
    assert_fails(&send(&url.replace("localhost", "127.0.0.1"), &["--ca-file", &ca_file]), 3, &["certificate"]);
    assert_fails(&send(&url.replace(":guest", ":wrong"), &["--ca-file", &ca_file]), 4, &["refused"]);
}

/// A server that answers CONNECT with `greeting` behind its CONNECTED, confirms `confirmed` frames, and then hangs up.
fn server_that_hangs_up(greeting: &'static [u8], confirmed: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        let mut frames = BufReader::new(socket.try_clone().unwrap()).split(0).map_while(Result::ok);
        frames.next();
        socket.write_all(b"CONNECTED\nversion:1.2\nserver:test\n\n\0").unwrap();
        for frame in frames.by_ref().take(confirmed).map(|frame| String::from_utf8(frame).unwrap()) {
            let header = |name: &str| frame.lines().find_map(|line| line.strip_prefix(name));
            write!(socket, "RECEIPT\nreceipt-id:{}\n\n\0", header("receipt:").unwrap()).unwrap();
            if let Some(id) = header("id:") {
                socket.write_all(&[format!("MESSAGE\nsubscription:{id}\n").as_bytes(), greeting].concat()).unwrap();
            }
        }
        frames.next();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        frames.count()
    });
    url
}

#[test]
fn a_connection_that_ends_under_a_send_leaves_it_unknown() {
    let output = run(stomp(&server_that_hangs_up(b"", 2), &["send", "/queue/a", "--lines"]), numbers(0..3).as_bytes());
    assert_fails(&output, 5, &["line 3:", "2 messages were confirmed, and 1 may have arrived"]);
}

#[test]
fn a_lost_connection_is_not_taken_for_an_empty_queue() {
    let message = b"destination:/queue/a\nmessage-id:1\nack:1\nn:first\nn:second\nlatin:\xe9\n\n\xff\0";
    let output = run(stomp(&server_that_hangs_up(message, 1), &["listen", "/queue/a", "--json", "--idle", "30s"]), b"");
    assert_fails(&output, 3, &["1 message was written"]);
    let line = String::from_utf8(output.stdout).unwrap();
    assert!(line.starts_with(r#"{"version":1,"headers":{"subscription":"#), "{line}");
    assert!(
        line.ends_with("\"n\":\"first\"},\"headers_base64\":{\"bGF0aW4=\":\"6Q==\"},\"body_base64\":\"/w==\"}\n"),
        "{line}"
    );
}

#[test]
fn a_request_that_nobody_answers() {
    assert_fails(&Broker::serve(&[]).run(&["request", "/queue/a", "x", "--timeout", "1s"], ""), 5, &["reply"]);
}

#[test]
fn ctrl_c_during_a_send_tells_how_many_were_confirmed() {
    let broker = Broker::serve(&[]);
    let mut sender = broker.spawn(&["send", "/queue/a", "--lines"]);
    sender.stdin.as_mut().unwrap().write_all(b"one\ntwo\nunfinished").unwrap();
    assert_eq!(broker.ok(&["listen", "/queue/a", "--count", "2"], ""), "one\ntwo\n");
    sender.interrupt();
    assert_eq!(sender.end(), (130, "stomp: interrupted; 2 messages were confirmed\n".into()));
    broker.assert_holds("/queue/a", "");
}

/// A server that delivers `count` messages to a subscription, and hangs up on DISCONNECT.
fn server_that_gives_no_last_receipt(count: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        socket.write_all(b"CONNECTED\nversion:1.2\nserver:test\n\n\0").unwrap();
        let frames = BufReader::new(socket.try_clone().unwrap()).split(0).map_while(Result::ok);
        for frame in frames.take_while(|frame| !frame.starts_with(b"DISCONNECT")) {
            if frame.starts_with(b"SUBSCRIBE") {
                let messages = (0..count).map(|id| format!("MESSAGE\nsubscription:s1\nack:{id}\n\n\0"));
                write!(socket, "RECEIPT\nreceipt-id:s1x0\n\n\0{}", String::from_iter(messages)).unwrap();
            }
        }
    });
    url
}

#[test]
fn a_link_that_ends_before_the_broker_has_read_the_last_frames_is_no_success() {
    let send = stomp(&server_that_gives_no_last_receipt(0), &["send", "/queue/a", "--lines", "--unconfirmed"]);
    assert_fails(&run(send, numbers(0..100).as_bytes()), 5, &["may be lost"]);
    let listen = stomp(&server_that_gives_no_last_receipt(50), &["listen", "/queue/a", "--count", "50"]);
    assert_fails(&run(listen, b""), 5, &["may be lost", "50 messages were written"]);
}

#[test]
fn a_certificate_without_tls_is_refused() {
    let broker = Broker::serve(&[]);
    for flag in ["--ca-file", "--identity"] {
        assert_fails(&broker.run(&["send", "/queue/a", "x", flag, "/dev/null"], ""), 2, &["has no TLS"]);
    }
    broker.assert_holds("/queue/a", "");
}
