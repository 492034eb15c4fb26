//! Checks of the design's invariants on any input. The property tests feed them seeded bytes, and
//! the fuzz targets feed them the fuzzer's.

/// Prints a call, if this is the second run of an input that has failed.
macro_rules! trace {
    ($($words:tt)*) => {
        if super::IS_TRACED.get() {
            println!($($words)*);
        }
    };
}

mod broker_model;
mod client;
mod frames;
mod generate;
mod pair;
mod reference;
mod salvage;
mod server;
mod watch;

use std::cell::Cell;

use arbitrary::{Result, Unstructured};

pub use {client::client, frames::decode, frames::round_trip, pair::pair, server::server};

thread_local!(static IS_TRACED: Cell<bool> = const { Cell::new(false) });

/// Runs a check, and prints each call, event and frame.
pub fn run_traced(check: fn(&mut Unstructured<'_>) -> Result<()>, data: &[u8]) {
    IS_TRACED.set(true);
    _ = check(&mut Unstructured::new(data));
}

/// Runs a check, and bounds the memory that it and the library hold at any one time.
pub fn run(check: fn(&mut Unstructured<'_>) -> Result<()>, data: &[u8]) {
    let memory = allocation_counter::measure(|| _ = check(&mut Unstructured::new(data)));
    // One byte of input can stand for a frame or a body of a few hundred.
    let bound = (64 << 10) + 1024 * data.len() as u64;
    assert!(memory.bytes_max <= bound, "{} bytes of memory for {} of input", memory.bytes_max, data.len());
}
