//! What the host's hooks are shown.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;

use stomp_proto::server::{Connect, Event, Message};
use stomp_proto::{Direction, Frame};

use crate::destination::{User, name_in};

pub(super) type LoginCheck = Pin<Box<dyn Future<Output = Option<String>> + Send>>;
pub(super) type LoginHook = Box<dyn Fn(Login) -> LoginCheck + Send + Sync>;
pub(super) type AuthorizeHook = Box<dyn Fn(&Request<'_>) -> bool + Send + Sync>;
pub(super) type Observer = Arc<dyn Fn(u64, Direction, Frame<&[u8]>) + Send + Sync>;

#[cfg(feature = "axum")]
pub(super) type HttpRequest = Box<axum::http::request::Parts>;
#[cfg(not(feature = "axum"))]
pub(super) type HttpRequest = std::convert::Infallible;

/// A client that asks to enter. It dereferences to its CONNECT, for `passcode_matches` and `header`.
pub struct Login {
    pub(super) connect: Connect,
    #[cfg_attr(not(feature = "axum"), expect(dead_code, reason = "only axum brings one"))]
    pub(super) http: Option<HttpRequest>,
}

impl Login {
    /// The name that the client claims in its `login` header. It is empty if there is none.
    pub fn name(&self) -> String {
        self.header("login").unwrap_or_default().to_string()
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

/// What a client wants to do with a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// A SEND, also one in a transaction.
    Send,
    /// A SUBSCRIBE.
    Subscribe,
}

/// A SEND or SUBSCRIBE that needs permission. It dereferences to its frame, for `header` and `body`.
#[derive(Debug)]
pub struct Request<'a> {
    user: &'a User,
    action: Action,
    destination: Cow<'a, str>,
    frame: &'a Message,
}

impl<'a> Request<'a> {
    pub(super) fn of(event: &'a Event, user: &'a User) -> Option<Self> {
        let (action, frame) = match event {
            Event::Send { message, .. } => (Action::Send, message),
            Event::Subscribe { frame, .. } => (Action::Subscribe, frame),
            _ => return None,
        };
        Some(Self { user, action, destination: name_in(frame), frame })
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

    /// The destination, exactly as the broker will route by it.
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
