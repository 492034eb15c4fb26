//! Every short sequence of frames, against a model of each broker, with a pause and a cut at every point.

mod brokers;

use alloc::{format, string::String, vec, vec::Vec};

use self::brokers::{Answer, Kind, Model, Request, Script};
use super::{Moment, Position, Purpose, Tracker};
use crate::client::brokers::Broker;
use crate::client::events::Outcome;
use crate::connection::{Key, Millis, Timestamp};
use crate::{Decoder, Limits, Version};

const MAX_FRAMES: usize = 4;
const WINDOW: Millis = Millis(5000);

/// What happens between the broker's answers.
#[derive(Clone, Copy, Debug)]
struct Faults {
    /// Each frame is sent only once the answers before it have come, or all are sent at first.
    is_in_step: bool,
    /// So many answers come before the error window runs out.
    pause_after: usize,
    /// So many come before the connection is lost.
    cut_after: usize,
}

/// A tracker, and the part of a connection that it needs.
struct Run<'a> {
    tracker: Tracker,
    requests: &'a [Request],
    ids: Vec<String>,
    now: Timestamp,
    has_window: bool,
    verdicts: Vec<Vec<Outcome>>,
}

impl Run<'_> {
    fn moment(&self) -> Moment {
        Moment { now: self.now, sent: Position(self.ids.len() as u64) }
    }

    /// Each frame is one byte long, and is known by its index.
    fn send_through(&mut self, last: usize) {
        for index in self.ids.len()..=last {
            let (end, tag, kind) = (Position(index as u64 + 1), Some(index as u64), self.requests[index].kind);
            self.ids.push(format!("r{}", self.tracker.next_serial()));
            if matches!(kind, Kind::Send | Kind::BareSend) {
                self.tracker.note_risk(end);
            }
            match kind {
                Kind::BareSend => {}
                Kind::Send => _ = self.tracker.await_receipt(end, tag, Purpose::Send(None), 0),
                Kind::Ack => _ = self.tracker.await_receipt(end, tag, Purpose::Settle(None), 0),
                Kind::Subscribe => {
                    self.ids[index] = format!("s{}x{index}", index + 1);
                    self.tracker.await_subscription(end, Key::parse(&self.ids[index].as_bytes()[1..]).unwrap(), None);
                }
            }
        }
    }

    fn hear(&mut self, answer: Answer) {
        let at = self.moment();
        let head = match answer {
            Answer::Receipt(index) => {
                self.tracker.on_receipt(self.ids[index].as_bytes(), at);
                return self.collect();
            }
            Answer::Refusal(index) => format!("receipt-id:{}\n", self.ids[index]),
            Answer::Nameless(_) => String::new(),
        };
        let mut decoder = Decoder::new(Limits::default());
        decoder.feed(format!("ERROR\n{head}\n\0").as_bytes());
        self.tracker.on_error(&decoder.next_frame().unwrap().unwrap(), at);
        self.collect();
    }

    /// Lets a running window end, and says whether the tracker wants a probe.
    fn pause(&mut self) -> bool {
        self.now = self.now.after(WINDOW).unwrap();
        let wants_probe = core::mem::take(&mut self.has_window) && self.tracker.end_window();
        self.collect();
        wants_probe
    }

    fn probe(&mut self) {
        let id = format!("r{}", self.tracker.next_serial());
        self.ids.push(id);
        self.tracker.await_receipt(self.moment().sent, None, Purpose::Probe, 0);
        self.hear(Answer::Receipt(self.ids.len() - 1));
    }

    fn collect(&mut self) {
        while let Some((tag, purpose, outcome)) = self.tracker.poll_verdict() {
            match (tag, purpose) {
                (_, Purpose::Subscription(key)) => self.verdicts[key.serial as usize - 1].push(outcome),
                (Some(tag), _) => self.verdicts[tag as usize].push(outcome),
                (None, _) => {}
            }
        }
        self.has_window |= self.tracker.open_window(self.moment().sent, false);
    }
}

