//! The host's rules: its routes and prefixes, and what clients may do with them.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use smallvec::{SmallVec, smallvec};

use crate::destination::{Destination, Kind, REPLY_PREFIX, USER_PREFIX, is_under};
use crate::patterns::is_pattern;

/// A name nearly always has just one.
pub(crate) type Readings<T> = SmallVec<[T; 1]>;

/// What a client wants to do with a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// A SEND, also one in a transaction.
    Send,
    /// A SUBSCRIBE.
    Subscribe,
}

/// What makes a [`Router`](crate::Router) an application's gateway. `Broker`'s builder has the same settings.
///
/// A prefix stands for whole segments, so `/topic/a` covers itself and `/topic/a/b`, and not `/topic/ab`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Rules {
    /// By action. The values number the routes of both.
    routes: [matchit::Router<usize>; 2],
    route_count: usize,
    /// Each prefix ends with a slash.
    topic_prefixes: Vec<String>,
    send_prefixes: Vec<String>,
    /// `None` allows every pattern.
    pattern_prefixes: Option<Vec<String>>,
    is_relayed: bool,
}

/// The route that a destination has matched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RouteMatch {
    /// How many routes were added before it.
    pub route: usize,
    /// Its parameters, in the template's order.
    pub params: Vec<Param>,
}

/// One parameter of a [`RouteMatch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// Its name in the template.
    pub name: String,
    /// Its value, percent-decoded.
    pub value: String,
    /// Its value as the client wrote it.
    pub raw: String,
}

impl Rules {
    /// The largest frame that is relayed. RabbitMQ 4 closes the shared connection at four times as much.
    pub const MAX_RELAYED: usize = 1 << 20;

    /// Makes each frame of this kind to a destination like `/app/say/{room}` a [`Job`](crate::Job).
    /// `{name}` stands for one segment, and `{*name}` for all the rest.
    ///
    /// Clients may then send only to routes and to what [`allow_send`](Self::allow_send) names.
    ///
    /// # Panics
    ///
    /// If the template is malformed, or conflicts with an earlier one.
    #[track_caller]
    pub fn route(mut self, action: Action, template: &str) -> Self {
        assert!(
            !is_pattern(&template.replace("{*", "{")),
            "the route {template} has a wildcard; use {{name}} or {{*name}}"
        );
        if let Err(error) = self.routes[action as usize].insert(template, self.route_count) {
            panic!("cannot add the route {template}: {error}");
        }
        self.route_count += 1;
        self
    }

    /// Makes the names under `prefix` topics, as those under `/topic` are. It may be `/queue`.
    ///
    /// # Panics
    ///
    /// If it does not start with a slash, has a wildcard, or overlaps `/user` or `/temp-queue`.
    #[track_caller]
    pub fn topic_prefix(mut self, prefix: &str) -> Self {
        let prefix = with_slash(prefix);
        let overlaps = |taken: &str| taken.starts_with(&prefix) || prefix.starts_with(taken);
        assert!(!overlaps(USER_PREFIX) && !overlaps(REPLY_PREFIX), "{prefix} cannot be a prefix for topics");
        self.topic_prefixes.push(prefix);
        self
    }

    /// Lets clients send to the destinations under `prefix`, although there are routes.
    ///
    /// # Panics
    ///
    /// If it does not start with a slash, or has a wildcard.
    #[track_caller]
    pub fn allow_send(mut self, prefix: &str) -> Self {
        self.send_prefixes.push(with_slash(prefix));
        self
    }

    /// Allows patterns only under the prefixes that [`allow_patterns`](Self::allow_patterns) names.
    /// Use it if you check subscriptions by name, since a pattern would get past that.
    pub fn restrict_patterns(mut self) -> Self {
        self.pattern_prefixes.get_or_insert_default();
        self
    }

