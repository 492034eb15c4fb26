//! What the host's handlers are given.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::str::Utf8Error;
use std::sync::Arc;

use stomp_proto::Frame;

use super::hooks::Attachment;
use super::{Broker, IntoBody, Publish};
use crate::destination::name_in;
use crate::{Audience, ClientId, Job, Param, User, Work};

/// One connection that was let in. Clones are cheap, and may be kept beyond its end.
#[derive(Clone)]
pub struct Session(Arc<Details>);

struct Details {
    broker: Broker,
    client: ClientId,
    id: u64,
    user: User,
    attachment: Attachment,
}

impl Session {
    pub(super) fn new(broker: Broker, (client, id): (ClientId, u64), user: User, attachment: Attachment) -> Self {
        Self(Arc::new(Details { broker, client, id, user, attachment }))
    }

    /// The name that the login hook gave. `None` if the broker lets anyone in.
    pub fn user(&self) -> Option<&str> {
        self.0.user.name()
    }

    /// A number that no other connection to this instance has had.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The value that the login hook has [attached](super::Login::attach), if it is of this type.
    pub fn attached<T: Any>(&self) -> Option<&T> {
        self.0.attachment.get()
    }

    /// The broker that it is connected to.
    pub fn broker(&self) -> &Broker {
        &self.0.broker
    }

    /// Sends to this connection alone when awaited. For `/queue/x` it has to have subscribed to `/user/queue/x`.
    /// If it has not, or has ended, the message is dropped.
    pub fn send(&self, destination: impl Into<String>, body: impl IntoBody) -> Publish {
        Publish::new(self.broker(), Audience::Client(self.0.client), destination.into(), body, drop)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id()).field("user", &self.user()).finish_non_exhaustive()
    }
}

/// A SEND or SUBSCRIBE to a route. It dereferences to its frame, for `header` and `body`.
#[derive(Debug)]
pub struct Call {
    pub(super) session: Session,
    pub(super) job: Job,
}

impl Call {
    /// Who has sent it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The broker that it was sent to.
    pub fn broker(&self) -> &Broker {
        self.session.broker()
    }

    /// The percent-decoded value of one of the route's parameters. It is the client's text, and may hold a slash.
    ///
    /// # Panics
    ///
    /// If the route has no parameter of this name.
    #[track_caller]
    pub fn param(&self, name: &str) -> &str {
        &self.find_param(name).value
    }

    /// The same as the client wrote it. Topics' names are never decoded, so this is the one to build them from.
    ///
    /// # Panics
    ///
    /// If the route has no parameter of this name.
    #[track_caller]
    pub fn raw_param(&self, name: &str) -> &str {
        &self.find_param(name).raw
    }

    #[track_caller]
    fn find_param(&self, name: &str) -> &Param {
        let params = match &self.job.work {
            Work::Send(route) | Work::Subscribe(route, _) => &route.params[..],
            Work::UnknownRoute | Work::Relay => &[],
        };
        let Some(param) = params.iter().find(|param| param.name == name) else {
            panic!("the route has no parameter {{{name}}}")
        };
        param
    }

    /// The body as text.
    pub fn text(&self) -> Result<&str, Utf8Error> {
        str::from_utf8(self.body())
    }

    /// Answers a SUBSCRIBE when awaited, to that subscription alone. For a SEND it fails: use [`Session::send`].
    pub fn reply(&self, body: impl IntoBody) -> Publish {
        let (client, destination) = (self.session.0.client, name_in(&self.job.frame).into());
        match self.job.work {
            Work::Subscribe(_, id) => {
                Publish::new(self.broker(), Audience::Subscription(client, id), destination, body, drop)
            }
            _ => self.session.send(destination, body).failing("only a SUBSCRIBE has a reply; use session().send"),
        }
    }
}

impl Deref for Call {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.job.frame
    }
}
