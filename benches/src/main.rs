//! Times the crate beside its peers. `docs/performance.md` explains the rows.
//!
//! Arguments: words that a row's name must contain, and `--chart FILE` to draw the headline rows.

mod chart;
mod growth;
mod harness;
mod inputs;
mod peers;
mod receive;
mod scale;
mod send;
mod server;
mod sessions;

use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut filters: Vec<String> = env::args().skip(1).collect();
    let chart = filters.iter().position(|word| word == "--chart").and_then(|at| filters.drain(at..).nth(1));
    let mut bench = harness::Bench::new(filters);
    receive::run(&mut bench);
    send::run(&mut bench);
    server::run(&mut bench);
    scale::run(&mut bench);
    growth::run(&mut bench);
    chart.map_or(Ok(()), |path| fs::write(path, chart::draw(&bench.rows)))
}
