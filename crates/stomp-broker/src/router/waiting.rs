//! A SEND or COMMIT that finds no room is parked, and its client is not read meanwhile.

use std::collections::BTreeMap;

use stomp_proto::server::Event;

use super::events::Setback;
use super::{Router, after};
use crate::channels::Obstacle;
use crate::destination::{Destination, Kind};
use crate::memory::Meter;
use crate::session::{LargeFrame, Parked};

/// How long a producer waits for room. It has to end: the queue may have no consumer, or the acks
/// that would make room may be stuck behind the very frame that waits.
const PATIENCE_MS: u64 = 10_000;
/// Shares differ by user, so the first in line for storage says nothing about the others. Each
/// change gives a few of them a try, and each also looks for itself at this interval.
const STORAGE_RETRY_MS: u64 = 250;
const STORAGE_TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Waits,
    /// It has waited long enough.
    Spent,
    /// Its client has left, and so could not be told of a refusal. It gets more room than others do.
    Orphaned,
}

/// The clients with a parked frame, by obstacle and then in the order of their coming.
pub(super) type Waiting = BTreeMap<(Obstacle, u64), usize>;

impl Router {
    /// The meter that pays for a SEND. `None` if it needs no storage.
    pub(super) fn room_for_send(
        &self,
        client: usize,
        (destination, body): (&Destination<'_>, usize),
        is_held: bool,
        patience: Patience,
    ) -> Result<Option<Meter>, Setback> {
        if !is_held {
            self.check_destination_room(client, destination, patience)?;
            if destination.kind != Kind::Queue {
                return Ok(None);
            }
        }
        let passes = || destination.kind != Kind::Queue || self.channels.passes_through(destination);
        self.storage_for(client, (body, passes), is_held, patience).map(Some)
    }

    /// The meter that pays for a frame that is kept. `passes` says whether that is only for a moment.
    pub(super) fn storage_for(
        &self,
        client: usize,
        (body, passes): (usize, impl FnOnce() -> bool),
        is_held: bool,
        patience: Patience,
    ) -> Result<Meter, Setback> {
        let (session, memory) = (&self.channels.sessions.all[client], &self.channels.memory);
        if is_held && session.transactions.bytes() >= memory.queue_limit {
            // Waiting would not help, since only this client's COMMIT can make room.
            return Err(format!("open transactions hold over {} bytes", memory.queue_limit).into());
        }
        let account = &session.account;
        if memory.can_store(account) || session.is_host() && memory.free_storage() != 0 {
            return Ok(account.stored.clone());
        }
        if passes() && memory.can_pass(account, body, is_held)
            || patience == Patience::Orphaned && memory.can_leave_behind(account, body)
        {
            return Ok(account.passing.clone());
        }
        let whose = if memory.free_storage() == 0 { "the broker's" } else { "this user's share of the" };
        Err(self.wait_or_refuse(client, Obstacle::Storage, patience, || format!("{whose} memory is full")))
    }

    pub(super) fn check_destination_room(
        &self,
        client: usize,
        destination: &Destination<'_>,
        patience: Patience,
    ) -> Result<(), Setback> {
        let channels = &self.channels;
        if destination.kind != Kind::Queue {
            // This wait only paces the publisher, so it never ends in a refusal.
            if patience != Patience::Waits || !channels.does_any_topic_lag() {
                return Ok(());
            }
            let lagging = self.find_topics(client, destination).into_iter().find(|&topic| channels.is_lagging(topic));
            return lagging.map_or(Ok(()), |topic| Err(Setback::Wait(Obstacle::Lag(topic))));
        }
        let limit = channels.memory.queue_limit * if patience == Patience::Orphaned { 2 } else { 1 };
        if channels.memory.queues.bytes() >= limit
            && let Some(queue) = channels.find_queue(&destination.name)
            && channels.waiting_bytes(queue) >= limit
        {
            let message = || format!("{} is full", destination.name);
            return Err(self.wait_or_refuse(client, Obstacle::FullQueue(queue), patience, message));
        }
        Ok(())
    }

    /// The host never waits, since its frames for everyone else would wait behind this one.
    fn wait_or_refuse(
        &self,
        client: usize,
        obstacle: Obstacle,
        patience: Patience,
        why: impl Fn() -> String,
    ) -> Setback {
        let waits = patience == Patience::Waits && !self.channels.sessions.all[client].is_host();
        if waits { Setback::Wait(obstacle) } else { Setback::Refusal(why()) }
    }

    /// A large frame's wait for a turn was part of its wait for room.
    pub(super) fn park(&mut self, client: usize, event: Event, obstacle: Obstacle, large: Option<Box<LargeFrame>>) {
        let size = if let Event::Send { message, .. } = &event { message.as_wire().len() } else { 0 };
        let (turn, held_ms) = large.map_or((None, 0), |frame| (frame.turn, frame.held_ms));
        let memory = &self.channels.memory;
        let charge = if turn.is_some() { &memory.large_frames } else { &memory.frames_without_turn }.charge(size);
        let deadline = after(self.channels.now, PATIENCE_MS.saturating_sub(held_ms));
        let parked = Parked { event, place: (obstacle, 0), deadline, next_try: deadline, charge, turn };
        self.line_up(client, Box::new(parked));
    }

    /// Puts a frame at the end of the line for its obstacle.
    fn line_up(&mut self, client: usize, mut parked: Box<Parked>) {
        parked.place.1 = self.next_ticket();
        if parked.place.0 == Obstacle::Storage {
            parked.next_try = parked.deadline.min(after(self.channels.now, STORAGE_RETRY_MS));
        }
        self.waiting.insert(parked.place, client);
        self.session(client).parked = Some(parked);
    }

    pub(super) fn unpark(&mut self, client: usize) -> Option<Box<Parked>> {
        let parked = self.session(client).parked.take()?;
        self.waiting.remove(&parked.place);
        Some(parked)
    }

    pub(super) fn retry_if_due(&mut self, client: usize, has_left: bool) {
        let now = self.channels.now;
        let Some(parked) = self.session(client).parked.as_mut().filter(|parked| parked.next_try <= now) else { return };
        parked.next_try = parked.deadline;
        let last_try = if has_left { Patience::Orphaned } else { Patience::Spent };
        let patience = if parked.deadline <= now { last_try } else { Patience::Waits };
        self.retry(client, patience);
    }

    /// Applies a parked frame if it can be, and says whether it has left the line that it was in.
    pub(super) fn retry(&mut self, client: usize, patience: Patience) -> bool {
        let Some(mut parked) = self.unpark(client) else { return true };
        match self.attempt(client, &parked.event, None, patience) {
            Ok(answer) => {
                self.session(client).answer = Some(answer);
                self.channels.sessions.wake(client);
                true
            }
            Err(obstacle) if obstacle == parked.place.0 && obstacle != Obstacle::Storage => {
                self.waiting.insert(parked.place, client);
                self.session(client).parked = Some(parked);
                false
            }
            Err(obstacle) => {
                let has_moved = std::mem::replace(&mut parked.place.0, obstacle) != obstacle;
                self.line_up(client, parked);
                if has_moved {
                    // Its deadline may be sooner now.
                    self.session(client).needs_turn = true;
                    self.channels.sessions.wake(client);
                }
                has_moved
            }
        }
    }

    /// Applies the frames that have waited for an obstacle, here and now, or a producer that has
    /// not waited would take the room.
    pub(super) fn serve_line(&mut self, obstacle: Obstacle) {
        let mut tries = if obstacle == Obstacle::Storage { STORAGE_TRIES.min(self.waiting.len()) } else { 1 };
        while tries != 0
            && let Some((_, &client)) = self.waiting.range((obstacle, 0)..=(obstacle, u64::MAX)).next()
        {
            tries -= usize::from(!self.retry(client, Patience::Waits));
        }
    }
}
