//! What has to hold on any broker, judged by what is left in its queues.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{fs, thread};

use crate::harness::{BINARY, Broker, assert_fails, new_queue, numbers, run};

#[test]
fn a_hundred_thousand_lines_pass_in_order_and_in_constant_memory() {
    const COUNT: usize = 100_000;
    let (broker, queue, line) = (Broker::any(), new_queue(), |number| format!("{number:0200}"));
    let mut sender = broker.spawn(&["send", &queue, "--lines"]);
    let (mut input, mut peaks) = (sender.stdin.take().unwrap(), Vec::new());
    for tenth in 0..10 {
        let lines: String = (tenth * COUNT / 10..(tenth + 1) * COUNT / 10).map(|number| line(number) + "\n").collect();
        input.write_all(lines.as_bytes()).unwrap();
        peaks.extend(sender.peak_kib());
    }
    drop(input);
    assert_eq!(sender.end(), (0, String::new()));
    assert_flat("send", &peaks);

    let mut listener = broker.spawn(&["listen", &queue, "--idle", "30s"]);
    let mut lines = listener.lines();
    peaks.clear();
    for number in 0..COUNT {
        assert_eq!(lines.next(), Some(line(number)));
        peaks.extend((number % (COUNT / 10) == COUNT / 10 - 1).then(|| listener.peak_kib()).flatten());
    }
    listener.interrupt();
    assert_eq!((listener.end(), lines.next()), ((0, String::new()), None));
    assert_flat("listen", &peaks);
    broker.assert_holds(&queue, "");
}

/// The lines between the first measurement and the last are 18 MB.
fn assert_flat(command: &str, peaks: &[usize]) {
    let [first, .., last] = peaks else { return println!("skipped: the memory of {command} is not known here") };
    println!("{command}: {first} KiB resident after 10,000 lines, {last} KiB after 100,000");
    assert!(*last < first + (3 << 10));
}

#[test]
fn a_count_leaves_the_rest_in_the_queue() {
    let broker = Broker::any();
    let queue = broker.queue_of(&numbers(0..20));
    let output = broker.run(&["listen", &queue, "--count", "3", "--trace"], "");
    assert_eq!((output.status.code(), output.stdout), (Some(0), numbers(0..3).into_bytes()));
    // Each ack makes room for one more before the subscription has ended.
    assert!(String::from_utf8_lossy(&output.stderr).matches("< MESSAGE").count() <= 6);
    broker.assert_holds(&queue, &numbers(3..20));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_everything_in_the_queue() {
    let broker = Broker::any();
    let queue = broker.queue_of(&numbers(0..20));
    let mut command = crate::harness::stomp(&broker.url, &["listen", &queue]);
    command.stdout(fs::File::create("/dev/full").unwrap());
    assert_fails(&run(command, b""), 1, &["No space left on device"]);
    broker.assert_holds(&queue, &numbers(0..20));
}

#[test]
fn a_disk_that_fills_in_a_line_leaves_that_message_and_the_rest() {
    let (broker, folder) = (Broker::any(), tempfile::tempdir().unwrap());
    let (queue, path) = (broker.queue_of(&numbers(0..1000)), folder.path().join("out"));
    // A limit on the file's size cuts a write short as a full disk does.
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 2; exec "$0" listen "$1" --url "$2""#, BINARY, &queue, &broker.url]);
    command.stdin(Stdio::piped()).stdout(fs::File::create(&path).unwrap()).stderr(Stdio::piped());
    let (output, written) = (run(command, b""), fs::read_to_string(path).unwrap());
    let whole = written.matches('\n').count();
    assert!(whole > 0 && !written.ends_with('\n') && written.starts_with(&numbers(0..whole)));
    assert_fails(&output, 1, &["cannot write", &format!("{whole} messages were written")]);
    broker.assert_holds(&queue, &numbers(whole..1000));
}

#[test]
fn a_closed_pipe_leaves_the_rest_in_the_queue() {
    let broker = Broker::any();
    let queue = broker.queue_of(&numbers(0..3));
    let mut listener = broker.spawn(&["listen", &queue]);
    assert_eq!(listener.lines().take(3).count(), 3);
    broker.ok(&["send", &queue, "--lines"], numbers(3..20));
    assert_eq!(listener.end(), (0, String::new()));
    broker.assert_holds(&queue, &numbers(3..20));
}

#[test]
fn ctrl_c_in_full_flow_neither_loses_nor_repeats_a_message() {
    let broker = Broker::any();
    // More than a pipe holds, so the command cannot have finished.
    let queue = broker.queue_of(&numbers(0..20_000));
    let mut listener = broker.spawn(&["listen", &queue]);
    let mut lines = listener.lines();
    assert_eq!(lines.by_ref().take(100).count(), 100);
    listener.interrupt();
    let written = 100 + lines.count();
    assert_eq!(listener.end(), (0, String::new()));
    broker.assert_holds(&queue, &numbers(written..20_000));
}

#[test]
fn a_look_leaves_all_in_the_queue() {
    let broker = Broker::any();
    let queue = broker.queue_of(&numbers(0..1500));
    assert_eq!(broker.ok(&["listen", &queue, "--no-ack", "--count", "2"], ""), numbers(0..2));
    assert!(broker.ok(&["listen", &queue, "--no-ack", "--idle", "3s"], "") == numbers(0..1500));
    broker.assert_holds(&queue, &numbers(0..1500));
}

#[test]
fn several_destinations_share_one_count() {
    let broker = Broker::any();
    let (first, second) = (broker.queue_of("a\nb\n"), broker.queue_of("c\n"));
    let output = broker.ok(&["listen", &first, &second, "--count", "3"], "");
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["a", "b", "c"]);
}

