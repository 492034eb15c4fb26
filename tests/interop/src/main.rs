//! Runs the live cases against the peers that `run` has started, and prints a row for each.

mod audit;
mod cases;
mod client;
mod faults;
mod front;
mod peer;
mod refusals;
mod session;

use std::collections::HashMap;
use std::env;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use peer::Peer;

/// One row of the matrix.
pub struct Case {
    peer: &'static str,
    name: String,
    /// It spends its time waiting, so it starts at once and does not hold up the others.
    mostly_waits: bool,
    /// It stops its broker, so it runs after the others, and one such case at a time for each peer.
    is_alone: bool,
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
            is_alone: false,
            limit: Duration::from_secs(120),
            skipped_because: None,
            work: Box::pin(work),
        }
    }

    fn waiting(self) -> Self {
        Self { mostly_waits: true, ..self }
    }

    fn alone(self) -> Self {
        Self { is_alone: true, ..self.waiting() }
    }

    fn skipped_if(self, condition: bool, reason: &'static str) -> Self {
        Self { skipped_because: condition.then_some(reason), ..self }
    }

    /// The last column of its row, as an error if the case has failed.
    async fn run(self) -> Result<String> {
        /// Few enough that the brokers keep their time on two cores.
        static BUSY: Semaphore = Semaphore::const_new(3);
        if let Some(reason) = self.skipped_because {
            return Ok(format!("skipped: {reason}"));
        }
        let _turn = if self.mostly_waits { None } else { Some(BUSY.acquire().await?) };
        timeout(self.limit, self.work).await.with_context(|| format!("not done after {:?}", self.limit))??;
        Ok("ok".into())
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (mut arguments, mut cases, mut peers) = (env::args().skip(1), Vec::new(), Vec::new());
    while let Some(name) = arguments.next() {
        match name.as_str() {
            "front" => return front::serve(&arguments.next().unwrap_or_default()).await,
            "server" => cases.extend(cases::of_our_server()),
            // It takes too little for the other cases.
            "activemq-ws" => cases.push(client::text_only_case(Peer::named(&name)?)),
            name => {
                let peer = Peer::named(name)?;
                cases.extend(cases::of(peer)?.into_iter().chain(client::cases(peer)?));
                peers.push(peer);
            }
        }
    }
    cases.extend(client::between(&peers));
    let wanted = env::var("INTEROP_CASE").unwrap_or_default();
    match wanted.strip_prefix('!') {
        Some(unwanted) => cases.retain(|case| !case.name.contains(unwanted)),
        None => cases.retain(|case| case.name.contains(&wanted)),
    }
    let (alone, together) = cases.into_iter().partition(|case| case.is_alone);
    // `&`, so that both run.
    Ok(if run_all(together).await & run_all(alone).await { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints a row for each case, and returns whether all have passed.
async fn run_all(cases: Vec<Case>) -> bool {
    let mut turns = HashMap::<_, Arc<Mutex<()>>>::new();
    let rows = Vec::from_iter(cases.into_iter().map(|case| {
        let (peer, name, turn) = (case.peer, case.name.clone(), Arc::clone(turns.entry(case.peer).or_default()));
        let task = tokio::spawn(async move {
            let _turn = if case.is_alone { Some(turn.lock().await) } else { None };
            case.run().await
        });
        (peer, name, task)
    }));
    let mut all_passed = true;
    for (peer, name, task) in rows {
        let result = task.await.unwrap_or_else(|panic| Err(panic.into()));
        all_passed &= result.is_ok();
        let text = result.unwrap_or_else(|error| format!("FAILED: {error:#}"));
        println!("{peer:<28} {name:<28} {}", text.replace(char::is_control, " "));
    }
    all_passed
}
