//! Which cases each peer gets.

mod acks;
mod endings;
mod headers;
mod messages;
pub mod programs;
mod server;

use stomp_proto::Version;

use crate::Case;
use crate::peer::{Broker, Peer};

pub fn of(peer: Peer) -> Vec<Case> {
    let is_main = peer.scheme == "tcp" && matches!(peer.broker, Broker::RabbitMq | Broker::ActiveMq);
    let versions: &[_] =
        if peer.scheme == "tcp" || peer.broker == Broker::Spring { &Version::ALL } else { &[Version::V1_2] };
    let mut cases = Vec::from_iter(versions.iter().flat_map(|&version| in_version(peer, version)));
    let name = peer.name;

    cases.push(Case::new(name, "default settings", messages::defaults(peer)));
    cases.push(Case::new(name, "dead peer", endings::dead_peer(peer)).waiting());
    if peer.stores() {
        cases.push(Case::new(name, "wrong password", endings::wrong_password(peer)));
    }
    if peer.stores() && peer.scheme == "tcp" {
        cases.push(Case::new(name, "prefetch header", headers::prefetch(peer)));
        cases.push(Case::new(name, "durable subscription", headers::durable(peer)));
        cases.push(Case::new(name, "reply queue", headers::reply(peer)));
    }
    if is_main {
        cases.push(Case::new(name, "wrong port", endings::wrong_port(peer)));
        cases.push(Case::new(name, "hello example", programs::hello(peer)));
        cases.push(Case::new(name, "smol example", programs::smol(peer)));
    }
    if peer.scheme == "tls" {
        cases.push(Case::new(name, "certificate of another host", endings::wrong_host(peer)));
    }
    if !peer.confirms() {
        cases.push(Case::new(name, "missing receipt is Unknown", endings::missing_receipt(peer)).waiting());
        cases.push(Case::new(name, "close with an open receipt", endings::open_receipt(peer)).waiting());
    }
    cases
}

fn in_version(peer: Peer, version: Version) -> Vec<Case> {
    let (name, label) = (peer.name, |case| format!("{version} {case}"));
    let mut cases = vec![
        Case::new(name, label("10000 x 64 B"), messages::bulk(peer, version, 64)),
        Case::new(name, label("10000 x 4 KiB"), messages::bulk(peer, version, 4096)),
        Case::new(name, label("binary bodies"), messages::binary(peer, version)),
        Case::new(name, label("escaped headers"), messages::escapes(peer, version)).skipped_if(
            peer.broker == Broker::Spring && version == Version::V1_0,
            "it escapes in 1.0, which has no escapes",
        ),
        Case::new(name, label("idle on heart-beats"), endings::idle(peer, version)).waiting(),
    ];
    if peer.confirms() {
        cases.push(Case::new(name, label("sends in transactions"), messages::transactions(peer, version)));
        cases.push(Case::new(name, label("NACK"), acks::nack(peer, version)));
    }
    if peer.stores() {
        let case = Case::new(name, label("acks in transactions"), acks::transactions(peer, version));
        cases.push(case.skipped_if(peer.broker == Broker::Artemis, "it applies an ACK at once"));
        cases.push(Case::new(name, label("cumulative ack"), acks::cumulative(peer, version)));
    }
    if peer.name == "rabbitmq" {
        cases.push(Case::new(name, label("headers across versions"), messages::across_versions(peer, version)));
    }
    cases
}

pub fn of_our_server() -> Vec<Case> {
    let peer = "tokio-server-ws";
    vec![
        Case::new(peer, "one frame a message", server::whole_frames()),
        Case::new(peer, "frames split and joined", server::split_and_joined()),
    ]
}
