//! The `stomp` command.

fn main() {}
