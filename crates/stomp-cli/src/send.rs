//! `stomp send` and `stomp request`.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};

use indicatif::ProgressBar;
use stomp_tokio::{Bytes, Client, Confirmation, ErrorKind, Publish, Request};

use crate::args::{BrokerArgs, MessageArgs, RequestArgs, SendArgs};
use crate::connect::connect;
use crate::failure::{Failure, messages_were};
use crate::input::{self, Line, Lines};
use crate::interrupt::Interrupt;
use crate::output::Output;
use crate::{json, terminal};

/// How many messages may be unconfirmed, and so in doubt if the connection fails.
const WINDOW: usize = 1000;

pub async fn send(broker: &BrokerArgs, args: SendArgs, interrupt: &Interrupt) -> Result<(), Failure> {
    let client = interrupt.or(connect(broker)).await?;
    let has_lines = args.lines || args.json;
    let verb = if args.unconfirmed { "sent" } else { "confirmed" };
    let progress = terminal::progress(verb, has_lines && !broker.trace && !io::stdin().is_terminal());
    let mut sender = Sender { client, args, open: VecDeque::new(), done: 0, in_doubt: 0, failure: None, progress };
    let stop = match has_lines {
        true => interrupt.or(sender.send_lines()).await,
        false => interrupt.or(sender.send_one()).await,
    };
    while !sender.open.is_empty() {
        sender.settle_oldest().await;
    }
    let shutdown = sender.client.shutdown().await;
    // What is confirmed is safe however the connection ends.
    let shutdown = if sender.args.unconfirmed { shutdown.map_err(Failure::from) } else { Ok(()) };
    // A message in flight was earlier than whatever stopped the input, and is usually its cause.
    sender.failure.map_or(stop.and(shutdown), Err).map_err(|failure| match sender.in_doubt {
        0 => failure.after(format_args!("{} {verb}", messages_were(sender.done))),
        more => failure.after(format_args!("{} {verb}, and {more} may have arrived", messages_were(sender.done))),
    })
}

struct Sender {
    client: Client,
    args: SendArgs,
    /// The unconfirmed messages with their line numbers, oldest first.
    open: VecDeque<(Option<u64>, Confirmation)>,
    done: u64,
    in_doubt: u64,
    /// That of the earliest message that has failed.
    failure: Option<Failure>,
    progress: ProgressBar,
}

impl Sender {
    async fn send_one(&mut self) -> Result<(), Failure> {
        let body = body(&self.args.message).await?;
        self.queue(None, self.publish(body)).await
    }

    async fn send_lines(&mut self) -> Result<(), Failure> {
        input::hint_if_typed("a message on each line");
        let mut lines = Lines::new(tokio::io::stdin());
        while self.failure.is_none() {
            tokio::select! {
                biased;
                line = lines.next(), if self.open.len() < WINDOW => {
                    let Some(line) = line? else { break };
                    self.queue(Some(line.number), self.publish_line(line)?).await?;
                }
                () = self.settle_oldest(), if !self.open.is_empty() => {}
            }
        }
        Ok(())
    }

    fn publish_line(&self, line: Line) -> Result<Publish, Failure> {
        if !self.args.json {
            return Ok(self.publish(line.text));
        }
        let saved = json::read(&line.text).map_err(|fault| input::bad_line(line.number, &fault))?;
        if saved.has_unsendable_headers {
            let warning = format!("line {} is sent without the headers that no SEND can carry", line.number);
            self.progress.suspend(|| terminal::report(&warning));
        }
        let publish = self.publish(saved.body).forward(&saved.head);
        Ok(if saved.has_content_length { publish } else { publish.without_content_length() })
    }

    fn publish(&self, body: Bytes) -> Publish {
        let MessageArgs { destination, headers, ttl, no_content_length, .. } = &self.args.message;
        let publish = ttl.iter().copied().fold(self.client.send(destination, body), Publish::ttl);
        let publish = headers.iter().fold(publish, |publish, (name, value)| publish.header(name, value));
        let publish = if *no_content_length { publish.without_content_length() } else { publish };
        if self.args.unconfirmed { publish.unconfirmed() } else { publish }
    }

    async fn queue(&mut self, line: Option<u64>, publish: Publish) -> Result<(), Failure> {
        let confirmation = publish.pipeline().await.map_err(|error| at_line(line, error))?;
        self.open.push_back((line, confirmation));
        Ok(())
    }

    /// It is safe to cancel.
    async fn settle_oldest(&mut self) {
        let Some((line, confirmation)) = self.open.front_mut() else { return };
        match confirmation.await {
            Ok(()) => {
                self.done += 1;
                self.progress.inc(1);
            }
            Err(error) => {
                self.in_doubt += u64::from(error.kind() == ErrorKind::Unknown);
                self.failure.get_or_insert_with(|| at_line(*line, error));
            }
        }
        self.open.pop_front();
    }
}

fn at_line(line: Option<u64>, error: stomp_tokio::Error) -> Failure {
    let failure = Failure::from(error);
    let Some(line) = line else { return failure };
    Failure::new(failure.code, format_args!("line {line}: {}", failure.text))
}

async fn body(args: &MessageArgs) -> Result<Bytes, Failure> {
    match &args.body {
        Some(body) => Ok(Bytes::copy_from_slice(body.as_encoded_bytes())),
        None => input::read_body().await,
    }
}

pub async fn request(broker: &BrokerArgs, args: RequestArgs) -> Result<(), Failure> {
    let (mut output, client, message) = (Output::new(args.json, true)?, connect(broker).await?, &args.message);
    // It is the connection's only request, so any reply is its own.
    let request = client.request(&message.destination, body(message).await?).allow_uncorrelated().timeout(args.timeout);
    let request = message.ttl.into_iter().fold(request, Request::ttl);
    let request = message.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let reply = if message.no_content_length { request.without_content_length() } else { request }.await;
    let printed = reply.map_err(Failure::from).and_then(|reply| {
        output.push(&reply);
        output.flush().1.map_err(Failure::output)
    });
    // The outcome is known by now, however the connection ends.
    _ = client.shutdown().await;
    printed
}
