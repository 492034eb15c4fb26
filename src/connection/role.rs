use core::fmt::Debug;

use bytes::Bytes;

use super::{Cause, CloseReason, Connection, Timer, Timestamp};
use crate::wire::DecodeError;

/// Which end a [`Connection`] is: [`Client`](crate::Client) or [`Server`](crate::Server).
///
/// It lets one driver serve both ends. The trait is sealed, and its hooks are private:
///
/// ```compile_fail,E0624
/// use stomp_proto::{Cause, Connection, Role};
///
/// fn fake_a_graceful_close<R: Role>(connection: &mut Connection<R>) {
///     R::end(connection, Cause::Disconnected);
/// }
/// ```
#[expect(private_bounds, reason = "a private supertrait keeps its methods from callers")]
pub trait Role: Session + Debug + Send + Sync + 'static {
    /// What [`Connection::poll_event`] returns.
    type Event: Debug + Send + Sync + 'static;
}

/// What the drive loop leaves to the role.
pub(crate) trait Session: Sized {
    type Settings: Clone + Debug + Send + Sync;

    /// Calls [`Connection::next_event`], so that it is optimised together with the role's code.
    fn poll_event(connection: &mut Connection<Self>) -> Option<<Self as Role>::Event>
    where
        Self: Role;

    /// Whether parsing has to wait for the caller.
    fn is_paused(_connection: &Connection<Self>) -> bool
    where
        Self: Role,
    {
        false
    }

    /// Takes the frame that the decoder has measured. An event that is returned goes before any that is queued.
    fn on_frame(connection: &mut Connection<Self>, len: usize) -> Option<<Self as Role>::Event>
    where
        Self: Role;

    /// Takes part of a large body, if the role asked for bodies in pieces.
    fn on_piece(_connection: &mut Connection<Self>, _bytes: Bytes, _is_last: bool)
    where
        Self: Role,
    {
    }

    /// The decoder has failed. The role mends that or drops the input.
    fn on_malformed(connection: &mut Connection<Self>, error: DecodeError)
    where
        Self: Role;

    /// No whole frame is left.
    fn on_parsed(_connection: &mut Connection<Self>)
    where
        Self: Role,
    {
    }

    /// The input has ended, and all of it has been parsed.
    fn on_eof(connection: &mut Connection<Self>)
    where
        Self: Role;

    fn on_tick(connection: &mut Connection<Self>)
    where
        Self: Role;

    /// A buffer has left through `poll_transmit`.
    fn on_transmit(connection: &mut Connection<Self>, was_full: bool)
    where
        Self: Role;

    fn on_timeout(connection: &mut Connection<Self>, timer: Timer)
    where
        Self: Role;

    /// Moves a live connection to `Closing`. Whole frames of its session are still parsed.
    fn end(connection: &mut Connection<Self>, cause: Cause)
    where
        Self: Role;

    /// Queues the events that have to come before `Closed`. It is called until it queues none.
    fn wind_up(_connection: &mut Connection<Self>)
    where
        Self: Role,
    {
    }

    /// Makes the `Closed` event.
    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason) -> <Self as Role>::Event
    where
        Self: Role;

    /// A tick that the role needs for a wait that has yet to start.
    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp>
    where
        Self: Role;

    /// Gives back memory, since traffic has paused.
    fn trim(&mut self);
}
