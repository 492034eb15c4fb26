//! The sans-IO router, driven with raw frames on a clock that the tests move.

mod connections;
mod destinations;
mod durables;
mod expiry;
mod fan_out;
mod harness;
mod large_frames;
mod pressure;
mod random;
mod replies;
mod settling;
mod shares;
mod users;
