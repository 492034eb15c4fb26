//! Any calls, bytes and ticks on a client, against a broker that keeps its own books.

use std::collections::{BTreeMap, BTreeSet};

use arbitrary::{Result, Unstructured};
use stomp_proto::client::{AckToken, Config, Event, Outcome, UnknownReason};
use stomp_proto::{Client, Command, Connection, Frame, Options, SubscriptionId, TransactionId};

use super::generate::{self, MODES, one_in, recent};
use super::watch::{Watched, header};

pub fn client(u: &mut Unstructured<'_>) -> Result<()> {
    let mut config = generate::settings(u, Config::new())?.remembered(2);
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
    run.poll_all();
    assert_eq!(run.closes, run.attempts, "each attempt closes once");
    assert_eq!(run.open_receipts, BTreeSet::new(), "each receipt has an outcome");
    assert!(run.end.connection.is_finished() && run.end.connection.next_deadline().is_none());
    Ok(())
}

struct Run {
    end: Watched<Client>,
    broker: Broker,
    subscriptions: Vec<SubscriptionId>,
    transactions: Vec<TransactionId>,
    tokens: Vec<AckToken>,
    counter: u64,
    open_receipts: BTreeSet<u64>,
    /// The tags of frames that have left, and of those that the broker has answered.
    sent: BTreeSet<u64>,
    answered: BTreeSet<u64>,
    declared_unsent: BTreeSet<u64>,
    /// The fuzzer's own bytes can forge any frame, so the books no longer count.
    has_forged: bool,
    has_reconnected_early: bool,
    attempts: u32,
    closes: u32,
}

