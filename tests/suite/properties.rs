//! The checks on seeded input. A failure prints its calls and its seed. `SEED=7` runs that seed
//! alone, and `SEED_PERCENT` scales their number.

use std::panic;

use arbitrary::{Result, Unstructured};

use crate::checks;

fn check_seeds(check: fn(&mut Unstructured<'_>) -> Result<()>, seeds: u64, len: usize) {
    let mut data = vec![0; len];
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let all = 0..seeds * setting("SEED_PERCENT").unwrap_or(100) / 100;
    for seed in setting("SEED").map_or(all, |seed| seed..seed + 1) {
        fastrand::Rng::with_seed(seed).fill(&mut data);
        if panic::catch_unwind(|| checks::run(check, &data)).is_err() {
            _ = panic::catch_unwind(|| checks::run_traced(check, &data));
            panic!("it fails with SEED={seed}");
        }
    }
}

#[test]
fn the_scan_agrees_with_the_reference_parser_at_any_split() {
    check_seeds(checks::decode, 10_000, 300);
}

#[test]
fn write_then_parse_is_the_identity() {
    check_seeds(checks::round_trip, 10_000, 100);
}

#[test]
fn any_calls_on_a_client_keep_its_invariants() {
    check_seeds(checks::client, 2000, 1500);
}

#[test]
fn any_calls_on_a_server_keep_its_invariants() {
    check_seeds(checks::server, 2000, 1000);
}

#[test]
fn a_linked_pair_loses_nothing() {
    check_seeds(checks::pair, 3000, 800);
}
