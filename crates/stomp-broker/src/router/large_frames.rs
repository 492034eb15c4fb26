//! Lets large frames take turns when they are too many.
//!
//! They grow as they please while their common room lasts. After that, one goes on only with a turn, which
//! sets aside room for all of it. Turns have room of their own, so the frames that wait cannot use it up.

use std::collections::BTreeMap;
use std::mem;

use stomp_proto::{Connection, Server, State, Timestamp};

use super::{Router, after};
use crate::memory::{LARGEST_BODY, Meter, SMALL_BODY};
use crate::session::{Lane, LargeFrame, Session, Turn};

/// More than a paused connection reads ahead, so this much is one frame, even if it has not told its length.
const LARGE_INPUT: usize = 256 << 10;
const MODEST_BODY: usize = 4 << 20;
/// While others wait, a frame that has a turn has to grow by this much in this time.
const MIN_PROGRESS: (usize, u64) = (64 << 10, 1000);
/// How long a line may stand still before a turn is taken away.
const MAX_STANDSTILL_MS: u64 = 2000;
const LOOK_INTERVAL_MS: u64 = 250;

/// The turns of one lane.
#[derive(Default)]
pub(super) struct Turns {
    /// The clients that wait for one, by ticket.
    line: BTreeMap<u64, usize>,
    promised: Meter,
    moved_at: Timestamp,
    /// The two ends of the line alternate, so that every wait ends and a newcomer need not outwait a crowd.
    is_newest_next: bool,
}

impl Router {
    pub(super) fn pace_large_frame(&mut self, client: usize, connection: &mut Connection<Server>) {
        let (now, size, number) = (self.channels.now, connection.unparsed_input(), connection.stats().frames_received);
        let body = connection.awaited_body().map(|len| usize::try_from(len).unwrap_or(usize::MAX));
        let session = self.session(client);
        let is_large = body.map_or(size >= LARGE_INPUT, |len| len > SMALL_BODY)
            && !session.is_busy()
            && !session.is_ending
            && connection.state() == State::Open;
        if session.large_frame.as_ref().is_some_and(|frame| !is_large || frame.number != number) {
            self.finish_large_frame(client, connection);
        }
        if !is_large {
            return;
        }
        let mut frame = self.session(client).large_frame.take().unwrap_or_else(|| {
            // Its start may have been counted as a buffer.
            let buffers = &mut self.session(client).buffers.charge;
            buffers.set(buffers.bytes().saturating_sub(size));
            let full_size = body.unwrap_or(LARGEST_BODY);
            Box::new(LargeFrame {
                number,
                ticket: self.next_ticket(),
                lane: if full_size <= MODEST_BODY { Lane::Modest } else { Lane::Any },
                full_size,
                charge: self.channels.memory.frames_without_turn.charge(0),
                turn: None,
                is_held: false,
                held_ms: 0,
                progress: (size, 0),
                seen_at: now,
            })
        });
        frame.charge.set(size);
        let elapsed = millis_between(mem::replace(&mut frame.seen_at, now), now);
        if frame.is_held {
            frame.held_ms += elapsed;
            // It may not have been read at all, so its heart-beats could not be heard.
            connection.receive_progress();
        }
        // A client is not to blame for the time in which it was not read, or the broker was busy.
        if frame.is_held || !connection.wants_read() || size >= frame.progress.0 + MIN_PROGRESS.0 {
            frame.progress = (size, 0);
        } else {
            frame.progress.1 += elapsed.min(2 * LOOK_INTERVAL_MS);
        }

        // Holding up one that has all but arrived would save nothing.
        let can_grow = !connection.has_input_ended() && body.is_none_or(|len| size <= len);
        let is_short = self.channels.memory.are_large_frames_short(frame.lane == Lane::Modest);
        frame.is_held = is_short && can_grow && frame.turn.is_none() && !self.session(client).is_host();
        connection.set_paused(frame.is_held);
        let (lane, turns) = (frame.lane, &mut self.turns[frame.lane as usize]);
        if frame.is_held {
            turns.line.insert(frame.ticket, client);
        } else {
            turns.line.remove(&frame.ticket);
        }
        let has_stalled = frame.turn.is_some() && frame.progress.1 >= MIN_PROGRESS.1 && !turns.line.is_empty();
        let is_stuck = frame.is_held && frame.held_ms.min(millis_between(turns.moved_at, now)) >= MAX_STANDSTILL_MS;
        self.session(client).large_frame = Some(frame);
        if has_stalled {
            self.fail(client, "too slow; a large frame had stalled while others waited for its memory".into());
        } else if is_stuck {
            self.take_turns_away(lane);
        }
    }

