//! A C binding of the client role. `cbindgen.toml` states the rules that every call shares.
//!
//! Pointers arrive as `Option<&T>` and `Option<Box<T>>`, so that NULL has to be handled.

mod commands;
mod config;
mod drive;
mod event;
mod frame;
mod inspect;
mod login;
mod status;
mod values;
