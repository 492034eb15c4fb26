//! A broker that keeps its own books, and fails on any frame that a real one would mishandle.

use std::collections::{BTreeMap, BTreeSet};

use arbitrary::{Result, Unstructured};
use stomp_proto::{Command, Frame};

use super::generate::{self, one_in, recent};
use super::watch::header;

const RABBITMQ: &str = "server:RabbitMQ/4\n";
const ACTIVEMQ: &str = "server:ActiveMQ/6\n";
const ARTEMIS: &str = "server:ActiveMQ-Artemis/2\n";

#[derive(Default)]
pub struct Broker {
    pub has_seen_disconnect: bool,
    has_sent_error: bool,
    /// The line of CONNECTED that names it.
    name: Option<&'static str>,
    /// Ids and ack modes.
    subscriptions: Vec<(String, String)>,
    /// The subscription of each unsettled message, by id, which is also their order.
    unsettled: BTreeMap<String, String>,
    /// The transaction of the acks that have just come.
    acking: Option<String>,
    asked: Vec<Asked>,
    /// The frames that were refused, which stay unconfirmed for good.
    refused: Vec<Asked>,
    confirmed_tags: BTreeSet<u64>,
    /// The transactions whose COMMIT is confirmed.
    committed: BTreeSet<u64>,
}

/// A frame that wants a receipt. The check marks those of one transaction with the same `unit`.
struct Asked {
    id: String,
    command: Command,
    tag: Option<u64>,
    unit: Option<u64>,
}

pub fn number(frame: &Frame, name: &str) -> Option<u64> {
    header(frame, name).map(|digits| digits.parse().unwrap())
}

impl Broker {
    pub fn speak(&mut self, u: &mut Unstructured<'_>, serial: u64) -> Result<String> {
        if self.name.is_none() {
            let name = self.name.insert(u.choose(&[RABBITMQ, ACTIVEMQ, ARTEMIS, "server:other\n", ""])?);
            let (version, beat) = (generate::version(u)?, u.choose(&[0, 5000])?);
            return Ok(format!("CONNECTED\nversion:{version}\n{name}heart-beat:{beat},{beat}\n\n\0"));
        }
        if !self.asked.is_empty() && !one_in(u, 3)? {
            let asked = self.asked.remove(if one_in(u, 3)? { u.choose_index(self.asked.len())? } else { 0 });
            return self.answer(u, asked);
        }
        let Some((subscription, mode)) = recent(u, &self.subscriptions)? else { return Ok("\n".to_owned()) };
        if one_in(u, 20)? {
            self.has_sent_error = true;
            return Ok(format!("ERROR\n{}:{subscription}\n\n\0", u.choose(&["subscription", "message"])?));
        }
        let (id, body) = (format!("m{serial:06}"), "x".repeat(u.int_in_range(0..=20)?));
        self.unsettled.extend((mode != "auto").then(|| (id.clone(), subscription.clone())));
        let extra = match u.int_in_range(0..=60)? {
            60 => "content-length:wrong\n".to_owned(),
            57.. => format!("long:{:100}\n", ""),
            _ => String::new(),
        };
        Ok(format!("MESSAGE\nsubscription:{subscription}\nmessage-id:{id}\nack:{id}\n{extra}\n{body}\0"))
    }

    fn answer(&mut self, u: &mut Unstructured<'_>, asked: Asked) -> Result<String> {
        let id = &asked.id;
        let frame = match u.int_in_range(0..=19)? {
            19 => format!("ERROR\nreceipt-id:{id}\n\n\0"),
            18 => "ERROR\n\n\0".to_owned(),
            _ => {
                self.confirmed_tags.extend(asked.tag);
                self.committed.extend(asked.unit.filter(|_| asked.command == Command::Commit));
                return Ok(format!("RECEIPT\nreceipt-id:{id}\n\n\0"));
            }
        };
        self.has_sent_error = true;
        self.refused.push(asked);
        Ok(frame)
    }

    fn unconfirmed(&self, unit: u64) -> impl Iterator<Item = Command> {
        self.asked.iter().chain(&self.refused).filter(move |asked| asked.unit == Some(unit)).map(|asked| asked.command)
    }

    pub fn check_confirmed(&self, tag: u64, unit: Option<u64>) {
        assert!(self.confirmed_tags.contains(&tag), "{tag} is falsely confirmed");
        let is_whole = |unit| self.committed.contains(&unit) && self.unconfirmed(unit).next().is_none();
        assert!(unit.is_none_or(is_whole), "{tag} is confirmed before all of its transaction");
    }

    pub fn receive(&mut self, frame: &Frame) {
        let (command, transaction, unit) = (frame.command(), header(frame, "transaction"), number(frame, "unit"));
        let is_ack = matches!(command, Command::Ack | Command::Nack);
        // The frames that hand messages back have UNSUBSCRIBE among them.
        if let Some(acking) = self.acking.take_if(|_| command != Command::Unsubscribe) {
            let goes_on = (is_ack || command == Command::Commit) && transaction.as_ref() == Some(&acking);
            assert!(goes_on, "the acks of {acking} are not directly before its COMMIT");
        }
        if let Some(unit) = unit.filter(|_| command != Command::Send) {
            self.check_order(command, unit);
        }
        match command {
            Command::Subscribe => {
                let id = header(frame, "id").unwrap();
                let is_repeat = self.subscriptions.iter().any(|(other, _)| *other == id);
                assert!(!is_repeat || self.has_sent_error, "{id} is subscribed twice, and was never refused");
                self.subscriptions.retain(|(other, _)| *other != id);
                self.subscriptions.push((id, header(frame, "ack").unwrap()));
            }
            Command::Unsubscribe => {
                let id = header(frame, "id").unwrap();
                self.subscriptions.retain(|(other, _)| *other != id);
                self.unsettled.retain(|_, subscription| *subscription != id);
            }
            _ if is_ack => {
                self.settle(&header(frame, "id").or(header(frame, "message-id")).unwrap());
                self.acking = transaction;
            }
            Command::Disconnect => self.has_seen_disconnect = true,
            _ => {}
        }
        self.asked.extend(header(frame, "receipt").map(|id| Asked { id, command, tag: number(frame, "tag"), unit }));
    }

    /// No ack of a transaction may take effect unless each of its sends has.
    fn check_order(&self, command: Command, unit: u64) {
        let (name, has_open_send) =
            (self.name.unwrap(), self.unconfirmed(unit).any(|command| command == Command::Send));
        if [ACTIVEMQ, ARTEMIS].contains(&name) {
            assert!(!has_open_send, "{command} of {unit} came before its sends were confirmed");
        }
        if [RABBITMQ, ARTEMIS].contains(&name) && command != Command::Commit {
            assert!(
                self.committed.contains(&unit) && !has_open_send,
                "an ack of {unit} came before its sends were stored"
            );
        }
    }

    fn settle(&mut self, id: &str) {
        let subscription = self.unsettled.remove(id).unwrap_or_else(|| panic!("the ack of {id} is stale"));
        if self.subscriptions.contains(&(subscription.clone(), "client".to_owned())) {
            self.unsettled.retain(|other, of| *of != subscription || **other > *id);
        }
    }
}
