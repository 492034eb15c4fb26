//! Any calls, bytes and ticks on a server.

use std::collections::{BTreeMap, BTreeSet};

use arbitrary::{Result, Unstructured};
use stomp_proto::server::{Config, Event, Message, Receipt};
use stomp_proto::{AckMode, Command, Connection, Error, Options, Server, SubscriptionId, TransactionId};

use super::generate::{self, MODES, one_in, recent};
use super::watch::{Watched, header};

pub fn server(u: &mut Unstructured<'_>) -> Result<()> {
    let config = generate::settings(u, Config::new())?
        .max_subscriptions(3)
        .max_transactions(2)
        .max_unconfirmed(5)
        .max_unsettled(9);
    let mut run = Run { end: Watched::new(Connection::server(config)), books: Books::default() };
    if !one_in(u, 10)? {
        let connect = format!(
            "CONNECT\naccept-version:{}\nheart-beat:{}\n\n\0",
            generate::version(u)?,
            u.choose(&["0,0", "9000,900"])?
        );
        run.end.connection.receive_bytes(connect.as_bytes());
    }
    while !u.is_empty() {
        match u.int_in_range(0..=99)? {
            0..25 => while run.poll_one() {},
            25..38 => while run.transmit() {},
            38..41 => _ = run.poll_one(),
            41..46 => _ = run.transmit(),
            46..49 => run.end.tick_anywhere(u)?,
            49..75 => run.client_speaks(u)?,
            _ => run.command(u)?,
        }
    }
    run.end.connection.fail("the end");
    while run.poll_one() {}
    while run.transmit() {}
    let books = run.books;
    assert!(books.is_closed && run.end.connection.is_finished() && run.end.connection.next_deadline().is_none());
    assert_eq!(books.outstanding, BTreeMap::new(), "each delivery is settled, sent in auto mode or handed back");
    Ok(())
}

struct Run {
    end: Watched<Server>,
    books: Books,
}

#[derive(Default)]
struct Books {
    subscriptions: Vec<(SubscriptionId, AckMode)>,
    transactions: BTreeSet<TransactionId>,
    receipts: Vec<Receipt>,
    last_send: Option<Message>,
    /// Deliveries by tag, and whether each is in auto mode.
    outstanding: BTreeMap<u64, bool>,
    last_tag: u64,
    /// What the client would put in an ACK for the messages that it got.
    ack_headers: Vec<String>,
    /// The ids that the client has in use.
    open_ids: BTreeSet<(bool, u8)>,
    has_sent_error: bool,
    is_closed: bool,
}

impl Books {
    fn take_back(&mut self, tags: &[u64]) {
        for tag in tags {
            assert!(self.outstanding.remove(tag).is_some(), "delivery {tag} came back twice");
        }
    }
}

impl Run {
    fn poll_one(&mut self) -> bool {
        let Some(event) = self.end.poll() else { return false };
        let books = &mut self.books;
        assert!(!books.is_closed, "{event:?} came after Closed");
        books.receipts.extend(event.receipt());
        match event {
            Event::Connect(_) => _ = self.end.connection.accept(),
            Event::Send { message, transaction, .. } => {
                assert!(transaction.is_none_or(|id| books.transactions.contains(&id)));
                books.last_send = Some(message);
            }
            Event::Subscribe { subscription, mode, .. } => books.subscriptions.push((subscription, mode)),
            Event::Unsubscribe { unsettled: tags, .. } | Event::Ack { tags, .. } | Event::Nack { tags, .. } => {
                books.take_back(&tags)
            }
            Event::Begin { transaction, .. } => assert!(books.transactions.insert(transaction)),
            Event::Commit { transaction, acked, nacked, .. } => {
                assert!(books.transactions.remove(&transaction));
                books.take_back(&[&acked[..], &nacked].concat());
            }
            Event::Abort { transaction, .. } => assert!(books.transactions.remove(&transaction)),
            Event::Disconnect { .. } | Event::RemoveDurable { .. } => {}
            Event::Closed { unsettled, transactions, .. } => {
                books.take_back(&unsettled);
                assert_eq!(books.transactions, transactions.into_iter().collect());
                assert_eq!(books.outstanding, BTreeMap::new());
                books.is_closed = true;
            }
            other => panic!("unknown event {other:?}"),
        }
        true
    }

