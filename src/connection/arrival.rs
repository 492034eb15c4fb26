//! Time in which one large frame is arriving does not count against what waits behind it.

use core::mem::replace;

use super::{Link, Millis, Timestamp};

/// A frame that takes this long to arrive holds up those behind it.
const SLOW_FRAME: Millis = Millis(1000);

/// The link's counters of input at the last tick, and since when the same frame has been arriving.
#[derive(Default)]
pub(crate) struct Arrival {
    frames: u64,
    bytes: u64,
    since: Timestamp,
}

impl Arrival {
    pub(crate) fn tick(&mut self, link: &mut Link) {
        let has_grown = replace(&mut self.bytes, link.bytes_received) != link.bytes_received;
        if replace(&mut self.frames, link.frames_received) != link.frames_received || !link.is_inside_frame() {
            self.since = link.timers.now();
        } else if has_grown && link.timers.now().since(self.since) >= SLOW_FRAME {
            link.note_busy_for(Millis::ZERO);
        }
    }
}
