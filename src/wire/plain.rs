//! Copies header text and checks it in one go. Overlapping loads cover any length without a loop
//! over bytes or a call to memcpy, and the usual lengths all take the same branch.

use super::lanes::{self, Mask, WIDTH};

/// Copies `text` to `room`, which is as long, and says whether it is ASCII with nothing to escape.
#[inline(always)]
pub(super) fn copy_if_plain(text: &[u8], room: &mut [u8]) -> bool {
    let room = &mut room[..text.len()];
    let found = match text.len() {
        len @ 8..=32 => {
            let second = (len - 8).min(8);
            copy_pair::<8>(text, room, [0, second]) | copy_pair::<8>(text, room, [len - 8 - second, len - 8])
        }
        len @ 4..8 => copy_pair::<4>(text, room, [0, len - 4]),
        len @ 2..4 => copy_pair::<2>(text, room, [0, len - 2]),
        1 => copy_pair::<1>(text, room, [0, 0]),
        _ => return copy_any(text, room),
    };
    lanes::bits(found) == 0
}

/// Copies `N` bytes from each of two places, and marks the special ones.
#[inline(always)]
fn copy_pair<const N: usize>(text: &[u8], room: &mut [u8], places: [usize; 2]) -> Mask {
    let mut bytes = [b' '; WIDTH];
    for (part, at) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(places) {
        part.copy_from_slice(&text[at..at + N]);
        room[at..at + N].copy_from_slice(part);
    }
    special(&bytes)
}

#[inline(never)]
fn copy_any(text: &[u8], room: &mut [u8]) -> bool {
    room.copy_from_slice(text);
    let chunks = text.as_chunks().0.iter().chain(text.last_chunk());
    lanes::bits(chunks.fold(Mask::default(), |found, bytes| found | special(bytes))) == 0
}

#[inline(always)]
fn special(bytes: &[u8; WIDTH]) -> Mask {
    lanes::equal(bytes, b':') | lanes::equal(bytes, b'\\') | lanes::below(bytes, b'\r' + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_text_of_any_length_takes_the_short_cut() {
        let text: [u8; 70] = core::array::from_fn(|position| b'a' + position as u8 % 26);
        for len in 0..text.len() {
            let mut room = [0; 70];
            assert!(super::copy_if_plain(&text[..len], &mut room[..len]) && room[..len] == text[..len]);
        }
    }
}
