//! Takes the text out of a client's `["…"]` as it arrives.
//!
//! A JSON library would hold each message whole, so that anyone who has not logged in could take as much memory as the
//! largest frame does.

use std::io;

#[derive(Default)]
pub(super) struct Decoder {
    place: Place,
    /// The first half of a surrogate pair.
    high: Option<u16>,
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    BetweenStrings,
    Text,
    Escape,
    /// Inside `\uXXXX`.
    Unit {
        digits: u8,
        value: u16,
    },
}

impl Decoder {
    pub(super) fn decode(&mut self, mut input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        while let Some(&byte) = input.first() {
            let mut used = 1;
            self.place = match (self.place, byte) {
                (Place::BetweenStrings, b'"') => Place::Text,
                (Place::BetweenStrings, b'[' | b']' | b',' | b' ' | b'\t' | b'\r' | b'\n') => Place::BetweenStrings,
                (Place::BetweenStrings, _) => return Err(invalid("a message is no JSON array of strings")),
                (Place::Text, b'\\') => Place::Escape,
                (Place::Text, b'"') => {
                    self.put(b"", out);
                    Place::BetweenStrings
                }
                (Place::Text, _) => {
                    used = input.iter().position(|byte| matches!(byte, b'"' | b'\\')).unwrap_or(input.len());
                    self.put(&input[..used], out);
                    Place::Text
                }
                (Place::Escape, b'u') => Place::Unit { digits: 0, value: 0 },
                (Place::Escape, _) => {
                    let known = br#""\/bfnrt"#.iter().position(|&letter| letter == byte);
                    self.put(
                        &[b"\"\\/\x08\x0c\n\r\t"[known.ok_or_else(|| invalid("a string has an unknown escape"))?]],
                        out,
                    );
                    Place::Text
                }
                (Place::Unit { digits, value }, _) => {
                    let digit = char::from(byte).to_digit(16).ok_or_else(|| invalid("an escape is not hexadecimal"))?;
                    let value = value << 4 | digit as u16;
                    if digits < 3 { Place::Unit { digits: digits + 1, value } } else { self.put_unit(value, out) }
                }
            };
            input = &input[used..];
        }
        Ok(())
    }

    /// Half a surrogate pair becomes U+FFFD, as it does when a browser encodes it for a plain WebSocket.
    fn put(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.high.take().is_some() {
            out.extend_from_slice("\u{fffd}".as_bytes());
        }
        out.extend_from_slice(bytes);
    }

    fn put_unit(&mut self, unit: u16, out: &mut Vec<u8>) -> Place {
        if (0xd800..0xdc00).contains(&unit) {
            self.put(b"", out);
            self.high = Some(unit);
        } else {
            for character in char::decode_utf16(self.high.take().into_iter().chain([unit])) {
                self.put(character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes(), out);
            }
        }
        Place::Text
    }
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("SockJS: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(input: &str, part_len: usize) -> io::Result<String> {
        let (mut decoder, mut out) = (Decoder::default(), Vec::new());
        input.as_bytes().chunks(part_len).try_for_each(|part| decoder.decode(part, &mut out))?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn it_agrees_with_a_json_parser_however_the_input_is_split() {
        let input = r#"["SEND\n\u0000\"\\\/\b\f\r\t", "ż\u017C😀\ud83d\ude00","" ,"]["]"#;
        let expected = serde_json::from_str::<Vec<String>>(input).unwrap().concat();
        (1..input.len()).for_each(|part_len| assert_eq!(decoded(input, part_len).unwrap(), expected));
    }

    #[test]
    fn half_a_surrogate_pair_is_replaced() {
        assert_eq!(
            decoded(r#"["\ud83da\ude00\ud83d\ud83d\u0041\ud83d"]"#, 1).unwrap(),
            "\u{fffd}a\u{fffd}\u{fffd}\u{fffd}A\u{fffd}"
        );
    }

    #[test]
    fn what_is_no_array_of_strings_is_refused() {
        for input in ["CONNECT\n\n\0", "[1]", r#"["\x"]"#, r#"["\u12g4"]"#] {
            assert!(decoded(input, 3).is_err(), "{input}");
        }
    }
}
