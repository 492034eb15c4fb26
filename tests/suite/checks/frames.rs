use arbitrary::{Result, Unstructured};
use stomp_proto::wire::{self, Parser, Writer};
use stomp_proto::{Command, DecodeError, Decoder, EncodeError, Frame, Limits, Version};

use super::generate::{self, one_in};
use super::reference::{self, Fault, Plain};

type Stream = (Vec<Plain>, Option<DecodeError>);

/// The vector scan agrees with the reference parser, however the input is split.
pub fn decode(u: &mut Unstructured<'_>) -> Result<()> {
    if one_in(u, 3)? {
        return super::salvage::salvage(u);
    }
    let version = generate::version(u)?;
    let mut limits = Limits::default();
    if one_in(u, 4)? {
        limits = Limits { max_head: u.int_in_range(0..=200)?, max_body: u.int_in_range(0..=30)? };
    }
    let step = *u.choose(&[1, 2, 7, 63, 64, 65, 300])?;
    let mut input = Vec::new();
    for _ in 0..u.int_in_range(1..=3)? {
        input.extend(generate::wire(u)?);
    }
    let whole = parse_whole(&input, version, limits);
    let first = wire::parse(&input, version, limits).ok().flatten().map(|(frame, _)| Plain::from(frame));
    assert_eq!(first.as_ref(), whole.0.first());
    assert_eq!(decode_in_steps(&input, step, version, limits), whole, "Decoder on {}", input.escape_ascii());
    assert_eq!(parse_in_steps(&input, step, version, limits), whole, "Parser on {}", input.escape_ascii());
    Ok(())
}

fn parse_whole(mut input: &[u8], version: Version, limits: Limits) -> Stream {
    let (mut parser, mut frames) = (Parser::new(version, limits), Vec::new());
    loop {
        let parsed = parser.parse(input);
        let plain = parsed.map(|parsed| parsed.map(|(frame, used)| (frame.into(), used))).map_err(Fault::from);
        assert_eq!(
            plain,
            reference::parse(input, frames.is_empty(), version, limits),
            "{version} {}",
            input.escape_ascii()
        );
        let Ok(Some((frame, used))) = parsed else {
            return (frames, parsed.err());
        };
        check_accessors(frame);
        frames.push(frame.into());
        input = &input[used..];
    }
}

fn check_accessors(frame: Frame<&[u8]>) {
    let headers = Plain::from(frame).headers;
    let names = headers.iter().filter_map(|(name, _)| str::from_utf8(name).ok());
    for name in names.chain(["destination", "x", "absent", "", "x:a", "x\\c"]) {
        let first = headers.iter().find(|(other, _)| other == name.as_bytes()).map(|(_, value)| &value[..]);
        assert_eq!(frame.header(name).map(|value| value.to_bytes()).as_deref(), first, "{name:?} in {headers:?}");
    }
    for ((_, text), (_, bytes)) in frame.headers().zip(&headers) {
        assert_eq!(text.to_str().ok().as_deref(), str::from_utf8(bytes).ok());
        assert_eq!(text.to_string(), String::from_utf8_lossy(bytes));
        assert_eq!(text.unescape_into(&mut vec![0; bytes.len()]), Ok(&bytes[..]));
        for ((_, other), (_, other_bytes)) in frame.headers().zip(&headers).take(8) {
            assert_eq!(text == other, bytes == other_bytes);
        }
    }
}

fn decode_in_steps(input: &[u8], step: usize, version: Version, limits: Limits) -> Stream {
    let (mut decoder, mut frames) = (Decoder::new(limits), Vec::new());
    decoder.set_version(version);
    for part in input.chunks(step) {
        decoder.feed(part);
        // Keeping the frames keeps their buffers shared, which is the harder case.
        frames.extend(std::iter::from_fn(|| decoder.next_frame().ok().flatten()));
    }
    (frames.iter().map(|frame| frame.as_borrowed().into()).collect(), decoder.next_frame().err())
}

