//! Starts the broker's binary on loopback and talks to it in raw frames.

mod delivery;
mod harness;
mod load;
mod refusals;
mod resident;