#[derive(Default)]
struct Broker {
    has_answered: bool,
    has_seen_disconnect: bool,
    /// Ids and ack modes.
    subscriptions: Vec<(String, String)>,
    /// By id, which is also their order: the subscription, and the transaction that has acked it.
    unsettled: BTreeMap<String, (String, Option<String>)>,
    receipts: Vec<(String, Option<u64>)>,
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
            open_receipts: BTreeSet::new(),
            sent: BTreeSet::new(),
            answered: BTreeSet::new(),
            declared_unsent: BTreeSet::new(),
            has_forged: false,
            has_reconnected_early: false,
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
            Event::Closed(_) => self.closes += 1,
            Event::Receipt { tag, outcome } => {
                assert!(self.open_receipts.remove(&tag), "receipt {tag} has a second outcome");
                match outcome {
                    Outcome::Confirmed => {
                        assert!(self.answered.contains(&tag) || self.has_forged, "{tag} is falsely confirmed")
                    }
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
            let tag = header(&frame, "tag").map(|tag| tag.parse().unwrap());
            if let Some(id) = header(&frame, "receipt") {
                self.broker.receipts.push((id, tag));
                self.sent
                    .extend(tag.filter(|_| frame.command() == Command::Send && frame.header("transaction").is_none()));
                tag.into_iter().for_each(|tag| self.check_unsent(tag));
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
        let within = match transaction {
            Some(transaction) if one_in(u, 3)? => options.clone().transaction(&transaction),
            _ => options.clone(),
        };
        let connection = &mut self.end.connection;
        let result =
            match (u.int_in_range(0..=15)?, recent(u, &self.tokens)?, recent(u, &self.subscriptions)?, transaction) {
                (0..4, Some(token), ..) => connection.ack_with(token, &within).map(drop),
                (4..6, Some(token), ..) => connection.nack_with(token, &within).map(drop),
                (6, _, Some(subscription), _) => connection.unsubscribe_with(&subscription, &options),
                (7 | 8, .., Some(transaction)) => connection.commit_with(&transaction, &options),
                (9, .., Some(transaction)) => connection.abort_with(&transaction, &options),
                (10 | 11, ..) => connection.begin_with(&options).map(|id| self.transactions.push(id)),
                (12 | 13, ..) => connection.send_with(&generate::text(u)?, generate::body(u)?, &within),
                _ => {
                    connection.subscribe_with("/q", *u.choose(&MODES)?, &options).map(|id| self.subscriptions.push(id))
                }
            };
        match result {
            Ok(()) => self.open_receipts.extend(has_receipt.then_some(tag)),
            // A refused call writes nothing.
            Err(_) => _ = self.declared_unsent.insert(tag),
        }
        Ok(())
    }

    fn broker_speaks(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        self.counter += 1;
        let (broker, id) = (&mut self.broker, format!("m{:06}", self.counter));
        let frame = if !std::mem::replace(&mut broker.has_answered, true) {
            let (version, server, beat) =
                (generate::version(u)?, u.choose(&["RabbitMQ", "other"])?, u.choose(&[0, 5000])?);
            format!("CONNECTED\nversion:{version}\nserver:{server}\nheart-beat:{beat},{beat}\n\n\0")
        } else if !broker.receipts.is_empty() && u.arbitrary()? {
            let (id, tag) = broker.receipts.swap_remove(u.choose_index(broker.receipts.len())?);
            let command = if one_in(u, 6)? { Command::Error } else { Command::Receipt };
            self.answered.extend(tag.filter(|_| command == Command::Receipt));
            format!("{command}\nreceipt-id:{id}\n\n\0")
        } else if let Some((subscription, mode)) = recent(u, &broker.subscriptions)? {
            if one_in(u, 20)? {
                format!("ERROR\n{}:{subscription}\n\n\0", u.choose(&["subscription", "message"])?)
            } else {
                broker.unsettled.extend((mode != "auto").then(|| (id.clone(), (subscription.clone(), None))));
                format!(
                    "MESSAGE\nsubscription:{subscription}\nmessage-id:{id}\nack:{id}\n\n{}\0",
                    "x".repeat(u.int_in_range(0..=20)?)
                )
            }
        } else {
            "\n".to_owned()
        };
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
        match u.int_in_range(0..=9)? {
            0 => connection.receive_eof(),
            1 => connection.close(),
            2 => connection.disconnect(),
            3 => {
                connection.receive_bytes(&generate::wire(u)?);
                self.has_forged = true;
            }
            _ => self.reconnect(),
        }
        Ok(())
    }

    fn reconnect(&mut self) {
        // Only the call that answers the `Closed` of an early one may leave the attempt as it is.
        let may_repeat = std::mem::replace(&mut self.has_reconnected_early, !self.end.connection.is_finished())
            && self.closes + 1 == self.attempts;
        if self.end.connection.reconnect().is_none() {
            return;
        }
        self.broker = Broker::default();
        self.end.restart_output();
        self.attempts += 1;
        if may_repeat {
            self.poll_all();
            self.attempts = self.closes + 1;
        }
    }
}

impl Broker {
    fn receive(&mut self, frame: &Frame) {
        let transaction = header(frame, "transaction");
        match frame.command() {
            Command::Subscribe => {
                let id = header(frame, "id").unwrap();
                assert!(self.subscriptions.iter().all(|(other, _)| *other != id), "{id} is subscribed twice");
                self.subscriptions.push((id, header(frame, "ack").unwrap()));
            }
            Command::Unsubscribe => {
                let id = header(frame, "id").unwrap();
                self.subscriptions.retain(|(other, _)| *other != id);
                self.unsettled.retain(|_, (subscription, _)| *subscription != id);
            }
            Command::Ack | Command::Nack => {
                self.settle(&header(frame, "id").or(header(frame, "message-id")).unwrap(), transaction)
            }
            Command::Commit => self.unsettled.retain(|_, (_, claim)| *claim != transaction),
            Command::Abort => self
                .unsettled
                .values_mut()
                .for_each(|(_, claim)| _ = claim.take_if(|by| Some(&*by) == transaction.as_ref())),
            Command::Disconnect => self.has_seen_disconnect = true,
            _ => {}
        }
    }

    fn settle(&mut self, id: &str, transaction: Option<String>) {
        let Some((subscription, None)) = self.unsettled.get(id).cloned() else { panic!("the ack of {id} is stale") };
        let is_cumulative = self.subscriptions.contains(&(subscription.clone(), "client".to_owned()));
        self.unsettled.retain(|other, (of, claim)| {
            if other != id && !(is_cumulative && *of == subscription && **other < *id) {
                return true;
            }
            assert!(claim.is_none() || *claim == transaction, "the ack of {id} covers another transaction");
            claim.clone_from(&transaction);
            claim.is_some()
        });
    }
}
