//! `AUDIT_SEED` is the first seed, and `AUDIT_PROGRAMS` how many to run.

use std::ops::Range;
use std::sync::Arc;
use std::{env, thread};

use stomp_broker::Broker;
use stomp_programs::{Dial, Report, Venue, audit, audit_workers};
use stomp_tokio::Transport;

fn new_broker() -> Dial {
    // Room for a prefetch of large messages, as the real brokers have.
    let broker = Broker::builder().queue_limit(1 << 30).anonymous();
    Arc::new(move || Box::pin(std::future::ready(Ok(Box::new(broker.stream()) as Box<dyn Transport>))))
}

fn assert_passes(audit: fn(&Venue, Range<u64>, usize) -> Report, programs: u64) {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count): (u64, u64) = (number("AUDIT_SEED", 1), number("AUDIT_PROGRAMS", programs));
    let venue = Venue { broker: Box::new(new_broker), is_clock_paused: true, max_cuts: 20, name: "paused".into() };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(4);
    println!(
        "{}",
        audit(&venue, first..first + count, threads).verdict().unwrap_or_else(|failures| panic!("{failures}"))
    );
}

#[test]
fn random_programs_keep_every_rule_on_a_paused_clock() {
    assert_passes(audit, 2000);
}

#[test]
fn random_workers_keep_every_rule_on_a_paused_clock() {
    assert_passes(audit_workers, 300);
}
