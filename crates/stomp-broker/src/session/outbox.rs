//! What was dealt to a client, on its way into the client's connection.

use stomp_proto::{Connection, Error, Options, Server, State, SubscriptionId, Timestamp};

use crate::destination::own_spelling;
use crate::queue::Entry;

/// What the connection is told for a delivery that has no record.
const NO_TAG: u64 = u64::MAX;
/// The room that is made once a second message comes, since more usually follow.
const BURST: usize = 16;

/// It has all that writing needs, so that can be done away from the router.
pub(crate) struct Dealt {
    pub(crate) entry: Entry,
    /// `None` for a reply that was not subscribed to.
    pub(crate) to: Option<SubscriptionId>,
    pub(crate) omits_user: bool,
    /// Its record in the session. `None` for a mere copy, which nothing could bring back.
    pub(crate) tag: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Outbox {
    items: smallvec::SmallVec<[Dealt; 1]>,
    bytes: usize,
    /// The part of `bytes` that has no record.
    copy_bytes: usize,
    copies: usize,
}

impl Outbox {
    pub(crate) fn push(&mut self, dealt: Dealt) {
        if self.items.len() == 1 {
            self.items.reserve(BURST - 1);
        }
        self.bytes += dealt.entry.message.size;
        self.copy_bytes += if dealt.tag.is_none() { dealt.entry.message.size } else { 0 };
        self.copies += usize::from(dealt.tag.is_none());
        self.items.push(dealt);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn copies(&self) -> usize {
        self.copies
    }

    pub(crate) fn copy_bytes(&self) -> usize {
        self.copy_bytes
    }

    /// Takes out what is for one subscription, and gives the tags among that.
    pub(crate) fn withdraw(&mut self, id: SubscriptionId) -> Vec<u64> {
        let (ended, kept): (Vec<_>, Vec<_>) = std::mem::take(self).items.into_iter().partition(|it| it.to == Some(id));
        self.extend(kept);
        ended.iter().filter_map(|dealt| dealt.tag).collect()
    }
}

impl Extend<Dealt> for Outbox {
    fn extend<I: IntoIterator<Item = Dealt>>(&mut self, items: I) {
        items.into_iter().for_each(|dealt| self.push(dealt));
    }
}

/// An outbox that was taken from its session to be written.
pub(crate) struct Batch {
    outbox: Outbox,
    /// The time that decides which messages have expired.
    now: Timestamp,
    /// How many, from the front, were written or have expired.
    done: usize,
    has_expired_any: bool,
}

impl Batch {
    pub(crate) fn new(outbox: Outbox, now: Timestamp) -> Self {
        Self { outbox, now, done: 0, has_expired_any: false }
    }

    /// Gives the connection as much as it takes, and says whether that has changed it.
    pub(crate) fn write(&mut self, connection: &mut Connection<Server>) -> bool {
        let (mut has_written, mut options) = (false, [None, None]);
        for dealt in &self.outbox.items[self.done..] {
            if dealt.entry.message.has_expired(self.now) {
                self.has_expired_any = true;
            } else {
                let is_again = dealt.entry.was_delivered;
                let flag = || Options::new().header("redelivered", if is_again { "true" } else { "false" });
                match dealt.write(connection, options[usize::from(is_again)].get_or_insert_with(flag)) {
                    Ok(()) => has_written = true,
                    // The event for a close or an ended subscription is yet to be handled.
                    Err(error) if error.is_retryable() || error == Error::SubscriptionEnded => break,
                    Err(_) if connection.state() != State::Open => break,
                    Err(error) => {
                        connection.fail(&error.to_string());
                        return true;
                    }
                }
            }
            self.done += 1;
        }
        has_written
    }

    /// Whether its session has nothing to learn from it.
    #[cfg(feature = "tokio")]
    pub(crate) fn is_spent(&self) -> bool {
        self.done == self.outbox.items.len() && self.outbox.copy_bytes == self.outbox.bytes && !self.has_expired_any
    }

    pub(crate) fn has_expired_any(&self) -> bool {
        self.has_expired_any
    }

    /// The tags of those that are done, each with whether it has expired.
    pub(crate) fn done_tags(&self) -> impl Iterator<Item = (u64, bool)> {
        let done = self.outbox.items[..self.done].iter();
        done.filter_map(|dealt| Some((dealt.tag?, dealt.entry.message.has_expired(self.now))))
    }

    /// Puts what was not written before what has been dealt since.
    pub(crate) fn put_back(&mut self, outbox: &mut Outbox) {
        let later = match self.done {
            done if done == self.outbox.items.len() => return,
            0 => std::mem::replace(outbox, std::mem::take(&mut self.outbox)),
            done => {
                let later = std::mem::take(outbox);
                outbox.extend(self.outbox.items.drain(done..));
                later
            }
        };
        outbox.extend(later.items);
    }
}

impl Dealt {
    fn write(&self, connection: &mut Connection<Server>, options: &Options<'_>) -> Result<(), Error> {
        let Self { entry, to, omits_user, tag } = self;
        let (mut digits, tag) = (itoa::Buffer::new(), tag.unwrap_or(NO_TAG));
        let (destination, content, id) = (&entry.message.destination, &entry.message.content, digits.format(entry.id));
        match to {
            Some(subscription) if *omits_user => {
                connection.deliver_prepared(subscription, &own_spelling(destination), id, content, tag, options)
            }
            Some(subscription) => connection.deliver_prepared(subscription, destination, id, content, tag, options),
            None => connection.deliver_reply(destination, id, content, tag, options),
        }
    }
}
