//! `stomp move`.

use std::io::{self, Write};
use std::iter;

use indicatif::ProgressBar;
use stomp_proto::client::Storage;
use stomp_tokio::{Client, ErrorKind, Message, QueueWriter, Subscription};

use crate::args::{BrokerArgs, MoveArgs};
use crate::connect::connect;
use crate::failure::{Code, Failure, messages_were};
use crate::interrupt::Interrupt;
use crate::source::{self, DeliveryWatch, Unreadable};
use crate::terminal;

/// A broker may count a cut against every message that was sent ahead, so this is less than `listen` takes.
const PREFETCH: u64 = 64;

pub async fn transfer(broker: &BrokerArgs, args: MoveArgs, interrupt: &Interrupt) -> Result<(), Failure> {
    let client = interrupt.or(connect(broker)).await?;
    // The target is checked first, since a queue may count each message that is handed back toward its limit.
    let writer = interrupt.or(open_target(broker, &client, &args)).await?;
    let (progress, unreadable) = (terminal::progress("moved", !broker.trace), Unreadable::default());
    let wanted = args.source.count.map_or(u64::MAX, u64::from);
    let source = existing(&client, &args.from);
    let subscribe = source::subscribe(&client, &source, &args.source, &unreadable, &progress);
    let messages = interrupt.or(async { Ok(subscribe.prefetch_hint(wanted.min(PREFETCH) as u32).await?) }).await?;
    let is_source_kept = args.source.durable.is_some()
        || client.broker().is_some_and(|broker| !matches!(broker.storage(&source), Storage::MayDrop(_)));

    let mut mover = Mover { client, messages, writer, is_source_kept, moved: 0, in_doubt: 0, progress };
    let stop = mover.run(&args, wanted, interrupt).await;
    let Mover { client, moved, in_doubt, messages, progress, .. } = mover;
    drop((messages, progress));
    let shutdown = client.shutdown().await.map_err(Failure::from);
    // With no other end, Ctrl-C is the usual one.
    let is_endless = args.source.count.is_none() && args.source.idle.is_none();
    let stop =
        stop.or_else(|failure| if failure.code == Code::Interrupted && is_endless { Ok(()) } else { Err(failure) });
    let (may_repeat, summary) = (in_doubt > 0 || shutdown.is_err(), messages_were(moved) + " moved");
    match stop.and(shutdown).and(unreadable.check()) {
        Ok(()) => writeln!(io::stdout(), "{summary}").map_err(Failure::output),
        Err(failure) if may_repeat => Err(failure.after(summary + ", and the last few may now be in both places")),
        Err(failure) => Err(failure.after(summary)),
    }
}

/// On RabbitMQ this name reaches a queue with any arguments, and makes none for a typing mistake.
fn existing(client: &Client, queue: &str) -> String {
    client.broker().and_then(|broker| broker.existing_queue(queue)).unwrap_or_else(|| queue.into())
}

/// Whether the copies could come back to this run for ever.
fn can_loop(args: &MoveArgs) -> bool {
    args.source.count.is_none() && args.to_url.is_none() && args.to_vhost.is_none()
}

fn into_itself() -> Failure {
    Failure::new(Code::Usage, "moving a queue into itself never ends: name another target, or pass --count")
}

async fn open_target(broker: &BrokerArgs, source: &Client, args: &MoveArgs) -> Result<QueueWriter, Failure> {
    let is_own_queue = existing(source, &args.from) == existing(source, &args.target);
    let is_same_url = args.to_url.as_ref() == Some(&broker.url) && args.to_vhost == broker.vhost;
    if is_own_queue && (can_loop(args) || is_same_url && args.source.count.is_none()) {
        return Err(into_itself());
    }
    let browse_header = source.broker().and_then(|broker| broker.browse_header());
    if browse_header.is_some_and(|(browser, _)| args.source.headers.iter().any(|(name, _)| name == browser)) {
        return Err(Failure::new(Code::Usage, "a browser takes no message out of its queue, so it cannot move one"));
    }
    let vhost = args.to_vhost.clone();
    let client = match &args.to_url {
        // The source's flags can hold secrets, which are not for another broker.
        Some(url) => {
            let (url, ca_file, identity) = (url.clone(), args.to_ca_file.clone(), args.to_identity.clone());
            let (trace, identity_passphrase) = (broker.trace, broker.identity_passphrase.clone());
            connect(&BrokerArgs { url, vhost, ca_file, identity, identity_passphrase, trace, ..BrokerArgs::default() })
                .await?
        }
        None if vhost.is_some() => {
            connect(&BrokerArgs { vhost, no_host: false, client_id: None, ..broker.clone() }).await?
        }
        None => source.clone(),
    };
    let writer = client.queue_writer(&args.target);
    let mut writer = if args.force { writer.allow_dropping() } else { writer };
    match writer.check().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            Err(Failure::from(error).after("pass --force to move there all the same"))
        }
        checked => Ok(checked.map(|()| writer)?),
    }
}

struct Mover {
    client: Client,
    messages: Subscription,
    writer: QueueWriter,
    /// Whether the source delivers again what is not acked.
    is_source_kept: bool,
    moved: u64,
    /// How many copies may be stored though their originals are not acked.
    in_doubt: u64,
    progress: ProgressBar,
}

impl Mover {
    async fn run(&mut self, args: &MoveArgs, wanted: u64, interrupt: &Interrupt) -> Result<(), Failure> {
        let (mut watch, can_loop) = (DeliveryWatch::default(), can_loop(args));
        while self.moved < wanted {
            let next = source::unless_idle(&self.client, args.source.idle, self.messages.next());
            let Some(first) = interrupt.or(async { Ok(next.await) }).await? else { break };
            let (mut batch, mut end) = (Vec::new(), Ok(()));
            let arrived = iter::once(first).chain(iter::from_fn(|| self.messages.try_recv()));
            // A run starts slowly, so that one which stops at the same bad message as the last repeats no others.
            for item in arrived.take((wanted - self.moved).min(self.moved + 1).min(PREFETCH) as usize) {
                match item {
                    Ok(message) if can_loop && message.destination() == *args.target => end = Err(into_itself()),
                    Ok(message) if self.is_source_kept && message.is_expired() => {}
                    Ok(message) => batch.push(message),
                    Err(error) => end = Err(error.into()),
                }
            }
            watch.check(&self.client, &batch, &self.progress);
            // It is not interrupted, since that would leave its copies in doubt.
            self.move_batch(&batch).await?;
            end?;
        }
        Ok(())
    }

    async fn move_batch(&mut self, batch: &[Message]) -> Result<(), Failure> {
        if batch.is_empty() {
            return Ok(());
        }
        let copy =
            |client: &Client, queue: &str, message: &Message| client.send_body_of(queue, message).forward(message);
        let mut failure = Ok(());
        for (message, outcome) in batch.iter().zip(self.writer.transfer(batch, copy).await?) {
            match outcome {
                Ok(()) => {
                    self.moved += 1;
                    self.progress.inc(1);
                }
                Err(error) => {
                    self.in_doubt += u64::from(error.kind() == ErrorKind::Unknown);
                    let Failure { code, text } = error.into();
                    failure = failure.and(Err(Failure::new(code, format_args!("message {}: {text}", message.id()))));
                }
            }
        }
        failure
    }
}
