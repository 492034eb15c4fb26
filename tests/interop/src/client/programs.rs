//! The audit of random programs, on a live broker.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use stomp_programs::{Dial, Venue, audit};
use stomp_tokio::Endpoint;
use tokio::task::spawn_blocking;

use crate::Case;
use crate::peer::{Broker, Peer, new_name, number};

/// A program mostly waits.
const AT_ONCE: usize = 8;

pub fn case(peer: Peer) -> Result<Case> {
    let (first, count) = (number("AUDIT_SEED", 1)?, number("AUDIT_PROGRAMS", 36)?);
    let endpoint = Endpoint::new(&peer.url())?;
    let dial: Dial = Arc::new(move || {
        let endpoint = endpoint.clone();
        Box::pin(async move { endpoint.dial().await.map_err(std::io::Error::other) })
    });
    // Artemis moves a message to its dead-letter queue after ten deliveries.
    let max_cuts = if peer.broker == Broker::Artemis { 9 } else { 20 };
    let venue = Venue { broker: Box::new(move || dial.clone()), is_clock_paused: false, max_cuts, name: new_name() };
    let run = async move {
        let report = spawn_blocking(move || audit(&venue, first..first + count, AT_ONCE)).await?;
        eprintln!("{}: {}", peer.name, report.verdict().map_err(|failures| anyhow!(failures))?);
        Ok(())
    };
    let case = Case::new(peer.name, format!("audit of {count} programs"), run);
    Ok(Case { limit: Duration::from_secs(600 + 3 * count), ..case.alone() })
}
