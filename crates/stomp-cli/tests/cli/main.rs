//! Runs the command against `stomp serve`. With `STOMP_TEST_URL`, the tests in `queues` use that broker instead.
#![cfg(unix)]

mod failures;
mod harness;
mod input;
mod moving;
mod queues;
mod serving;
