use serde_json::Value;
use stomp_proto::client::{AckToken, Broker, Config, Event};
use stomp_proto::{AckMode, Client, Connection, Error, Frame, Options, SubscriptionId, TransactionId};

use super::replay::Player;
use super::settings::{bytes, fields, millis, nth, number, shared_option, text};
use super::transcript::{show_bytes, show_frame};

#[derive(Default)]
pub struct ClientPlayer {
    subscriptions: Vec<SubscriptionId>,
    transactions: Vec<TransactionId>,
    messages: Vec<(Frame, AckToken)>,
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
            "forward" => options.forward(&nth(&self.messages, value).0),
            "durable" => options.durable(text(value)),
            "selector" => options.selector(text(value)),
            "ttl" => options.ttl(millis(&value[0]), millis(&value[1])),
            _ => shared_option(options, key, value),
        })
    }

    fn subscription_number(&self, subscription: Option<SubscriptionId>) -> String {
        let position = subscription.map(|id| self.subscriptions.iter().position(|&known| known == id).unwrap());
        position.map_or("none".to_owned(), |position| (position + 1).to_string())
    }

    fn message(&mut self, kind: &str, frame: &Frame, token: AckToken, subscription: Option<SubscriptionId>) -> String {
        self.messages.push((frame.clone(), token));
        let (subscription, frame) = (self.subscription_number(subscription), show_frame(frame));
        format!("{kind} {} of subscription {subscription} {frame}", self.messages.len())
    }
}

impl Player for ClientPlayer {
    type Role = Client;

    fn connect(&mut self, config: &Value) -> Result<Connection<Client>, Error> {
        let mut settings = Config::new().seed(0);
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
            "ack" => return Ok(connection.ack_with(nth(&self.messages, &step[1]).1, &options)?.code().to_owned()),
            "nack" => return Ok(connection.nack_with(nth(&self.messages, &step[1]).1, &options)?.code().to_owned()),
            "discard" => {
                return Ok(connection.discard_with(nth(&self.messages, &step[1]).1, &options)?.code().to_owned());
            }
            "broker" => return Ok(connection.broker().map_or("none", Broker::code).to_owned()),
            "subscription_state" => {
                return Ok(connection.subscription_state(nth(&self.subscriptions, &step[1])).code().to_owned());
            }
            "reconnect" => {
                return Ok(connection
                    .reconnect()
                    .map_or("none".to_owned(), |delay| format!("{} ms", delay.as_millis())));
            }
            "can_send" => return Ok(connection.can_send().to_string()),
            "unsubscribe" => connection.unsubscribe_with(nth(&self.subscriptions, &step[1]), &options)?,
            "unsubscribe_id" => connection.unsubscribe_id(text(&step[1]), &options)?,
            "remove_durable" => connection.remove_durable(text(&step[1]), text(&step[2]), &options)?,
            "flush" => connection.flush(number(&step[1]))?,
            "send" => connection.send_with(text(&step[1]), bytes(&step[2]), &options)?,
            "commit" => connection.commit_with(nth(&self.transactions, &step[1]), &options)?,
            "abort" => connection.abort_with(nth(&self.transactions, &step[1]), &options)?,
            "set_credentials" => connection.set_credentials(text(&step[1]), text(&step[2]))?,
            "set_host" => connection.set_host(step[1].as_str())?,
            "set_header" => connection.set_header(text(&step[1]), step[2].as_str())?,
            "set_one_frame_per_buffer" => connection.set_one_frame_per_buffer(step[1] == true),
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
            Event::Message(message) => self.message("Message", &message, message.token(), message.subscription()),
            Event::MessageHead(message) => {
                self.message("MessageHead", &message, message.token(), message.subscription())
            }
            Event::Unreadable(message) => {
                self.chunks.clear();
                let line = self.message("Unreadable", message.head(), message.token(), message.subscription());
                format!("{line} ends_session={} ({})", message.ends_session(), message.cause())
            }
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
            other => panic!("unknown event {other:?}"),
        })
    }
}
