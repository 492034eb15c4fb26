//! Sixteen bytes compared at once. The only module that knows about vector instructions.
//!
//! A comparison gives a mask, which combines with `|`, `&` and `!`. [`bits`] turns it into a
//! number whose bit `i` stands for byte `i`.

use super::HAS_SHORT_CUTS;

#[cfg(stomp_small_code)]
pub(super) use bytewise::{Mask, below, bits, equal};
#[cfg(not(stomp_small_code))]
pub(super) use vector::{Mask, below, bits, equal};

pub(super) const WIDTH: usize = 16;

#[cfg(any(test, not(stomp_small_code)))]
mod vector {
    use wide::bytemuck::cast;

    pub(crate) type Mask = wide::i8x16;

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn equal(bytes: &[u8; 16], wanted: u8) -> Mask {
        cast::<_, Mask>(*bytes).simd_eq(Mask::splat(wanted as i8))
    }

    /// The bytes under `floor`, and all that are not ASCII.
    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn below(bytes: &[u8; 16], floor: u8) -> Mask {
        cast::<_, Mask>(*bytes).simd_lt(Mask::splat(floor as i8))
    }

    #[cfg_attr(not(stomp_small_code), inline(always))]
    pub(crate) fn bits(mask: Mask) -> u32 {
        mask.to_bitmask()
    }
}

/// For microcontrollers, where `wide` has no vectors and only costs flash.
#[cfg(any(stomp_small_code, test))]
mod bytewise {
    pub(crate) type Mask = u16;

    pub(crate) fn equal(bytes: &[u8; 16], wanted: u8) -> Mask {
        bytes.iter().rev().fold(0, |mask, &byte| mask << 1 | Mask::from(byte == wanted))
    }

    pub(crate) fn below(bytes: &[u8; 16], floor: u8) -> Mask {
        bytes.iter().rev().fold(0, |mask, &byte| mask << 1 | Mask::from((byte as i8) < floor as i8))
    }

    pub(crate) fn bits(mask: Mask) -> u32 {
        mask.into()
    }
}

/// Whether `test` picks a byte in any of the whole vectors of `bytes`.
#[inline(always)]
pub(super) fn has_any(bytes: &[u8], test: impl Fn(&[u8; WIDTH]) -> Mask) -> bool {
    bits(bytes.as_chunks().0.iter().fold(Mask::default(), |any, bytes| any | test(bytes))) != 0
}

/// Whether `bytes` hold `wanted`. Overlapping loads let all the usual lengths of a header take the same branch.
#[inline(always)]
pub(crate) fn contains(bytes: &[u8], wanted: u8) -> bool {
    if !HAS_SHORT_CUTS || !(8..=64).contains(&bytes.len()) {
        return find(bytes, wanted).is_some();
    }
    let test = |bytes: &_| equal(bytes, wanted);
    if bytes.len() <= 32 {
        has_any(cover::<8>(bytes).as_flattened(), test)
    } else {
        has_any(cover::<16>(bytes).as_flattened(), test)
    }
}

/// Four parts that together hold every byte, of which there are from `N` to four times as many.
#[inline(always)]
fn cover<const N: usize>(bytes: &[u8]) -> [[u8; N]; 4] {
    let last = bytes.len() - N;
    let part = |at: usize| bytes[at..].first_chunk().copied().unwrap_or([0; N]);
    [part(0), part(last.min(N)), part(last.saturating_sub(N)), part(last)]
}

/// The first `wanted` in `bytes`, for matches so near that a call to memchr would cost more.
#[cfg_attr(not(stomp_small_code), inline(always))]
pub(crate) fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    let Some(last) = bytes.last_chunk().filter(|_| HAS_SHORT_CUTS) else {
        return bytes.iter().position(|&byte| byte == wanted);
    };
    for (number, chunk) in bytes.as_chunks().0.iter().enumerate() {
        let found = bits(equal(chunk, wanted));
        if found != 0 {
            return Some(number * WIDTH + found.trailing_zeros() as usize);
        }
    }
    let found = bits(equal(last, wanted));
    (found != 0).then(|| bytes.len() - WIDTH + found.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use super::{WIDTH, bytewise, vector};

    #[test]
    fn a_byte_is_found_at_any_place_in_text_of_any_length() {
        for len in 0..70 {
            for place in 0..=len {
                let mut text = [b'x'; 70];
                text[place] = 0;
                assert_eq!(super::contains(&text[..len], 0), place < len);
            }
        }
    }

    #[test]
    fn the_microcontroller_path_agrees_with_the_vector_path() {
        for byte in 0..=u8::MAX {
            for lane in 0..WIDTH {
                let mut bytes = *b"a:\\\n\0bcdefgh\xffijk";
                bytes[lane] = byte;
                assert_eq!(bytewise::bits(bytewise::equal(&bytes, b':')), vector::bits(vector::equal(&bytes, b':')));
                assert_eq!(bytewise::bits(bytewise::below(&bytes, 14)), vector::bits(vector::below(&bytes, 14)));
            }
        }
    }
}
