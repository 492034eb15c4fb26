//! Random sequences of calls on a live broker, after which its queues must agree with what the library reported.

mod calls;
mod drain;
mod events;
mod history;
mod link;
mod sequence;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::{StreamExt, stream};

use crate::Case;
use crate::peer::{Peer, number};
use history::History;
use sequence::Sequence;

/// A sequence mostly waits for the broker, so several run at once, each on its own queues.
const AT_ONCE: usize = 24;
/// How many failed sequences are printed in full.
const SHOWN: usize = 3;

pub fn case(peer: Peer) -> Result<Case> {
    let (first, count) = (number("AUDIT_SEED", 1)?, number("AUDIT_SEQUENCES", 40)?);
    let case = Case::new(peer.name, format!("audit of {count} sequences"), run(peer, first..first + count));
    Ok(Case { limit: Duration::from_secs(180 + 3 * count), ..case.alone() })
}

async fn run(peer: Peer, seeds: Range<u64>) -> Result<()> {
    let (start, middle) = (Instant::now(), seeds.start.midpoint(seeds.end));
    let mut histories = drain_all(peer, play_all(peer, seeds.start..middle).await).await;
    histories.extend(play_all(peer, middle..seeds.end).await);
    if peer.can_restart() {
        peer.restart().await?;
        histories.iter_mut().filter(|history| !history.is_judged).for_each(|history| history.has_restarted = true);
    }
    let histories = drain_all(peer, histories).await;

    let mut counts = BTreeMap::<_, usize>::new();
    for (name, count) in histories.iter().flat_map(History::counts) {
        *counts.entry(name).or_default() += count;
    }
    let summary = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}"))).join(", ");
    let restart = if peer.can_restart() { "one restart" } else { "no restart" };
    eprintln!("{}: seeds {seeds:?}, {restart}, {:.0?}: {summary}", peer.name, start.elapsed());

    let failed = Vec::from_iter(histories.iter().filter(|history| !history.faults.is_empty()));
    for history in failed.iter().take(SHOWN) {
        eprintln!("\n{}, {history}", peer.name);
    }
    for history in &failed {
        eprintln!("{}, seed {}: {}", peer.name, history.seed, history.faults[0]);
    }
    if let Some(first) = failed.first() {
        bail!("{} failed; first, seed {}: {}", failed.len(), first.seed, first.faults[0]);
    }
    // A library that refused every call would otherwise pass. One sequence, run again, need not have it all.
    let lacking = counts.iter().find(|(_, count)| **count == 0).filter(|_| histories.len() >= 20);
    ensure!(lacking.is_none(), "the sequences had too little in them: {lacking:?}");
    Ok(())
}

async fn play_all(peer: Peer, seeds: Range<u64>) -> Vec<History> {
    stream::iter(seeds).map(|seed| Sequence::play(peer, seed)).buffer_unordered(AT_ONCE).collect().await
}

async fn drain_all(peer: Peer, histories: Vec<History>) -> Vec<History> {
    stream::iter(histories).map(|history| drain::judge(peer, history)).buffer_unordered(AT_ONCE).collect().await
}
