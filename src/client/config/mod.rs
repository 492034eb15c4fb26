mod by_name;

use alloc::{borrow::Cow, boxed::Box, string::String};
use core::time::Duration;

use crate::client::brokers::{Broker, CLIENT_ID};
use crate::client::role::Client;
use crate::client::tables::Settings;
use crate::connection::{Chosen, Headers, Millis, SharedSettings};
use crate::wire::Limits;

/// The settings of a client.
pub type Config = crate::Config<Client>;

impl Config {
    /// The defaults, which work with RabbitMQ, ActiveMQ, Artemis, Spring and Vert.x.
    pub fn new() -> Self {
        let role = Settings {
            broker: None,
            // RabbitMQ reads it as a virtual host, and refuses the name of a machine.
            host: Some(Cow::Borrowed("/")),
            credentials: None,
            headers: Headers::default(),
            doubles_backslashes: false,
            has_spring_relay: false,
            receipt_timeout: Millis(30_000),
            error_window: Millis(5000),
            max_whole_body: usize::MAX,
            remembered: 256,
            first_delay: Millis(500),
            max_delay: Millis(30_000),
            stable_after: Millis(30_000),
            max_reconnects: u32::MAX,
            attempts_per_round: 1,
            max_refusals: 8,
            seed: default_seed(),
        };
        Self { shared: SharedSettings::new(Limits::default()), role, chosen: Chosen::default() }
    }

    /// The profile for a chip with 16 KiB of RAM: heads up to 1 KiB, bodies over 512 bytes in
    /// pieces, and marks of 256 bytes in and 512 out.
    pub fn small_device() -> Self {
        let mut config = Self::new();
        config.shared.limits = Limits { max_head: 1024, max_body: 512 };
        (config.shared.read_mark, config.shared.output_mark, config.shared.max_joined) = (256, 512, 256);
        (config.role.max_whole_body, config.role.remembered) = (512, 4);
        config
    }

    /// Treats the server as this broker, whatever its CONNECTED says. By default it is recognised.
    pub fn broker(mut self, broker: Broker) -> Self {
        self.role.broker = Some(broker);
        self
    }

    /// Says that the WebSocket ends at Spring's broker relay, which passes the broker's CONNECTED on
    /// and so cannot be recognised. Frames are then split at 8 KiB, and may be binary. Off by default.
    pub fn spring_relay(mut self, on: bool) -> Self {
        self.role.has_spring_relay = on;
        self
    }

    /// The login and passcode. None are sent by default.
    pub fn credentials(mut self, login: impl Into<String>, passcode: impl Into<String>) -> Self {
        self.role.credentials = Some(Box::new((login.into(), passcode.into())));
        self
    }

    /// The virtual host. `/` by default.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.role.host = Some(Cow::Owned(host.into()));
        self
    }

    /// Leaves the `host` header out.
    pub fn without_host(mut self) -> Self {
        self.role.host = None;
        self
    }

    /// The name by which the broker knows this client, which a durable subscription needs.
    /// ActiveMQ allows only one connection with each.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.role.headers.0.retain(|(name, _)| name != CLIENT_ID);
        self.header(CLIENT_ID, id)
    }

    /// Adds a header to CONNECT.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.role.headers.0.push((name.into(), value.into()));
        self
    }

    /// Doubles each backslash in CONNECT, as RabbitMQ and Vert.x need. Off by default, since the
    /// specification has CONNECT written literally.
    pub fn double_backslashes(mut self, on: bool) -> Self {
        self.role.doubles_backslashes = on;
        self
    }

    /// How long to wait for a receipt once its frame has left. 30 s by default.
    pub fn receipt_timeout(mut self, timeout: Duration) -> Self {
        (self.role.receipt_timeout, self.chosen.receipt_timeout) = (timeout.into(), true);
        self
    }

    /// How long to wait for what follows an ERROR. 5 s by default.
    ///
    /// An EOF within this time is put down to the ERROR. If it named no frame, the receipts that
    /// were open and do not come within this time end as unknown.
    pub fn error_window(mut self, window: Duration) -> Self {
        self.role.error_window = window.into();
        self
    }

    /// Delivers a message whose body is over `bytes`, or over the limit for bodies, as
    /// [`MessageHead`](crate::client::Event::MessageHead) and [`Chunk`](crate::client::Event::Chunk) events.
    /// Such a body can have any length. Off by default.
    pub fn bodies_in_pieces_above(mut self, bytes: usize) -> Self {
        self.role.max_whole_body = bytes.min(usize::MAX - 1);
        self
    }

    /// How many ended subscriptions, nacked messages and deleted queues are remembered. 256 by default.
    ///
    /// Past it, a late message of an ended subscription has no subscription, a nack after an ack
    /// may be `NotNeeded`, and a send to a deleted queue is no longer refused.
    pub fn remembered(mut self, count: usize) -> Self {
        self.role.remembered = count;
        self
    }

    /// The first and the longest delay that `reconnect` asks for. Jitter takes up to half off.
    /// 500 ms and 30 s by default.
    pub fn reconnect_delay(mut self, first: Duration, max: Duration) -> Self {
        (self.role.first_delay, self.role.max_delay) = (first.into(), max.into());
        self
    }

    /// How long a session must last for the delay and the count of reconnects to start over.
    /// 30 s by default.
    pub fn stable_after(mut self, span: Duration) -> Self {
        self.role.stable_after = span.into();
        self
    }

    /// How many reconnects in a row to allow. There is no limit by default.
    pub fn max_reconnects(mut self, count: u32) -> Self {
        self.role.max_reconnects = count;
        self
    }

    /// How many addresses the driver tries in turn. `reconnect` then asks for a delay only after
    /// each whole round. 1 by default.
    pub fn attempts_per_round(mut self, count: u32) -> Self {
        (self.role.attempts_per_round, self.chosen.attempts_per_round) = (count.max(1), true);
        self
    }

    /// How many refusals in a row end a subscription that the broker once accepted. 8 by default,
    /// which outlasts a broker's hold on an exclusive queue for a connection that has died.
    pub fn max_refusals(mut self, count: u32) -> Self {
        self.role.max_refusals = count;
        self
    }

    /// Mixed into the jitter. With the feature `std` the default is random. Without it, give
    /// devices that boot together different seeds.
    pub fn seed(mut self, seed: u64) -> Self {
        self.role.seed = seed;
        self
    }
}

/// Replicas with one seed would all come back at the same moments.
fn default_seed() -> u64 {
    #[cfg(feature = "std")]
    return core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    #[cfg(not(feature = "std"))]
    0
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
