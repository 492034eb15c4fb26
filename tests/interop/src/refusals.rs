//! Sends and subscriptions that each broker refuses with its stock settings.

use stomp_proto::client::Broker;
use stomp_proto::{Frame, Options};

pub struct Refusal {
    /// `None` for a healthy queue.
    destination: Option<&'static str>,
    header: Option<(&'static str, &'static str)>,
    /// Part of the ERROR, if the broker sends one.
    words: Option<&'static str>,
    pub closes: bool,
}

impl Refusal {
    const fn at(destination: &'static str, words: &'static str) -> Self {
        Self { destination: Some(destination), header: None, words: Some(words), closes: false }
    }

    const fn with(name: &'static str, value: &'static str, words: Option<&'static str>) -> Self {
        Self { destination: None, header: Some((name, value)), words, closes: false }
    }

    const fn closing(self) -> Self {
        Self { closes: true, ..self }
    }

    /// Spoils a command that was meant for this queue.
    pub fn apply<'q, 'o>(&self, queue: &'q str, options: Options<'o>) -> (&'q str, Options<'o>) {
        let options = self.header.into_iter().fold(options, |options, (name, value)| options.header(name, value));
        (self.destination.unwrap_or(queue), options)
    }

    pub fn draws_error(&self) -> bool {
        self.words.is_some()
    }

    pub fn explains(&self, error: &Frame) -> bool {
        self.words.is_some_and(|words| has_words(error, words))
    }
}

pub fn has_words(error: &Frame, words: &str) -> bool {
    format!("{} {}", error.summary(), String::from_utf8_lossy(error.body())).contains(words)
}

const MISSING_EXCHANGE: Refusal = Refusal::at("/exchange/missing", "no exchange 'missing'").closing();
const BAD_SELECTOR: Refusal = Refusal::with("selector", "= =", Some("= ="));

pub fn of_sends(broker: Broker) -> &'static [Refusal] {
    const RABBITMQ: &[Refusal] = &[
        Refusal::at("/bad", "Unknown destination"),
        Refusal::with("expiration", "soon", Some("invalid expiration")).closing(),
        MISSING_EXCHANGE,
    ];
    const ACTIVEMQ: &[Refusal] = &[
        Refusal::at("/remote-temp-queue/nobody", "nobody"),
        Refusal::at("/remote-temp-queue/gone", "gone"),
        Refusal::with("priority", "high", None).closing(),
    ];
    const ARTEMIS: &[Refusal] = &[Refusal::with("priority", "high", Some("Error handling send")).closing()];
    const PLAIN: &[Refusal] = &[Refusal::at("/bad", "unknown destination").closing()];
    match broker {
        Broker::RabbitMq => RABBITMQ,
        Broker::ActiveMq => ACTIVEMQ,
        Broker::Artemis => ARTEMIS,
        _ => PLAIN,
    }
}

pub fn of_subscriptions(broker: Broker) -> &'static [Refusal] {
    const RABBITMQ: &[Refusal] = &[Refusal::at("/queue/a/b", "not a valid queue destination"), MISSING_EXCHANGE];
    const ARTEMIS: &[Refusal] = &[BAD_SELECTOR.closing()];
    match broker {
        Broker::RabbitMq => RABBITMQ,
        Broker::ActiveMq => &[BAD_SELECTOR],
        Broker::Artemis => ARTEMIS,
        _ => of_sends(broker),
    }
}