#[test]
fn a_queue_is_saved_and_restored_byte_for_byte() {
    let bodies: [Vec<u8>; 5] = [
        (0..=255).cycle().take(300_000).collect(),
        vec![],
        b"\0\r\n".into(),
        "\u{feff}żółć\u{2028}\"\\".into(),
        vec![0xff],
    ];
    let headers = [
        ("a:b", "c:d"),
        ("line\nbreak", "x\r\ny"),
        ("back\\slash", "\\n"),
        ("pad ded", " \t "),
        ("ünï", "✓"),
        ("empty", ""),
    ];
    let (broker, old, new) = (Broker::any(), new_queue(), new_queue());
    let client = broker.client();
    for body in &bodies {
        client
            .send_with(&old, body, |send| headers.iter().fold(send, |send, (name, value)| send.header(*name, *value)))
            .unwrap();
    }
    let saved = broker.ok(&["listen", &old, "--json", "--count", "5"], "");
    broker.assert_holds(&old, "");
    broker.ok(&["send", &new, "--json"], saved);
    for (body, message) in bodies.iter().zip(client.subscribe(&new).unwrap()) {
        let message = message.unwrap();
        assert!(message.body() == body);
        assert_eq!(message.destination(), new.as_str());
        headers.iter().for_each(|(name, value)| assert_eq!(message.header(name).expect(name), *value));
        message.ack().unwrap();
    }
    client.shutdown().unwrap();
}

#[test]
fn a_request_prints_its_reply() {
    let (broker, queue) = (Broker::any(), new_queue());
    let client = broker.client();
    let mut requests = client.subscribe(&queue).unwrap();
    let service = thread::spawn(move || {
        let request = requests.next().unwrap().unwrap();
        request.reply([request.body(), &request.header("to").unwrap().to_bytes()].concat()).unwrap();
        request.ack().unwrap();
    });
    assert_eq!(broker.ok(&["request", &queue, "hello ", "-H", "to:you", "--timeout", "30s"], ""), "hello you\n");
    service.join().unwrap();
    client.shutdown().unwrap();
}

#[test]
fn a_bench_reports_its_figures_and_takes_nobody_elses_message() {
    let (broker, queue) = (Broker::any(), new_queue());
    let report = broker.ok(&["bench", &queue, "--count", "500"], "");
    assert!(
        ["500 messages of 64 bytes", "messages a second", "p99 "].iter().all(|part| report.contains(part)),
        "{report}"
    );
    broker.assert_holds(&queue, "");
    broker.ok(&["send", &queue, "precious"], "");
    assert_fails(&broker.run(&["bench", &queue, "--count", "1"], ""), 2, &["holds other messages"]);
    assert_eq!(broker.ok(&["listen", &queue, "--count", "1"], ""), "precious\n");
}

