use alloc::{format, vec, vec::Vec};

use bytes::Bytes;

use super::{Command, Outbox, Payload, Version};

fn room_after_each_frame(max_joined: usize, body: &[u8]) -> impl Iterator<Item = usize> {
    let mut outbox = Outbox::new(max_joined, false);
    (0..1000).map(move |_| {
        outbox.write(Command::Send, Version::V1_2, Payload::of(body), |_| {}).unwrap();
        outbox.buffer.bytes.len() - outbox.filled
    })
}

#[test]
fn room_is_zeroed_in_batches_that_grow_with_the_traffic() {
    const FRAME: usize = "SEND\ncontent-length:0\n\n\0".len();
    assert_eq!(room_after_each_frame(64 << 10, b"").next(), Some(64 - FRAME));
    assert_eq!(room_after_each_frame(64 << 10, b"").max(), Some(8192 - FRAME));
    assert_eq!(room_after_each_frame(256, b"").max(), Some(128 - FRAME));
}

#[test]
fn a_long_body_leaves_room_for_the_next_head_only() {
    assert_eq!(room_after_each_frame(64 << 10, &[0; 600]).last(), Some(256));
}

/// Queues a SEND, and returns what it has to look like.
fn send(outbox: &mut Outbox, body: &Bytes, is_shared: bool) -> Vec<u8> {
    let payload = if is_shared { Payload::of(body) } else { Payload::of(&body[..]) };
    outbox.write(Command::Send, Version::V1_2, payload, |_| {}).unwrap();
    let trailer: &[u8] = if outbox.has_lf_after_frames { b"\0\n" } else { b"\0" };
    [format!("SEND\ncontent-length:{}\n\n", body.len()).as_bytes(), body, trailer].concat()
}

fn buffers(outbox: &mut Outbox) -> Vec<Bytes> {
    core::iter::from_fn(|| outbox.take()).collect()
}

#[test]
fn a_stream_is_cut_at_max_joined_but_not_below_512_bytes() {
    for (max_joined, longest) in [(0, 512), (511, 512), (4096, 4096)] {
        for is_shared in [false, true] {
            let mut outbox = Outbox::new(max_joined, false);
            let frame = send(&mut outbox, &Bytes::from(vec![0x80; 10_000]), is_shared);
            let buffers = buffers(&mut outbox);
            assert_eq!((buffers.iter().map(Bytes::len).max(), buffers.concat()), (Some(longest), frame));
        }
    }
}

#[test]
fn a_split_body_is_not_copied_and_its_characters_stay_whole() {
    let (mut outbox, body) = (Outbox::new(64 << 10, true), Bytes::from("aé☃𝄞".repeat(300)));
    for size in [0, 5, 6, 7, 1000] {
        outbox.split_frames_above(Some(size));
        let frame = send(&mut outbox, &body, true);
        let buffers = buffers(&mut outbox);
        assert!(buffers.iter().all(|buffer| buffer.len() <= size.max(4) as usize && str::from_utf8(buffer).is_ok()));
        let shared = buffers.iter().filter(|buffer| body.as_ptr_range().contains(&buffer.as_ptr()));
        assert_eq!((shared.map(Bytes::len).sum::<usize>(), buffers.concat()), (body.len(), frame));
    }
}

#[test]
fn any_settings_and_withdrawals_leave_whole_frames() {
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (is_one_frame, split) = (rng.bool(), rng.bool().then(|| rng.u32(4..1500)));
        let mut outbox = Outbox::new(rng.usize(..3000), false);
        outbox.set_one_frame_per_buffer(is_one_frame);
        outbox.split_frames_above(split);
        outbox.set_lf_after_frames(rng.bool());
        let (mut frames, mut taken) = (Vec::new(), Vec::new());
        for _ in 0..6 {
            let (start, body) = (outbox.written(), Bytes::from(vec![rng.u8(..); rng.usize(..2000)]));
            let frame = send(&mut outbox, &body, rng.bool());
            frames.push((start..outbox.written(), frame));
            taken.extend(rng.bool().then(|| outbox.take()).flatten());
        }
        let withdrawn: Vec<_> =
            frames.extract_if(.., |(range, _)| range.start >= outbox.taken() && rng.bool()).collect();
        outbox.withdraw(withdrawn.into_iter().map(|(range, _)| range));
        let mut frames: Vec<_> = frames.into_iter().map(|(_, frame)| frame).collect();
        frames.push(send(&mut outbox, &Bytes::new(), false));
        taken.extend(buffers(&mut outbox));

        assert_eq!((taken.concat(), outbox.queued(), outbox.frames_written()), (frames.concat(), 0, 7), "seed {seed}");
        assert!(taken.iter().all(|buffer| buffer.len() <= outbox.max_buffer()), "seed {seed}");
        for frame in frames.iter().filter(|_| is_one_frame) {
            let (mut len, mut count) = (0, 0);
            while len < frame.len() {
                (len, count) = (len + taken.remove(0).len(), count + 1);
            }
            assert!(len == frame.len() && (count == 1 || len > outbox.max_buffer()), "seed {seed}");
        }
    }
}
