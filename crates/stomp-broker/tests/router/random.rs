//! Consumers come, go, stall and settle at random. Every message of a queue has to be acked exactly once.

use stomp_broker::ClientId;
use stomp_proto::{Command, Frame};

use crate::harness::{World, header};

const QUEUE: &str = "/queue/a";
const TOPIC: &str = "/topic/a";

struct Consumer {
    id: ClientId,
    prefetch: usize,
    held: Vec<Frame>,
}

impl Consumer {
    fn new(world: &mut World, random: &mut fastrand::Rng) -> Self {
        let consumer = Self { id: world.connect(), prefetch: random.usize(1..20), held: Vec::new() };
        consumer.subscribe(world);
        consumer
    }

    fn subscribe(&self, world: &mut World) {
        world.subscribe(self.id, QUEUE, &format!("\nack:client-individual\nprefetch-count:{}", self.prefetch));
        world.subscribe(self.id, TOPIC, "");
    }

    /// Takes what has arrived, and gives the topic's copies up.
    fn collect(&mut self, world: &mut World) {
        let frames = world.frames(self.id);
        assert!(frames.iter().all(|frame| frame.command() == Command::Message), "{frames:?}");
        self.held.extend(frames.into_iter().filter(|frame| header(frame, "destination") == QUEUE));
        assert!(self.held.len() <= self.prefetch);
    }
}

fn number(message: &Frame) -> usize {
    header(message, "n").parse().unwrap()
}

fn run(seed: u64) {
    let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
    let producer = world.connect();
    let mut consumers: Vec<_> = (0..3).map(|_| Consumer::new(&mut world, &mut random)).collect();
    let (mut sent, mut acked) = (0, Vec::new());
    for _ in 0..300 {
        let consumer = &mut consumers[random.usize(..3)];
        consumer.collect(&mut world);
        let id = consumer.id;
        match random.u8(..12) {
            0..4 => {
                let body = "x".repeat([10, 20_000][random.usize(..2)]);
                world.feed(producer, &format!("SEND\ndestination:{QUEUE}\nn:{sent}"), &body);
                world.feed(producer, &format!("SEND\ndestination:{TOPIC}"), &body[..body.len() / 4]);
                // The consumers' turns come later, so that they act with deliveries still unwritten.
                world.turn(producer);
                sent += 1;
            }
            4..9 if !consumer.held.is_empty() => {
                let message = consumer.held.swap_remove(random.usize(..consumer.held.len()));
                let (verdict, is_in_transaction) = (["ACK", "ACK", "NACK"][random.usize(..3)], random.bool());
                if is_in_transaction {
                    world.write(id, "BEGIN\ntransaction:t", "");
                    world.settle(id, &format!("{verdict}\ntransaction:t"), &message);
                    world.write(id, "COMMIT\ntransaction:t", "");
                } else {
                    world.settle(id, verdict, &message);
                }
                acked.extend((verdict == "ACK").then(|| number(&message)));
            }
            9 => world.set_reading(id, random.bool()),
            10 => {
                world.feed(id, &format!("UNSUBSCRIBE\nid:{QUEUE}"), "");
                world.feed(id, &format!("UNSUBSCRIBE\nid:{TOPIC}"), "");
                world.set_reading(id, true);
                world.frames(id);
                consumer.held.clear();
                consumer.subscribe(&mut world);
            }
            11 => {
                if random.bool() {
                    world.write(id, "DISCONNECT", "");
                }
                world.cut(id);
                *consumer = Consumer::new(&mut world, &mut random);
            }
            _ => {}
        }
    }
    consumers.iter().for_each(|consumer| world.cut(consumer.id));
    let last = world.subscriber(QUEUE, "");
    acked.extend(world.frames(last).iter().map(number));
    acked.sort_unstable();
    assert_eq!(acked, (0..sent).collect::<Vec<_>>(), "seed {seed}");
    assert_eq!((world.router.memory(), world.router.depth(QUEUE), world.router.subscribers(TOPIC)), (0, 0, 0));
}

#[test]
fn nothing_is_lost_repeated_or_leaked() {
    (0..100).for_each(run);
}
