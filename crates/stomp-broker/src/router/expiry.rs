//! When a message expires.

use std::time::Duration;

use stomp_proto::Timestamp;
use stomp_proto::server::Message;

use super::{Router, after};

impl Router {
    /// Says that it is `since_epoch` in Unix time at `now`. Until it has been told, the router refuses a SEND with
    /// an `expires` header. Tell it again from time to time, since a system's clock can be set.
    pub fn set_wall_clock(&mut self, now: Timestamp, since_epoch: Duration) {
        self.wall_clock = Some((now, since_epoch.as_millis().try_into().unwrap_or(u64::MAX)));
    }

    /// Drops the queues' messages that have expired, as each turn also does.
    pub fn expire(&mut self, now: Timestamp) {
        self.channels.advance(now);
        self.relieve();
    }

    /// The earlier of what `expiration` and `expires` say.
    pub(super) fn expiry_of(&self, send: &Message, arrived_at: Timestamp) -> Result<Option<Timestamp>, String> {
        let relative = millis_in(send, "expiration")?.map(|millis| after(arrived_at, millis));
        let Some(unix_ms) = millis_in(send, "expires")?.filter(|&unix_ms| unix_ms != 0) else { return Ok(relative) };
        let (then, unix_ms_then) = self
            .wall_clock
            .ok_or("the header expires is not supported: this broker has no wall clock; use expiration")?;
        let absolute = Timestamp::from_millis(after(then, unix_ms).as_millis().saturating_sub(unix_ms_then));
        Ok(Some(relative.map_or(absolute, |relative| relative.min(absolute))))
    }
}

fn millis_in(send: &Message, name: &str) -> Result<Option<u64>, String> {
    let parse = |text: String| {
        text.trim().parse().map_err(|_| format!("{name} is '{text:.100}', which is not a number of milliseconds"))
    };
    send.header(name).map(|text| parse(text.to_string())).transpose()
}
