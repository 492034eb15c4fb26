//! Input that is near enough to STOMP to get past the first check.

use std::time::Duration;

use arbitrary::{Result, Unstructured};
use stomp_proto::bytes::Bytes;
use stomp_proto::{AckMode, Command, Config, Role, Version};

pub const MODES: [AckMode; 3] = [AckMode::Auto, AckMode::Client, AckMode::ClientIndividual];

const NAMES: [&str; 10] = [
    "content-length",
    "destination",
    "subscription",
    "ack",
    "receipt",
    "x",
    "id",
    "a-name-of-over-16-bytes",
    "content-type",
    "redelivered",
];
const WORDS: [&str; 12] = [
    "a",
    "0",
    "3",
    "/queue/orders",
    "é",
    " ",
    "c",
    "n",
    "a-value-that-is-long-enough-to-cross-vectors",
    ":",
    "T_s@@1",
    "☃",
];
const AWKWARD: [&[u8]; 14] =
    [b"\\c", b"\\n", b"\\r", b"\\\\", b"\\c", b"\\\\", b"\\", b"\r", b"\n", b"\0", b"\xff", b":", b"\r\n", b"\\t"];

pub fn one_in(u: &mut Unstructured<'_>, chances: u8) -> Result<bool> {
    Ok(u.int_in_range(1..=chances)? == chances)
}

pub fn name(u: &mut Unstructured<'_>) -> Result<String> {
    if one_in(u, 4)? { text(u) } else { Ok((*u.choose(&NAMES)?).to_owned()) }
}

/// Text as a caller might pass it, now and then with bytes that mean something on the wire.
pub fn text(u: &mut Unstructured<'_>) -> Result<String> {
    let mut text = String::new();
    for _ in 0..u.int_in_range(0..=4)? {
        text += if one_in(u, 8)? { u.choose(&["\\", "\n", "\r", "\0", "\t", "\\"])? } else { u.choose(&WORDS)? };
    }
    Ok(text)
}

pub fn body(u: &mut Unstructured<'_>) -> Result<Bytes> {
    let len = if one_in(u, 8)? { u.int_in_range(500..=700)? } else { u.int_in_range(0..=20)? };
    let first: u8 = u.arbitrary()?;
    Ok((0..len).map(|position: usize| first.wrapping_add(position as u8)).collect())
}

/// A frame that is mostly in order, or the fuzzer's own bytes.
pub fn wire(u: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    if one_in(u, 16)? {
        return Ok(u.arbitrary::<&[u8]>()?.into());
    }
    let eol = *u.choose(&["\n", "\n", "\r\n"])?;
    let command = if u.arbitrary()? { Command::Message } else { *u.choose(&Command::ALL)? };
    let mut frame = format!("{}{command}{eol}", eol.repeat(u.int_in_range(0..=2)?)).into_bytes();
    let body = body(u)?;
    for _ in 0..u.int_in_range(0..=8)? {
        let name = *u.choose(&NAMES)?;
        frame.extend(format!("{name}:").bytes());
        if name == "content-length" && !one_in(u, 8)? {
            frame.extend(body.len().to_string().bytes());
        } else {
            for _ in 0..u.int_in_range(0..=3)? {
                frame.extend(if one_in(u, 5)? { *u.choose(&AWKWARD[..6])? } else { u.choose(&WORDS)?.as_bytes() });
            }
        }
        frame.extend(eol.bytes());
    }
    frame.extend(eol.bytes().chain(body).chain([0]));
    while one_in(u, 3)? {
        let at = u.int_in_range(0..=frame.len() - 1)?;
        frame.splice(at..at + u.int_in_range(0..=1)?, u.choose(&AWKWARD)?.iter().copied());
    }
    Ok(frame)
}

/// A MESSAGE that may be over either limit or have a wrong length, and whose body may hold a frame.
pub fn large_message(u: &mut Unstructured<'_>) -> Result<Vec<u8>> {
    let eol = *u.choose(&["\n", "\n", "\r\n"])?;
    let body = "x".repeat(u.int_in_range(0..=40)?) + u.choose(&["", "", "\0MESSAGE\nforged:yes\n\n"])?;
    let mut head = format!("MESSAGE{eol}");
    for _ in 0..u.int_in_range(0..=5)? {
        let name =
            u.choose(&["subscription:", "ack:", "message-id:", "destination:", "x:", "ack", "content-length:"])?;
        // The longest line that is kept of an oversized head has 4096 bytes.
        // Such a line uses up input, since the bound on memory goes by the input's length.
        let is_long = one_in(u, 16)? && u.bytes(32).is_ok();
        let len = if is_long { u.int_in_range(4076..=4096)? } else { *u.choose(&[1, 1, 9, 150])? };
        head += &format!("{name}{}{eol}", "0".repeat(len));
    }
    match u.int_in_range(0..=11)? {
        0 | 1 => {}
        2 => head += &format!("content-length:{}{eol}", u.choose(&["3", "abc", "4294967295", "4294967296"])?),
        _ => head += &format!("content-length:{}{eol}", body.len()),
    }
    Ok(format!("{head}{eol}{body}\0{eol}").into())
}

/// Small marks and sizes, so that short runs meet them.
pub fn settings<R: Role>(u: &mut Unstructured<'_>, config: Config<R>) -> Result<Config<R>> {
    Ok(config
        .read_mark(*u.choose(&[64 << 10, 100, 0])?)
        .output_mark(*u.choose(&[8 << 20, 300, 0])?)
        .max_joined(*u.choose(&[64 << 10, 200, 1])?)
        .one_frame_per_buffer(one_in(u, 4)?)
        .heart_beat(Duration::from_secs(1), Duration::from_secs(1)))
}

pub fn version(u: &mut Unstructured<'_>) -> Result<Version> {
    u.choose(&[Version::V1_2, Version::V1_1, Version::V1_0]).copied()
}

/// A pick among the latest few, where the interesting states are.
pub fn recent<T: Clone>(u: &mut Unstructured<'_>, items: &[T]) -> Result<Option<T>> {
    Ok(items.iter().rev().nth(u.int_in_range(0..=items.len().clamp(1, 5) - 1)?).cloned())
}
