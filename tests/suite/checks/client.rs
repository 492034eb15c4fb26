//! Any calls, bytes and ticks on a client, against a broker that keeps its own books.

use std::collections::{BTreeMap, BTreeSet};

use arbitrary::{Result, Unstructured};
use stomp_proto::client::{AckToken, Config, Event, Outcome, UnknownReason};
use stomp_proto::{Client, Command, Connection, Limits, Options, State, SubscriptionId, TransactionId};

use super::broker_model::{Broker, number};
use super::generate::{self, MODES, one_in, recent};
use super::watch::Watched;

pub fn client(u: &mut Unstructured<'_>) -> Result<()> {
    let mut config = generate::settings(u, Config::new())?.remembered(2).seed(0).max_refusals(2);
    if one_in(u, 4)? {
        config = config.limits(Limits { max_head: 120, max_body: 15 });
    }
    if one_in(u, 4)? {
        config = config.bodies_in_pieces_above(10);
    }
    let mut run = Run::new(Connection::client(config).unwrap());
    while !u.is_empty() {
        match u.int_in_range(0..=99)? {
            0..20 => run.poll_all(),
            20..35 => while run.transmit() {},
            35..38 => _ = run.poll_one(),
            38..41 => _ = run.transmit(),
            41..46 => run.end.tick_anywhere(u)?,
            46..68 => run.broker_speaks(u)?,
            68..97 => run.command(u)?,
            _ => run.upset(u)?,
        }
    }
    run.end.connection.close();
    run.end.connection.disconnect();
    run.poll_all();
    assert_eq!(run.closes, run.attempts, "each attempt closes once");
    assert_eq!(run.open_receipts, BTreeMap::new(), "each receipt has an outcome");
    assert!(run.end.connection.is_finished() && run.end.connection.next_deadline().is_none());
    Ok(())
}

struct Run {
    end: Watched<Client>,
    broker: Broker,
    subscriptions: Vec<SubscriptionId>,
    transactions: Vec<(TransactionId, u64)>,
    tokens: Vec<AckToken>,
    counter: u64,
    /// With the number of the transaction that each is part of.
    open_receipts: BTreeMap<u64, Option<u64>>,
    /// The tags of frames that have left, and of those that were reported as never sent.
    sent: BTreeSet<u64>,
    declared_unsent: BTreeSet<u64>,
    /// The fuzzer's own bytes can forge any frame, so the counts no longer hold.
    has_forged: bool,
    attempts: u32,
    closes: u32,
}

impl Run {
    fn new(connection: Connection<Client>) -> Self {
        Self {
            end: Watched::new(connection),
            broker: Broker::default(),
            subscriptions: Vec::new(),
            transactions: Vec::new(),
            tokens: Vec::new(),
            counter: 0,
            open_receipts: BTreeMap::new(),
            sent: BTreeSet::new(),
            declared_unsent: BTreeSet::new(),
            has_forged: false,
            attempts: 1,
            closes: 0,
        }
    }

    fn poll_all(&mut self) {
        while self.poll_one() {}
    }

    fn poll_one(&mut self) -> bool {
        let Some(event) = self.end.poll() else { return false };
        assert!(self.closes < self.attempts || matches!(event, Event::Receipt { .. }), "{event:?} came after Closed");
        match event {
            Event::Message(message) | Event::MessageHead(message) => self.tokens.push(message.token()),
            Event::Unreadable(message) => self.tokens.push(message.token()),
            Event::Closed(_) => self.closes += 1,
            Event::Receipt { tag, outcome } => {
                let unit = self.open_receipts.remove(&tag).expect("a receipt has one outcome");
                match outcome {
                    Outcome::Confirmed if !self.has_forged => self.broker.check_confirmed(tag, unit),
                    Outcome::Unknown(UnknownReason::NeverSent) => _ = self.declared_unsent.insert(tag),
                    _ => {}
                }
                self.check_unsent(tag);
            }
            _ => {}
        }
        true
    }

    /// A transaction whose COMMIT never left counts as never sent, so its frames are left out.
    fn check_unsent(&self, tag: u64) {
        assert!(!(self.sent.contains(&tag) && self.declared_unsent.contains(&tag)), "{tag} was sent after all");
    }

