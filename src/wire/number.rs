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
    let (mut len, mut rest) = (3, number);
    while rest >= 1000 {
        (len, rest) = (len + 1, tenth(rest));
    }
    len
}

/// Fills `room`, which is [`decimal_len`] long.
#[inline]
pub(crate) fn write_decimal(mut number: u64, room: &mut [u8]) {
    for digit in room.iter_mut().rev() {
        let rest = tenth(number);
        *digit = b'0' + (number - rest * 10) as u8;
        number = rest;
    }
}

/// `number / 10` by its reciprocal. For a microcontroller the compiler would link a long division.
#[inline]
fn tenth(number: u64) -> u64 {
    ((u128::from(number) * 0xcccc_cccc_cccc_cccd) >> 67) as u64
}
