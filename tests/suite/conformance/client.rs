use serde_json::Value;
use stomp_proto::client::{Config, Event, Message};
use stomp_proto::{AckMode, Client, Connection, Error, Options, SubscriptionId, TransactionId};

use super::replay::Player;
use super::settings::{bytes, fields, nth, shared_option, text};
use super::transcript::{show_bytes, show_frame};

#[derive(Default)]
pub struct ClientPlayer {
    subscriptions: Vec<SubscriptionId>,
    transactions: Vec<TransactionId>,
    messages: Vec<Message>,
    /// Chunks are joined, since where they end depends on the reads.
    chunks: Vec<u8>,
}

fn plain_values(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(plain_values).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

impl ClientPlayer {
    fn options<'a>(&'a self, step: &'a Value) -> Options<'a> {
        fields(step.as_array().unwrap().last().unwrap()).fold(Options::new(), |options, (key, value)| match key {
            "transaction" => options.transaction(nth(&self.transactions, value)),
            "forward" => options.forward(nth::<Message>(&self.messages, value)),
            _ => shared_option(options, key, value),
        })
    }

    fn subscription_number(&self, subscription: Option<SubscriptionId>) -> String {
        let position = subscription.map(|id| self.subscriptions.iter().position(|&known| known == id).unwrap());
        position.map_or("none".to_owned(), |position| (position + 1).to_string())
    }

    fn message(&mut self, kind: &str, message: Message) -> String {
        let (subscription, frame) = (self.subscription_number(message.subscription()), show_frame(&message));
        self.messages.push(message);
        format!("{kind} {} of subscription {subscription} {frame}", self.messages.len())
    }
}

impl Player for ClientPlayer {
    type Role = Client;

    fn connect(&mut self, config: &Value) -> Result<Connection<Client>, Error> {
        let mut settings = Config::new();
        for (name, value) in fields(config) {
            settings.set(name, &plain_values(value).iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        Connection::client(settings)
    }

    fn call(&mut self, connection: &mut Connection<Client>, step: &Value) -> Result<String, Error> {
        let options = self.options(step);
        let mode = |value| AckMode::from_name(text(value)).unwrap();
        match text(&step[0]) {
            name @ ("subscribe" | "subscribe_as") => {
                let subscription = match name {
                    "subscribe" => connection.subscribe_with(text(&step[1]), mode(&step[2]), &options)?,
                    _ => connection.subscribe_as(text(&step[1]), text(&step[2]), mode(&step[3]), &options)?,
                };
                drop(options);
                self.subscriptions.push(subscription);
                return Ok(format!("subscription {}", self.subscriptions.len()));
            }
            "begin" => {
                let transaction = connection.begin_with(&options)?;
                drop(options);
                self.transactions.push(transaction);
                return Ok(format!("transaction {}", self.transactions.len()));
            }
            "ack" => return Ok(connection.ack_with(nth(&self.messages, &step[1]), &options)?.code().to_owned()),
            "nack" => return Ok(connection.nack_with(nth(&self.messages, &step[1]), &options)?.code().to_owned()),
            "reconnect" => {
                return Ok(connection
                    .reconnect()
                    .map_or("none".to_owned(), |delay| format!("{} ms", delay.as_millis())));
            }
            "can_send" => return Ok(connection.can_send().to_string()),
            "unsubscribe" => connection.unsubscribe_with(nth(&self.subscriptions, &step[1]), &options)?,
            "unsubscribe_id" => connection.unsubscribe_id(text(&step[1]), &options)?,
            "send" => connection.send_with(text(&step[1]), bytes(&step[2]), &options)?,
            "commit" => connection.commit_with(nth(&self.transactions, &step[1]), &options)?,
            "abort" => connection.abort_with(nth(&self.transactions, &step[1]), &options)?,
            "set_credentials" => connection.set_credentials(text(&step[1]), text(&step[2]))?,
            "disconnect" => connection.disconnect(),
            name => panic!("unknown step {name}"),
        }
        Ok("ok".to_owned())
    }

    fn event(&mut self, _: &mut Connection<Client>, event: Event) -> Option<String> {
        Some(match event {
            Event::Connected(session) => {
                let (send, receive) = session.heart_beat();
                let (version, frame) = (session.version(), show_frame(&session));
                format!("Connected {version} heart-beat {},{} {frame}", send.as_millis(), receive.as_millis())
            }
            Event::Message(message) => self.message("Message", message),
            Event::MessageHead(message) => self.message("MessageHead", message),
            Event::Chunk { bytes, is_last } => {
                self.chunks.extend(bytes);
                return is_last.then(|| format!("Chunks \"{}\"", show_bytes(&std::mem::take(&mut self.chunks))));
            }
            Event::Receipt { tag, outcome } => format!("Receipt {tag} {} ({outcome})", outcome.code()),
            Event::Error(frame) => format!("Error {}", show_frame(&frame)),
            Event::SubscriptionEnded { subscription, reason } => {
                format!("SubscriptionEnded {} ({reason})", self.subscription_number(Some(subscription)))
            }
            Event::Closed(reason) => {
                self.chunks.clear();
                format!("Closed {} graceful={} ({reason})", reason.cause().code(), reason.is_graceful())
            }
        })
    }
}
