//! Who runs a blocking client's I/O: a thread of its own, or a caller that waits for the broker anyway.
//!
//! Handing each call to the thread and its answer back would take two wake-ups, which is most of a round trip to a
//! broker nearby. So the thread steps aside while such calls follow each other, and returns as soon as they pause.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem};

use tokio::runtime::{self, Runtime};
use tokio::sync::Notify;

use crate::{Client, ClientBuilder, Error, ErrorKind, Publish};

/// The thread returns once no caller has taken over for this long. Twice this is the most that I/O goes unattended.
const PAUSE: Duration = Duration::from_millis(1);

/// Dropping it shuts the client down and waits, so that a script's last acks arrive.
#[derive(Debug)]
pub(super) struct Runner {
    engine: Arc<Engine>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Engine {
    /// Whichever thread is first in its `block_on` runs the client's task. `None` only in the drop.
    runtime: Option<Runtime>,
    step_aside: Notify,
    is_aside: AtomicBool,
    has_new_caller: AtomicBool,
    is_wanted_back: AtomicBool,
    is_stopping: AtomicBool,
}

impl Runner {
    pub(super) fn connect(builder: ClientBuilder) -> Result<(Client, Self), Error> {
        let cannot_start =
            |cause: io::Error| Error::with_cause(ErrorKind::Connect, "cannot start the client's thread", cause);
        let mut engine = Engine::default();
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let runtime = engine.runtime.insert(runtime);
        let client = runtime.block_on(builder.spawn_on(runtime.handle().clone()).connect())?;
        let engine = Arc::new(engine);
        let run = {
            let (engine, client) = (engine.clone(), client.clone());
            move || engine.run(&client)
        };
        let thread = thread::Builder::new().name("stomp".into()).spawn(run).map_err(cannot_start)?;
        Ok((client, Self { engine, thread: Some(thread) }))
    }

    /// Waits for a call that the broker has to answer, and does the I/O for it.
    pub(super) fn round_trip<F: IntoFuture>(&self, call: F) -> F::Output {
        let (mut call, mut has_waited) = (pin!(call.into_future()), false);
        let output = self.engine.runtime().block_on(poll_fn(|cx| {
            let poll = call.as_mut().poll(cx);
            // A call that is ready at once does no I/O, so a run of those must not keep the thread away.
            if poll.is_pending() && !mem::replace(&mut has_waited, true) {
                self.engine.take_over();
            }
            poll
        }));
        if !has_waited {
            self.call_back_if_aside();
        }
        output
    }

    pub(super) fn send(&self, send: Publish) -> Result<(), Error> {
        if send.is_confirmed() { self.round_trip(send) } else { self.wait(send) }
    }

    /// Waits for any other call. Its I/O is left to the thread, which so works while the caller goes on.
    pub(super) fn wait<F: IntoFuture>(&self, call: F) -> F::Output {
        self.call_back_if_aside();
        self.engine.runtime().handle().block_on(call.into_future())
    }

    fn call_back_if_aside(&self) {
        if self.engine.is_aside.load(SeqCst) {
            self.call_back();
        }
    }

    fn call_back(&self) {
        if !self.engine.is_wanted_back.swap(true, SeqCst) {
            self.thread.iter().for_each(|thread| thread.thread().unpark());
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.engine.is_stopping.store(true, SeqCst);
        self.engine.step_aside.notify_one();
        self.call_back();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Engine {
    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is there until the drop")
    }

    fn take_over(&self) {
        self.has_new_caller.store(true, SeqCst);
        if !self.is_aside.load(SeqCst) {
            self.step_aside.notify_one();
        }
    }

    fn run(&self, client: &Client) {
        while !self.is_stopping.load(SeqCst) {
            self.runtime().block_on(self.step_aside.notified());
            self.is_aside.store(true, SeqCst);
            while self.has_new_caller.swap(false, SeqCst) && !self.is_wanted_back.swap(false, SeqCst) {
                thread::park_timeout(PAUSE);
            }
            self.is_aside.store(false, SeqCst);
            self.is_wanted_back.store(false, SeqCst);
        }
        _ = self.runtime().block_on(client.shutdown());
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // A name lookup that has timed out cannot be stopped, and is not worth waiting for.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
