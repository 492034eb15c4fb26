//! A client and a server on one fake clock, over a link that delays, splits, stalls and dies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use arbitrary::{Result, Unstructured};
use stomp_proto::bytes::Bytes;
use stomp_proto::client::{self, AckToken, Outcome, Settled};
use stomp_proto::server::{self, Receipt};
use stomp_proto::{
    AckMode, Cause, Client, CloseReason, Connection, Error, Options, Role, Server, SubscriptionId, Timestamp,
    TransactionId,
};

use super::generate::{self, MODES, one_in, recent};

pub fn pair(u: &mut Unstructured<'_>) -> Result<()> {
    let config = generate::settings(u, client::Config::new())?.versions(&[generate::version(u)?]);
    let mut pair = Pair {
        client: End::new(Connection::client(config).unwrap()),
        server: End::new(Connection::server(generate::settings(u, server::Config::new())?.max_unsettled(20))),
        now: 0,
        books: Books::default(),
    };
    // A healthy link is never silent for three beats: a stall ends within 1.2 s, a delay in 0.2 s.
    let fate = *u.choose(&[Fate::Healthy, Fate::Healthy, Fate::Cut, Fate::Dead])?;
    let mut next_stall = 0;
    while !u.is_empty() {
        match u.int_in_range(0..=19)? {
            0..8 => pair.client_acts(u)?,
            8..13 => pair.server_acts(u)?,
            13 if pair.now >= next_stall => {
                let link = if u.arbitrary()? { &mut pair.client.link } else { &mut pair.server.link };
                link.stalled_until = pair.now + u.int_in_range(0..=1200)?;
                next_stall = pair.now + 3000;
            }
            14 => {
                (pair.client.link.delay, pair.client.link.step) = (u.int_in_range(0..=200)?, u.int_in_range(1..=200)?)
            }
            15 => {
                (pair.server.link.delay, pair.server.link.step) = (u.int_in_range(0..=200)?, u.int_in_range(1..=200)?)
            }
            _ => pair.run_for(u.int_in_range(0..=400)?),
        }
    }
    pair.finish(fate);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Healthy,
    Cut,
    /// Nothing more arrives, not even EOF.
    Dead,
}

/// What one end has transmitted and the other has not read yet.
#[derive(Default)]
struct Link {
    in_flight: VecDeque<(u64, Bytes)>,
    delay: u64,
    step: usize,
    stalled_until: u64,
    is_dead: bool,
}

struct End<R: Role> {
    connection: Connection<R>,
    link: Link,
    closed: Option<CloseReason>,
}

impl<R: Role> End<R> {
    fn new(connection: Connection<R>) -> Self {
        Self {
            connection: super::watch::traced(connection),
            link: Link { step: usize::MAX, ..Link::default() },
            closed: None,
        }
    }

    /// Moves one buffer onto the link and one read off it, and says whether anything moved.
    fn pass_to<P: Role>(&mut self, peer: &mut Connection<P>, now: u64) -> bool {
        let link = &mut self.link;
        if now < link.stalled_until {
            return false;
        }
        let buffer = self.connection.poll_transmit();
        let has_moved = buffer.is_some();
        link.in_flight.extend(buffer.filter(|_| !link.is_dead).map(|buffer| (now + link.delay, buffer)));
        match link.in_flight.front_mut() {
            _ if !peer.wants_read() || link.is_dead => return has_moved,
            Some((arrival, bytes)) if *arrival <= now => {
                peer.receive_bytes(&bytes.split_to(link.step.min(bytes.len())))
            }
            None if self.connection.is_finished() => peer.receive_eof(),
            _ => return has_moved,
        }
        link.in_flight.retain(|(_, bytes)| !bytes.is_empty());
        true
    }

    fn next_time(&self, now: u64) -> impl Iterator<Item = u64> {
        let link = [self.link.in_flight.front().map(|(arrival, _)| *arrival), Some(self.link.stalled_until)];
        let deadline = self.connection.next_deadline().map(Timestamp::as_millis);
        assert!(deadline.is_none_or(|due| due > now), "the driver would spin");
        link.into_iter().flatten().filter(move |&time| time > now).chain(deadline)
    }
}

