//! Frames without a session, at the edges that seeded input seldom reaches.

use stomp_proto::wire::{self, Parser, Writer};
use stomp_proto::{Command, DecodeError, Decoder, EncodeError, Frame, Limits, Text, Version};

fn parse(input: &[u8], version: Version) -> Frame<&[u8]> {
    wire::parse(input, version, Limits::default()).unwrap().unwrap().0
}

#[test]
fn every_header_is_found_however_many_and_long_they_are() {
    for (count, value_len) in [(14, 1), (15, 1), (16, 1), (17, 1), (100, 1), (3, 21_837), (3, 21_838), (5, 30_000)] {
        let value = |number: usize| (number % 10).to_string().repeat(value_len);
        let headers: String = (0..count).map(|number| format!("h{number:02}:{}\n", value(number))).collect();
        let input = format!("SEND\n{headers}h00:again\ncontent-length:1\n\n\0\0");
        let frame = parse(input.as_bytes(), Version::V1_2);
        assert!((0..count).all(|number| frame.header(&format!("h{number:02}")).unwrap() == *value(number)));
        assert_eq!((frame.header("absent"), frame.body(), frame.as_wire()), (None, &b"\0"[..], input.as_bytes()));
    }
}

#[test]
fn a_header_past_64_kibibytes_is_not_confused_with_text_before_it() {
    let input = format!("SEND\npad:late:wrong{}\nlate:right\n\n\0", " ".repeat(65_536 - 11));
    assert_eq!(input.find("late:right"), input.find("late:wrong").map(|decoy| decoy + 65_536));
    assert_eq!(parse(input.as_bytes(), Version::V1_2).header("late").unwrap(), "right");
}

#[test]
fn a_line_that_is_no_command_fails_by_its_twelfth_byte() {
    let error =
        |input: &[u8]| wire::parse(input, Version::V1_2, Limits::default()).err().map(|error| error.to_string());
    assert_eq!([error(b"abcdefghijk"), error(b"UNSUBSCRIBE\r")], [None, None]);
    assert_eq!(error(b"abcdefghijklmnop").unwrap(), "unknown command \"abcdefghijkl\"");
    assert_eq!(error(b"UNSUBSCRIBE\rx").unwrap(), "unknown command \"UNSUBSCRIBE\\r\"");
    assert!(error(b"POST / HTTP/1.1").unwrap().contains("speaks HTTP"));
}

#[test]
fn a_decoders_error_is_final() {
    let mut decoder = Decoder::new(Limits::default());
    decoder.feed(b"SEND\nx:\\t\n\n\0");
    let error = decoder.next_frame().unwrap_err();
    decoder.set_version(Version::V1_0);
    let memory = allocation_counter::measure(|| decoder.feed(&[0; 700]));
    assert_eq!((decoder.next_frame().unwrap_err(), decoder.finish(), memory.count_total), (error, Err(error), 0));
}

#[test]
fn the_end_of_the_stream_is_judged() {
    for (input, is_clean) in
        [("\n", true), ("SEND\n\n\0\r\n", true), ("SE", false), ("SEND\n", false), ("SEND\n\nx", false)]
    {
        let mut decoder = Decoder::new(Limits::default());
        decoder.feed(input.as_bytes());
        while decoder.next_frame().unwrap().is_some() {}
        assert_eq!(decoder.finish(), if is_clean { Ok(()) } else { Err(DecodeError::CutShort) }, "{input:?}");
    }
}

#[test]
fn a_new_version_applies_to_a_frame_that_is_half_read() {
    let mut decoder = Decoder::new(Limits::default());
    decoder.feed(b"MESSAGE\nx:a\\cb\n\nbo");
    assert!(decoder.next_frame().unwrap().is_none());
    decoder.set_version(Version::V1_0);
    decoder.feed(b"dy\0");
    assert_eq!(decoder.next_frame().unwrap().unwrap().header("x").unwrap(), "a\\cb");
}

#[test]
fn a_parser_does_not_start_over() {
    // What was passed over is swapped for bytes that would fail, or end the frame, if read again.
    let (mut parser, rest) = (Parser::new(Version::V1_2, Limits::default()), "x".repeat(200));
    let mut body_len = |input: String| parser.parse(input.as_bytes()).unwrap().map(|(frame, _)| frame.body().len());
    assert_eq!(body_len(format!("SEND\nx:abc{rest}")), None);
    assert_eq!(body_len(format!("SEND\nx:\\t\0{rest}\n\nbody")), None);
    assert_eq!(body_len(format!("SEND\nx:\\t\0{rest}\n\n\0\0\0\0more")), None);
    assert_eq!(body_len(format!("SEND\nx:\\t\0{rest}\n\n\0\0\0\0\0\0\0\0!\0")), Some(9));
}

