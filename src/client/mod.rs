#![doc = include_str!("../../docs/client.md")]

mod acks;
mod by_name;
mod commands;
mod commit;
mod config;
mod errors;
mod event;
mod handshake;
mod message;
mod messages;
mod probe;
mod profile;
mod receipts;
mod reconnect;
mod refusals;
mod send;
mod session;
mod streams;
mod subscriptions;
mod transactions;
mod unreadable;
mod unsubscribe;

pub use acks::Settled;
pub use config::Config;
pub use event::{Connected, EndReason, Event, Outcome, UnknownReason};
pub use message::{AckToken, Message};
pub use profile::Broker;
pub(crate) use profile::is_queue_header;
pub use refusals::SubscriptionState;
pub use session::Client;
pub use unreadable::Unreadable;

/// A number that stands for some bytes. Up to seven are their own fingerprint; from the eighth on
/// they are mixed in. The client keys only on ids of its own making, so nobody can aim for collisions.
#[inline]
fn fingerprint(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let mix = |print: u64, word: &[u8; 8]| (print.rotate_left(23) ^ u64::from_le_bytes(*word)).wrapping_mul(GOLDEN);
    let short = rest.iter().fold(1, |print, &byte| print << 8 | u64::from(byte));
    if words.is_empty() { short } else { words.iter().fold(short, mix) | 1 << 63 }
}

#[inline]
fn hash(number: u64) -> u32 {
    ((number ^ number >> 32).wrapping_mul(GOLDEN) >> 32) as u32
}

/// 2⁶⁴ divided by the golden ratio, which spreads neighbouring numbers far apart.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeSet, format};

    use super::fingerprint;

    #[test]
    fn a_long_id_never_has_the_fingerprint_of_a_short_one() {
        assert_eq!(fingerprint(b"s1"), 0x01_7331);
        let long: BTreeSet<_> =
            (0..10_000).map(|number| fingerprint(format!("{number:08}{:08}", number / 7).as_bytes())).collect();
        assert!(long.len() == 10_000 && long.iter().all(|&print| print > fingerprint(&[0xff; 7]) << 6));
        assert_ne!(fingerprint(b"orders-01"), fingerprint(b"orders-02"));
    }
}
