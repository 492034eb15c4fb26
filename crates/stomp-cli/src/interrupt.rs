//! Ctrl-C and SIGTERM, for the commands that have to finish what is in flight.

use std::time::Duration;
use std::{io, process};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::failure::{Code, Failure};

/// Longer than a shutdown takes, so that only a command that is stuck on its output is cut short.
const GRACE: Duration = Duration::from_secs(15);

pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// The first signal asks the command to stop. A second one, or the end of the grace, ends the process.
    pub fn catch() -> Result<Self, Failure> {
        let mut signals = Signals::new().map_err(|error| Failure::local("cannot catch Ctrl-C", error))?;
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signals.next().await;
            sender.send_replace(true);
            _ = timeout(GRACE, signals.next()).await;
            process::exit(Code::Interrupted as i32);
        });
        Ok(Self(receiver))
    }

    /// Runs `work` until it ends or the command is asked to stop.
    pub async fn or<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut asked = self.0.clone();
        tokio::select! {
            biased;
            _ = asked.wait_for(|is_asked| *is_asked) => Err(Failure::interrupted()),
            result = work => result,
        }
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
