//! Runs the live cases against the peers that `run` has started, and prints a row for each.

mod cases;
mod faults;
mod front;
mod peer;
mod session;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use peer::Peer;

/// One row of the matrix.
pub struct Case {
    peer: &'static str,
    name: String,
    /// It spends its time waiting for a time-out, so it runs beside the others.
    mostly_waits: bool,
    limit: Duration,
    skipped_because: Option<&'static str>,
    work: BoxFuture<'static, Result<()>>,
}

impl Case {
    fn new(
        peer: &'static str,
        name: impl Into<String>,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Self {
        Self {
            peer,
            name: name.into(),
            mostly_waits: false,
            limit: Duration::from_secs(120),
            skipped_because: None,
            work: Box::pin(work),
        }
    }

    fn waiting(self) -> Self {
        Self { mostly_waits: true, ..self }
    }

    fn skipped_if(self, condition: bool, reason: &'static str) -> Self {
        Self { skipped_because: condition.then_some(reason), ..self }
    }

    async fn run(self) -> bool {
        let print =
            |result: &str| println!("{:<28} {:<28} {}", self.peer, self.name, result.replace(char::is_control, " "));
        if let Some(reason) = self.skipped_because {
            print(&format!("skipped: {reason}"));
            return true;
        }
        // A task of its own, so that a panic fails one row only.
        let result = match tokio::spawn(timeout(self.limit, self.work)).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(anyhow!("not done after {:?}", self.limit)),
            Err(panic) => Err(panic.into()),
        };
        print(&result.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into()));
        result.is_ok()
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (mut arguments, mut cases) = (env::args().skip(1), Vec::new());
    while let Some(name) = arguments.next() {
        match name.as_str() {
            "front" => return front::serve(&arguments.next().unwrap_or_default()).await,
            "server" => cases.extend(cases::of_our_server()),
            name => cases.extend(cases::of(Peer::named(name)?)),
        }
    }
    let wanted = env::var("INTEROP_CASE").unwrap_or_default();
    cases.retain(|case| case.name.contains(&wanted));
    let (waiting, busy): (Vec<_>, Vec<_>) = cases.into_iter().partition(|case| case.mostly_waits);
    let waiting = Vec::from_iter(waiting.into_iter().map(|case| tokio::spawn(case.run())));
    let mut all_passed = true;
    for case in busy {
        all_passed &= case.run().await;
    }
    for case in waiting {
        all_passed &= case.await?;
    }
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
