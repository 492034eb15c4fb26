//! The sans-IO router, driven with raw frames on a clock that the tests move.

mod destinations;
mod harness;
mod pressure;
mod random;
mod settling;
