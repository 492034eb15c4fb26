//! The live cases of `stomp-tokio`.

mod calls;
mod cluster;
mod service;

use std::env;
use std::time::Duration;

use crate::peer::{Broker, Peer};
use crate::{Case, faults};

pub fn cases(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if !peer.stores() {
        cases.push(Case::new(name, "client: unconfirmed", calls::unconfirmed(peer)));
    } else if !name.ends_with("-hidden") {
        cases.push(Case::new(name, "client: order service", service::run(peer)));
    }
    if peer.stores() && peer.scheme == "ws" {
        cases.push(Case::new(name, "client: burst of sends", calls::burst(peer)));
    }
    if peer.scheme == "tls" {
        cases.push(Case::new(name, "client: untrusted CA", calls::untrusted_certificate(peer)));
    }
    if name == "rabbitmq-ws" {
        cases.push(Case::new(name, "client: 20 MiB, binary", calls::large_binary(peer)));
    }
    if name == "rabbitmq4" {
        cases.push(Case::new(name, "client: poison sends", calls::poison(peer)));
        cases.push(Case::new(name, "client: failing handler", calls::failing_handler(peer)));
        let case = Case::new(name, "client: node killed", cluster::run());
        let case = case.skipped_if(env::var_os("INTEROP_CLUSTER").is_none(), "set INTEROP_CLUSTER=1");
        cases.push(Case { limit: Duration::from_secs(900), ..case });
    }
    if peer.scheme == "tcp" && matches!(peer.broker, Broker::RabbitMq | Broker::ActiveMq) && !name.ends_with("-hidden")
    {
        cases.push(Case::new(name, "proxy sees a stale ACK", faults::control(peer)));
        let case = Case::new(name, "100000 through faults", faults::run(peer)).waiting();
        let is_left_out = name != "rabbitmq4" && env::var_os("INTEROP_CASE").is_none();
        cases.push(Case { limit: Duration::from_secs(900), ..case.skipped_if(is_left_out, "set INTEROP_CASE=faults") });
    }
    cases
}

/// The client's URL for a peer at some port, with the login.
pub fn url_at(peer: Peer, port: u16) -> String {
    let url = peer.url_at(port).replacen("://", "://guest:guest@", 1);
    if peer.is_websocket() { url } else { url.trim_end_matches("/ws").into() }
}