    /// Allows patterns under `prefix`, and from now on only under the prefixes that were named.
    ///
    /// # Panics
    ///
    /// If it does not start with a slash, or has a wildcard.
    #[track_caller]
    pub fn allow_patterns(mut self, prefix: &str) -> Self {
        self.pattern_prefixes.get_or_insert_default().push(with_slash(prefix));
        self
    }

    /// Says that this router is one of several. A SEND to a topic then becomes a [`Job`](crate::Job), and
    /// whatever would have to wait in one of them is refused.
    pub fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    pub(crate) fn is_relayed(&self) -> bool {
        self.is_relayed
    }

    pub(crate) fn has_routes(&self) -> bool {
        self.route_count != 0
    }

    /// The kind of a name without its home, if it is a queue's or a topic's.
    pub(crate) fn kind_of(&self, path: &str) -> Option<Kind> {
        if is_under(path, "/topic/") || self.topic_prefixes.iter().any(|prefix| is_under(path, prefix)) {
            return Some(Kind::Topic);
        }
        is_under(path, "/queue/").then_some(Kind::Queue)
    }

    /// What follows `/user` in a SUBSCRIBE to one of the caller's own destinations.
    pub(crate) fn own_path<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix("/user").filter(|path| self.kind_of(path).is_some())
    }

    pub(crate) fn find_route(&self, action: Action, name: &str) -> Option<RouteMatch> {
        if !self.has_routes() || action == Action::Subscribe && is_pattern(name) {
            return None;
        }
        let found = self.routes[action as usize].at(name).ok()?;
        let params = found
            .params
            .iter()
            .map(|(name, raw)| Some(Param { name: name.into(), value: percent_decoded(raw)?.into(), raw: raw.into() }));
        Some(RouteMatch { route: *found.value, params: params.collect::<Option<_>>()? })
    }

    /// Each name that this one comes to stand for. A check of permissions has to pass them all.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code, reason = "only `authorize` asks"))]
    pub(crate) fn readings<'a>(&self, action: Action, name: Cow<'a, str>) -> Readings<Cow<'a, str>> {
        if !name.contains('%') || self.find_route(action, &name).is_none() {
            return smallvec![name];
        }
        let segments: Vec<_> = name.split('/').map(|part| percent_decoded(part).unwrap_or(part.into())).collect();
        // A decoded slash would shift the segments that a check counts.
        let unshifted: Vec<_> = segments.iter().map(|segment| segment.replace('/', "%2F")).collect();
        let mut readings: Readings<Cow<'_, str>> = smallvec![segments.join("/").into(), unshifted.join("/").into()];
        if action == Action::Subscribe && (self.own_path(&name).is_some() || Destination::parse(&name, self).is_ok()) {
            readings.push(name);
        }
        readings.dedup();
        readings
    }

    pub(crate) fn lets_clients_send_to(&self, name: &str) -> bool {
        !self.has_routes() || covers(&self.send_prefixes, name)
    }

    /// Whether a client's SEND is likely to be stored or published here, and so is no job.
    #[cfg(feature = "tokio")]
    pub(crate) fn is_for_subscribers(&self, send: &stomp_proto::server::Message) -> bool {
        !self.is_relayed() && (!self.has_routes() || self.lets_clients_send_to(&crate::destination::name_in(send)))
    }

    pub(crate) fn allows_pattern(&self, pattern: &str) -> bool {
        self.pattern_prefixes.as_ref().is_none_or(|prefixes| covers(prefixes, pattern))
    }
}

/// `None` if the result is not UTF-8.
pub(crate) fn percent_decoded(text: &str) -> Option<Cow<'_, str>> {
    percent_decode_str(text).decode_utf8().ok()
}

#[track_caller]
fn with_slash(prefix: &str) -> String {
    assert!(
        prefix.starts_with('/') && !is_pattern(prefix),
        "the prefix '{prefix}' needs a leading slash and no wildcard"
    );
    format!("{}/", prefix.trim_end_matches('/'))
}

fn covers(prefixes: &[String], name: &str) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix) || name == &prefix[..prefix.len() - 1])
}
