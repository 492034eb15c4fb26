//! What a destination's name means, and who may subscribe to it.

use std::borrow::Cow;
use std::fmt;

use stomp_proto::server::Message;

use crate::rules::Rules;

/// Each subscription keeps its destination, so a long one would multiply a client's memory.
pub(crate) const MAX_LEN: usize = 1024;
pub(crate) const USER_PREFIX: &str = "/user/";
pub(crate) const REPLY_PREFIX: &str = "/temp-queue/";

/// Who a connection belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum User {
    /// The program that embeds the broker. It may subscribe to every user's private destinations.
    Host,
    /// Someone whose login was checked. The destinations under `/user/NAME/` are theirs.
    Named(String),
    /// Someone who was let in unchecked. Their private destinations are their connection's, and only the host reaches them.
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
    /// The one spelling that the broker routes by.
    pub(crate) name: Cow<'a, str>,
    pub(crate) kind: Kind,
    /// Set for another connection's reply queue.
    pub(crate) address: Option<ReplyAddress<'a>>,
    /// The length of the [home](home_of) that the name begins with. Zero unless it is private.
    home_len: usize,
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
    /// A name that is the same for everyone, as in a SEND.
    pub(crate) fn parse(name: &'a str, rules: &Rules) -> Result<Self, String> {
        let address = ReplyAddress::parse(name);
        // An address is as long as it has to be for a name that is within the limit.
        if address.as_ref().is_none_or(|address| REPLY_PREFIX.len() + address.name.len() > MAX_LEN) {
            check_length(name)?;
        }
        let owner_len = name.strip_prefix(USER_PREFIX).and_then(|rest| rest.find('/'));
        if owner_len == Some(0) {
            return Err(format!("nobody could read {name:.100}, since it names no user"));
        }
        let home_len = owner_len.map_or(0, |len| USER_PREFIX.len() + len);
        // A reply's address has to reach clients of every version, and 1.0 cannot carry a line break.
        let is_reply = || is_under(name, REPLY_PREFIX) && !name.contains(['\n', '\r']);
        let kind = rules.kind_of(&name[home_len..]).or_else(|| is_reply().then_some(Kind::Reply));
        Ok(Self { name: name.into(), kind: kind.ok_or_else(|| unknown(name))?, address, home_len })
    }

    /// The private destination that its owner calls `/user` and then `path`.
    pub(crate) fn in_home(home: &str, path: &str, rules: &Rules) -> Result<Self, String> {
        check_length(path)?;
        let kind = rules.kind_of(path).ok_or_else(|| unknown(path))?;
        Ok(Self { name: format!("{home}{path}").into(), kind, address: None, home_len: home.len() })
    }

    pub(crate) fn is_private(&self) -> bool {
        self.home_len != 0
    }

    /// What makes it private, and the rest.
    pub(crate) fn home_and_path(&self) -> (&str, &str) {
        self.name.split_at(self.home_len)
    }
}

pub(crate) fn check_length(name: &str) -> Result<(), String> {
    if name.len() > MAX_LEN {
        return Err(format!("the destination '{name:.100}...' is longer than {MAX_LEN} bytes"));
    }
    Ok(())
}

fn unknown(name: &str) -> String {
    format!("unknown destination '{name:.100}'; use /queue/NAME or /topic/NAME")
}

/// `prefix` ends with a slash.
pub(crate) fn is_under(name: &str, prefix: &str) -> bool {
    name.len() > prefix.len() && name.starts_with(prefix)
}

/// What the names of a user's private destinations begin with. A name that would not fit between two slashes gets
/// a home that no client can spell, since it starts with none.
pub(crate) fn home_of(user: &str) -> String {
    if user.is_empty() || user.contains('/') {
        return format!("user:{}", user.replace('%', "%25").replace('/', "%2F"));
    }
    format!("{USER_PREFIX}{user}")
}

/// How its owner spells a private destination.
pub(crate) fn own_spelling(name: &str) -> String {
    let rest = name.strip_prefix(USER_PREFIX).unwrap_or(name);
    format!("{USER_PREFIX}{}", rest.split_once('/').map_or("", |(_, path)| path))
}

pub(crate) fn name_in(frame: &Message) -> Cow<'_, str> {
    // The connection has checked that a client's headers are UTF-8.
    frame.destination().to_str().unwrap_or_default()
}
