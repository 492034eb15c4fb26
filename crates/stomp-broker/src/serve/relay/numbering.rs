//! Tells from the instances' numbers whether a message was missed. ActiveMQ drops them without a word.

use std::collections::HashMap;
use std::time::Duration;

/// How often an instance repeats its last number.
pub(super) const BEAT: Duration = Duration::from_secs(2);
/// An instance that is connected has been heard by then.
pub(super) const SILENCE: Duration = Duration::from_secs(10);
/// When an instance that has gone is forgotten.
const MEMORY: Duration = Duration::from_secs(3600);

/// An instance's mark on what it sends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub(super) instance: u64,
    /// How often its client has reconnected.
    pub(super) session: u64,
    /// How many messages it had sent before that session.
    pub(super) earlier: u64,
    /// How many it has sent, with this one unless that is a beat.
    pub(super) number: u64,
}

/// What was heard since the subscription was last made. Times count from then.
#[derive(Default)]
pub(super) struct Numbering {
    last: HashMap<u64, (u64, Duration)>,
}

impl Numbering {
    /// Notes a stamp, and says whether a message before it is missing.
    pub(super) fn shows_gap(&mut self, stamp: &Stamp, is_beat: bool, now: Duration) -> bool {
        let before = stamp.number.saturating_sub(u64::from(!is_beat));
        let expected = match self.last.get(&stamp.instance) {
            Some(&(number, _)) => number,
            // What it sent before we listened was for no client of ours.
            None if now < SILENCE => before,
            None => stamp.earlier,
        };
        if self.last.len() == self.last.capacity() {
            self.last.retain(|_, (_, heard_at)| now - *heard_at < MEMORY);
        }
        self.last.insert(stamp.instance, (stamp.number.max(expected), now));
        before > expected
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the seconds, the instance, its `earlier`, its number and whether it is a beat.
    fn gaps<const N: usize>(steps: [(u64, u64, u64, u64, bool); N]) -> [bool; N] {
        let mut numbering = Numbering::default();
        steps.map(|(seconds, instance, earlier, number, is_beat)| {
            numbering.shows_gap(&Stamp { instance, session: 0, earlier, number }, is_beat, Duration::from_secs(seconds))
        })
    }

    #[test]
    fn a_gap_shows_once_in_the_next_message_or_beat() {
        let steps =
            [(0, 1, 0, 7, false), (1, 1, 0, 7, true), (2, 1, 0, 9, false), (3, 1, 0, 10, true), (4, 1, 0, 11, false)];
        assert_eq!(gaps(steps), [false, false, true, true, false]);
    }

    #[test]
    fn a_latecomer_has_to_be_heard_from_the_start_of_its_session() {
        let steps = [(60, 1, 0, 1, false), (60, 2, 0, 2, false), (60, 3, 500, 500, true), (60, 4, 500, 501, true)];
        assert_eq!(gaps(steps), [false, true, false, true]);
    }
}
