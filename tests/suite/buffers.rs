//! How much memory a frame keeps alive.

use allocation_counter::measure;
use stomp_proto::{Decoder, Limits};

fn send(body_len: usize) -> Vec<u8> {
    format!("SEND\ncontent-length:{body_len}\n\n{}\0", "x".repeat(body_len)).into()
}

/// The memory that stays when only the frames with a body of `kept_len` are kept of `input`.
fn held_by(kept_len: usize, input: &[u8], read: usize) -> usize {
    let mut kept = Vec::with_capacity(100);
    let memory = measure(|| {
        let mut decoder = Decoder::new(Limits::default());
        for bytes in input.chunks(read) {
            decoder.feed(bytes);
            let frames = std::iter::from_fn(|| decoder.next_frame().unwrap());
            kept.extend(frames.filter(|frame| frame.body().len() == kept_len));
        }
    });
    assert!(!kept.is_empty() && kept.iter().all(|frame| frame.as_wire() == send(kept_len)));
    memory.bytes_current as usize
}

#[test]
fn a_small_frame_after_a_large_one_keeps_little_alive() {
    for large in [100_000, 300_000, 3 << 20, 20 << 20] {
        let input = [send(large), send(64)].concat();
        for read in [1460, 16 << 10, 1 << 20, input.len()] {
            let held = held_by(64, &input, read);
            assert!(held <= 257 << 10, "{held} bytes after a body of {large}, in reads of {read}");
        }
    }
}

#[test]
fn frames_between_larger_ones_keep_at_most_four_times_their_size() {
    let input = [send(3 << 20), send(70_000)].concat().repeat(10);
    let held = held_by(70_000, &input, 64 << 10);
    assert!(held <= 10 * 4 * 70_000, "{held} bytes");
}

#[test]
fn a_frame_that_fills_a_quarter_of_its_buffer_is_not_copied() {
    for (kept_len, is_shared) in [(240_000, false), (260_000, true)] {
        let input = [send(1_000_000 - kept_len), send(kept_len)].concat();
        assert_eq!(held_by(kept_len, &input, input.len()) > 1_000_000, is_shared);
    }
}
