//! The audits of random programs, on a live broker.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use stomp_programs::{Dial, Report, Venue, audit, audit_workers};
use stomp_tokio::Endpoint;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Case;
use crate::peer::{Broker, Peer, new_name, number};

/// A program mostly waits.
const AT_ONCE: usize = 8;

fn venue(peer: Peer) -> Result<Venue> {
    let endpoint = Endpoint::new(&peer.url())?;
    let dial: Dial = Arc::new(move || {
        let endpoint = endpoint.clone();
        Box::pin(async move { endpoint.dial().await.map_err(std::io::Error::other) })
    });
    // Artemis moves a message to its dead-letter queue after ten deliveries.
    let max_cuts = if peer.broker == Broker::Artemis { 9 } else { 20 };
    Ok(Venue { broker: Box::new(move || dial.clone()), is_clock_paused: false, max_cuts, name: new_name() })
}

/// Gives the audit's summary.
async fn play(peer: Peer, audit: fn(&Venue, Range<u64>, usize) -> Report, count: u64) -> Result<String> {
    let (venue, first) = (venue(peer)?, number("AUDIT_SEED", 1)?);
    let report = spawn_blocking(move || audit(&venue, first..first + count, AT_ONCE)).await?;
    let summary = report.verdict().map_err(|failures| anyhow!(failures))?;
    eprintln!("{}: {summary}", peer.name);
    Ok(summary)
}

fn alone(case: Case, count: u64) -> Case {
    Case { limit: Duration::from_secs(600 + 3 * count), ..case.alone() }
}

pub fn of_calls(peer: Peer) -> Result<Case> {
    let count = number("AUDIT_PROGRAMS", 36)?;
    let run = async move { play(peer, audit, count).await.map(drop) };
    Ok(alone(Case::new(peer.name, format!("audit of {count} programs"), run), count))
}

pub fn of_workers(peer: Peer) -> Result<Case> {
    let count = number("AUDIT_WORKERS", 24)?;
    let restart = async move {
        sleep(Duration::from_secs(1)).await;
        if peer.can_restart() { peer.restart().await } else { Ok(()) }
    };
    let run = async move {
        let (summary, ()) = tokio::try_join!(play(peer, audit_workers, count), restart)?;
        ensure!(summary.contains("restart") || !peer.can_restart(), "no program has met the restart");
        Ok(())
    };
    Ok(alone(Case::new(peer.name, format!("audit of {count} workers"), run), count))
}
