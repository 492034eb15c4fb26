//! Sixteen bytes compared at once. The only module that knows about vector instructions.

pub(super) const WIDTH: usize = 16;

/// Stands in for bytes past the end of the input. No search looks for it.
const PADDING: u8 = b' ';

/// `N` bytes from the start of `bytes`, padded if there are fewer.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) fn window<const N: usize>(bytes: &[u8]) -> [u8; N] {
    match bytes.first_chunk() {
        Some(window) => *window,
        None => padded(bytes),
    }
}

#[cold]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut window = [PADDING; N];
    window[..bytes.len()].copy_from_slice(bytes);
    window
}

/// Bit `i` is set where byte `i` is `wanted`.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) fn equal(bytes: &[u8; WIDTH], wanted: u8) -> u32 {
    matching(bytes, [wanted, wanted], i8::MIN)
}

/// Bit `i` is set where byte `i` is one of `wanted` or, read as signed, is below `floor`.
/// A floor above zero therefore also finds every byte that is not ASCII.
#[cfg(not(target_os = "none"))]
#[inline(always)]
pub(super) fn matching(bytes: &[u8; WIDTH], wanted: [u8; 2], floor: i8) -> u32 {
    use wide::i8x16;
    let lanes: i8x16 = wide::bytemuck::cast(*bytes);
    let [first, second] = wanted.map(|byte| lanes.simd_eq(i8x16::splat(byte as i8)));
    (first | second | lanes.simd_lt(i8x16::splat(floor))).to_bitmask()
}

#[cfg(target_os = "none")]
pub(super) use matching_bytewise as matching;

/// For microcontrollers, where `wide` has no vectors and only costs flash.
#[cfg(any(target_os = "none", test))]
#[inline(never)]
pub(super) fn matching_bytewise(bytes: &[u8; WIDTH], wanted: [u8; 2], floor: i8) -> u32 {
    bytes
        .iter()
        .rev()
        .fold(0, |mask, &byte| mask << 1 | u32::from(byte == wanted[0] || byte == wanted[1] || (byte as i8) < floor))
}

/// The first `wanted` in `bytes`, for matches so near that a call to memchr would cost more.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(super) fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    let (chunks, tail) = bytes.as_chunks();
    for (number, chunk) in chunks.iter().enumerate() {
        let found = equal(chunk, wanted);
        if found != 0 {
            return Some(number * WIDTH + found.trailing_zeros() as usize);
        }
    }
    let in_tail = tail.iter().position(|&byte| byte == wanted)?;
    Some(chunks.len() * WIDTH + in_tail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_microcontroller_path_agrees_with_the_vector_path() {
        for byte in 0..=u8::MAX {
            for lane in 0..WIDTH {
                let mut bytes = *b"a:\\\n\0bcdefgh\xffijk";
                bytes[lane] = byte;
                for floor in [i8::MIN, 1, 14] {
                    let expected = matching(&bytes, *b":\\", floor);
                    assert_eq!(matching_bytewise(&bytes, *b":\\", floor), expected);
                }
            }
        }
    }
}
