//! What a destination's name means, and who may subscribe to it.

use std::borrow::Cow;
use std::fmt;

use stomp_proto::server::Message;

/// Each subscription keeps its destination, so a long one would multiply a client's memory.
pub(crate) const MAX_LEN: usize = 1024;
pub(crate) const REPLY_PREFIX: &str = "/temp-queue/";

/// Who a connection belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum User {
    /// The program that embeds the broker. It may subscribe to every user's private destinations.
    Host,
    /// Someone whose login was checked. The destinations under `/user/NAME/` are theirs.
    Named(String),
    /// Someone who was let in unchecked, and so has no private destinations.
    Anonymous,
}

impl User {
    /// The name that the login check gave.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Host | Self::Anonymous => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Queue,
    Topic,
    /// Routed as a topic, so that it ends with its subscription and never holds up the one who answers.
    Reply,
}

pub(crate) struct Destination<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: Kind,
    /// Set for another connection's reply queue.
    pub(crate) address: Option<ReplyAddress<'a>>,
    owner: Option<&'a str>,
}

/// How others name a connection's reply queue. It keeps the prefix, which `authorize` hooks go by.
pub(crate) struct ReplyAddress<'a> {
    pub(crate) client: usize,
    pub(crate) signature: u64,
    /// What follows the prefix in the owner's name for it.
    pub(crate) name: &'a str,
}

impl<'a> ReplyAddress<'a> {
    fn parse(destination: &'a str) -> Option<Self> {
        let (numbers, name) = destination.strip_prefix(REPLY_PREFIX)?.strip_prefix("to-")?.split_once('/')?;
        let (client, signature) =
            numbers.split_once('-').filter(|(client, hex)| client.len() <= 20 && hex.len() == 16)?;
        Some(Self { client: client.parse().ok()?, signature: u64::from_str_radix(signature, 16).ok()?, name })
    }

    pub(crate) fn own_name(&self) -> String {
        format!("{REPLY_PREFIX}{}", self.name)
    }
}

impl fmt::Display for ReplyAddress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{REPLY_PREFIX}to-{}-{:016x}/{}", self.client, self.signature, self.name)
    }
}

impl<'a> Destination<'a> {
    pub(crate) fn parse(name: &'a str) -> Result<Self, String> {
        let address = ReplyAddress::parse(name);
        if address.as_ref().map_or(name.len(), |address| REPLY_PREFIX.len() + address.name.len()) > MAX_LEN {
            return Err(format!("the destination '{name:.100}...' is longer than {MAX_LEN} bytes"));
        }
        let private = name.strip_prefix("/user/").and_then(|rest| Some(rest.split_at(rest.find('/')?)));
        let (owner, path) = private.map_or((None, name), |(owner, path)| (Some(owner), path));
        let is_under = |prefix: &str| path.len() > prefix.len() && path.starts_with(prefix);
        let kind = match owner {
            Some("") => return Err(format!("nobody could read {name:.100}, since it names no user")),
            None | Some(_) if is_under("/queue/") => Kind::Queue,
            None | Some(_) if is_under("/topic/") => Kind::Topic,
            // Its address has to reach clients of every version, and 1.0 cannot carry a line break.
            None if is_under(REPLY_PREFIX) && !name.contains(['\n', '\r']) => Kind::Reply,
            _ => return Err(format!("unknown destination '{name:.100}'; use /queue/NAME or /topic/NAME")),
        };
        Ok(Self { name, kind, address, owner })
    }

    pub(crate) fn is_private(&self) -> bool {
        self.owner.is_some()
    }

    pub(crate) fn is_open_to(&self, user: &User) -> bool {
        self.owner.is_none() || *user == User::Host || self.owner == user.name()
    }
}

pub(crate) fn name_in(frame: &Message) -> Cow<'_, str> {
    // The connection has checked that a client's headers are UTF-8.
    frame.destination().to_str().unwrap_or_default()
}
