//! The checks on seeded input. A failure names its seed, and `SEED_PERCENT` scales their number.

use std::panic;

use arbitrary::{Result, Unstructured};

use crate::checks;

fn check_seeds(check: fn(&mut Unstructured<'_>) -> Result<()>, seeds: u64, len: usize) {
    let mut data = vec![0; len];
    let percent = std::env::var("SEED_PERCENT").map_or(100, |percent| percent.parse().unwrap());
    for seed in 0..seeds * percent / 100 {
        fastrand::Rng::with_seed(seed).fill(&mut data);
        assert!(panic::catch_unwind(|| checks::run(check, &data)).is_ok(), "seed {seed} fails");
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
