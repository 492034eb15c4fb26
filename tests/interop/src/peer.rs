//! Where `brokers` puts each peer.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, process};

use anyhow::{Context, Result, ensure};
pub use stomp_proto::client::Broker;
use stomp_proto::client::Config;
use tokio::process::Command;

/// A broker, reached over one transport.
#[derive(Clone, Copy)]
pub struct Peer {
    pub name: &'static str,
    pub broker: Broker,
    pub scheme: &'static str,
    offset: u16,
}

const PEERS: &[Peer] = &[
    Peer { name: "rabbitmq", broker: Broker::RabbitMq, scheme: "tcp", offset: 13 },
    Peer { name: "rabbitmq-tls", broker: Broker::RabbitMq, scheme: "tls", offset: 14 },
    Peer { name: "rabbitmq-ws", broker: Broker::RabbitMq, scheme: "ws", offset: 74 },
    Peer { name: "rabbitmq-wss", broker: Broker::RabbitMq, scheme: "wss", offset: 73 },
    Peer { name: "rabbitmq4", broker: Broker::RabbitMq, scheme: "tcp", offset: 23 },
    Peer { name: "rabbitmq4-tls", broker: Broker::RabbitMq, scheme: "tls", offset: 24 },
    Peer { name: "rabbitmq4-ws", broker: Broker::RabbitMq, scheme: "ws", offset: 84 },
    Peer { name: "rabbitmq4-wss", broker: Broker::RabbitMq, scheme: "wss", offset: 83 },
    Peer { name: "rabbitmq4-hidden", broker: Broker::RabbitMq, scheme: "tcp", offset: 25 },
    Peer { name: "activemq", broker: Broker::ActiveMq, scheme: "tcp", offset: 33 },
    Peer { name: "activemq6", broker: Broker::ActiveMq, scheme: "tcp", offset: 37 },
    Peer { name: "activemq-ws", broker: Broker::ActiveMq, scheme: "ws", offset: 38 },
    Peer { name: "artemis", broker: Broker::Artemis, scheme: "tcp", offset: 43 },
    Peer { name: "artemis-ws", broker: Broker::Artemis, scheme: "ws", offset: 43 },
    Peer { name: "artemis-hidden", broker: Broker::Artemis, scheme: "tcp", offset: 44 },
    Peer { name: "vertx", broker: Broker::Vertx, scheme: "tcp", offset: 53 },
    Peer { name: "spring", broker: Broker::Spring, scheme: "ws", offset: 63 },
    Peer { name: "stomp-broker", broker: Broker::StompBroker, scheme: "tcp", offset: 57 },
];

impl Peer {
    pub fn named(name: &str) -> Result<Self> {
        PEERS.iter().copied().find(|peer| peer.name == name).with_context(|| format!("no such peer: {name}"))
    }

    pub fn port(self) -> u16 {
        port(self.offset)
    }

    pub fn url(self) -> String {
        self.url_at(self.port())
    }

    pub fn url_at(self, port: u16) -> String {
        // The certificate is for this name.
        let host = if matches!(self.scheme, "tls" | "wss") { "localhost" } else { "127.0.0.1" };
        format!("{}://{host}:{port}/ws", self.scheme)
    }

    pub fn is_websocket(self) -> bool {
        self.scheme.starts_with("ws")
    }

    /// Whether a queue keeps messages while it has no subscriber.
    pub fn stores(self) -> bool {
        !matches!(self.broker, Broker::Vertx | Broker::Spring)
    }

    /// Whether it sends receipts for more than DISCONNECT.
    pub fn confirms(self) -> bool {
        self.broker != Broker::Spring
    }

    /// Whether `nack` brings a message back.
    pub fn redelivers(self) -> bool {
        matches!(self.broker, Broker::RabbitMq | Broker::StompBroker)
    }

    /// Whether it goes by the broker's own name, as against being another way to reach that broker.
    pub fn is_main(self) -> bool {
        self.scheme == "tcp" && !self.name.ends_with("-hidden")
    }

    /// Whether it has a disk, and is ours to stop.
    pub fn can_restart(self) -> bool {
        self.is_main()
            && self.stores()
            && self.broker != Broker::StompBroker
            && env::var_os("BROKERS_RUNNING").is_none()
    }

    /// Only for a case that runs [`alone`](crate::Case::alone).
    pub async fn restart(self) -> Result<()> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/brokers");
        ensure!(Command::new(script).args(["restart", self.name]).status().await?.success(), "the restart failed");
        Ok(())
    }
}

pub fn port(offset: u16) -> u16 {
    setting("BROKER_PORT_BASE").parse::<u16>().expect("BROKER_PORT_BASE is a port") + offset
}

pub fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: start these tests with tests/interop/run"))
}

pub fn number(name: &'static str, default: u64) -> Result<u64> {
    env::var(name).map_or(Ok(default), |text| text.parse()).context(name)
}

/// The library's defaults, and the login.
pub fn guest() -> Config {
    Config::new().credentials("guest", "guest")
}

pub fn new_queue() -> String {
    format!("/queue/{}", new_name())
}

pub fn new_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("interop{}n{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}
