//! Quick hashes for an [`Index`](super::Index) of the ids that this end makes.

/// A number that stands for some bytes. Up to seven are their own fingerprint; from the eighth on
/// they are mixed in. The client keys only on ids of its own making, so nobody can aim for collisions.
#[inline]
pub(crate) fn fingerprint(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let mix = |print: u64, word: &[u8; 8]| (print.rotate_left(23) ^ u64::from_le_bytes(*word)).wrapping_mul(GOLDEN);
    let short = rest.iter().fold(1, |print, &byte| print << 8 | u64::from(byte));
    if words.is_empty() { short } else { words.iter().fold(short, mix) | 1 << 63 }
}

#[inline]
pub(crate) fn hash(number: u64) -> u32 {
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
