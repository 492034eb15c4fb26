use core::time::Duration;

use super::Server;
use crate::connection::{Millis, SharedSettings};
use crate::wire::Limits;

/// The settings of one of a server's connections.
pub type Config = crate::Config<Server>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(super) max_connect: u32,
    pub(super) max_id: u32,
    pub(super) max_subscriptions: u32,
    pub(super) max_transactions: u32,
    pub(super) max_unconfirmed: u32,
    pub(super) max_unsettled: u32,
    pub(super) stall_timeout: Millis,
    pub(super) frame_timeout: Millis,
    pub(super) lf_after_frames: bool,
    pub(super) discards_as_acks: bool,
}

impl Config {
    /// The defaults, which are meant for clients that cannot be trusted.
    pub fn new() -> Self {
        let role = Settings {
            max_connect: 64 << 10,
            max_id: 1024,
            max_subscriptions: 1024,
            max_transactions: 1024,
            max_unconfirmed: 1024,
            max_unsettled: 65_536,
            stall_timeout: Millis(60_000),
            frame_timeout: Millis(60_000),
            lf_after_frames: false,
            discards_as_acks: false,
        };
        let shared = SharedSettings::new(Limits { max_head: 64 << 10, max_body: 16 << 20 });
        Self { shared, role, chosen: crate::Chosen::default() }
    }

    /// The bytes of head and body in the first frame, which comes before any login check.
    /// 64 KiB by default.
    pub fn max_connect(mut self, bytes: u32) -> Self {
        self.role.max_connect = bytes;
        self
    }

    /// The longest id of a subscription, a transaction or a receipt, in bytes. 1 KiB by default.
    pub fn max_id(mut self, bytes: u32) -> Self {
        self.role.max_id = bytes;
        self
    }

    /// The open subscriptions above which a client is refused. 1,024 by default.
    pub fn max_subscriptions(mut self, count: u32) -> Self {
        self.role.max_subscriptions = count;
        self
    }

    /// The open transactions above which a client is refused. 1,024 by default.
    pub fn max_transactions(mut self, count: u32) -> Self {
        self.role.max_transactions = count;
        self
    }

    /// The unconfirmed receipts at which parsing pauses. 1,024 by default, and at least 1.
    pub fn max_unconfirmed(mut self, count: u32) -> Self {
        self.role.max_unconfirmed = count.max(1);
        self
    }

    /// The unsettled messages at which a delivery that needs an ack is refused. 65,536 by default.
    pub fn max_unsettled(mut self, count: u32) -> Self {
        self.role.max_unsettled = count;
        self
    }

    /// How long output may wait without any of it being taken. A minute by default.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.role.stall_timeout = timeout.into();
        self
    }

    /// How long a frame that has begun to arrive may go without a further byte. A minute by default.
    pub fn frame_timeout(mut self, timeout: Duration) -> Self {
        self.role.frame_timeout = timeout.into();
        self
    }

    /// Reports a NACK with `requeue:false` as an ACK, also in `Commit`. It suits a server that keeps
    /// no dead letters. Off by default.
    pub fn discards_as_acks(mut self, on: bool) -> Self {
        self.role.discards_as_acks = on;
        self
    }

    /// What [`limits`](Self::limits) has set.
    pub fn frame_limits(&self) -> Limits {
        self.shared.limits
    }

    /// Writes an LF after each frame, as PHP's STOMP extension needs. Off by default.
    pub fn lf_after_frames(mut self, on: bool) -> Self {
        self.role.lf_after_frames = on;
        self
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
