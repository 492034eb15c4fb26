use std::borrow::Borrow;
use std::collections::VecDeque;

use futures_util::FutureExt;
use stomp_proto::client::{Broker, Storage};

use crate::engine::not_sent;
use crate::{Client, Error, ErrorKind, Message, Publish};

/// Moves received messages to a queue: it acks each one only when its copy is sure to be kept.
///
/// It uses connections of its own, dialled as its client's are but with no client id, because a copy that makes the
/// broker close must not expire its original. RabbitMQ confirms and drops what is sent to a deleted queue, so there
/// each batch gets a new connection. A queue that was declared with arguments is reached too.
#[derive(Debug)]
pub struct QueueWriter {
    origin: Client,
    destination: String,
    /// The name that reaches the queue, once declaring it has been refused.
    existing: Option<String>,
    connection: Option<Client>,
    allows_dropping: bool,
}

impl Client {
    /// A writer for the queue at `destination`. It connects when it is first used.
    pub fn queue_writer(&self, destination: impl Into<String>) -> QueueWriter {
        let (origin, destination) = (self.clone(), destination.into());
        QueueWriter { origin, destination, existing: None, connection: None, allows_dropping: false }
    }
}

impl QueueWriter {
    /// Also writes where a confirmed message may be dropped, as to a topic.
    pub fn allow_dropping(self) -> Self {
        Self { allows_dropping: true, ..self }
    }

    /// Fails with [`Unsupported`](ErrorKind::Unsupported) if a confirmed message may be dropped. Each transfer checks too.
    pub async fn check(&mut self) -> Result<(), Error> {
        self.storage().await.map(drop)
    }

    /// Sends a copy of each message, in order, and acks each original as soon as its copy is confirmed. It gives each
    /// copy's outcome, and stops at one that cannot be queued. After the outer error nothing was acked.
    ///
    /// `send` makes the copy, as in `|client, queue, message| client.send_body_of(queue, message).forward(message)`.
    pub async fn transfer<T: Borrow<Message>>(
        &mut self,
        items: &[T],
        send: impl Fn(&Client, &str, &T) -> Publish,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        loop {
            let (broker, storage) = self.storage().await?;
            let kept = self.connection.take().filter(|client| client.lock().is_open());
            let client = if let Some(client) = kept { client } else { self.origin.sibling().await? };
            let address = self.existing.as_ref().unwrap_or(&self.destination);
            let outcomes = send_in_order(broker, items, |item| send(&client, address, item)).await;
            self.connection = matches!(storage, Storage::Kept | Storage::MayDrop(_)).then_some(client);

            let refusal = outcomes.first().and_then(|first| first.as_ref().err()?.frame());
            let is_declared_otherwise = refusal.is_some_and(|refusal| broker.refuses_to_declare(refusal));
            if storage != Storage::DeclaredOnce || !is_declared_otherwise || outcomes.iter().any(Result::is_ok) {
                return Ok(outcomes);
            }
            self.existing = broker.existing_queue(&self.destination);
            // The refusal was about something else, if there is no such queue.
            if self.storage().await?.1 == Storage::DeclaredOnce {
                return Ok(outcomes);
            }
        }
    }

    async fn storage(&mut self) -> Result<(Broker, Storage), Error> {
        let broker = self.origin.session_broker().await?;
        let storage = broker.storage(self.existing.as_ref().unwrap_or(&self.destination));
        let why = match &storage {
            Storage::MayDrop(_) | Storage::IfItExists { .. } if self.allows_dropping && self.existing.is_none() => {
                return Ok((broker, Storage::Kept));
            }
            Storage::MayDrop(why) => why.to_string(),
            Storage::IfItExists { destination, header } => match self.probe(broker, destination, *header).await? {
                None => return Ok((broker, storage)),
                Some(_) if self.existing.take().is_some() => return Ok((broker, Storage::DeclaredOnce)),
                Some(why) => why,
            },
            _ => return Ok((broker, storage)),
        };
        let text = format_args!("a message that is confirmed for {} may be dropped: {why}", self.destination);
        Err(Error::new(ErrorKind::Unsupported, text))
    }

    /// Why the queue is not known to exist, if it is not.
    async fn probe(&self, broker: Broker, queue: &str, header: (&str, &str)) -> Result<Option<String>, Error> {
        let client = self.origin.sibling().await?;
        let Err(error) = client.subscribe(queue).prefetch(1).header(header.0, header.1).await else { return Ok(None) };
        let Some(refusal) = error.frame().filter(|_| error.kind() == ErrorKind::Refused) else { return Err(error) };
        Ok(match broker.queue_exists(refusal) {
            Some(true) => None,
            Some(false) => Some(format!("there is no such queue that lasts ({})", refusal.summary())),
            None => Some(format!("the broker does not say whether the queue exists ({})", refusal.summary())),
        })
    }
}

async fn send_in_order<T: Borrow<Message>>(
    broker: Broker,
    items: &[T],
    send: impl Fn(&T) -> Publish,
) -> Vec<Result<(), Error>> {
    let window = if broker.keeps_order_in_flight() { usize::MAX } else { 1 };
    let (mut outcomes, mut open, mut refusal) = (Vec::with_capacity(items.len()), VecDeque::new(), None);
    let mut unsent = items.iter();
    loop {
        if let Some(item) = unsent.next() {
            match send(item).pipeline().await {
                Ok(confirmation) => open.push_back(confirmation),
                Err(error) => (refusal, unsent) = (Some(Err(error)), [].iter()),
            }
        }
        // An ack that waited for the whole batch would be lost with it at each cut.
        while !open.is_empty() {
            let must_wait = open.len() >= window || unsent.len() == 0;
            let Some(outcome) = (if must_wait { Some((&mut open[0]).await) } else { (&mut open[0]).now_or_never() })
            else {
                break;
            };
            open.pop_front();
            match outcome {
                Ok(()) => items[outcomes.len()].borrow().ack_or_warn().await,
                Err(_) => unsent = [].iter(),
            }
            outcomes.push(outcome);
        }
        if unsent.len() == 0 {
            outcomes.extend(refusal);
            outcomes.resize_with(items.len(), || Err(not_sent("an earlier message has failed")));
            return outcomes;
        }
    }
}
