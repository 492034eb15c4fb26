mod neighbours;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::harness::{Broker, assert_fails, run, stomp};

#[test]
fn an_address_that_is_not_loopback_needs_a_login() {
    assert_fails(&run(stomp("", &["serve", "0.0.0.0:0"]), b""), 2, &["needs --login"]);
    assert_fails(&run(stomp("", &["serve", "127.0.0.1:0", "--login", "dev:"]), b""), 2, &["NAME:PASSCODE"]);
}

#[test]
fn ten_thousand_idle_connections_are_held() {
    const COUNT: usize = 10_000;
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    assert!(limit > COUNT as u64 + 200, "this test needs more than the hard limit of {limit} open files");
    let broker = Broker::serve(&[]);
    let exchange = |socket: &mut TcpStream, frame: &str, answer: &str| {
        socket.write_all(frame.as_bytes()).unwrap();
        let mut buffer = [0; 256];
        let count = socket.read(&mut buffer).unwrap();
        assert!(buffer[..count].starts_with(answer.as_bytes()));
    };
    let connect = |_| {
        let mut socket = TcpStream::connect(&broker.url["tcp://".len()..]).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        exchange(&mut socket, "CONNECT\naccept-version:1.2\n\n\0", "CONNECTED");
        socket
    };
    let mut sockets: Vec<_> = (0..COUNT).map(connect).collect();
    if let Some(kib) = broker.process.as_ref().unwrap().peak_kib() {
        println!("the broker's peak RSS with {COUNT} idle connections: {kib} KiB");
        assert!(kib < 8 * COUNT);
    }
    sockets.iter_mut().for_each(|socket| exchange(socket, "SEND\ndestination:/topic/a\nreceipt:r\n\n\0", "RECEIPT"));
}

#[test]
#[cfg(unix)]
fn sigterm_says_goodbye_to_the_clients() {
    let broker = Broker::serve(&[]);
    let mut socket = TcpStream::connect(&broker.url["tcp://".len()..]).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.write_all(b"CONNECT\naccept-version:1.2\n\n\0").unwrap();
    socket.read_exact(&mut [0; 9]).unwrap();
    let process = broker.process.unwrap();
    let kill = format!("kill -TERM {}", process.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert!(std::io::read_to_string(socket).unwrap().contains("ERROR\nmessage:the broker is shutting down\n"));
    assert_eq!(process.end(), (0, String::new()));
}

#[test]
fn a_send_to_a_user_who_can_never_log_in_is_refused() {
    let mut broker = Broker::serve(&["--login", "dev:secret"]);
    broker.url = broker.url.replace("//", "//dev:secret@");
    broker.client().send("/user/dev/queue/mail", "hello").unwrap();
    let error = broker.client().send("/user/ann/queue/mail", "hello").unwrap_err();
    assert!(error.to_string().contains("not allowed to send to /user/ann/"), "{error}");
}

#[test]
fn completions_know_the_flags() {
    let output = run(stomp("", &["completions", "bash"]), b"");
    assert!(String::from_utf8(output.stdout).unwrap().contains("--no-ack"));
}
