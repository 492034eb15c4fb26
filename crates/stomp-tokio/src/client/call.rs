use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use tokio::task::{coop, yield_now};
use tokio::time::Instant;

use crate::engine::{Action, Answer, State};
use crate::{Client, Error};

/// The future of any call that has to wait. It starts at its first poll.
pub(super) struct Call {
    pub(super) client: Client,
    progress: Progress,
    /// Whether the call goes on if this is dropped.
    pub(super) outlives_future: bool,
}

enum Progress {
    New(Action, Option<Duration>),
    Failed(Error),
    Started(u64),
    Over,
}

impl Call {
    pub(super) fn new(client: Client, action: Action, timeout: Option<Duration>) -> Self {
        Self { client, progress: Progress::New(action, timeout), outlives_future: false }
    }

    pub(super) fn started(client: Client, serial: u64) -> Self {
        Self { client, progress: Progress::Started(serial), outlives_future: false }
    }

    pub(super) fn failed(client: Client, error: Error) -> Self {
        Self { client, progress: Progress::Failed(error), outlives_future: false }
    }

    pub(super) fn poll_queued(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.poll_with(cx, State::poll_queued)
    }

    fn poll_with<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut State, u64, &mut Context<'_>) -> Poll<Result<T, Error>>,
    ) -> Poll<Result<T, Error>> {
        // A loop of calls that never have to wait must still let the client's own task run.
        let budget = ready!(coop::poll_proceed(cx));
        let started = matches!(self.progress, Progress::New(..)).then(Instant::now);
        let mut state = self.client.lock();
        let serial = match (mem::replace(&mut self.progress, Progress::Over), started) {
            (Progress::New(action, timeout), Some(now)) => state.submit(action, timeout, now),
            (Progress::Started(serial), _) => Ok(serial),
            (Progress::Failed(error), _) => Err(error),
            _ => Err(Error::invalid("the call was polled after its answer")),
        };
        let result = match serial {
            Ok(serial) => {
                self.progress = Progress::Started(serial);
                if started.is_some_and(|now| state.is_task_behind(now)) {
                    drop(state);
                    // Its first poll is always pending, and has this task polled again after the others.
                    _ = pin!(yield_now()).poll(cx);
                    return Poll::Pending;
                }
                ready!(poll(&mut state, serial, cx))
            }
            Err(error) => Err(error),
        };
        budget.made_progress();
        Poll::Ready(result)
    }
}

impl Future for Call {
    type Output = Result<Answer, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(self.poll_with(cx, State::poll_answer));
        self.progress = Progress::Over;
        Poll::Ready(answer)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        match self.progress {
            Progress::Started(serial) if self.outlives_future => self.client.lock().detach(serial),
            Progress::Started(serial) => self.client.lock().cancel(serial),
            _ => {}
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}
