//! The live cases of `stomp-tokio`.

mod backlog;
mod calls;
mod cluster;
mod guards;
mod programs;
mod service;

use std::env;
use std::time::Duration;

use anyhow::Result;

use crate::peer::{Broker, Peer};
use crate::{Case, faults};

pub fn cases(peer: Peer) -> Result<Vec<Case>> {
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
    if matches!(name, "rabbitmq4" | "activemq6" | "artemis") {
        cases.push(programs::case(peer)?);
    }
    cases.extend(of_backlogs(peer).into_iter().chain(of_guards(peer)));
    Ok(cases)
}

pub fn text_only_case(peer: Peer) -> Case {
    Case::new(peer.name, "client: text up to 64 KiB", guards::text_only(peer))
}

fn of_backlogs(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if peer.stores() && !name.ends_with("-hidden") {
        cases.push(Case::new(name, "client: take one and leave", backlog::take_one_and_leave(peer)));
        cases.push(Case::new(name, "client: reused id", backlog::reused_id(peer)));
    }
    if peer.stores() && peer.broker == Broker::RabbitMq && !name.ends_with("-hidden") {
        cases.push(Case::new(name, "client: last acks, quorum", backlog::last_acks_of_a_quorum_queue(peer)));
    }
    if peer.is_main() && peer.broker == Broker::ActiveMq {
        cases.push(Case::new(name, "client: slow subscriber", backlog::slow_subscriber(peer)));
    }
    if name == "rabbitmq4" {
        cases.push(Case::new(name, "client: reset when not read", backlog::reset_when_not_read(peer)).waiting());
        for (kind, count) in [("queue", 150), ("topic", 120)] {
            let case = Case::new(name, format!("client: long jobs, {kind}"), backlog::long_jobs(peer, kind, count));
            let case = case.waiting().skipped_if(env::var_os("INTEROP_CASE").is_none(), "set INTEROP_CASE='long jobs'");
            cases.push(Case { limit: Duration::from_secs(400), ..case });
        }
    }
    cases
}

fn of_guards(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if peer.is_main() && peer.stores() && peer.broker != Broker::StompBroker {
        cases.push(Case::new(name, "client: dead letter", guards::dead_letter(peer)));
        cases.push(Case::new(name, "client: unreadable, cumulative", guards::unreadable_in_client_mode(peer)));
        cases.push(Case::new(name, "client: ignored headers", guards::ignored_headers(peer)));
    }
    if peer.is_main() && peer.broker == Broker::RabbitMq {
        cases.push(Case::new(name, "client: deleted queue", guards::deleted_queue(peer)));
        cases.push(Case::new(name, "client: look probe", guards::look_probe(peer)));
    }
    cases
}

/// The client's URL for a peer at some port, with the login.
pub fn url_at(peer: Peer, port: u16) -> String {
    let url = peer.url_at(port).replacen("://", "://guest:guest@", 1);
    if peer.is_websocket() { url } else { url.trim_end_matches("/ws").into() }
}
