use serde_json::Value;
use stomp_proto::server::{Config, Connect, Event, Message, Receipt};
use stomp_proto::{Connection, Error, Limits, Options, Server, SubscriptionId, TransactionId, Version};

use super::replay::Player;
use super::settings::{bytes, fields, millis, nth, number, shared_option, text};
use super::transcript::{show_frame, show_text};

#[derive(Default)]
pub struct ServerPlayer {
    /// Accept every CONNECT and confirm every receipt, as the event comes.
    is_automatic: bool,
    subscriptions: Vec<SubscriptionId>,
    transactions: Vec<TransactionId>,
    receipts: Vec<Receipt>,
    messages: Vec<Message>,
    request: Option<Connect>,
}

fn setting(config: Config, (key, value): (&str, &Value)) -> Config {
    match key {
        "automatic" => config,
        "max_connect" => config.max_connect(number(value)),
        "max_id" => config.max_id(number(value)),
        "lf_after_frames" => config.lf_after_frames(value == true),
        "max_subscriptions" => config.max_subscriptions(number(value)),
        "max_transactions" => config.max_transactions(number(value)),
        "max_unconfirmed" => config.max_unconfirmed(number(value)),
        "max_unsettled" => config.max_unsettled(number(value)),
        "stall_timeout" => config.stall_timeout(millis(value)),
        "frame_timeout" => config.frame_timeout(millis(value)),
        "discards_as_acks" => config.discards_as_acks(value == true),
        "limits" => config.limits(Limits { max_head: number(&value[0]), max_body: number(&value[1]) }),
        "versions" => {
            let names = value.as_array().unwrap().iter();
            config.versions(&names.map(|name| Version::from_name(text(name)).unwrap()).collect::<Vec<_>>())
        }
        "heart_beat" => config.heart_beat(millis(&value[0]), millis(&value[1])),
        "read_mark" => config.read_mark(number(value)),
        "output_mark" => config.output_mark(number(value)),
        "one_frame_per_buffer" => config.one_frame_per_buffer(value == true),
        _ => panic!("unknown setting {key}"),
    }
}

/// The handle's number, which it gets when it first appears.
fn numbered<T: PartialEq>(known: &mut Vec<T>, handle: T) -> usize {
    known.iter().position(|other| *other == handle).map_or_else(
        || {
            known.push(handle);
            known.len()
        },
        |position| position + 1,
    )
}

impl Player for ServerPlayer {
    type Role = Server;

    fn connect(&mut self, config: &Value) -> Result<Connection<Server>, Error> {
        self.is_automatic = config["automatic"] == true;
        Ok(Connection::server(fields(config).fold(Config::new(), setting)))
    }

    fn call(&mut self, connection: &mut Connection<Server>, step: &Value) -> Result<String, Error> {
        let options =
            fields(step.as_array().unwrap().last().unwrap()).fold(Options::new(), |options, (key, value)| match key {
                "forward" => options.forward(nth::<Message>(&self.messages, value)),
                _ => shared_option(options, key, value),
            });
        match text(&step[0]) {
            "accept" => connection.accept_with(&options)?,
            "reject" => connection.reject(text(&step[1]))?,
            "deliver" => {
                let (subscription, body) = (nth(&self.subscriptions, &step[1]), bytes(&step[4]));
                connection.deliver_with(
                    subscription,
                    text(&step[2]),
                    text(&step[3]),
                    body,
                    number(&step[5]),
                    &options,
                )?;
            }
            "can_deliver" => return Ok(connection.can_deliver(nth(&self.subscriptions, &step[1])).to_string()),
            "unsent_deliveries" => {
                return Ok(connection.unsent_deliveries().map_or("none".to_owned(), |count| count.to_string()));
            }
            "passcode_matches" => {
                return Ok(self.request.as_ref().unwrap().passcode_matches(text(&step[1])).to_string());
            }
            "set_paused" => connection.set_paused(step[1] == true),
            "confirm" => connection.confirm(*nth(&self.receipts, &step[1]))?,
            "decline" => {
                let receipt = step[1].is_number().then(|| *nth(&self.receipts, &step[1]));
                connection.decline(receipt, text(&step[2]))?;
            }
            "fail" => connection.fail(text(&step[1])),
            "fail_receipt" => connection.fail_receipt(*nth(&self.receipts, &step[1]), text(&step[2]))?,
            name => panic!("unknown step {name}"),
        }
        Ok("ok".to_owned())
    }

    fn event(&mut self, connection: &mut Connection<Server>, event: Event) -> Option<String> {
        let receipt = event.receipt();
        let mut transaction_number = |id| numbered(&mut self.transactions, id);
        let mut line = match event {
            Event::Connect(request) => {
                if self.is_automatic {
                    connection.accept().unwrap();
                }
                let request = self.request.insert(request);
                format!("Connect {} {}", request.version(), show_frame(request))
            }
            Event::Send { message, transaction, .. } => {
                let within =
                    transaction.map_or(String::new(), |id| format!(" in transaction {}", transaction_number(id)));
                self.messages.push(message.compact());
                format!("Send {} to {}{within} {}", self.messages.len(), message.destination(), show_frame(&message))
            }
            Event::Subscribe { subscription, mode, frame, .. } => {
                format!(
                    "Subscribe {} to {} {}",
                    numbered(&mut self.subscriptions, subscription),
                    frame.destination(),
                    mode.as_str()
                )
            }
            Event::Unsubscribe { subscription, unsettled, .. } => {
                format!("Unsubscribe {} unsettled {unsettled:?}", numbered(&mut self.subscriptions, subscription))
            }
            Event::RemoveDurable { frame, .. } => format!("RemoveDurable {}", show_frame(&frame)),
            Event::Ack { tags, .. } => format!("Ack {tags:?}"),
            Event::Nack { tags, .. } => format!("Nack {tags:?}"),
            Event::Begin { transaction, .. } => format!("Begin {}", transaction_number(transaction)),
            Event::Commit { transaction, acked, nacked, .. } => {
                format!("Commit {} acked {acked:?} nacked {nacked:?}", transaction_number(transaction))
            }
            Event::Abort { transaction, .. } => format!("Abort {}", transaction_number(transaction)),
            Event::Disconnect { .. } => "Disconnect".to_owned(),
            Event::Closed { reason, unsettled, transactions } => {
                let open: Vec<_> = transactions.into_iter().map(transaction_number).collect();
                let (code, is_graceful, reason) =
                    (reason.cause().code(), reason.is_graceful(), show_text(&reason.to_string()));
                format!("Closed {code} graceful={is_graceful} ({reason}) unsettled {unsettled:?} transactions {open:?}")
            }
            other => panic!("unknown event {other:?}"),
        };
        if let Some(receipt) = receipt {
            line += &format!(" receipt {}", numbered(&mut self.receipts, receipt));
            if self.is_automatic {
                connection.confirm(receipt).unwrap();
            }
        }
        Some(line)
    }
}