fn verdicts(broker: Broker, requests: &[Request], script: &Script, faults: Faults) -> Vec<Vec<Outcome>> {
    let mut tracker = Tracker::new(broker.profile(), WINDOW);
    tracker.start_session(broker.profile(), Version::V1_2);
    let (now, verdicts) = (Timestamp::from_millis(0), vec![Vec::new(); requests.len()]);
    let mut run = Run { tracker, requests, ids: Vec::new(), now, has_window: false, verdicts };
    for (count, &answer) in script.answers.iter().enumerate().take(faults.cut_after) {
        run.send_through(if faults.is_in_step { answer.index() } else { requests.len() - 1 });
        // A broker that is closing does so within the window.
        if count == faults.pause_after && script.closing_from.is_none_or(|first| count <= first) {
            run.pause();
        }
        run.hear(answer);
    }
    run.send_through(requests.len() - 1);
    if script.closing_from.is_none() && faults.cut_after > script.answers.len() {
        for _ in 0..2 {
            if run.pause() {
                run.probe();
            }
        }
    }
    run.tracker.on_close(run.moment().sent);
    run.collect();
    assert!(!run.tracker.awaits_receipts());
    run.verdicts
}

fn check(broker: Broker, requests: &[Request], script: &Script, faults: Faults) {
    let all = verdicts(broker, requests, script, faults);
    let is_whole = faults.cut_after > script.answers.len();
    let is_clean = is_whole && requests.iter().all(|request| !request.is_refused);
    for (index, (request, verdicts)) in requests.iter().zip(&all).enumerate() {
        let is_right = match (request.kind, &verdicts[..]) {
            (Kind::BareSend, verdicts) => verdicts.is_empty(),
            (_, [Outcome::Confirmed]) => script.took_effect[index] || script.hides_failure[index],
            (_, [Outcome::Rejected(_)]) => !script.took_effect[index],
            (_, [Outcome::Unknown(_)]) => !is_clean,
            // The next session asks again, but a session that goes on must not leave it open.
            (Kind::Subscribe, []) => !is_whole || script.closing_from.is_some(),
            _ => false,
        };
        assert!(is_right, "{broker:?}, frame {index} of {requests:?}\n{script:?}\n{faults:?}\n{all:?}");
    }
}

fn check_every_sequence(broker: Broker, model: Model) {
    let kinds = [Kind::Send, Kind::BareSend, Kind::Subscribe, Kind::Ack];
    let choices = kinds.into_iter().flat_map(|kind| [false, true].map(|is_refused| Request { kind, is_refused }));
    // The client writes no ack that a broker would refuse.
    let choices = Vec::from_iter(choices.filter(|request| !(request.kind == Kind::Ack && request.is_refused)));
    let mut sequences = vec![Vec::new()];
    for _ in 0..MAX_FRAMES {
        let longer = sequences.iter().flat_map(|start| choices.iter().map(move |&last| [&start[..], &[last]].concat()));
        sequences = longer.collect();
        for requests in &sequences {
            for script in model(requests) {
                let points = 0..script.answers.len() + 2;
                for (pause_after, cut_after) in points.clone().flat_map(|a| points.clone().map(move |b| (a, b))) {
                    for is_in_step in [false, true] {
                        check(broker, requests, &script, Faults { is_in_step, pause_after, cut_after });
                    }
                }
            }
        }
    }
}

#[test]
fn every_verdict_is_true_on_a_plain_broker() {
    check_every_sequence(Broker::Plain, brokers::plain);
}

#[test]
fn every_verdict_is_true_on_rabbitmq() {
    check_every_sequence(Broker::RabbitMq, brokers::rabbitmq);
}

#[test]
fn every_verdict_is_true_on_activemq() {
    check_every_sequence(Broker::ActiveMq, brokers::activemq);
}

#[test]
fn every_verdict_is_true_on_artemis() {
    check_every_sequence(Broker::Artemis, brokers::artemis);
}

/// The models have the habits that the profiles guard against, so the wrong profile gives a false verdict.
#[test]
#[should_panic(expected = "Plain, frame")]
fn a_plain_profile_is_fooled_by_rabbitmq() {
    check_every_sequence(Broker::Plain, brokers::rabbitmq);
}

#[test]
#[should_panic(expected = "Plain, frame")]
fn a_plain_profile_is_fooled_by_artemis() {
    check_every_sequence(Broker::Plain, brokers::artemis);
}
