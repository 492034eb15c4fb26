//! Runs both sides of a comparison in turn, many times over, and checks that they agree.

use std::time::{Duration, Instant};

use crate::earlier::{self, Earlier};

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

pub enum Mode {
    Alone,
    Leading(Earlier),
    Following,
}

pub struct Bench {
    mode: Mode,
    filters: Vec<String>,
    pub rows: Vec<Row>,
    /// The table as it was printed.
    pub lines: Vec<String>,
}

impl Bench {
    pub fn new(mode: Mode, filters: Vec<String>) -> Self {
        const COLUMNS: &str = "| Work | Ours, ns | Beside | Theirs, ns | Ratio |";
        match mode {
            Mode::Alone => println!("{COLUMNS}\n|---|--:|---|--:|--:|"),
            Mode::Leading(_) => println!("{COLUMNS} Earlier, ns | Ours ÷ earlier |\n|---|--:|---|--:|--:|--:|--:|"),
            Mode::Following => {}
        }
        Self { mode, filters, rows: Vec::new(), lines: Vec::new() }
    }

    pub fn wants(&self, work: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|words| work.contains(words))
    }

    /// Times `operations` per round on each side. Every round has to return `checksum`.
    pub fn compare(&mut self, work: &str, expected: (usize, u64), ours: Round<'_>, beside: &str, theirs: Round<'_>) {
        self.compare_parts(work, expected, &mut |_| ours(), beside, &mut |_| theirs());
    }

    pub fn compare_parts(
        &mut self,
        work: &str,
        expected: (usize, u64),
        ours: Parts<'_>,
        beside: &str,
        theirs: Parts<'_>,
    ) {
        if let Some(([ours, theirs], earlier)) = self.time(work, expected, [ours, theirs]) {
            self.print(format!("| {work} | {ours:.1} | {beside} | {theirs:.1} | {:.2}× |{earlier}", theirs / ours));
            self.rows.push(Row { work: work.into(), beside: beside.into(), ours, theirs });
        }
    }

    pub fn report(&mut self, work: &str, expected: (usize, u64), ours: Round<'_>) {
        if let Some(([ours], earlier)) = self.time(work, expected, [&mut |_| ours()]) {
            self.print(format!("| {work} | {ours:.1} | | | |{earlier}"));
        }
    }

    fn print(&mut self, line: String) {
        println!("{line}");
        self.lines.push(line);
    }

    /// Each side's time in nanoseconds per operation, and the cells for the earlier commit. The time
    /// is the first decile of the rounds, since other work on the machine only ever slows one down.
    /// `None` if this process does not print the row.
    fn time<const N: usize>(
        &mut self,
        work: &str,
        (operations, checksum): (usize, u64),
        mut sides: [Parts<'_>; N],
    ) -> Option<([f64; N], String)> {
        if !self.wants(work) {
            return None;
        }
        let mut round = || {
            std::array::from_fn::<_, N, _>(|side| {
                // Without this, the first side would fetch the input into the cache for the second.
                sides[side](&mut Clock(Instant::now()));
                let mut clock = Clock(Instant::now());
                let result = sides[side](&mut clock);
                let elapsed = clock.0.elapsed();
                assert_eq!(result, checksum, "side {side} of \"{work}\" gave a wrong result");
                elapsed
            })
        };
        if let Mode::Following = self.mode {
            earlier::follow(|| round()[0]);
            return None;
        }
        let (start, mut rounds, mut earlier_rounds) = (Instant::now(), Vec::new(), Vec::new());
        while start.elapsed() < TIME_PER_ROW || rounds.len() < MIN_ROUNDS {
            rounds.push(round());
            if let Mode::Leading(earlier) = &mut self.mode {
                earlier_rounds.push(earlier.round());
            }
        }
        let decile = |mut times: Vec<Duration>| {
            times.sort();
            times[times.len() / 10].as_nanos() as f64 / operations as f64
        };
        let times = std::array::from_fn(|side| decile(rounds.iter().map(|round| round[side]).collect()));
        let Mode::Leading(earlier) = &mut self.mode else { return Some((times, String::new())) };
        earlier.end_row();
        let earlier = decile(earlier_rounds);
        Some((times, format!(" {earlier:.1} | {:.2} |", times[0] / earlier)))
    }
}
