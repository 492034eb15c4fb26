//! More large frames than there is room for.

use stomp_broker::{ClientId, Router, User};

use crate::harness::{World, text};

const MIB: usize = 1 << 20;
const STEP_MS: u64 = 100;

fn frame(destination: &str, len: usize) -> Vec<u8> {
    let head = format!("SEND\ndestination:{destination}\nreceipt:r\ncontent-length:{len}\n\n");
    [head.as_bytes(), &vec![b'x'; len], b"\0"].concat()
}

struct Sender<'a> {
    id: ClientId,
    rest: &'a [u8],
    /// The bytes that it writes in a step.
    pace: usize,
    /// RECEIPT, or the text of an ERROR.
    answer: Option<String>,
}

fn senders<'a>(world: &mut World, count: usize, rest: &'a [u8], pace: usize) -> Vec<Sender<'a>> {
    Vec::from_iter((0..count).map(|_| Sender { id: world.connect(), rest, pace, answer: None }))
}

/// Runs for so long, or until all have their answer, and gives the most memory that the connections took.
fn run(world: &mut World, senders: &mut [Sender<'_>], millis: u64) -> usize {
    let mut peak = 0;
    for _ in 0..millis / STEP_MS {
        for Sender { id, rest, pace, answer } in senders.iter_mut().filter(|sender| sender.answer.is_none()) {
            *rest = &rest[world.pour(*id, &rest[..rest.len().min(*pace)])..];
            peak = peak.max(world.router.connection_memory());
            *answer = world.frames(*id).pop().map(|frame| match text(&frame) {
                "" => frame.command().as_str().into(),
                error => error.into(),
            });
        }
        if senders.iter().all(|sender| sender.answer.is_some()) {
            break;
        }
        world.advance(STEP_MS);
    }
    peak
}

fn count(senders: &[Sender<'_>], answer: &str) -> usize {
    senders.iter().filter(|sender| sender.answer.as_ref().is_some_and(|text| text.contains(answer))).count()
}

/// The default limits, with `/queue/full` full.
fn world_with_full_queue() -> World {
    let mut world = World::of(Router::default());
    let producer = world.connect();
    world.send(producer, "/queue/full", &["x".repeat(16 * MIB).as_str(); 4]);
    world
}

#[test]
fn a_crowd_that_sends_at_once_is_served_whole() {
    for asks_router in [true, false] {
        let (mut world, frame) = (World::of(Router::default()), frame("/topic/a", MIB));
        world.asks_router = asks_router;
        let mut crowd = senders(&mut world, 800, &frame, 256 << 10);
        run(&mut world, &mut crowd, 60_000);
        assert_eq!(count(&crowd, "RECEIPT"), 800);
    }
}

#[test]
fn a_crowd_stays_within_the_memory_beside_full_queues() {
    let (mut world, frame) = (World::of(Router::default()), frame("/topic/a", 400 << 10));
    let (host, body) = (world.connect_as(User::Host), "x".repeat(16 * MIB));
    (0..16).for_each(|number| world.send(host, &format!("/queue/{number}"), &[&body]));
    let mut crowd = senders(&mut world, 3000, &frame, 320 << 10);
    let peak = run(&mut world, &mut crowd, 60_000);
    assert_eq!(count(&crowd, "RECEIPT"), 3000);
    assert!(peak < 160 * MIB, "{} MiB", peak / MIB);
}

#[test]
fn frames_that_wait_without_a_length_cannot_fill_the_memory() {
    let (mut world, start) = (World::new(), [&b"SEND\ndestination:/topic/a\n\n"[..], &[b'x'; 400 << 10]].concat());
    let mut crowd = senders(&mut world, 400, &start, usize::MAX);
    let peak = run(&mut world, &mut crowd, STEP_MS);
    assert!(peak < 40 * MIB, "{} MiB", peak / MIB);
}

#[test]
fn a_frame_is_not_blamed_for_the_time_that_it_was_held() {
    for asks_router in [true, false] {
        let (mut world, frame) = (world_with_full_queue(), frame("/queue/full", 16 * MIB));
        world.asks_router = asks_router;
        let mut producers = senders(&mut world, 4, &frame, usize::MAX);
        // The room runs out when the last is within one read of its end.
        let (early, last) = producers.split_at_mut(3);
        run(&mut world, early, STEP_MS);
        let (start, end) = frame.split_at(frame.len() - 1000);
        (last[0].rest, last[0].pace) = (start, usize::MAX);
        run(&mut world, last, STEP_MS);
        let other = world.connect();
        world.pour(other, &frame[..MIB]);
        world.advance(STEP_MS);
        assert!(last[0].rest.is_empty());
        last[0].rest = end;
        run(&mut world, &mut producers, 3000);
        world.subscriber("/queue/full", "");
        run(&mut world, &mut producers, 3000);
        assert_eq!(count(&producers, "RECEIPT"), 4);
    }
}

#[test]
fn a_frame_that_is_held_needs_no_heart_beats() {
    let (mut world, frame) = (World::new(), frame("/topic/a", 16 * MIB));
    let mut all = senders(&mut world, 3, &frame, MIB);
    let id = world.dial(User::Anonymous);
    world.write(id, "CONNECT\naccept-version:1.2\nheart-beat:1000,0", "");
    world.frames(id);
    all.extend(senders(&mut world, 6, &frame, MIB));
    all.insert(4, Sender { id, rest: &frame, pace: MIB, answer: None });
    run(&mut world, &mut all, 60_000);
    assert_eq!(count(&all, "RECEIPT"), 10);
}

#[test]
fn producers_that_wait_for_a_full_queue_hold_up_no_newcomer_and_are_told_in_time() {
    let (mut world, blocked) = (world_with_full_queue(), frame("/queue/full", 16 * MIB));
    let frames = [3, 16].map(|mib| frame("/topic/a", mib * MIB));
    let mut all = senders(&mut world, 20, &blocked, usize::MAX);
    run(&mut world, &mut all, 1500);
    frames.iter().for_each(|frame| all.extend(senders(&mut world, 1, frame, usize::MAX)));
    run(&mut world, &mut all, 4500);
    assert_eq!(count(&all[20..], "RECEIPT"), 2);
    run(&mut world, &mut all, 6000);
    assert_eq!(count(&all, "/queue/full is full"), 20);
}

#[test]
fn clients_that_trickle_hold_up_no_newcomer() {
    for (tricklers, mib, newcomers_mib) in [(6, 16, 3), (20, 16, 16), (60, 4, 3)] {
        let mut world = World::of(Router::default());
        let [slow, fast] = [mib, newcomers_mib].map(|mib| frame("/topic/a", mib * MIB));
        let mut all = senders(&mut world, tricklers, &slow, mib * MIB / 16 * 11);
        run(&mut world, &mut all, STEP_MS);
        all.iter_mut().for_each(|sender| sender.pace = 10 << 10);
        run(&mut world, &mut all, 1000);
        all.extend(senders(&mut world, 1, &fast, usize::MAX));
        run(&mut world, &mut all, 4500);
        assert_eq!(count(&all[tricklers..], "RECEIPT"), 1, "beside {tricklers}");
        assert!(count(&all, "too slow") <= 2);
    }
}
