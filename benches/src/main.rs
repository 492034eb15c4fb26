//! Times the crate beside its peers. `docs/performance.md` explains the rows.
//!
//! Arguments: texts of which a row's name must contain one, `--chart FILE` to draw the headline rows,
//! `--page FILE` to update the rows of its tables, and `--earlier PROGRAM`, which `benches/run` passes.

mod chart;
mod earlier;
mod growth;
mod harness;
mod inputs;
mod page;
mod peers;
mod receive;
mod scale;
mod send;
mod server;
mod sessions;

use std::{env, fs, io};

use earlier::Earlier;
use harness::{Bench, Mode};

fn main() -> io::Result<()> {
    let mut filters: Vec<String> = env::args().skip(1).collect();
    let mut take = |name: &str, len: usize| {
        let at = filters.iter().position(|word| word == name)?;
        filters.drain(at..at + len).next_back()
    };
    let (chart, page) = (take("--chart", 2), take("--page", 2));
    let (program, follow) = (take("--earlier", 2), take(earlier::FOLLOW, 1));
    let mode = match program {
        Some(program) => Mode::Leading(Earlier::start(&program, &filters)?),
        None if follow.is_some() => Mode::Following,
        None => Mode::Alone,
    };
    let mut bench = Bench::new(mode, filters);
    receive::run(&mut bench);
    send::run(&mut bench);
    server::run(&mut bench);
    scale::run(&mut bench);
    growth::run(&mut bench);
    if let Some(path) = page {
        fs::write(&path, page::update(&fs::read_to_string(&path)?, &bench.lines))?;
    }
    chart.map_or(Ok(()), |path| fs::write(path, chart::draw(&bench.rows)))
}