#[derive(Default)]
struct Books {
    counter: u64,
    subscriptions: Vec<SubscriptionId>,
    transaction: Option<TransactionId>,
    tokens: Vec<(u64, AckToken)>,
    /// Messages by tag: those that the client got, and those that it has acked or nacked.
    received: BTreeSet<u64>,
    decided: BTreeSet<u64>,
    open_receipts: BTreeSet<u64>,
    served: Vec<(SubscriptionId, AckMode)>,
    outstanding: BTreeMap<u64, (SubscriptionId, AckMode)>,
    subscription_of: BTreeMap<u64, SubscriptionId>,
    bodies: BTreeMap<u64, Bytes>,
    unconfirmed: Vec<(Receipt, Option<u64>)>,
    held: Vec<u64>,
    /// Sends that the server has carried out, and those whose receipt it has confirmed.
    applied: BTreeSet<u64>,
    confirmed: BTreeSet<u64>,
}

struct Pair {
    client: End<Client>,
    server: End<Server>,
    now: u64,
    books: Books,
}

impl Pair {
    fn run_for(&mut self, millis: u64) {
        let end = self.now + millis;
        trace!("run until {end}");
        loop {
            self.client.connection.tick(Timestamp::from_millis(self.now));
            self.server.connection.tick(Timestamp::from_millis(self.now));
            self.poll_client();
            self.poll_server();
            if self.client.pass_to(&mut self.server.connection, self.now)
                | self.server.pass_to(&mut self.client.connection, self.now)
            {
                continue;
            }
            if self.now == end {
                return;
            }
            self.now = self.client.next_time(self.now).chain(self.server.next_time(self.now)).fold(end, u64::min);
        }
    }

    fn poll_client(&mut self) {
        let books = &mut self.books;
        while let Some(event) = self.client.connection.poll_event() {
            trace!("{event:?}");
            match event {
                client::Event::Message(message) => {
                    let tag = message.id().to_string().parse().unwrap();
                    assert!(books.received.last() < Some(&tag), "messages come once and in order");
                    assert_eq!(Some(message.body_bytes()), books.bodies.remove(&tag));
                    books.received.insert(tag);
                    books.tokens.push((tag, message.token()));
                }
                client::Event::Receipt { tag, outcome } => {
                    assert!(books.open_receipts.remove(&tag));
                    let is_done = books.confirmed.contains(&tag) && books.applied.contains(&tag);
                    assert!(is_done || !matches!(outcome, Outcome::Confirmed), "{tag} is falsely confirmed");
                }
                client::Event::Error(error) => assert!(error.body().starts_with(b"the "), "{error:?}"),
                client::Event::Closed(reason) => assert!(self.client.closed.replace(reason).is_none()),
                _ => {}
            }
        }
    }

    fn poll_server(&mut self) {
        let books = &mut self.books;
        while let Some(event) = self.server.connection.poll_event() {
            let (receipt, mut send) = (event.receipt(), None);
            trace!("{event:?}");
            match event {
                server::Event::Connect(_) => self.server.connection.accept().unwrap(),
                server::Event::Subscribe { subscription, mode, .. } => books.served.push((subscription, mode)),
                server::Event::Send { message, transaction, .. } => {
                    send = message.destination().to_string().parse().ok();
                    if transaction.is_some() { books.held.extend(send) } else { books.applied.extend(send) }
                }
                server::Event::Ack { tags, .. } | server::Event::Nack { tags, .. } => books.settle(&tags),
                server::Event::Commit { acked, nacked, .. } => {
                    books.applied.extend(books.held.drain(..));
                    books.settle(&[&acked[..], &nacked].concat());
                }
                server::Event::Abort { .. } => books.held.clear(),
                server::Event::Unsubscribe { unsettled, .. } => books.hand_back(&unsettled),
                server::Event::Closed { reason, unsettled, .. } => {
                    books.hand_back(&unsettled);
                    assert!(self.server.closed.replace(reason).is_none());
                }
                _ => {}
            }
            books.unconfirmed.extend(receipt.map(|receipt| (receipt, send)));
        }
    }

