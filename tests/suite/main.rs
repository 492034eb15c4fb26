//! Every test that needs no broker, in one binary so that it links once.
#![cfg(feature = "alloc")]

mod api;
mod buffers;
mod checks;
mod conformance;
mod ends;
mod frames;
mod limits;
mod memory;
mod properties;
