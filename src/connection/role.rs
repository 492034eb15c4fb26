use core::fmt::Debug;

use bytes::Bytes;

use super::{Cause, CloseReason, Connection, Timer, Timestamp};
use crate::wire::DecodeError;

/// Which end a [`Connection`] is: [`Client`](crate::Client) or [`Server`](crate::Server).
///
/// The trait is sealed. It lets one driver serve both ends.
pub trait Role: Session + Debug + Send + Sync + 'static {
    /// What [`Connection::poll_event`] returns.
    type Event: Debug + Send + Sync + 'static;
}

/// What the drive loop leaves to the role.
#[doc(hidden)]
pub trait Session: Sized {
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

    /// Begins to close. Whole frames that have arrived are still parsed.
    fn end(connection: &mut Connection<Self>, cause: Cause)
    where
        Self: Role;

    /// Queues the last events of the attempt, ending in `Closed`.
    fn on_closed(connection: &mut Connection<Self>, reason: CloseReason)
    where
        Self: Role;

    /// A tick that the role needs for a wait that has yet to start.
    fn wanted_tick(connection: &Connection<Self>) -> Option<Timestamp>
    where
        Self: Role;

    /// Gives back memory, since traffic has paused.
    fn trim(&mut self);
}
