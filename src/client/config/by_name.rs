//! Settings by name, for bindings and configuration files.

use alloc::vec::Vec;
use core::{str::FromStr, time::Duration};

use super::Config;
use crate::client::brokers::Broker;
use crate::connection::Error;
use crate::wire::{Excerpt, Limits, Version};

impl Config {
    /// Applies the setting that has the name of one of these methods, or changes nothing.
    ///
    /// Numbers are decimal, times are milliseconds and switches are `true` or `false`. `headers`
    /// takes names and values in turn, `limits` the head's and the body's, and `host` with no value
    /// leaves the header out.
    ///
    /// ```
    /// let mut config = stomp_proto::client::Config::new();
    /// config.set("heart_beat", &["5000", "0"])?;
    /// assert!(config.set("heart_beat", &["often"]).is_err());
    /// # Ok::<(), stomp_proto::Error>(())
    /// ```
    pub fn set(&mut self, name: &str, values: &[&str]) -> Result<(), Error> {
        let changed = with_setting(self.clone(), name, values);
        *self = changed.ok_or(Error::InvalidSetting { name: Excerpt::of(name.as_bytes()) })?;
        Ok(())
    }
}

fn with_setting(config: Config, name: &str, values: &[&str]) -> Option<Config> {
    Some(match (name, values) {
        ("broker", &[name]) => config.broker(Broker::from_name(name)?),
        ("credentials", &[login, passcode]) => config.credentials(login, passcode),
        ("client_id", &[id]) => config.client_id(id),
        ("host", []) => config.without_host(),
        ("host", &[host]) => config.host(host),
        ("headers", _) => match values.as_chunks() {
            (pairs, []) => pairs.iter().fold(config, |config, &[name, value]| config.header(name, value)),
            _ => return None,
        },
        ("versions", _) => config.versions(&values.iter().map(Version::from_name).collect::<Option<Vec<_>>>()?),
        ("limits", [head, body]) => config.limits(Limits { max_head: parse(head)?, max_body: parse(body)? }),
        ("heart_beat", [send, receive]) => config.heart_beat(millis(send)?, millis(receive)?),
        ("reconnect_delay", [first, max]) => config.reconnect_delay(millis(first)?, millis(max)?),
        ("double_backslashes", [on]) => config.double_backslashes(parse(on)?),
        ("spring_relay", [on]) => config.spring_relay(parse(on)?),
        ("one_frame_per_buffer", [on]) => config.one_frame_per_buffer(parse(on)?),
        ("handshake_timeout", [span]) => config.handshake_timeout(millis(span)?),
        ("receipt_timeout", [span]) => config.receipt_timeout(millis(span)?),
        ("close_timeout", [span]) => config.close_timeout(millis(span)?),
        ("error_window", [span]) => config.error_window(millis(span)?),
        ("stable_after", [span]) => config.stable_after(millis(span)?),
        ("tick_within", [span]) => config.tick_within(millis(span)?),
        ("overdue_after", [span]) => config.overdue_after(millis(span)?),
        ("idle_after", [span]) => config.idle_after(millis(span)?),
        ("bodies_in_pieces_above", [bytes]) => config.bodies_in_pieces_above(parse(bytes)?),
        ("read_mark", [bytes]) => config.read_mark(parse(bytes)?),
        ("output_mark", [bytes]) => config.output_mark(parse(bytes)?),
        ("max_joined", [bytes]) => config.max_joined(parse(bytes)?),
        ("missed_beats", [count]) => config.missed_beats(parse(count)?),
        ("remembered", [count]) => config.remembered(parse(count)?),
        ("max_reconnects", [count]) => config.max_reconnects(parse(count)?),
        ("attempts_per_round", [count]) => config.attempts_per_round(parse(count)?),
        ("max_refusals", [count]) => config.max_refusals(parse(count)?),
        ("seed", [seed]) => config.seed(parse(seed)?),
        _ => return None,
    })
}

fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn millis(text: &str) -> Option<Duration> {
    parse(text).map(Duration::from_millis)
}