    fn client_acts(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        let (client, books) = (&mut self.client.connection, &mut self.books);
        books.counter += 1;
        let options = match &books.transaction {
            Some(transaction) if u.arbitrary()? => Options::new().transaction(transaction),
            _ => Options::new(),
        };
        match (u.int_in_range(0..=15)?, recent(u, &books.tokens)?) {
            (0..7, Some((tag, token))) => {
                let settled =
                    if one_in(u, 4)? { client.nack_with(token, &options) } else { client.ack_with(token, &options) };
                trace!("settle {tag} {options:?} → {settled:?}");
                books.decided.extend((settled == Ok(Settled::Queued)).then_some(tag));
            }
            (0..9, _) => books.subscriptions.extend(client.subscribe("/q", *u.choose(&MODES)?)),
            (9, _) => _ = recent(u, &books.subscriptions)?.map(|subscription| client.unsubscribe(&subscription)),
            (10..13, _) => match books.transaction.take() {
                None => books.transaction = client.begin().ok(),
                Some(transaction) if one_in(u, 3)? => client.abort(&transaction).unwrap(),
                Some(transaction) => match client.commit(&transaction) {
                    Err(Error::TransactionFailed) => client.abort(&transaction).unwrap(),
                    result => result.unwrap(),
                },
            },
            _ => {
                let sent =
                    client.send_with(&books.counter.to_string(), generate::body(u)?, &options.receipt(books.counter));
                books.open_receipts.extend(sent.is_ok().then_some(books.counter));
            }
        }
        Ok(())
    }

    fn server_acts(&mut self, u: &mut Unstructured<'_>) -> Result<()> {
        let books = &mut self.books;
        books.counter += 1;
        if !books.unconfirmed.is_empty() && one_in(u, 3)? {
            let position = u.choose_index(books.unconfirmed.len())?;
            self.confirm(position);
        } else if let Some((subscription, mode)) = recent(u, &books.served)? {
            let (tag, body) = (books.counter, generate::body(u)?);
            if self.server.connection.deliver(&subscription, "/q", &tag.to_string(), &body, tag).is_ok() {
                books.bodies.insert(tag, body);
                books.subscription_of.insert(tag, subscription);
                books.outstanding.insert(tag, (subscription, mode));
            }
        }
        Ok(())
    }

    fn confirm(&mut self, position: usize) {
        let (receipt, send) = self.books.unconfirmed.swap_remove(position);
        if self.server.connection.confirm(receipt).is_ok() {
            self.books.confirmed.extend(send);
        }
    }

    fn finish(mut self, fate: Fate) {
        if fate == Fate::Healthy {
            self.run_for(20_000);
        }
        assert!(
            self.client.closed.is_none() && self.server.closed.is_none(),
            "a healthy link closed: {:?} {:?}",
            self.client.closed,
            self.server.closed
        );
        (self.client.link.is_dead, self.server.link.is_dead) = (fate != Fate::Healthy, fate != Fate::Healthy);
        match fate {
            Fate::Healthy => self.client.connection.disconnect(),
            Fate::Cut => _ = (self.client.connection.receive_eof(), self.server.connection.receive_eof()),
            Fate::Dead => {}
        }
        for _ in 0..12 {
            while !self.books.unconfirmed.is_empty() {
                self.confirm(0);
            }
            self.run_for(1000);
        }
        for reason in [self.client.closed.expect("the client closes"), self.server.closed.expect("the server closes")] {
            let is_expected = match reason.cause() {
                Cause::Disconnected => fate == Fate::Healthy,
                Cause::HeartBeatTimeout | Cause::HandshakeTimeout => fate == Fate::Dead,
                Cause::Eof { .. } | Cause::EofInHandshake => fate == Fate::Cut,
                _ => false,
            };
            assert!(is_expected, "{reason}");
        }
        assert_eq!(self.books.open_receipts, BTreeSet::new());
        for (tag, (_, mode)) in &self.books.outstanding {
            assert_eq!(*mode, AckMode::Auto, "{tag} was neither settled nor handed back");
            assert!(fate != Fate::Healthy || self.books.received.contains(tag), "{tag} was lost on a healthy link");
        }
    }
}

impl Books {
    /// Only what the client decided is settled, and in `Client` mode what came before that.
    fn settle(&mut self, tags: &[u64]) {
        for tag in tags {
            let (subscription, mode) = self.outstanding.remove(tag).expect("a message is settled once");
            let is_covered =
                |later: &u64| self.subscription_of[later] == subscription && (later == tag || mode == AckMode::Client);
            assert!(
                self.received.contains(tag) && self.decided.range(tag..).any(is_covered),
                "{tag} was settled unasked"
            );
        }
    }

    fn hand_back(&mut self, tags: &[u64]) {
        for tag in tags {
            self.outstanding.remove(tag).expect("a message is handed back once");
        }
    }
}
