use core::time::Duration;

use super::config::Settings;
use super::{Client, fingerprint, hash};
use crate::connection::{Connection, Millis, State, Timestamp};

#[derive(Default)]
pub(super) struct Backoff {
    /// Reconnects since the last session that lasted.
    reconnects: u32,
    connected_at: Option<Timestamp>,
    session_hash: u32,
}

impl Backoff {
    pub(super) fn has_session(&self) -> bool {
        self.connected_at.is_some()
    }

    pub(super) fn note_session(&mut self, now: Timestamp, session_id: &[u8]) {
        (self.connected_at, self.session_hash) = (Some(now), hash(fingerprint(session_id)));
    }

    /// A broker that accepts CONNECT and then fails each SUBSCRIBE must not be hammered, so only
    /// a session that lasted starts the delays over.
    pub(super) fn note_close(&mut self, now: Timestamp, settings: &Settings) {
        if self.connected_at.take().is_some_and(|start| now.since(start) >= settings.stable_after) {
            self.reconnects = 0;
        }
    }

    fn next_delay(&mut self, now: Timestamp, settings: &Settings) -> Option<Millis> {
        if self.reconnects >= settings.max_reconnects {
            return None;
        }
        let rounds = self.reconnects / settings.attempts_per_round;
        self.reconnects += 1;
        if !self.reconnects.is_multiple_of(settings.attempts_per_round) {
            return Some(Millis::ZERO);
        }
        let full = settings.first_delay.0.saturating_mul(2_u32.saturating_pow(rounds)).min(settings.max_delay.0);
        // The session's id tells apart clients that share a seed and a clock.
        let sources = [settings.seed, now.as_millis(), self.session_hash.into(), self.reconnects.into()];
        let noise = sources.into_iter().fold(0, |noise, source| hash(source.wrapping_add(u64::from(noise) << 32)));
        Some(Millis(full - noise % (full / 2).max(1)))
    }
}

impl Connection<Client> {
    /// Readies a closed connection for a new transport, and returns how long to wait before dialling.
    ///
    /// Call it once `Closed` was polled. In any state but [`State::Closed`] it returns `None` and
    /// changes nothing. It also returns `None`, and stops the connection, when the attempts that
    /// the settings allow are used up.
    ///
    /// Subscriptions are replayed once connected, and nothing else is sent again.
    pub fn reconnect(&mut self) -> Option<Duration> {
        if self.link.state != State::Closed {
            return None;
        }
        let Some(delay) = self.role.backoff.next_delay(self.link.timers.now(), &self.role.settings) else {
            self.stop();
            return None;
        };
        self.link.reopen();
        self.queue_connect();
        Some(delay.into())
    }
}
