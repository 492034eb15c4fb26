//! The command line, and its help.

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

/// Sends, receives and serves STOMP messages.
#[derive(Parser)]
#[command(name = "stomp", version, max_term_width = 100, after_help = MAIN_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Connection")]
    pub broker: BrokerArgs,
}

const MAIN_HELP: &str = "\
Examples:
  stomp serve &
  stomp send /queue/jobs hello
  stomp listen /queue/jobs --count 1
  stomp --url tcp://guest:guest@localhost:61613 --trace send /queue/jobs hello

Exit codes:
  0 done, 1 bad input or output, 2 usage, 3 no connection, 4 refused by the broker,
  5 outcome unknown or no reply, 130 interrupted";

#[derive(Args, Clone, Default)]
pub struct BrokerArgs {
    /// The broker, as tcp://, tls://, ws:// or wss://[LOGIN:PASSCODE@]HOST[:PORT], or several as failover:(A,B)
    #[arg(long, global = true, env = "STOMP_URL", hide_env_values = true, default_value = "tcp://localhost:61613")]
    pub url: String,
    /// The virtual host [default: /]
    #[arg(long, global = true, value_name = "NAME")]
    pub vhost: Option<String>,
    /// Leave the host header out, for a broker that refuses one that it does not know
    #[arg(long, global = true, conflicts_with = "vhost")]
    pub no_host: bool,
    /// The name by which the broker knows this client, which a durable subscription needs
    #[arg(long, global = true, value_name = "ID", env = "STOMP_CLIENT_ID")]
    pub client_id: Option<String>,
    /// Add a header to CONNECT
    #[arg(long = "connect-header", global = true, value_name = "NAME:VALUE")]
    pub connect_headers: Vec<String>,
    /// Add a header to the WebSocket handshake, such as Authorization
    #[arg(long = "http-header", global = true, value_name = "NAME:VALUE")]
    pub http_headers: Vec<String>,
    /// Trust the certificates in this PEM file in place of the system's
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Identify with the certificate and the key in this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    pub identity: Option<PathBuf>,
    /// The passphrase of that key
    #[arg(long, global = true, value_name = "TEXT", env = "STOMP_IDENTITY_PASSPHRASE", hide_env_values = true)]
    pub identity_passphrase: Option<String>,
    /// The name that the server's certificate must have, if that is not the URL's host
    #[arg(long, global = true, value_name = "NAME")]
    pub server_name: Option<String>,
    /// The WebSocket ends at Spring's broker relay, and not at the broker that it names
    #[arg(long, global = true)]
    pub spring_relay: bool,
    /// Print the frames on standard error, with secrets hidden
    #[arg(long, global = true)]
    pub trace: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Send messages, and wait until the broker has confirmed them
    #[command(after_help = "\
Examples:
  stomp send /queue/jobs hello -H priority:7
  stomp send /queue/images < photo.png
  stomp send /queue/jobs --lines < jobs.txt
  stomp send /queue/jobs --json < saved.jsonl

To move messages between queues use `stomp move`: a pipe from `listen` loses them if `send` fails.")]
    Send(SendArgs),
    /// Print messages, a line each, and ack those that were written
    #[command(after_help = "\
Examples:
  stomp listen /topic/news /topic/alerts
  stomp listen /queue/jobs --no-ack --count 5 --idle 1s
  stomp listen /queue/jobs --json --idle 2s >> saved.jsonl
  stomp listen /topic/orders --client-id ops --durable audit --reconnect

To move messages between queues use `stomp move`: a pipe to `send` loses them if that fails.")]
    Listen(ListenArgs),
    /// Move messages to another queue, in order, and ack each only when its copy is confirmed
    #[command(after_help = "\
Examples:
  stomp move /queue/orders.failed /queue/orders --idle 2s
  stomp move /queue/jobs /queue/jobs --to-url tcp://new.example.com --count 1000")]
    Move(MoveArgs),
    /// Remove a durable subscription, with the messages that wait for it
    #[command(after_help = "\
Example:
  stomp remove-durable /topic/orders audit --client-id ops")]
    RemoveDurable {
        /// Its topic. Only RabbitMQ checks it: elsewhere the client id and the name alone choose the subscription
        topic: String,
        /// Its name
        name: String,
    },
    /// Send a message, and print the reply to it
    #[command(after_help = "\
Example:
  stomp request /queue/prices '{\"sku\": 7}' -H content-type:application/json")]
    Request(RequestArgs),
    /// Run a broker that keeps its messages in memory
    #[command(after_help = "\
Examples:
  stomp serve
  STOMP_SERVE_LOGIN=dev:secret stomp serve 0.0.0.0:61613")]
    Serve(ServeArgs),
    /// Measure messages a second and latency, from a confirmed send to an acked receive
    #[command(after_help = "\
Examples:
  stomp bench
  stomp bench --in-flight 1 --count 1000 --size 4096")]
    Bench(BenchArgs),
    /// Print the script that completes this command in a shell
    #[command(after_help = "\
Example:
  source <(stomp completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct MessageArgs {
    /// Where to send, such as /queue/jobs
    pub destination: String,
    /// The message. Without it, standard input is sent as it is
    #[arg(allow_negative_numbers = true)]
    pub body: Option<OsString>,
    /// Add a header
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    pub headers: Vec<(String, String)>,
    /// Have the broker drop the message if it is not delivered within this time, such as 30s
    #[arg(long, value_name = "TIME", value_parser = ttl)]
    pub ttl: Option<Duration>,
    /// Leave content-length out, so that a JMS broker makes a text message
    #[arg(long)]
    pub no_content_length: bool,
}

#[derive(Args)]
pub struct SendArgs {
    #[command(flatten)]
    pub message: MessageArgs,
    /// Send each line of standard input that is not blank
    #[arg(long, conflicts_with_all = ["body", "json"])]
    pub lines: bool,
    /// Send the messages that `listen --json` has written, from standard input
    #[arg(long, conflicts_with = "body")]
    pub json: bool,
    /// Ask for no confirmation, for a broker that gives none. Messages can then be lost unnoticed
    #[arg(long)]
    pub unconfirmed: bool,
}

#[derive(Args)]
pub struct ListenArgs {
    /// What to subscribe to, such as /queue/jobs
    #[arg(required = true, value_name = "DESTINATION")]
    pub destinations: Vec<String>,
    #[command(flatten)]
    pub source: SourceArgs,
    /// Look into a queue, and leave its messages there. This uses the broker's browser if it has one.
    /// Elsewhere it shows at most 5,000
    #[arg(long, conflicts_with_all = ["durable", "reconnect"])]
    pub no_ack: bool,
    /// Look even if that counts toward the queue's delivery limit, past which the broker drops a message
    #[arg(long, requires = "no_ack")]
    pub force: bool,
    /// Print each message with its headers, as a line that `send --json` reads
    #[arg(long)]
    pub json: bool,
    /// Connect again when the connection is lost, and report each gap on standard error
    #[arg(long)]
    pub reconnect: bool,
}

#[derive(Args)]
pub struct SourceArgs {
    /// Stop after this many messages, and leave the rest in the queue
    #[arg(short = 'n', long, value_name = "N")]
    pub count: Option<NonZeroU64>,
    /// Stop after this long without a message, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub idle: Option<Duration>,
    /// Take only the messages whose headers match a JMS selector, such as "region = 'eu'"
    #[arg(long, value_name = "TEXT")]
    pub selector: Option<String>,
    /// Have the broker keep the topic's messages between runs, under this name and --client-id
    #[arg(long, value_name = "NAME")]
    pub durable: Option<String>,
    /// Add a header to SUBSCRIBE
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    pub headers: Vec<(String, String)>,
}

#[derive(Args)]
pub struct MoveArgs {
    /// Where to take messages from, such as /queue/orders.failed
    #[arg(value_name = "SOURCE")]
    pub from: String,
    /// The queue to put them in
    pub target: String,
    #[command(flatten)]
    pub source: SourceArgs,
    /// Move even where a confirmed message may be dropped, such as a topic
    #[arg(long)]
    pub force: bool,
    /// The target's broker, if it is another. It gets none of the source's connection flags
    #[arg(long, value_name = "URL", env = "STOMP_TO_URL", hide_env_values = true)]
    pub to_url: Option<String>,
    /// The target's virtual host
    #[arg(long, value_name = "NAME")]
    pub to_vhost: Option<String>,
    /// As --ca-file, for the target
    #[arg(long, value_name = "FILE", requires = "to_url")]
    pub to_ca_file: Option<PathBuf>,
    /// As --identity, for the target
    #[arg(long, value_name = "FILE", requires = "to_url")]
    pub to_identity: Option<PathBuf>,
}

#[derive(Args)]
pub struct RequestArgs {
    #[command(flatten)]
    pub message: MessageArgs,
    /// How long to wait for the reply
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
    /// Print the reply with its headers, as `listen --json` does
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ServeArgs {
    /// Where to listen, as HOST:PORT. Port 0 picks a free one
    #[arg(default_value = "127.0.0.1:61613")]
    pub address: String,
    /// The only login that may enter. An address that is not loopback needs one
    #[arg(long, value_name = "NAME:PASSCODE", env = "STOMP_SERVE_LOGIN", hide_env_values = true)]
    pub login: Option<String>,
    /// The MiB that a queue holds. Messages and buffers together may take eight times this
    #[arg(long, value_name = "MIB", default_value = "64")]
    pub queue_limit: NonZeroU32,
}

#[derive(Args)]
pub struct BenchArgs {
    /// A destination that nothing else uses
    #[arg(default_value = "/queue/stomp-bench")]
    pub destination: String,
    /// How many messages to send
    #[arg(short = 'n', long, value_name = "N", default_value = "100000")]
    pub count: NonZeroU64,
    /// The bytes in each body
    #[arg(long, value_name = "BYTES", default_value_t = 64)]
    pub size: u32,
    /// How many messages may be on their way at once. With 1, none waits behind another
    #[arg(long, value_name = "N", default_value = "100")]
    pub in_flight: NonZeroU32,
}

/// JMS takes 0 for "never", and RabbitMQ for "at once".
fn ttl(text: &str) -> Result<Duration, String> {
    let ttl = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if ttl.is_zero() { Err("leave it out for a message that never expires".into()) } else { Ok(ttl) }
}

/// The space after the colon, which people type as they do for curl, is not part of the value.
pub fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("a header is written NAME:VALUE")?;
    Ok((name.into(), value.strip_prefix(' ').unwrap_or(value).into()))
}
