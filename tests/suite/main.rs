//! The properties, the limits and the rest of the interface, in one binary so that it links once.
#![cfg(feature = "alloc")]

mod api;
mod buffers;
mod checks;
mod ends;
mod frames;
mod layers;
mod limits;
mod memory;
mod properties;
mod slow_link;
