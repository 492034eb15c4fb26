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
    assert!(last - first < 3 << 10);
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
        (" padded ", " \t "),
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
