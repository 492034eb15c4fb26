//! Empties the queues of a sequence, and judges it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use stomp_proto::AckMode;
use stomp_proto::client::Message;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use super::events::number_of;
use super::history::History;
use super::verdict::Allowance;
use crate::peer::{Broker, Peer, guest, new_name};
use crate::session::Session;

/// How long the broker has to put back the messages of a connection that was cut.
const PUT_BACK: Duration = Duration::from_secs(10);

pub async fn judge(peer: Peer, mut history: History) -> History {
    // A sequence that stopped early has calls whose outcome nobody knows.
    if history.is_judged || !history.faults.is_empty() {
        return history;
    }
    let (drained, verdict) = (drain(peer, &mut history).await, history.verdict());
    let may_be_held = peer.broker == Broker::Artemis && (0..history.sessions.len()).any(|s| history.is_doomed(s));
    // A dead consumer can hold a message or a marker, and explains nothing else.
    let is_only_late = verdict.wrong.is_empty()
        && drained.as_ref().map_or_else(|error| error.is::<Elapsed>(), |()| !verdict.missing.is_empty());
    if is_only_late && may_be_held && peer.can_restart() && !history.has_restarted {
        history.allowances.push(Allowance::HeldUntilRestart);
        return history;
    }
    history.is_judged = true;
    if let Err(error) = drained {
        history.fault(format!("draining: {error:#}"));
    }
    history.allowances.extend(verdict.allowances);
    verdict.wrong.into_iter().chain(verdict.missing).for_each(|fault| history.fault(fault));
    history
}

async fn drain(peer: Peer, history: &mut History) -> Result<()> {
    let mut session = Session::open(peer, guest()).await?;
    for queue in &history.queues {
        session.connection().subscribe(&queue.name, AckMode::Auto)?;
    }
    read_drain_to_markers(&mut session, history).await?;
    while !history.verdict().missing.is_empty()
        && let Ok(message) = timeout(PUT_BACK, session.message()).await
    {
        note(history, &message?)?;
    }
    // Once more, for what was put back behind the first markers.
    read_drain_to_markers(&mut session, history).await?;
    session.close().await.map(drop)
}

async fn read_drain_to_markers(session: &mut Session, history: &mut History) -> Result<()> {
    let (mut awaited, marker) = (history.queues.len(), new_name());
    for queue in &history.queues {
        session.send(&queue.name, &marker).await?;
    }
    while awaited > 0 {
        match session.message().await? {
            message if message.body() == marker.as_bytes() => awaited -= 1,
            message => note(history, &message)?,
        }
    }
    Ok(())
}

fn note(history: &mut History, message: &Message) -> Result<()> {
    // The marker of an earlier attempt.
    if !message.body().starts_with(b"m") {
        return Ok(());
    }
    let number = number_of(message)?;
    history.log.push(format!("left in the queue: m{number}"));
    let sent = history.messages.get_mut(number).context("a message that was never sent")?;
    ensure!(!std::mem::replace(&mut sent.is_left, true), "m{number} was stored twice");
    Ok(())
}
