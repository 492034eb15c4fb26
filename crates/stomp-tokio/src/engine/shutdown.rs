//! A shutdown, which is `Ok` only if the broker has read all that was queued.

use stomp_proto::{Cause, CloseReason};
use tokio::time::Instant;

use super::{Phase, State};
use crate::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct Shutdown {
    /// `None` while calls are still finishing.
    stage: Option<Stage>,
    /// What ended a session whose last frames may be lost. A later session does not make up for them.
    doubt: Option<Error>,
}

enum Stage {
    /// Nothing was left to do, and there was no session to end.
    Offline,
    Disconnecting,
    TimedOut {
        unfinished: usize,
    },
}

impl Shutdown {
    pub(super) fn go_on(&mut self, state: &mut State, now: Instant) {
        let Phase::Stopping(deadline) = state.phase else { return };
        if self.doubt.is_none() && state.connection.has_unconfirmed_output() {
            self.doubt = state.outage.clone();
        }
        let unfinished = state.unfinished();
        if self.stage.is_none() && unfinished == 0 {
            self.stage = Some(if state.is_open() { Stage::Disconnecting } else { Stage::Offline });
            state.connection.disconnect();
        } else if deadline.is_some_and(|deadline| deadline <= now) {
            self.stage = Some(Stage::TimedOut { unfinished });
            state.connection.close();
        }
    }

    /// What `shutdown` returns, if this close ends it. `failure` describes the close.
    pub(super) fn result(&self, state: &State, reason: &CloseReason, failure: &Error) -> Option<Result<(), Error>> {
        let is_all_read = !state.connection.has_unconfirmed_output();
        let is_clean = match (self.stage.as_ref()?, reason.cause()) {
            (_, Cause::Disconnected) => true,
            // A link that is reset looks just like a peer that hangs up on DISCONNECT.
            (Stage::Offline, _) | (_, Cause::EofBeforeReceipt) => is_all_read,
            (Stage::TimedOut { unfinished }, _) => return Some(Err(timed_out(*unfinished))),
            (Stage::Disconnecting, _) => false,
        };
        let doubt = self.doubt.as_ref().or((!is_clean).then_some(failure));
        let (what, cause) = match (doubt, &state.calls.given_up) {
            (Some(cause), _) => ("the last acks and unconfirmed sends may be lost", cause),
            (None, Some(cause)) => ("a send that nobody waited for has failed", cause),
            (None, None) => return Some(Ok(())),
        };
        Some(Err(Error::with_frame(ErrorKind::Unknown, format_args!("{what}: {cause}"), cause.frame())))
    }
}

fn timed_out(unfinished: usize) -> Error {
    let text = match unfinished {
        0 => "the broker did not answer the shutdown in time".into(),
        _ => format!("the shutdown timed out with {unfinished} messages unsent or unconfirmed"),
    };
    Error::new(ErrorKind::Unknown, text)
}
