use super::Settings;
use crate::connection::{Millis, Timestamp, fingerprint, hash};

#[derive(Default)]
pub(crate) struct Backoff {
    /// Reconnects since the last session that lasted.
    reconnects: u32,
    connected_at: Option<Timestamp>,
    session_hash: u32,
}

impl Backoff {
    pub(crate) fn has_session(&self) -> bool {
        self.connected_at.is_some()
    }

    pub(crate) fn note_session(&mut self, now: Timestamp, session_id: &[u8]) {
        (self.connected_at, self.session_hash) = (Some(now), hash(fingerprint(session_id)));
    }

    /// A broker that accepts CONNECT and then fails each SUBSCRIBE must not be hammered, so only
    /// a session that lasted starts the delays over.
    pub(crate) fn note_close(&mut self, now: Timestamp, settings: &Settings) {
        if self.connected_at.take().is_some_and(|start| now.since(start) >= settings.stable_after) {
            self.reconnects = 0;
        }
    }

    pub(crate) fn next_delay(&mut self, now: Timestamp, settings: &Settings) -> Option<Millis> {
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
