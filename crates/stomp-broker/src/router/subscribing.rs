//! What a SUBSCRIBE comes to listen to.

use stomp_proto::server::Message;
use stomp_proto::{AckMode, Frame, SubscriptionId};

use super::Router;
use super::events::Setback;
use super::sends::{check_header_names, nothing_can_wait};
use super::waiting::Patience;
use crate::channels::{DurableName, Listening, Terms};
use crate::destination::{Destination, Kind, MAX_LEN, check_length, name_in, own_spelling};
use crate::patterns::{MAX_INNER_WILDCARDS, MAX_PATTERN_LEN, inner_wildcards, is_pattern};
use crate::rules::Action;
use crate::session::{Job, Work};
use crate::terms::terms_of;

impl Router {
    pub(super) fn apply_subscribe(
        &mut self,
        client: usize,
        (id, mode): (SubscriptionId, AckMode),
        frame: &Message,
        patience: Patience,
    ) -> Result<(), Setback> {
        check_header_names(frame)?;
        let name = name_in(frame);
        check_length(&name)?;
        let own_path = self.rules.own_path(&name);
        let destination = match own_path {
            Some(path) => Destination::in_home(&self.session(client).home(), path, &self.rules),
            None => Destination::parse(&name, &self.rules),
        };
        let has_routes = self.rules.has_routes() && !self.session(client).is_host();
        let route = self.rules.find_route(Action::Subscribe, &name).filter(|_| has_routes);
        if route.is_none() && destination.is_err() && has_routes && !is_pattern(&name) {
            return self.take_job(client, (Work::UnknownRoute, frame), None, patience);
        }
        // Any wait has to come before the subscription is made.
        let job = match route {
            Some(route) => {
                let meter = self.storage_for(client, (0, || true), false, patience)?;
                Some(Job::new(Work::Subscribe(route, id), frame, meter, &self.rules))
            }
            None => None,
        };
        match destination {
            Ok(destination) => {
                let terms = Terms { omits_user: own_path.is_some(), ..terms_of(frame, mode, destination.kind)? };
                self.subscribe(client, id, (frame, &destination), terms)?;
            }
            Err(unknown) if job.is_none() => return Err(unknown.into()),
            Err(_) if frame.header("durable-subscription-name").is_some() => return Err(needs_topic(&name).into()),
            Err(_) => self.subscribe_alone(client, id, &name, terms_of(frame, mode, Kind::Topic)?),
        }
        self.add_jobs(client, job.map(|job| (job, Vec::new())));
        Ok(())
    }

    fn subscribe(
        &mut self,
        client: usize,
        id: SubscriptionId,
        (frame, destination): (&Message, &Destination<'_>),
        terms: Terms,
    ) -> Result<(), String> {
        let (name, (home, path), session) = (&*destination.name, destination.home_and_path(), self.session(client));
        let is_named = session.user.as_ref().is_some_and(|user| user.name().is_some()) || !terms.omits_user;
        if destination.address.is_some() {
            return Err(format!("{name:.100} is private to another connection"));
        }
        if destination.is_private() && !session.is_host() && home != session.home() {
            return Err(format!("{name} is private to another user"));
        }
        if session.is_host() && is_pattern(home) {
            return Err(format!("the pattern {name:.100} would reach across users"));
        }
        let pattern = (destination.kind != Kind::Reply && is_pattern(path)).then_some((home, path));
        if pattern.is_some() {
            self.check_pattern(client, destination)?;
        }
        let durable = self.durable_name(client, frame)?;
        let is_shared_queue = destination.kind == Kind::Queue && !destination.is_private();
        if self.rules.is_relayed() && (durable.is_some() || is_shared_queue) {
            return Err(nothing_can_wait(&name_in(frame)));
        }
        match (durable, destination.kind) {
            // A connection's own topics end with it.
            (Some(durable), Kind::Topic) if pattern.is_none() && (!destination.is_private() || is_named) => {
                self.channels.subscribe_durably((durable, name), client, id, terms)?
            }
            (Some(_), _) => return Err(needs_topic(&name_in(frame))),
            (None, Kind::Reply) => self.subscribe_alone(client, id, name, terms),
            (None, _) if is_shared_queue => self.channels.subscribe_to_queue(name, client, id, terms),
            (None, kind) => {
                let listening = Listening { name, pattern, is_queue: kind == Kind::Queue };
                self.channels.subscribe_to_topic(listening, client, Some(id), terms);
            }
        }
        Ok(())
    }

    /// Subscribes to a topic that is this connection's, and that no name or pattern reaches.
    fn subscribe_alone(&mut self, client: usize, id: SubscriptionId, name: &str, terms: Terms) {
        // A route need not start with a slash, and its first digits must not make it another client's.
        let name = if name.starts_with('/') { name.into() } else { format!(" {name}") };
        self.channels.subscribe_to_topic(
            Listening::to(&Self::reply_topic_name(client, &name)),
            client,
            Some(id),
            terms,
        );
    }

    fn check_pattern(&self, client: usize, destination: &Destination<'_>) -> Result<(), String> {
        let name = &*destination.name;
        let pattern = if destination.is_private() { own_spelling(name) } else { name.into() };
        if pattern.len() > MAX_PATTERN_LEN {
            return Err(format!("the pattern '{pattern:.100}...' is longer than {MAX_PATTERN_LEN} bytes"));
        }
        if destination.kind == Kind::Queue && !destination.is_private() {
            return Err(format!("{pattern} is a pattern, and a shared queue has to be named"));
        }
        let session = &self.channels.sessions.all[client];
        if session.is_host() {
            return Ok(());
        }
        if !self.rules.allows_pattern(&pattern) {
            return Err(format!("not allowed to subscribe to the pattern {pattern}; the host can use allow_patterns"));
        }
        let wildcards = session.account.wildcards.bytes() + inner_wildcards(&pattern);
        if wildcards > MAX_INNER_WILDCARDS && self.channels.find_topic(name).is_none() {
            return Err(format!(
                "this user's patterns have over {MAX_INNER_WILDCARDS} wildcards that are not at their end"
            ));
        }
        Ok(())
    }

    pub(super) fn durable_name(&self, client: usize, frame: &Frame) -> Result<Option<DurableName>, String> {
        let Some(name) = frame.header("durable-subscription-name").map(|name| name.to_string()) else {
            return Ok(None);
        };
        if !(1..=MAX_LEN).contains(&name.len()) {
            return Err(format!("durable-subscription-name has to have 1 to {MAX_LEN} bytes"));
        }
        let Some(client_id) = self.channels.sessions.all[client].client_id.clone() else {
            return Err(format!("a durable subscription needs a client-id of 1 to {MAX_LEN} bytes in CONNECT"));
        };
        Ok(Some(DurableName { client_id, name: name.into() }))
    }
}

fn needs_topic(name: &str) -> String {
    format!("a durable subscription needs a topic by its name, and {name:.100} is none")
}