#[test]
fn a_wrong_destination_is_refused_in_one_sentence() {
    let broker = Broker::any();
    // RabbitMQ's ERROR does not say which frame it is about, so a message's fate is unknown there.
    let code = if broker.process.is_some() { 4 } else { 5 };
    assert_fails(&broker.run(&["send", "/nowhere/a", "x"], ""), code, &["/nowhere/a", "0 messages were confirmed"]);
    assert_fails(&broker.run(&["send", "/nowhere/a", "--lines"], numbers(0..5000)), code, &["line 1:", "/nowhere/a"]);
    assert_fails(&broker.run(&["listen", "/nowhere/a"], ""), 4, &["/nowhere/a"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_cannot_be_synced_leaves_the_message_in_the_queue() {
    let broker = Broker::any();
    let queue = broker.queue_of("1000\n");
    // It is a regular file that takes this line, and has no disk.
    let script = r#"exec "$0" listen "$1" --count 1 --url "$2" >/proc/$$/oom_score_adj"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, BINARY, &queue, &broker.url]).stdin(Stdio::piped()).stderr(Stdio::piped());
    assert_fails(&run(command, b""), 1, &["cannot sync"]);
    broker.assert_holds(&queue, "1000\n");
}

#[test]
#[ignore = "needs RabbitMQ, which tests/rabbitmq starts"]
fn a_look_into_a_quorum_queue_needs_force_on_a_real_broker() {
    let (broker, queue) = (Broker::any(), new_queue() + "-rabbit_classic_queue");
    broker.ok(&["send", &queue, "precious", "-H", "x-queue-type:quorum"], "");
    let existing = format!("/amq{queue}");
    let look = |flags: &[&str]| broker.run(&[&["listen", "--no-ack", "--count", "1"], flags].concat(), "");
    for _ in 0..25 {
        assert_fails(&look(&[&existing]), 2, &["delivery limit", "--force"]);
    }
    assert_fails(&look(&[&queue, "-H", "x-queue-type:quorum"]), 2, &["--force"]);
    assert_fails(&look(&[&queue.replace("/queue/", "/reply-queue/")]), 2, &["--force"]);
    let warnings = Vec::from_iter((0..6).map(|_| {
        let output = look(&[&existing, "--force"]);
        assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"precious\n"[..]));
        String::from_utf8(output.stderr).unwrap()
    }));
    assert!(warnings[..5].concat().is_empty() && warnings[5].contains("delivered 5 times"), "{warnings:?}");
    assert_eq!(broker.ok(&["listen", &new_queue(), "--no-ack", "--idle", "100ms"], ""), "");
}

#[test]
#[ignore = "needs RabbitMQ, which tests/rabbitmq starts"]
fn a_message_that_is_prefetched_and_never_printed_draws_the_warning_on_a_real_broker() {
    let (broker, quorum) = (Broker::any(), new_queue());
    let (busy, idle) = (broker.queue_of(&"1\n".repeat(20)), broker.queue_of(""));
    broker.ok(&["send", &quorum, "precious", "-H", "x-queue-type:quorum"], "");
    // The first meets the count, and the last only gives the second one's message time to arrive.
    let arguments = ["listen", &busy, &format!("/amq{quorum}"), &idle, "--count", "1"];
    let warnings = String::from_iter((0..10).map(|_| String::from_utf8(broker.run(&arguments, "").stderr).unwrap()));
    assert!(warnings.contains("delivered 5 times"), "{warnings}");
}

#[test]
#[ignore = "needs RabbitMQ, which tests/rabbitmq starts"]
fn a_selector_that_would_be_ignored_takes_nothing_on_a_real_broker() {
    let broker = Broker::any();
    let queue = broker.queue_of("precious\n");
    assert_fails(&broker.run(&["listen", &queue, "-H", "selector:a = 1", "--idle", "1s"], ""), 2, &["selector"]);
    broker.assert_holds(&queue, "precious\n");
}