fn parse_in_steps(input: &[u8], step: usize, version: Version, limits: Limits) -> Stream {
    let (mut parser, mut frames, mut start) = (Parser::new(version, limits), Vec::new(), 0);
    for end in (0..input.len()).step_by(step).map(|at| input.len().min(at + step)) {
        loop {
            match parser.parse(&input[start..end]) {
                Ok(Some((frame, used))) => {
                    frames.push(frame.into());
                    start += used;
                }
                Ok(None) => break,
                Err(error) => return (frames, Some(error)),
            }
        }
        if end % 2 == 0 {
            start += parser.take_leading_eols();
        }
    }
    (frames, None)
}

/// What is written parses back as it was given, and only what cannot be carried is refused.
pub fn round_trip(u: &mut Unstructured<'_>) -> Result<()> {
    let (version, command, body, is_counted) =
        (generate::version(u)?, *u.choose(&Command::ALL)?, generate::body(u)?, u.arbitrary::<bool>()?);
    let mut headers = Vec::new();
    for _ in 0..u.int_in_range(0..=5)? {
        headers.push((generate::name(u)?, if one_in(u, 8)? { u.arbitrary()? } else { generate::text(u)? }));
    }
    let write = |writer: &mut Writer<'_>| {
        for (name, value) in &headers {
            writer.header(name, value);
        }
        if !is_counted {
            writer.without_content_length();
        }
    };
    let mut out = b"before".to_vec();
    let encoded = stomp_proto::encode(&mut out, command, version, &body, write);
    let wire = out.strip_prefix(b"before").unwrap();

    let kept = headers.iter().filter(|(name, _)| name != "content-length");
    let has_body = matches!(command, Command::Send | Command::Message | Command::Error);
    assert_eq!(
        encoded.is_ok(),
        (has_body || !body.starts_with(b"\0"))
            && kept.clone().all(|(name, value)| can_carry(command, version, name, value)),
        "{headers:?}"
    );
    if encoded.is_err() {
        assert_eq!(wire, b"");
        return Ok(());
    }
    for room in [wire.len(), u.int_in_range(0..=wire.len() - 1)?] {
        let mut buffer = vec![0; room];
        let mut writer = Writer::new(&mut buffer, command, version);
        write(&mut writer);
        match writer.finish(&body) {
            Ok(len) => assert_eq!(&buffer[..len], wire),
            Err(error) => {
                assert_eq!((error, room < wire.len()), (EncodeError::BufferTooSmall { needed: wire.len() }, true))
            }
        }
    }

    let unpadded = |value: &str| value.trim_start_matches(|c| c == ' ' && version == Version::V1_0).into();
    let mut expected: Vec<(Vec<u8>, Vec<u8>)> =
        kept.map(|(name, value)| (name.clone().into(), unpadded(value))).collect();
    if is_counted && (has_body || !body.is_empty()) || body.contains(&0) {
        expected.push(("content-length".into(), body.len().to_string().into()));
    }
    let (frame, used) = wire::parse(wire, version, Limits::default()).unwrap().unwrap();
    assert_eq!((Plain::from(frame), used), (Plain { command, headers: expected, body: body.to_vec() }, wire.len()));

    let mut again = Vec::new();
    frame.compact().encode(version, &mut again).unwrap();
    assert_eq!(Plain::from(wire::parse(&again, version, Limits::default()).unwrap().unwrap().0), frame.into());
    Ok(())
}

fn can_carry(command: Command, version: Version, name: &str, value: &str) -> bool {
    let is_literal =
        version == Version::V1_0 || matches!(command, Command::Connect | Command::Stomp | Command::Connected);
    let forbidden = match version {
        _ if is_literal => "\0\r\n",
        Version::V1_1 => "\0\r",
        _ => "\0",
    };
    let is_forbidden = |c| forbidden.contains(c);
    !(name.is_empty()
        || name.contains(is_forbidden)
        || value.contains(is_forbidden)
        || is_literal && name.contains(':'))
}
