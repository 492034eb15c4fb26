//! Every way in which each broker may answer a sequence of frames, after `docs/brokers.md`.

use alloc::{vec, vec::Vec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Send,
    /// A SEND that asks for no receipt.
    BareSend,
    Subscribe,
    Ack,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) kind: Kind,
    pub(super) is_refused: bool,
}

/// Each has the index of the frame that draws it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Receipt(usize),
    /// An ERROR with `receipt-id`.
    Refusal(usize),
    Nameless(usize),
}

impl Answer {
    pub(super) fn index(self) -> usize {
        let (Self::Receipt(index) | Self::Refusal(index) | Self::Nameless(index)) = self;
        index
    }
}

#[derive(Clone, Debug)]
pub(super) struct Script {
    pub(super) answers: Vec<Answer>,
    /// The number of answers before the ERROR after which it closes.
    pub(super) closing_from: Option<usize>,
    pub(super) took_effect: Vec<bool>,
    /// The frames whose false receipt no client can detect.
    pub(super) hides_failure: Vec<bool>,
}

pub(super) type Model = fn(&[Request]) -> Vec<Script>;

fn first_refused(requests: &[Request]) -> Option<usize> {
    requests.iter().position(|request| request.is_refused)
}

/// Takes and confirms the frames before the first that it refuses.
fn up_to_refusal(requests: &[Request]) -> Script {
    let end = first_refused(requests).unwrap_or(requests.len());
    Script {
        answers: (0..end).filter(|&index| requests[index].kind != Kind::BareSend).map(Answer::Receipt).collect(),
        closing_from: None,
        took_effect: (0..requests.len()).map(|index| index < end).collect(),
        hides_failure: vec![false; requests.len()],
    }
}

fn closing_with(mut script: Script, answers: &[Answer]) -> Script {
    script.closing_from = Some(script.answers.len());
    script.answers.extend(answers);
    script
}

fn refusal(requests: &[Request], index: usize) -> Answer {
    if requests[index].kind == Kind::BareSend { Answer::Nameless(index) } else { Answer::Refusal(index) }
}

fn acks_behind(requests: &[Request], refused: usize) -> Vec<Answer> {
    (refused..requests.len()).filter(|&index| requests[index].kind == Kind::Ack).map(Answer::Receipt).collect()
}

/// The script itself, and each way to put off the answers that `can_lag` picks, which keep their own order.
fn with_lags(script: &Script, can_lag: impl Fn(Answer) -> bool) -> Vec<Script> {
    let mut orders = vec![script.answers.clone()];
    let mut done = 0;
    while let Some(order) = orders.get(done).cloned() {
        for at in (1..order.len()).filter(|&at| can_lag(order[at - 1]) && !can_lag(order[at])) {
            let mut swapped = order.clone();
            swapped.swap(at - 1, at);
            orders.extend((!orders.contains(&swapped)).then_some(swapped));
        }
        done += 1;
    }
    orders.into_iter().map(|answers| Script { answers, ..script.clone() }).collect()
}

/// It answers in order and closes after an ERROR, which need not name its frame.
pub(super) fn plain(requests: &[Request]) -> Vec<Script> {
    let script = up_to_refusal(requests);
    let Some(refused) = first_refused(requests) else { return vec![script] };
    [refusal(requests, refused), Answer::Nameless(refused)].map(|error| closing_with(script.clone(), &[error])).into()
}

/// It confirms a send once that is stored, and anything else at once. No ERROR names its frame.
pub(super) fn rabbitmq(requests: &[Request]) -> Vec<Script> {
    let is_for_send = |answer: Answer| requests[answer.index()].kind == Kind::Send;
    let mut script = up_to_refusal(requests);
    let Some(refused) = first_refused(requests) else { return with_lags(&script, is_for_send) };
    let mut ending = vec![Answer::Nameless(refused)];
    if requests[refused].kind == Kind::Subscribe {
        ending.push(Answer::Receipt(refused));
    }
    let mut scripts = with_lags(&script, is_for_send);
    if requests[refused].kind != Kind::Subscribe {
        // It learns of the failure only later, or at the next SUBSCRIBE, which waits for the channel.
        let subscribe = (refused..requests.len()).find(|&index| requests[index].kind == Kind::Subscribe);
        for ack in acks_behind(&requests[..subscribe.unwrap_or(requests.len())], refused) {
            script.answers.push(ack);
            script.hides_failure[ack.index()] = requests[refused].kind == Kind::BareSend;
            scripts.extend(with_lags(&script, is_for_send));
        }
    }
    scripts.into_iter().map(|script| closing_with(script, &ending)).collect()
}

/// It stays open, and names what it refuses. The ERROR for a frame with no receipt can come late.
pub(super) fn activemq(requests: &[Request]) -> Vec<Script> {
    let answer = |(index, request): (usize, &Request)| match request.is_refused {
        true => Some(refusal(requests, index)),
        false => (request.kind != Kind::BareSend).then_some(Answer::Receipt(index)),
    };
    let script = Script {
        answers: requests.iter().enumerate().filter_map(answer).collect(),
        took_effect: requests.iter().map(|request| !request.is_refused).collect(),
        ..up_to_refusal(requests)
    };
    with_lags(&script, |answer| matches!(answer, Answer::Nameless(_)))
}

/// In 1.2 it closes after an ERROR, and meanwhile confirms acks that have no effect.
pub(super) fn artemis(requests: &[Request]) -> Vec<Script> {
    let script = up_to_refusal(requests);
    let Some(refused) = first_refused(requests) else { return vec![script] };
    vec![closing_with(script, &[vec![refusal(requests, refused)], acks_behind(requests, refused)].concat())]
}
