use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use stomp_proto::Options;
use stomp_proto::bytes::Bytes;
use stomp_proto::client::{Event, Outcome, UnknownReason};
use tokio::sync::mpsc::Receiver;

use crate::Reconnecting;

/// A broker that stays connected and yet never confirms, as Spring's does, is not sent duplicates for ever.
const MAX_FAILURES: u32 = 5;

/// Sends each message until the broker confirms it. A repeat can duplicate a message or change the order.
pub struct Producer {
    pub destination: String,
    /// How many messages may be unconfirmed. A lost connection repeats at most that many.
    pub window: usize,
}

#[derive(Debug, Default)]
pub struct Produced {
    pub confirmed: u64,
    /// Sends whose outcome was unknown, and that were made again.
    pub retried: u64,
}

struct Unconfirmed {
    body: Bytes,
    failures: u32,
}

impl Producer {
    /// Disconnects once `bodies` has closed and all of them are confirmed. Fails if one is rejected.
    pub async fn run(&self, mut client: Reconnecting, mut bodies: Receiver<Bytes>) -> Result<Produced> {
        ensure!(self.window > 0, "the window must be at least 1");
        let (mut unconfirmed, mut to_send) = (HashMap::<u64, Unconfirmed>::new(), BTreeSet::new());
        let (mut produced, mut batch, mut last_tag, mut has_more) = (Produced::default(), Vec::new(), 0, true);
        loop {
            // When the output is full, receipts are on their way and will bring us back here.
            while client.connection().can_send()
                && let Some(tag) = to_send.pop_first()
            {
                let options = Options::new().header("persistent", "true").receipt(tag);
                client.connection().send_with(&self.destination, &unconfirmed[&tag].body, &options)?;
            }
            let is_done = !has_more && unconfirmed.is_empty();
            if is_done {
                client.connection().disconnect();
            }
            let room = self.window - unconfirmed.len();
            tokio::select! {
                count = bodies.recv_many(&mut batch, room), if has_more && room > 0 => {
                    has_more = count > 0;
                    for body in batch.drain(..) {
                        last_tag += 1;
                        unconfirmed.insert(last_tag, Unconfirmed { body, failures: 0 });
                        to_send.insert(last_tag);
                    }
                }
                event = client.next() => match event? {
                    Some(Event::Receipt { tag, outcome: Outcome::Confirmed }) => {
                        unconfirmed.remove(&tag);
                        produced.confirmed += 1;
                    }
                    Some(Event::Receipt { tag, outcome: Outcome::Unknown(reason) }) => {
                        let message = unconfirmed.get_mut(&tag).context("a receipt for no message")?;
                        let was_cut_off = matches!(reason, UnknownReason::Closed | UnknownReason::NeverSent);
                        message.failures += u32::from(!was_cut_off);
                        ensure!(message.failures < MAX_FAILURES, "gave up on message {tag}: {reason}");
                        to_send.insert(tag);
                        produced.retried += 1;
                    }
                    Some(Event::Receipt { tag, outcome }) => bail!("message {tag} was {outcome}"),
                    Some(_) => {}
                    None if is_done => return Ok(produced),
                    None => bail!("gave up reconnecting, with {} messages unconfirmed", unconfirmed.len()),
                },
            }
        }
    }
}
