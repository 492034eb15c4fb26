/// Where a connection is in its life. `docs/architecture.md` draws the transitions.
///
/// Input changes the state when [`poll_event`](super::Connection::poll_event) gets to it, not when
/// it is received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// A client has CONNECT queued, and waits for its driver to take it.
    Dialling,
    /// A client waits for CONNECTED, or a server for CONNECT.
    Connecting,
    /// A server has reported `Connect`, and waits for `accept` or `reject`.
    Deciding,
    /// The session is agreed, and every command works.
    Open,
    /// The session is ending in good order. A client can still ack, and a server can still confirm.
    Draining,
    /// A client has queued DISCONNECT, and waits for the answer.
    Disconnecting,
    /// The close is decided. The last events are still to be polled, and `Closed` ends them.
    Closing,
    /// `Closed` was polled. A client can now `reconnect`.
    Closed,
    /// `Closed` was polled, and this client will not connect again: `disconnect` was called, or
    /// its attempts are used up.
    Stopped,
}

impl State {
    /// A stable name for the state, for bindings, logs and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Dialling => "dialling",
            Self::Connecting => "connecting",
            Self::Deciding => "deciding",
            Self::Open => "open",
            Self::Draining => "draining",
            Self::Disconnecting => "disconnecting",
            Self::Closing => "closing",
            Self::Closed => "closed",
            Self::Stopped => "stopped",
        }
    }

    #[inline]
    pub(crate) fn is_handshake(self) -> bool {
        matches!(self, Self::Dialling | Self::Connecting | Self::Deciding)
    }

    /// Whether no close has been decided.
    #[inline]
    pub(crate) fn is_live(self) -> bool {
        !matches!(self, Self::Closing | Self::Closed | Self::Stopped)
    }

    #[inline]
    pub(crate) fn is_closed(self) -> bool {
        matches!(self, Self::Closed | Self::Stopped)
    }

    /// The refusal of a command that needs an open session.
    #[inline]
    pub(crate) fn check_open(self) -> Result<(), super::Error> {
        match self {
            Self::Open => Ok(()),
            Self::Dialling | Self::Connecting | Self::Deciding => Err(super::Error::NotConnected),
            Self::Draining | Self::Disconnecting => Err(super::Error::Closing),
            Self::Closing | Self::Closed | Self::Stopped => Err(super::Error::Closed),
        }
    }
}
