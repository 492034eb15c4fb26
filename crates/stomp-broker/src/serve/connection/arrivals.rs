//! What is done with a client's frame before the router sees it. None of that needs the lock.

use stomp_proto::server::Event;
use stomp_proto::{Connection, Server};

use super::Visit;
use crate::User;
use crate::queue::content_ahead;
use crate::router::Arrival;
use crate::serve::hooks::Request;
use crate::serve::lease::Lease;
use crate::serve::publish::oversize;

impl Visit {
    pub(super) fn next_arrival(&self, lease: &mut Lease<'_>, connection: &mut Connection<Server>) -> Option<Arrival> {
        self.parse(lease, connection).or_else(|| {
            // An EOF is no reason to leave the ERROR out: a frame may be parked, and its sender listening.
            lease.state().is_shutting_down.then(|| connection.fail("the broker is shutting down"))?;
            connection.poll_event().map(|event| self.examine(lease, event))
        })
    }

    pub(super) fn parse(&self, lease: &mut Lease<'_>, connection: &mut Connection<Server>) -> Option<Arrival> {
        if connection.unparsed_input() != 0 {
            lease.pause();
        }
        connection.poll_event().map(|event| self.examine(lease, event))
    }

    fn examine(&self, lease: &mut Lease<'_>, event: Event) -> Arrival {
        let (settings, is_host) = (&self.seat.shared.settings, self.user == User::Host);
        let mut objection = match &event {
            Event::Send { message, .. } if is_host => oversize(message, settings.config.frame_limits()),
            _ => None,
        };
        if let Some(is_allowed) = settings.authorize.as_ref().filter(|_| !is_host)
            && let requests = Request::all_of(&event, &self.user, &self.attachment, &settings.rules)
            && !requests.is_empty()
        {
            lease.let_go();
            objection = requests.iter().find(|request| !is_allowed(request)).map(Request::refusal);
        }
        let content = match &event {
            Event::Send { message, .. }
                if objection.is_none() && (is_host || settings.rules.is_for_subscribers(message)) =>
            {
                content_ahead(message)
            }
            Event::Closed { reason, .. } => {
                tracing::debug!(user = ?self.user, %reason, "a connection has closed");
                None
            }
            _ => None,
        };
        Arrival { event, objection, content }
    }
}