    fn transmit(&mut self) -> bool {
        let Some(frames) = self.end.transmit() else { return false };
        let books = &mut self.books;
        for frame in frames {
            assert!(!books.has_sent_error, "{frame:?} follows ERROR");
            books.has_sent_error = frame.command() == Command::Error;
            if frame.command() != Command::Message {
                continue;
            }
            for name in ["subscription", "message-id", "destination", "ack"] {
                assert!(
                    frame.headers().filter(|(other, _)| *other == name).count() <= 1,
                    "a sender's header poses as {name}"
                );
            }
            let tag: u64 = header(&frame, "message-id").unwrap().parse().unwrap();
            // A large frame that had begun to leave at the close is handed back all the same.
            let is_ending = self.end.connection.accept() == Err(Error::Closed);
            assert!(!is_ending || frame.as_wire().len() > 512, "delivery {tag} is both sent and handed back");
            match books.outstanding.get(&tag) {
                Some(true) if !is_ending => _ = books.outstanding.remove(&tag),
                Some(false) => books
                    .ack_headers
                    .push(header(&frame, "ack").map_or(format!("message-id:{tag}"), |id| format!("id:{id}"))),
                _ => {}
            }
        }
        true
    }

    fn client_speaks(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        let (books, id) = (&mut self.books, u.int_in_range(0..=2)?);
        let in_use = books.open_ids.contains(&(true, id));
        let within = if in_use && u.arbitrary()? { format!("\ntransaction:{id}") } else { String::new() };
        let head = match u.int_in_range(0..=60)? {
            60 => {
                self.end.connection.receive_bytes(&generate::wire(u)?);
                return Ok(());
            }
            59 => "DISCONNECT".to_owned(),
            0..20 if !books.ack_headers.is_empty() => {
                let newest = books.ack_headers.len() - 1;
                let ack = books.ack_headers.remove(if one_in(u, 10)? { newest } else { 0 });
                format!("{}\n{ack}{within}", u.choose(&["ACK", "NACK"])?)
            }
            0..30 if books.open_ids.insert((false, id)) => {
                format!("SUBSCRIBE\nid:{id}\ndestination:/q\nack:{}", u.choose(&MODES)?.as_str())
            }
            30..34 if books.open_ids.remove(&(false, id)) || id == 0 => format!("UNSUBSCRIBE\nid:{id}"),
            34..45 if books.open_ids.insert((true, id)) => format!("BEGIN\ntransaction:{id}"),
            34..45 if books.open_ids.remove(&(true, id)) => {
                format!("{}\ntransaction:{id}", u.choose(&["COMMIT", "ABORT"])?)
            }
            _ => format!("SEND\ndestination:/q\nack:forged\nsubscription:forged\nmessage-id:forged\nx:1{within}"),
        };
        let receipt = if one_in(u, 4)? { "\nreceipt:r" } else { "" };
        let stray = if one_in(u, 10)? { "\n\0" } else { "" };
        self.end.connection.receive_bytes(format!("{head}{receipt}\n\n\0{stray}").as_bytes());
        Ok(())
    }

    fn command(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        let (end, books) = (&mut self.end, &mut self.books);
        match (u.int_in_range(0..=150)?, recent(u, &books.subscriptions)?) {
            (ending @ 148.., _) => {
                trace!("{}", ["fail", "receive_eof", "close"][ending - 148]);
                match ending {
                    148 => end.connection.fail(&generate::text(u)?),
                    149 => end.connection.receive_eof(),
                    _ => end.connection.close(),
                }
            }
            (146 | 147, _) => _ = end.call(format_args!("accept"), Connection::accept),
            (0..100, Some((subscription, mode))) => {
                books.last_tag += 1;
                let options = books.last_send.as_ref().map_or(Options::new(), |send| Options::new().forward(send));
                let (tag, can_deliver) = (books.last_tag, end.connection.can_deliver(&subscription));
                let body = generate::body(u)?;
                let delivered = end.call(format_args!("deliver {tag}"), |connection| {
                    connection.deliver_with(&subscription, "/q", &tag.to_string(), body, tag, &options)
                });
                assert_eq!(delivered.is_ok(), can_deliver);
                books.outstanding.extend(can_deliver.then_some((tag, mode == AckMode::Auto)));
            }
            _ if !books.receipts.is_empty() => {
                let receipt = books.receipts.swap_remove(u.choose_index(books.receipts.len())?);
                _ = end.call(format_args!("confirm {receipt:?}"), |connection| connection.confirm(receipt));
            }
            _ => {}
        }
        Ok(())
    }
}
