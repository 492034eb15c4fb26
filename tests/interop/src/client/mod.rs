//! The live cases of `stomp-tokio`.

mod backlog;
mod calls;
mod cluster;
mod command;
mod guards;
mod portable;
mod programs;
mod relay;
mod running;
mod service;
mod transfer;
mod worker;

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
        cases.extend([programs::of_calls(peer)?, programs::of_workers(peer)?]);
    }
    cases.extend(
        of_backlogs(peer).into_iter().chain(of_guards(peer)).chain(of_services(peer)).chain(of_the_command(peer)),
    );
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
    if peer.is_main() && peer.stores() {
        cases.push(Case::new(name, "client: without acks", backlog::without_acks(peer)));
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

fn of_services(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if peer.is_main() && peer.stores() {
        cases.extend([
            Case::new(name, "portable: durable", portable::durable(peer)),
            Case::new(name, "portable: selector", portable::selector(peer)),
            Case::new(name, "portable: ttl", portable::ttl(peer)).waiting(),
            Case::new(name, "portable: confirmations", portable::confirmations(peer)),
            Case::new(name, "worker: example", worker::example_through_sigterm(peer)).waiting(),
            Case::new(name, "worker: long error", worker::long_error(peer)),
        ]);
    }
    if peer.is_main() && peer.broker == Broker::RabbitMq {
        cases.push(Case::new(name, "worker: deleted target", worker::deleted_target(peer)).waiting());
        cases.push(Case::new(name, "worker: target's arguments", worker::target_with_arguments(peer)));
    }
    if name == "rabbitmq4" {
        cases.push(Case::new(name, "portable: size limit", portable::size_limit(peer)));
        cases.push(Case::new(name, "worker: near the size limit", worker::near_the_size_limit(peer)));
        cases.push(Case::new(name, "worker: many quick stops", worker::many_quick_stops(peer)).waiting());
    }
    cases
}

fn of_the_command(peer: Peer) -> Vec<Case> {
    let (name, mut cases) = (peer.name, Vec::new());
    if peer.is_main() && peer.stores() {
        cases.extend([
            Case::new(name, "command: durable", command::durable(peer)).waiting(),
            Case::new(name, "command: selector and ttl", command::selector_and_ttl(peer)).waiting(),
            Case::new(name, "command: reconnect", command::reconnect(peer)),
            Case::new(name, "command: uncorrelated reply", command::uncorrelated_reply(peer)),
            Case::new(name, "command: move", transfer::within_a_broker(peer)).waiting(),
        ]);
    }
    if peer.stores() && (peer.is_main() || peer.scheme == "ws") {
        cases.push(Case::new(name, "command: handshake", command::handshake(peer)));
    }
    if peer.scheme == "tls" {
        cases.push(Case::new(name, "command: server name", command::server_name(peer)));
    }
    if peer.is_main() && peer.broker == Broker::RabbitMq {
        cases.push(Case::new(name, "command: move, arguments", transfer::queues_with_arguments(peer)));
    }
    cases
}

/// A move from each of these peers to the next, if both are there.
pub fn between(peers: &[Peer]) -> Vec<Case> {
    let ring = ["rabbitmq4", "artemis", "activemq6"].map(|name| peers.iter().copied().find(|peer| peer.name == name));
    let pairs = (0..ring.len()).filter_map(|index| ring[index].zip(ring[(index + 1) % ring.len()]));
    let case = |(from, to): (Peer, Peer)| Case {
        limit: Duration::from_secs(1500),
        ..Case::new(from.name, format!("command: move to {}, cut", to.name), transfer::through_faults(from, to))
            .waiting()
    };
    let headers = |(from, to): (Peer, Peer)| {
        Case::new(from.name, format!("command: headers for {}", to.name), transfer::foreign_headers(from, to))
    };
    pairs.clone().map(case).chain(pairs.map(headers)).collect()
}

/// The client's URL for a peer at some port, with the login.
pub fn url_at(peer: Peer, port: u16) -> String {
    let url = peer.url_at(port).replacen("://", "://guest:guest@", 1);
    if peer.is_websocket() { url } else { url.trim_end_matches("/ws").into() }
}
