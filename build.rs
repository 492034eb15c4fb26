//! Defines the cfg `stomp_small_code`, which leaves out the code that buys speed with flash.
//!
//! It is on for targets without an operating system. `RUSTFLAGS="--cfg stomp_small_code"` turns it
//! on for any other, which is how the test suite runs under it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(stomp_small_code)");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        println!("cargo::rustc-cfg=stomp_small_code");
    }
}
