//! Counters, and a view of each frame, for logs and metrics.

use alloc::boxed::Box;
use core::panic::AssertUnwindSafe;

use super::{Connection, Role};
use crate::codec::Decoder;
use crate::wire::{Frame, Limits, Version};

/// What a connection has read and written since it was made, over all its transports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The frames that were parsed. Heart-beats are not frames.
    pub frames_received: u64,
    /// The frames that were queued for `poll_transmit`, without the CONNECT of a dial that failed.
    pub frames_sent: u64,
    /// The bytes that were received, heart-beats included.
    pub bytes_received: u64,
    /// The bytes that have left through `poll_transmit`, heart-beats included.
    pub bytes_sent: u64,
}

/// Which way a frame went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the peer.
    Received,
    /// To the peer.
    Sent,
}

/// A trait object, so that a program that observes nothing links none of this.
pub(super) trait Observer: Send + Sync {
    fn see_received(&mut self, frame: Frame<&[u8]>);
    fn see_sent(&mut self, bytes: &[u8], dialect: Version);
    /// Forgets a frame that the last transport did not finish.
    fn restart(&mut self);
}

struct Callback<F> {
    call: F,
    /// Output is parsed again as it leaves, which keeps all cost off the writer.
    output: Decoder,
}

impl<F: FnMut(Direction, Frame<&[u8]>) + Send + Sync> Observer for Callback<F> {
    fn see_received(&mut self, frame: Frame<&[u8]>) {
        (self.call)(Direction::Received, frame);
    }

    fn see_sent(&mut self, bytes: &[u8], dialect: Version) {
        self.output.set_version(dialect);
        self.output.feed(bytes);
        while let Ok(Some(frame)) = self.output.next_frame() {
            (self.call)(Direction::Sent, frame.as_borrowed());
        }
    }

    fn restart(&mut self) {
        self.output.clear();
    }
}

impl<R: Role> Connection<R> {
    /// The counters of frames and bytes.
    pub fn stats(&self) -> Stats {
        let link = &self.link;
        Stats {
            frames_received: link.frames_received,
            frames_sent: link.outbox.frames_written() - u64::from(link.frames_replaced),
            bytes_received: link.bytes_received,
            bytes_sent: link.bytes_sent,
        }
    }

    /// How many bytes of frames wait for `poll_transmit`.
    pub fn queued_output(&self) -> u64 {
        self.link.outbox.queued()
    }

    /// Has `observer` called with each frame that `poll_event` parses or `poll_transmit` completes.
    ///
    /// Set it before the first call of `poll_transmit`. A frame's `Debug` leaves secrets out, so
    /// it suits a log.
    ///
    /// ```
    /// # use stomp_proto::{Connection, client};
    /// let mut connection = Connection::client(client::Config::new())?;
    /// connection.observe_frames(|direction, frame| eprintln!("{direction:?}: {frame:?}"));
    /// # Ok::<(), stomp_proto::Error>(())
    /// ```
    pub fn observe_frames(&mut self, observer: impl FnMut(Direction, Frame<&[u8]>) + Send + Sync + 'static) {
        let output = Decoder::new(Limits { max_head: usize::MAX, max_body: usize::MAX });
        self.link.observer = Some(AssertUnwindSafe(Box::new(Callback { call: observer, output })));
    }
}
