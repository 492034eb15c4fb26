//! Decimal numbers, read and written in place: a detour through a string costs as much as the rest
//! of a small frame's head.

/// The digits that `text` starts with, and the rest. A number too large to hold stays huge.
#[inline]
pub(crate) fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut rest) = (0_u64, text);
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        number = number.min(u64::MAX / 16) * 10 + u64::from(digit - b'0');
        rest = after;
    }
    (rest.len() < text.len()).then_some((number, rest))
}

#[inline]
pub(crate) fn decimal_len(number: u64) -> usize {
    if number < 1000 {
        return 1 + usize::from(number >= 10) + usize::from(number >= 100);
    }
    number.ilog10() as usize + 1
}

/// Fills `room`, which is [`decimal_len`] long.
#[inline]
pub(crate) fn write_decimal(mut number: u64, room: &mut [u8]) {
    for digit in room.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
