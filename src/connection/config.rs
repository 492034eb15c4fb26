use core::time::Duration;

use super::{HeartBeat, Millis, Role};
use crate::wire::{Limits, Version};

/// The settings of a connection. Use it as [`client::Config`](crate::client::Config) or
/// [`server::Config`](crate::server::Config).
///
/// Times count in whole milliseconds. `Duration::MAX` switches a time-out off.
#[derive(Debug)]
#[must_use]
pub struct Config<R: Role> {
    pub(crate) shared: SharedSettings,
    pub(crate) role: R::Settings,
    pub(crate) chosen: Chosen,
}

/// Which of the settings that a driver would pick by itself were set by its user. See [`Config::chosen`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is named after its method")]
pub struct Chosen {
    pub close_timeout: bool,
    pub receipt_timeout: bool,
    pub attempts_per_round: bool,
    pub one_frame_per_buffer: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedSettings {
    pub(crate) limits: Limits,
    pub(crate) versions: Versions,
    pub(crate) heart_beat: HeartBeat,
    pub(crate) missed_beats: u8,
    pub(crate) handshake_timeout: Millis,
    pub(crate) close_timeout: Millis,
    pub(crate) tick_within: Millis,
    pub(crate) overdue_after: Millis,
    pub(crate) idle_after: Millis,
    pub(crate) read_mark: usize,
    pub(crate) output_mark: usize,
    pub(crate) max_joined: usize,
    pub(crate) one_frame_per_buffer: bool,
}

impl SharedSettings {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            versions: Versions::of(&Version::ALL),
            heart_beat: HeartBeat { send: Millis(10_000), receive: Millis(10_000) },
            // ActiveMQ's first beat and Spring's often come at twice the interval.
            missed_beats: 3,
            handshake_timeout: Millis(10_000),
            close_timeout: Millis(10_000),
            tick_within: Millis(100),
            overdue_after: Millis(1000),
            idle_after: Millis(1000),
            read_mark: 64 << 10,
            output_mark: 8 << 20,
            max_joined: 64 << 10,
            one_frame_per_buffer: false,
        }
    }
}

impl<R: Role> Config<R> {
    /// The largest frame to accept.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.shared.limits = limits;
        self
    }

    /// The versions to offer or accept. All three by default.
    pub fn versions(mut self, versions: &[Version]) -> Self {
        self.shared.versions = Versions::of(versions);
        self
    }

    /// How often this end can send heart-beats, and how often it wants them. Zero is never.
    /// 10 s both ways by default.
    pub fn heart_beat(mut self, send: Duration, receive: Duration) -> Self {
        // Brokers read these numbers as signed.
        let interval = |span: Duration| Millis::from(span).min(Millis(i32::MAX as u32));
        self.shared.heart_beat = HeartBeat { send: interval(send), receive: interval(receive) };
        self
    }

    /// The agreed intervals of silence after which the peer is dead. 3 by default, and at least 1.
    pub fn missed_beats(mut self, intervals: u8) -> Self {
        self.shared.missed_beats = intervals.max(1);
        self
    }

    /// How long the handshake may take. 10 s by default.
    pub fn handshake_timeout(mut self, timeout: Duration) -> Self {
        self.shared.handshake_timeout = timeout.into();
        self
    }

    /// How long each step of closing may take, once earlier output has stopped moving. 10 s by default.
    pub fn close_timeout(mut self, timeout: Duration) -> Self {
        (self.shared.close_timeout, self.chosen.close_timeout) = (timeout.into(), true);
        self
    }

    /// How soon to ask for the tick that starts a wait, and the grace after a stall. 100 ms by default.
    pub fn tick_within(mut self, delay: Duration) -> Self {
        self.shared.tick_within = delay.into();
        self
    }

    /// How late a tick must be to count as a stall of this end. The waits that have run out then get
    /// [`tick_within`](Self::tick_within) more, so that the driver reads first. 1 s by default.
    pub fn overdue_after(mut self, delay: Duration) -> Self {
        self.shared.overdue_after = delay.into();
        self
    }

    /// How long traffic must pause before buffers are given back. 1 s by default.
    pub fn idle_after(mut self, pause: Duration) -> Self {
        self.shared.idle_after = Millis::from(pause).max(Millis(1));
        self
    }

    /// How many bytes may be received since `poll_event` last returned `None` before `wants_read`
    /// is false. 64 KiB by default.
    pub fn read_mark(mut self, bytes: usize) -> Self {
        self.shared.read_mark = bytes;
        self
    }

    /// The queued output above which messages are refused. 8 MiB by default.
    pub fn output_mark(mut self, bytes: usize) -> Self {
        self.shared.output_mark = bytes;
        self
    }

    /// The size of the buffers from `poll_transmit`, which joins small frames and cuts large ones.
    /// 64 KiB by default.
    ///
    /// A `Bytes` body of a quarter of this, and over 512 bytes, is passed on without a copy.
    pub fn max_joined(mut self, bytes: usize) -> Self {
        self.shared.max_joined = bytes;
        self
    }

    /// Makes each buffer from `poll_transmit` one WebSocket message: a frame, a heart-beat, or
    /// part of a large frame if the peer is known to join the parts.
    pub fn one_frame_per_buffer(mut self, on: bool) -> Self {
        (self.shared.one_frame_per_buffer, self.chosen.one_frame_per_buffer) = (on, Some(on));
        self
    }

    /// What a driver must leave as it is, when it fills in its own defaults.
    pub fn chosen(&self) -> Chosen {
        self.chosen
    }
}

impl<R: Role> Clone for Config<R> {
    fn clone(&self) -> Self {
        Self { shared: self.shared, role: self.role.clone(), chosen: self.chosen }
    }
}

/// A set of versions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Versions([bool; Version::ALL.len()]);

impl Versions {
    fn of(versions: &[Version]) -> Self {
        Self(Version::ALL.map(|version| versions.contains(&version)))
    }

    pub(crate) fn contains(self, version: Version) -> bool {
        self.0[version as usize]
    }

    /// Oldest first.
    pub(crate) fn iter(self) -> impl Iterator<Item = Version> {
        Version::ALL.into_iter().filter(move |&version| self.contains(version))
    }

    pub(crate) fn newest(self) -> Version {
        self.iter().last().unwrap_or(Version::V1_0)
    }

    /// Writes them as one header.
    pub(crate) fn write(self, name: &str, writer: &mut crate::wire::Writer<'_>) {
        writer.put(name.as_bytes());
        for (number, version) in self.iter().enumerate() {
            writer.put(if number == 0 { b":" } else { b"," });
            writer.put(version.as_str().as_bytes());
        }
        writer.put(b"\n");
    }
}
