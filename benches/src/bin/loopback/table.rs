//! Measuring, and the rows of the Markdown table. A ratio above 1 is in our favour.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use tokio::time::timeout;

const ROUNDS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(300);

/// Nanoseconds for each message. The CPU time is the whole process's, kernel included.
#[derive(Clone, Copy)]
pub struct Cost {
    wall: f64,
    cpu: f64,
}

pub async fn measure(count: usize, work: impl Future) -> Cost {
    let (wall, cpu) = (Instant::now(), ProcessTime::now());
    timeout(PATIENCE, work).await.expect("the work hangs");
    let each = |span: Duration| span.as_nanos() as f64 / count as f64;
    Cost { wall: each(wall.elapsed()), cpu: each(cpu.elapsed()) }
}

/// The same with the CPU time of another process. It needs Linux, and leaves out the threads that end meanwhile.
pub async fn measure_other(pid: u32, count: usize, work: impl Future) -> Cost {
    let before = nanos_by_thread(pid);
    // What the work gives is dropped only after the count, since it may hold connections.
    let mut output = None;
    let cost = measure(count, async { output = Some(work.await) }).await;
    let spent = |(thread, nanos): (PathBuf, u64)| nanos - before.get(&thread).unwrap_or(&0);
    Cost { cpu: nanos_by_thread(pid).into_iter().map(spent).sum::<u64>() as f64 / count as f64, ..cost }
}

fn nanos_by_thread(pid: u32) -> HashMap<PathBuf, u64> {
    let nanos = |thread: PathBuf| {
        let nanos = fs::read_to_string(thread.join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
        Some((thread, nanos))
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().filter_map(|entry| nanos(entry.ok()?.path())).collect()
}

/// The medians of several rounds. Each round measures every side, so that they all see the same machine.
pub async fn rounds<const N: usize>(mut round: impl AsyncFnMut() -> [Cost; N]) -> [Cost; N] {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await);
    }
    let median = |value: &dyn Fn(&[Cost; N]) -> f64| {
        let mut values = Vec::from_iter(rounds.iter().map(value));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    std::array::from_fn(|side| Cost { wall: median(&|round| round[side].wall), cpu: median(&|round| round[side].cpu) })
}

pub fn print_head() {
    println!("| Work | Unit | Ours | Beside | Theirs | Ratio |\n|---|---|--:|---|--:|--:|");
}

pub struct Row {
    work: String,
    ours: Cost,
    beside: &'static str,
    theirs: Cost,
}

impl Row {
    pub fn new(work: impl Into<String>, ours: Cost, beside: &'static str, theirs: Cost) -> Self {
        Self { work: work.into(), ours, beside, theirs }
    }

    pub fn print_rate(&self) {
        self.print("a second", |cost| cost.wall, |nanos| format!("{:.0}", 1e9 / nanos));
    }

    pub fn print_time(&self) {
        self.print("µs", |cost| cost.wall, |nanos| format!("{:.1}", nanos / 1e3));
    }

    pub fn print_cpu(&self) {
        self.print("ns of CPU", |cost| cost.cpu, |nanos| format!("{nanos:.0}"));
    }

    fn print(&self, unit: &str, nanos: fn(Cost) -> f64, show: fn(f64) -> String) {
        let (ours, theirs) = (nanos(self.ours), nanos(self.theirs));
        let Self { work, beside, .. } = self;
        println!("| {work} | {unit} | {} | {beside} | {} | {:.2}× |", show(ours), show(theirs), theirs / ours);
    }
}
