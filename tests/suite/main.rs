//! Every test that needs no broker, in one binary so that it links once.

mod checks;
mod properties;
mod scenario;