    fn transmit(&mut self) -> bool {
        let Some(frames) = self.end.transmit() else { return false };
        assert!(!self.broker.has_seen_disconnect, "output follows DISCONNECT");
        for frame in frames {
            let is_plain_send = frame.command() == Command::Send && frame.header("transaction").is_none();
            if let Some(tag) = number(&frame, "tag").filter(|_| is_plain_send) {
                self.sent.insert(tag);
                self.check_unsent(tag);
            }
            if !self.has_forged {
                self.broker.receive(&frame);
            }
        }
        true
    }

    fn command(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        self.counter += 1;
        let (tag, has_receipt) = (self.counter, one_in(u, 3)?);
        let mut options = Options::new();
        if has_receipt {
            options = options.receipt(tag).header("tag", tag.to_string());
        }
        if one_in(u, 8)? {
            options = options.header("extra", generate::text(u)?);
        }
        let transaction = recent(u, &self.transactions)?;
        let mut unit = transaction.map(|(_, unit)| unit);
        let of_unit = unit.map_or(options.clone(), |unit| options.clone().header("unit", unit.to_string()));
        let (choice, is_within) = (u.int_in_range(0..=17)?, one_in(u, 2)?);
        let within = match transaction {
            Some((transaction, _)) if is_within => of_unit.clone().transaction(&transaction),
            _ => options.clone(),
        };
        let end = &mut self.end;
        let result = match (choice, recent(u, &self.tokens)?, recent(u, &self.subscriptions)?, transaction) {
            (0..4, Some(token), ..) => {
                end.call(format_args!("ack {token:?} {within:?}"), |c| c.ack_with(token, &within)).map(drop)
            }
            (4, Some(token), ..) => {
                end.call(format_args!("nack {token:?} {within:?}"), |c| c.nack_with(token, &within)).map(drop)
            }
            (5, Some(token), ..) => {
                end.call(format_args!("discard {token:?} {within:?}"), |c| c.discard_with(token, &within)).map(drop)
            }
            (6..9, ..) => {
                let (destination, body) = (generate::text(u)?, generate::body(u)?);
                end.call(format_args!("send {within:?}"), |c| c.send_with(&destination, body, &within))
            }
            (9..12, .., Some((id, _))) => {
                end.call(format_args!("commit {id:?} {options:?}"), |c| c.commit_with(&id, &of_unit))
            }
            other => {
                unit = None;
                match other {
                    (12, _, Some(id), _) => {
                        end.call(format_args!("unsubscribe {id:?}"), |c| c.unsubscribe_with(&id, &options))
                    }
                    (13, .., Some((id, _))) => end.call(format_args!("abort {id:?}"), |c| c.abort_with(&id, &options)),
                    (14 | 15, ..) => end
                        .call(format_args!("begin"), |c| c.begin_with(&options))
                        .map(|id| self.transactions.push((id, tag))),
                    _ => {
                        let mode = *u.choose(&MODES)?;
                        let made =
                            end.call(format_args!("subscribe {mode:?}"), |c| c.subscribe_with("/q", mode, &options));
                        made.map(|id| self.subscriptions.push(id))
                    }
                }
            }
        };
        if result.is_ok() && has_receipt {
            self.open_receipts.insert(tag, unit.filter(|_| is_within || choice >= 9));
        }
        Ok(())
    }

    fn broker_speaks(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        self.counter += 1;
        let frame = self.broker.speak(u, self.counter)?;
        trace!("receive {frame:?}");
        let (first, second) = frame.as_bytes().split_at(u.choose_index(frame.len())?);
        self.end.connection.receive_bytes(first);
        if u.arbitrary()? {
            self.poll_all();
        }
        self.end.connection.receive_bytes(second);
        Ok(())
    }

    fn upset(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        let connection = &mut self.end.connection;
        let choice = u.int_in_range(0..=9)?;
        trace!("{}", ["receive_eof", "close", "disconnect", "receive anything", "reconnect"][choice.min(4)]);
        match choice {
            0 => connection.receive_eof(),
            1 => connection.close(),
            2 => connection.disconnect(),
            3 => {
                connection.receive_bytes(&generate::wire(u)?);
                self.has_forged = true;
            }
            4 => self.reconnect(),
            _ => {
                connection.receive_eof();
                self.poll_all();
                self.reconnect();
            }
        }
        Ok(())
    }

    fn reconnect(&mut self) {
        let state = self.end.connection.state();
        if self.end.connection.reconnect().is_none() {
            return assert!(state != State::Closed && self.end.connection.state() == state);
        }
        assert_eq!((state, self.closes), (State::Closed, self.attempts));
        self.broker = Broker::default();
        self.end.restart_output();
        self.attempts += 1;
    }
}
