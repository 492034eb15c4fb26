//! Well-behaved clients beside others that flood, stall, vanish and send the largest input that is allowed.
//!
//! `SEED` picks what the rude ones do, and `QUEUE_MIB` sets the broker's queue limit.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::harness::Broker;

const LARGEST_BODY: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

struct Rude<'a> {
    address: &'a str,
    filler: &'a [u8],
    random: fastrand::Rng,
    /// The sockets that it keeps open and never reads.
    held: Vec<TcpStream>,
}

impl Rude<'_> {
    /// Connects and writes, until the broker stops taking it.
    fn open(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let mut socket = TcpStream::connect(self.address)?;
        socket.set_write_timeout(Some(Duration::from_millis(100)))?;
        self.held.push(socket.try_clone()?);
        parts.iter().try_for_each(|part| socket.write_all(part))
    }

    fn session(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.open(&[&[&b"CONNECT\naccept-version:1.2\n\n\0"[..]], parts].concat())
    }

    fn act(&mut self, kind: usize) -> io::Result<()> {
        let (name, filler) = (self.random.u32(..), self.filler);
        let body = &filler[..[100 << 10, 1 << 20, LARGEST_BODY][self.random.usize(..3)]];
        let send = |to: &str| format!("SEND\ndestination:{to}\n\n").into_bytes();
        let flood = |head| [head, body, b"\0"].repeat(2 * LARGEST_BODY / body.len());
        let (queue, topic) = (send(&format!("/queue/{name}")), send(&format!("/topic/{name}")));
        let subscribe = |id: usize, to: &str| format!("SUBSCRIBE\nid:{id}\ndestination:{to}\nack:client\n\n\0");
        let own_topic = subscribe(0, &format!("/topic/{name}"));
        match kind {
            0 => self.session(&flood(&queue)),
            1 => self.session(&[&[own_topic.as_bytes()], &flood(&topic)[..]].concat()),
            2 => self.session(&[&queue, &filler[1..]]),
            3 => (0..20).try_for_each(|_| self.open(&[b"CONNECT\nlogin:", &filler[..60_000]])),
            4 => self.session(&[String::from_iter((0..1024).map(|id| subscribe(id, "/topic/news"))).as_bytes()]),
            5 => {
                let sends = format!("SEND\ndestination:/topic/{name}\ntransaction:t\n\n\0").repeat(20_000);
                let subscribes = String::from_iter((0..1024).map(|id| subscribe(id, &format!("/topic/{name}"))));
                let commit = format!("{subscribes}BEGIN\ntransaction:t\n\n\0{sends}COMMIT\ntransaction:t\n\n\0");
                self.session(&[commit.as_bytes()])
            }
            6 => {
                let headers = String::from_iter((0..10_000).map(|number| format!("{number}:\n")));
                let frame = format!("SEND\ndestination:/topic/{name}\n{headers}\n\0");
                self.session(&[own_topic.as_bytes(), frame.repeat(5).as_bytes()])
            }
            _ => {
                self.session(&[subscribe(0, "/queue/jobs").as_bytes()])?;
                thread::sleep(Duration::from_millis(50));
                self.held.pop();
                Ok(())
            }
        }
    }
}

/// Sends numbers until the others are done, and checks that each one arrives.
fn exchange(broker: &Broker, destination: &str, large: &[u8], is_over: &AtomicBool) -> usize {
    let (sender, receiver) = (broker.client(), broker.client());
    let mut messages = receiver.subscribe(destination).unwrap();
    let (mut missing, mut sent, mut slowest) = (BTreeSet::new(), 0, Duration::ZERO);
    while !is_over.load(Relaxed) {
        for _ in 0..10 {
            let body = if sent % 500 == 250 { large } else { &[] };
            let start = Instant::now();
            sender.send(destination, [format!("{sent:08}").as_bytes(), body].concat()).unwrap();
            slowest = slowest.max(start.elapsed());
            missing.insert(sent);
            sent += 1;
        }
        while !missing.is_empty() {
            let message = messages.next_timeout(PATIENCE).expect("a message is lost").unwrap();
            assert!(missing.remove(&str::from_utf8(&message.body()[..8]).unwrap().parse().unwrap()));
            message.ack().unwrap();
        }
        thread::sleep(Duration::from_millis(10));
    }
    println!("{destination}: the slowest send took {slowest:.1?}");
    sent
}

#[test]
fn rude_neighbours_cost_the_others_nothing_and_stay_within_the_memory_limit() {
    // glibc keeps a varying share of what was freed, unless it is told to hand large blocks back at once.
    beside_rude_neighbours(&[], 1.5);
    beside_rude_neighbours(&[("MALLOC_MMAP_THRESHOLD_", "131072")], 1.2);
}

fn beside_rude_neighbours(environment: &[(&str, &str)], allowance: f64) {
    let (seed, queue_mib) = (setting("SEED", 1), setting("QUEUE_MIB", 32));
    let broker = Broker::serve_in(&["--queue-limit", &queue_mib.to_string()], environment);
    let (filler, is_over) = (vec![b'x'; LARGEST_BODY], AtomicBool::new(false));
    let (broker, filler, is_over) = (&broker, &filler, &is_over);
    thread::scope(|scope| {
        let polite = [("/queue/jobs", 1000), ("/topic/news", 1 << 20)]
            .map(|(to, len)| scope.spawn(move || exchange(broker, to, &filler[..len], is_over)));
        let rude = Vec::from_iter((0..4).map(|number| {
            let (address, random) =
                (&broker.url["tcp://".len()..], fastrand::Rng::with_seed((4 * seed + number) as u64));
            let mut rude = Rude { address, filler, random, held: Vec::new() };
            scope.spawn(move || {
                let mut kinds = Vec::from_iter((0..8).cycle().take(queue_mib));
                rude.random.shuffle(&mut kinds);
                // The broker is expected to hang up on some.
                kinds.into_iter().for_each(|kind| _ = rude.act(kind));
                rude.held
            })
        }));
        let held = Vec::from_iter(rude.into_iter().map(|thread| thread.join()));
        is_over.store(true, Relaxed);
        let counts = polite.map(|thread| thread.join().unwrap());
        println!("seed {seed}: {counts:?} messages arrived");
        assert!(counts.iter().all(|&count| count != 0) && held.iter().all(Result::is_ok));
    });
    if let Some(mib) = broker.process.as_ref().unwrap().peak_kib().map(|kib| kib >> 10) {
        println!("the broker's peak RSS: {mib} MiB, with a limit of {} MiB", 8 * queue_mib);
        assert!((0.5..=allowance).contains(&(mib as f64 / (8 * queue_mib) as f64)), "{mib} MiB");
    }
}