    /// Gives the room that is free to frames that wait.
    pub(super) fn deal_turns(&mut self) {
        for lane in [Lane::Modest, Lane::Any] {
            while !self.turns[lane as usize].line.is_empty() && self.has_room_for_turn(lane) {
                let (turns, now) = (&mut self.turns[lane as usize], self.channels.now);
                let next = if turns.is_newest_next { turns.line.pop_last() } else { turns.line.pop_first() };
                let (_, client) = next.expect("the line is not empty");
                (turns.is_newest_next, turns.moved_at) = (!turns.is_newest_next, now);
                let session = &mut self.channels.sessions.all[client];
                let frame = session.large_frame.as_mut().expect("a frame leaves the line when it ends");
                let size = frame.charge.bytes();
                frame.charge = self.channels.memory.large_frames.charge(size);
                frame.turn = Some(Turn { lane, began: (now, size), _promise: turns.promised.charge(frame.full_size) });
                session.needs_turn = true;
                self.channels.sessions.wake(client);
            }
        }
    }

    /// The turn that crosses the limit is still given, so a frame of any size can have one.
    fn has_room_for_turn(&self, lane: Lane) -> bool {
        let eighths = if lane == Lane::Modest { 2 } else { 7 };
        self.turns[lane as usize].promised.bytes() < self.channels.memory.buffer_limit() / 8 * eighths
    }

    /// Makes room for one more turn, at the cost of the frames that wait for a queue, and then of the slowest.
    fn take_turns_away(&mut self, lane: Lane) {
        let now = self.channels.now;
        let rank = |session: &Session| match (&session.parked, &session.large_frame) {
            (Some(parked), _) => {
                parked.turn.as_ref().filter(|turn| turn.lane == lane).map(|_| (0, parked.deadline.as_millis()))
            }
            (None, frame) => {
                let frame = frame.as_ref()?;
                let (since, size) = frame.turn.as_ref().filter(|turn| turn.lane == lane)?.began;
                Some((1, frame.charge.bytes().saturating_sub(size) as u64 / millis_between(since, now).max(1)))
            }
        };
        let sessions = self.channels.sessions.all.iter();
        let mut holders: Vec<_> = sessions.filter_map(|(client, session)| Some((rank(session)?, client))).collect();
        holders.sort_unstable();
        for (_, client) in holders {
            if self.has_room_for_turn(lane) {
                break;
            }
            let session = self.session(client);
            if let Some(parked) = &mut session.parked {
                // Its last try needs its connection, which knows whether the client has left.
                (parked.turn, parked.deadline, parked.next_try) = (None, now, now);
                session.needs_turn = true;
                self.channels.sessions.wake(client);
            } else {
                self.fail(client, "too slow; the slowest large frame while others waited for its memory".into());
            }
        }
    }

    /// Ends a large frame and its pause.
    pub(super) fn finish_large_frame(
        &mut self,
        client: usize,
        connection: &mut Connection<Server>,
    ) -> Option<Box<LargeFrame>> {
        let frame = self.end_large_frame(client)?;
        if frame.is_held && !self.session(client).is_busy() {
            connection.set_paused(false);
        }
        // The frame takes its buffer along, which would otherwise count twice. A smaller one is worth using again.
        if frame.charge.bytes() > MODEST_BODY {
            connection.release_buffers();
        }
        Some(frame)
    }

    pub(super) fn end_large_frame(&mut self, client: usize) -> Option<Box<LargeFrame>> {
        let frame = self.session(client).large_frame.take()?;
        self.turns[frame.lane as usize].line.remove(&frame.ticket);
        Some(frame)
    }
}

impl LargeFrame {
    pub(super) fn next_look(&self) -> Timestamp {
        after(self.seen_at, LOOK_INTERVAL_MS)
    }
}

fn millis_between(earlier: Timestamp, later: Timestamp) -> u64 {
    later.as_millis().saturating_sub(earlier.as_millis())
}
