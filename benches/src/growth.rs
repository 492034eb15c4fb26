//! Whether time grows with size and no faster: one frame, beside ten of a tenth of its size.

use stomp_proto::{Decoder, Limits};

use crate::harness::Bench;

pub fn run(bench: &mut Bench) {
    let cases = [
        ("a 64 MiB body without content-length", "SEND\n\n", "x", 64 << 20),
        ("a 1 MB header line", "SEND\nx:", "x", 1_000_000),
        ("250,000 headers", "SEND", "\na:b", 250_000),
        ("10 MB of EOLs", "", "\n", 10_000_000),
    ];
    for (name, start, repeated, count) in cases {
        let work = format!("Growth, per KiB: {name}");
        if bench.wants(&work) {
            let frame =
                |count| [start, &repeated.repeat(count), if start.is_empty() { "SEND" } else { "" }, "\n\n\0"].concat();
            let (large, small) = (frame(count), frame(count / 10));
            let tenths = &mut || (0..10).map(|_| decode(&small)).sum::<u64>() / 10;
            bench.compare(&work, (large.len() >> 10, 1), &mut || decode(&large), "a tenth, ten times", tenths);
        }
    }
}

fn decode(input: &str) -> u64 {
    let mut decoder = Decoder::new(Limits::default());
    let read = |bytes| {
        decoder.feed(bytes);
        u64::from(decoder.next_frame().unwrap().is_some())
    };
    input.as_bytes().chunks(1460).map(read).sum()
}
