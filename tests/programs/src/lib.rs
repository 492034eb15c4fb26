//! Runs seeded random programs on `stomp_tokio::Client`, and checks the broker's queues against what it reported.

mod actors;
mod ledger;
mod link;
mod play;
mod program;
mod workers;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stomp_tokio::Transport;
use tokio::runtime;
use tokio::task::LocalSet;

pub type Dial = Arc<dyn Fn() -> Pin<Box<dyn Future<Output = io::Result<Box<dyn Transport>>> + Send>> + Send + Sync>;

/// Where the programs run.
pub struct Venue {
    /// Gives each program its way to the broker.
    pub broker: Box<dyn Fn() -> Dial + Send + Sync>,
    /// On a paused clock waits cost nothing, so they are long.
    pub is_clock_paused: bool,
    /// How many lost connections a message outlives.
    pub max_cuts: usize,
    /// Keeps the destinations apart from those of other runs.
    pub name: String,
}

impl Venue {
    /// `paused` on a paused clock, and otherwise `live`.
    fn millis(&self, paused: u64, live: u64) -> Duration {
        Duration::from_millis(if self.is_clock_paused { paused } else { live })
    }
}

#[derive(Default)]
pub struct Report {
    /// What the programs have exercised.
    counts: BTreeMap<&'static str, usize>,
    /// A line for each program that broke a rule.
    failures: Vec<String>,
    programs: usize,
}

impl Report {
    /// A summary, as an error if a program has failed.
    pub fn verdict(&self) -> Result<String, String> {
        let counts = Vec::from_iter(self.counts.iter().map(|(name, count)| format!("{count} {name}"))).join(", ");
        let (programs, failed) = (self.programs, self.failures.len());
        if failed > 0 {
            return Err(format!(
                "{failed} of {programs} programs failed:\n{}",
                self.failures[..failed.min(12)].join("\n")
            ));
        }
        // A client that refused every call would otherwise pass. One program, run again, need not have it all.
        if programs >= 20 && self.counts.values().any(|&count| count == 0) {
            return Err(format!("the programs had too little in them: {counts}"));
        }
        Ok(format!("{programs} programs: {counts}"))
    }
}

/// What one program has exercised, and the rules that it has broken.
struct Played {
    label: String,
    counts: Vec<(&'static str, usize)>,
    faults: Vec<String>,
}

/// Programs that send and consume by hand.
pub fn audit(venue: &Venue, seeds: Range<u64>, at_once: usize) -> Report {
    play_all(venue, seeds, at_once, async |seed| {
        let program = program::Program::new(venue, seed);
        let ledger = play::play(venue, &program).await;
        Played { label: format!("{:?}", program.theme), counts: ledger.counts().into(), faults: ledger.faults }
    })
}

/// Programs that run a worker. They outlive a restart of the broker, if that keeps its messages.
pub fn audit_workers(venue: &Venue, seeds: Range<u64>, at_once: usize) -> Report {
    play_all(venue, seeds, at_once, async |seed| workers::play(venue, seed).await)
}

/// Each program has a thread's runtime to itself, so that it can stall that.
fn play_all(venue: &Venue, seeds: Range<u64>, at_once: usize, play: impl AsyncFn(u64) -> Played + Sync) -> Report {
    let (seeds, report) = (Mutex::new(seeds), Mutex::new(Report::default()));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let runtime =
                runtime::Builder::new_current_thread().enable_all().start_paused(venue.is_clock_paused).build();
            let Played { label, counts, faults } = LocalSet::new().block_on(&runtime.unwrap(), play(seed));
            let mut report = report.lock().unwrap();
            report.programs += 1;
            for (name, count) in counts {
                *report.counts.entry(name).or_default() += count;
            }
            if let [first, more @ ..] = &faults[..] {
                report.failures.push(format!("seed {seed}, {label}: {first} (and {} more)", more.len()));
            }
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| _ = scope.spawn(work)));
    report.into_inner().unwrap()
}

/// Compiles and runs the code in the project's README, which no published crate may include.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct ProjectReadme;
