//! What a destination's name means, and who may subscribe to it.

use std::borrow::Cow;

use stomp_proto::server::Message;

/// Each subscription keeps its destination, so a long one would multiply a client's memory.
const MAX_LEN: usize = 1024;

/// Who a connection belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    owner: Option<&'a str>,
}

impl<'a> Destination<'a> {
    pub(crate) fn parse(name: &'a str) -> Result<Self, String> {
        if name.len() > MAX_LEN {
            return Err(format!("the destination '{name:.100}...' is longer than {MAX_LEN} bytes"));
        }
        let private = name.strip_prefix("/user/").and_then(|rest| Some(rest.split_at(rest.find('/')?)));
        let (owner, path) = private.map_or((None, name), |(owner, path)| (Some(owner), path));
        let is_under = |prefix: &str| path.len() > prefix.len() && path.starts_with(prefix);
        let kind = match owner {
            None | Some(_) if is_under("/queue/") => Kind::Queue,
            None | Some(_) if is_under("/topic/") => Kind::Topic,
            None if is_under("/temp-queue/") => Kind::Reply,
            _ => return Err(format!("unknown destination '{name:.100}'; use /queue/NAME or /topic/NAME")),
        };
        Ok(Self { name, kind, owner })
    }

    pub(crate) fn is_open_to(&self, user: &User) -> bool {
        self.owner.is_none() || *user == User::Host || self.owner == user.name()
    }
}

pub(crate) fn name_in(frame: &Message) -> Cow<'_, str> {
    // The connection has checked that a client's headers are UTF-8.
    frame.destination().to_str().unwrap_or_default()
}