#[test]
fn a_long_body_ends_at_its_first_nul_wherever_the_reads_do() {
    for (len, is_eager) in (0..1700).step_by(3).flat_map(|len| [(len, true), (len, false)]) {
        let (mut decoder, body) = (Decoder::new(Limits::default()), vec![b'x'; len]);
        decoder.feed(b"SEND\n\nab");
        assert!(decoder.next_frame().unwrap().is_none());
        if !is_eager {
            decoder.feed(b"\0SEND\n\nab");
        }
        decoder.feed(&[&body[..], b"\0SEND\n\n", &[b'y'; 1100], b"\0"].concat());
        let lens: Vec<_> =
            std::iter::from_fn(|| decoder.next_frame().unwrap()).map(|frame| frame.body().len()).collect();
        assert_eq!(lens, [2, len + 2, 1100][usize::from(is_eager)..]);
    }
}

#[test]
fn a_parser_survives_input_that_shrinks() {
    let input = b"\n\nSEND\na:b\ncontent-length:2\n\nhi\0";
    for seen in 0..input.len() {
        for shorter in 0..seen {
            let mut parser = Parser::new(Version::V1_2, Limits::default());
            assert!(
                parser.parse(&input[..seen]).unwrap().is_none() && parser.parse(&input[..shorter]).unwrap().is_none()
            );
            assert_eq!(parser.parse(input).unwrap().unwrap().0.body(), b"hi");
        }
    }
}

#[test]
fn text_compares_and_prints_as_it_was_meant() {
    let frame = parse(b"MESSAGE\nx:a\\cb\\n\xff\ny:a\\cb\n\n\0", Version::V1_2);
    let [odd, plain] = ["x", "y"].map(|name| frame.header(name).unwrap());
    assert!(plain == "a:b" && plain != "a\\cb" && plain != "a:" && plain != "a:c" && plain == Text::from("a:b"));
    assert_eq!(format!("{odd:?} {odd}"), "\"a:b\\n\u{fffd}\" a:b\n\u{fffd}");
    assert_eq!(odd.unescape_into(&mut [0; 4]), Err(EncodeError::BufferTooSmall { needed: 5 }));
}

#[test]
fn a_frame_is_encoded_for_another_version_or_refused() {
    let (frame, mut out) = (parse(b"MESSAGE\r\nx:a\\cb\xff\r\ny:\\r\r\n\r\nhi\0", Version::V1_2), Vec::new());
    assert!(frame.encode(Version::V1_1, &mut out).unwrap_err().to_string().starts_with("the header \"y\" cannot"));
    frame.encode(Version::V1_2, &mut out).unwrap();
    assert_eq!(out, b"MESSAGE\nx:a\\cb\xff\ny:\\r\n\nhi\0");

    let mut writer = Writer::new(&mut out, Command::Send, Version::V1_2);
    writer.header("x", frame.header("x").unwrap()).header("", "only the first refusal is kept");
    assert!(format!("{writer:?}").contains("Send"));
    assert!(writer.finish(b"").unwrap_err().to_string().ends_with("it is not UTF-8"));
}

#[test]
fn frames_are_equal_if_they_mean_the_same() {
    let frame = parse(b"SEND\na:b:c\n\nhi\0", Version::V1_2);
    assert_eq!(frame, parse(b"SEND\r\na:b\\cc\r\n\r\nhi\0", Version::V1_2).compact());
    for other in [&b"ERROR\na:b:c\n\nhi\0"[..], b"SEND\na:b\n\nhi\0", b"SEND\na:b:c\n\nho\0"] {
        assert_ne!(frame, parse(other, Version::V1_2));
    }
}

#[test]
fn lengths_are_written_with_any_number_of_digits() {
    let body = vec![b'x'; 1_000_000];
    for len in (0..=6).flat_map(|power| [10_usize.pow(power) - 1, 10_usize.pow(power)]) {
        let mut out = Vec::new();
        stomp_proto::encode(&mut out, Command::Send, Version::V1_2, &body[..len], |writer| {
            _ = writer.header("x", &"y".repeat(len % 997))
        })
        .unwrap();
        assert_eq!(parse(&out, Version::V1_2).header("content-length").unwrap(), *len.to_string());
    }
}

#[test]
fn a_special_byte_is_escaped_wherever_it_stands() {
    for len in 1..70 {
        for position in 0..len {
            let (mut out, [before, after]) =
                (Vec::new(), [position, len - position - 1].map(|count| "x".repeat(count)));
            stomp_proto::encode(&mut out, Command::Begin, Version::V1_2, b"", |writer| {
                _ = writer.header("a", &format!("{before}\r{after}"))
            })
            .unwrap();
            assert_eq!(out, format!("BEGIN\na:{before}\\r{after}\n\n\0").as_bytes());
        }
    }
}
