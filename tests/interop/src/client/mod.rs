//! The live cases of `stomp-tokio`.

mod programs;

use std::time::Duration;

use crate::peer::{Broker, Peer};
use crate::{Case, faults};

pub fn cases(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if peer.stores() {
        cases.push(Case::new(name, "tokio programs, Ctrl-C", programs::tokio(peer)));
    }
    if peer.scheme == "tcp" && matches!(peer.broker, Broker::RabbitMq | Broker::ActiveMq) {
        cases.push(Case::new(name, "consumer, failing work", programs::failing_work(peer)));
        cases.push(Case::new(name, "proxy sees a stale ACK", faults::control(peer)));
        let case = Case::new(name, "100000 through faults", faults::run(peer)).waiting();
        cases.push(Case { limit: Duration::from_secs(400), ..case });
    }
    if peer.scheme == "tls" {
        cases.push(Case::new(name, "untrusted certificate", programs::untrusted_certificate(peer)));
    }
    cases
}
