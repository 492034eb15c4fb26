use core::time::Duration;

use super::config::Settings;
use super::session::State;
use super::{Client, fingerprint, hash};
use crate::connection::{Connection, Millis, Timestamp};

#[derive(Default)]
pub(super) struct Backoff {
    /// Reconnects since the last session that lasted.
    reconnects: u32,
    connected_at: Option<Timestamp>,
    session_hash: u32,
    has_given_up: bool,
    /// The last delay, if events of the attempt before it were still to be polled.
    early_delay: Option<Millis>,
}

impl Backoff {
    pub(super) fn give_up(&mut self) {
        self.has_given_up = true;
    }

    pub(super) fn may_go_on(&self) -> bool {
        !self.has_given_up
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
        self.has_given_up |= self.reconnects >= settings.max_reconnects;
        if self.has_given_up {
            return None;
        }
        let full =
            settings.first_delay.0.saturating_mul(2_u32.saturating_pow(self.reconnects)).min(settings.max_delay.0);
        self.reconnects += 1;
        // The session's id tells apart clients that share a seed and a clock.
        let sources = [settings.seed, now.as_millis(), self.session_hash.into(), self.reconnects.into()];
        let noise = sources.into_iter().fold(0, |noise, source| hash(source.wrapping_add(u64::from(noise) << 32)));
        Some(Millis(full - noise % (full / 2).max(1)))
    }
}

impl Connection<Client> {
    /// Readies this connection for a new transport, and returns how long to wait before dialling.
    /// `None` after `disconnect` or the last attempt that the settings allow.
    ///
    /// An attempt that has not ended is closed first. Unpolled events are kept, subscriptions are
    /// replayed once connected, and nothing else is sent again. If `Closed` is among those events, a
    /// handler may answer it with a second call, which only repeats the delay.
    pub fn reconnect(&mut self) -> Option<Duration> {
        if let Some(delay) = self.role.backoff.early_delay.take()
            && self.is_untouched()
        {
            return Some(delay.into());
        }
        // What has arrived may hold the true reason for the close.
        self.queue_stored_events();
        self.close();
        self.queue_stored_events();
        let role = &mut self.role;
        let delay = role.backoff.next_delay(self.link.timers.now(), &role.settings)?;
        role.backoff.early_delay = (!self.events.is_empty()).then_some(delay);
        role.state = State::Dialling;
        role.version = role.shared.versions.iter().last()?;
        self.link.reopen();
        self.queue_connect();
        Some(delay.into())
    }

    /// Whether the attempt has yet to begin, and the events of those before it have been polled.
    fn is_untouched(&self) -> bool {
        let link = &self.link;
        self.role.state == State::Dialling
            && !link.has_input_ended()
            && link.decoder.allocated() == 0
            && self.events.is_empty()
    }

    fn queue_stored_events(&mut self) {
        let mut events = core::mem::take(&mut self.events);
        while let Some(event) = self.poll_event() {
            events.push_back(event);
        }
        self.events = events;
    }
}
