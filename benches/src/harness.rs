//! Runs both sides of a comparison in turn, many times over, and checks that they agree.

use std::time::{Duration, Instant};

const TIME_PER_ROW: Duration = Duration::from_millis(1500);
const MIN_ROUNDS: usize = 9;

/// One round of work. It returns a checksum of its results.
pub type Round<'a> = &'a mut dyn FnMut() -> u64;

/// A round that has parts which do not count, such as playing the peer.
pub type Parts<'a> = &'a mut dyn FnMut(&mut Clock) -> u64;

pub struct Clock(Instant);

impl Clock {
    pub fn leave_out<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (Instant::now(), work());
        self.0 += began.elapsed();
        result
    }
}

pub struct Row {
    pub work: String,
    pub beside: String,
    pub ours: f64,
    pub theirs: f64,
}

pub struct Bench {
    filters: Vec<String>,
    pub rows: Vec<Row>,
}

impl Bench {
    pub fn new(filters: Vec<String>) -> Self {
        println!("| Work | Ours, ns | Beside | Theirs, ns | Ratio |\n|---|--:|---|--:|--:|");
        Self { filters, rows: Vec::new() }
    }

    pub fn wants(&self, work: &str) -> bool {
        self.filters.iter().all(|word| work.contains(word))
    }

    /// Times `operations` per round on each side. Every round has to return `checksum`.
    pub fn compare(&mut self, work: &str, expected: (usize, u64), ours: Round<'_>, beside: &str, theirs: Round<'_>) {
        self.compare_parts(work, expected, &mut |_| ours(), beside, &mut |_| theirs());
    }

    pub fn compare_parts(
        &mut self,
        work: &str,
        (operations, checksum): (usize, u64),
        ours: Parts<'_>,
        beside: &str,
        theirs: Parts<'_>,
    ) {
        if self.wants(work) {
            let [ours, theirs] = time(work, checksum, [ours, theirs]).map(|nanos| nanos / operations as f64);
            println!("| {work} | {ours:.1} | {beside} | {theirs:.1} | {:.2}× |", theirs / ours);
            self.rows.push(Row { work: work.into(), beside: beside.into(), ours, theirs });
        }
    }

    pub fn report(&mut self, work: &str, (operations, checksum): (usize, u64), ours: Round<'_>) {
        if self.wants(work) {
            let [nanos] = time(work, checksum, [&mut |_| ours()]);
            println!("| {work} | {:.1} | | | |", nanos / operations as f64);
        }
    }
}

/// The median round of each side, in nanoseconds.
fn time<const N: usize>(work: &str, checksum: u64, mut sides: [Parts<'_>; N]) -> [f64; N] {
    let (start, mut times) = (Instant::now(), [const { Vec::new() }; N]);
    while start.elapsed() < TIME_PER_ROW || times[0].len() < MIN_ROUNDS {
        for (side, (round, times)) in sides.iter_mut().zip(&mut times).enumerate() {
            let mut clock = Clock(Instant::now());
            let result = round(&mut clock);
            times.push(clock.0.elapsed());
            assert_eq!(result, checksum, "side {side} of \"{work}\" gave a wrong result");
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_nanos() as f64
    })
}
