//! What the host's hooks are shown.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use stomp_proto::server::{Connect, Event, Message};
use stomp_proto::{Direction, Frame};

use crate::destination::{USER_PREFIX, User, home_of, name_in};
use crate::patterns::is_pattern;
use crate::rules::{Action, Readings, Rules};

pub(super) type LoginCheck = Pin<Box<dyn Future<Output = Option<String>> + Send>>;
pub(super) type LoginHook = Box<dyn Fn(Login) -> LoginCheck + Send + Sync>;
pub(super) type AuthorizeHook = Box<dyn Fn(&Request<'_>) -> bool + Send + Sync>;
pub(super) type Observer = Arc<dyn Fn(u64, Direction, Frame<&[u8]>) + Send + Sync>;

#[cfg(feature = "axum")]
pub(super) type HttpRequest = Box<axum::http::request::Parts>;
#[cfg(not(feature = "axum"))]
pub(super) type HttpRequest = std::convert::Infallible;

/// Where the login hook leaves a value of the host's.
#[derive(Clone, Default)]
pub(super) struct Attachment(Arc<OnceLock<Box<dyn Any + Send + Sync>>>);

impl Attachment {
    pub(super) fn get<T: Any>(&self) -> Option<&T> {
        self.0.get()?.downcast_ref()
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").finish_non_exhaustive()
    }
}

/// A client that asks to enter. It dereferences to its CONNECT, for `passcode_matches` and `header`.
pub struct Login {
    pub(super) connect: Connect,
    pub(super) attachment: Attachment,
    #[cfg_attr(not(feature = "axum"), expect(dead_code, reason = "only axum brings one"))]
    pub(super) http: Option<HttpRequest>,
}

impl Login {
    /// The name that the client claims in its `login` header. It is empty if there is none.
    pub fn name(&self) -> String {
        self.header("login").unwrap_or_default().to_string()
    }

    /// Keeps a value with the session, such as its roles, for [`Request::attached`] and
    /// [`Session::attached`](super::Session::attached).
    ///
    /// # Panics
    ///
    /// If it is called twice. Put several values in one struct.
    #[track_caller]
    pub fn attach(&self, value: impl Any + Send + Sync) {
        assert!(self.attachment.0.set(Box::new(value)).is_ok(), "a login can have only one value attached");
    }

    /// The request that opened the WebSocket, for its cookies and for what middleware has added.
    #[cfg(feature = "axum")]
    pub fn http(&self) -> Option<&axum::http::request::Parts> {
        self.http.as_deref()
    }
}

impl Deref for Login {
    type Target = Connect;

    fn deref(&self) -> &Connect {
        &self.connect
    }
}

/// The HTTP request is left out, since its cookies are secrets.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("connect", &self.connect).finish_non_exhaustive()
    }
}

/// A SEND or SUBSCRIBE that needs permission. It dereferences to its frame, for `header` and `body`.
#[derive(Debug)]
pub struct Request<'a> {
    user: &'a User,
    attachment: &'a Attachment,
    is_pattern: bool,
    action: Action,
    destination: Cow<'a, str>,
    frame: &'a Message,
}

impl<'a> Request<'a> {
    /// One for each reading of the frame's destination.
    pub(super) fn all_of(
        event: &'a Event,
        user: &'a User,
        attachment: &'a Attachment,
        rules: &Rules,
    ) -> Readings<Self> {
        let (action, frame) = match event {
            Event::Send { message, .. } => (Action::Send, message),
            Event::Subscribe { frame, .. } => (Action::Subscribe, frame),
            _ => return Readings::new(),
        };
        let name = name_in(frame);
        let is_pattern = action == Action::Subscribe && is_pattern(&name);
        // A second spelling of a destination would get past a hook that refuses the first.
        let is_own = action == Action::Subscribe && rules.own_path(&name).is_some();
        let home = user.name().filter(|_| is_own).map(home_of).filter(|home| home.starts_with(USER_PREFIX));
        let request = |reading: Cow<'a, str>| {
            let in_home = home.as_ref().zip(reading.strip_prefix("/user")).map(|(home, path)| format!("{home}{path}"));
            Self { user, attachment, is_pattern, action, destination: in_home.map_or(reading, Cow::Owned), frame }
        };
        rules.readings(action, name).into_iter().map(request).collect()
    }

    pub(super) fn refusal(&self) -> String {
        let verb = if self.action == Action::Send { "send" } else { "subscribe" };
        format!("not allowed to {verb} to {:.100}", self.destination)
    }

    /// The name that the login hook gave. `None` if the broker lets anyone in.
    pub fn user(&self) -> Option<&str> {
        self.user.name()
    }

    /// Whether this is a SEND or a SUBSCRIBE.
    pub fn action(&self) -> Action {
        self.action
    }

    /// The value that the login hook has [attached](Login::attach), if it is of this type.
    pub fn attached<T: Any>(&self) -> Option<&T> {
        self.attachment.get()
    }

    /// Whether this is a SUBSCRIBE with a wildcard.
    pub fn is_pattern(&self) -> bool {
        self.is_pattern
    }

    /// The destination, exactly as the broker will route by it. So Alice's SUBSCRIBE to `/user/queue/x` shows as
    /// `/user/alice/queue/x`, and a route's parameters are percent-decoded.
    ///
    /// The hook is asked again with any encoded slash kept as `%2F`, and with the name as it was written if a
    /// subscription goes by that. It has to allow each.
    pub fn destination(&self) -> &str {
        &self.destination
    }
}

impl Deref for Request<'_> {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        self.frame
    }
}
