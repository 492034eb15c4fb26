//! Which cases each peer gets.

mod acks;
mod endings;
mod headers;
mod messages;
mod poison;
pub mod programs;
mod server;
mod storage;
mod subscriptions;
mod transactions;

use anyhow::Result;
use stomp_proto::Version;

use crate::peer::{Broker, Peer};
use crate::{Case, audit};

pub fn of(peer: Peer) -> Result<Vec<Case>> {
    let name = peer.name;
    let mut cases = vec![Case::new(name, "default settings", messages::defaults(peer))];
    if name.ends_with("-hidden") {
        // Each of these goes wrong unless the broker is recognised.
        cases.push(Case::new(name, "cumulative ack", acks::cumulative(peer, Version::V1_2)));
        cases.push(Case::new(name, "nack", acks::nack(peer, Version::V1_2)));
        cases.push(Case::new(name, "acks in transactions", transactions::acks(peer, Version::V1_2)));
        return Ok(cases);
    }
    cases.extend([
        Case::new(name, "5000 x 64 B", messages::bulk(peer, 5000, 64)),
        Case::new(name, "1000 x 4 KiB", messages::bulk(peer, 1000, 4096)),
        Case::new(name, "idle on heart-beats", endings::idle(peer)).waiting(),
        Case::new(name, "dead peer", endings::dead_peer(peer)).waiting(),
    ]);
    let versions: &[_] = if peer.is_main() || peer.broker == Broker::Spring { &Version::ALL } else { &[Version::V1_2] };
    cases.extend(versions.iter().flat_map(|&version| in_version(peer, version)));
    if peer.is_main() && peer.stores() {
        cases.extend(of_a_store(peer));
        cases.push(audit::case(peer)?);
    }
    if peer.is_main() {
        cases.extend(of_one_broker(peer));
    }
    if peer.scheme == "tls" {
        cases.push(Case::new(name, "certificate of another host", endings::wrong_host(peer)));
    }
    if !peer.confirms() {
        cases.push(Case::new(name, "missing receipt is Unknown", endings::missing_receipt(peer)).waiting());
        cases.push(Case::new(name, "close with an open receipt", endings::open_receipt(peer)).waiting());
    }
    Ok(cases)
}

fn in_version(peer: Peer, version: Version) -> Vec<Case> {
    let (name, label) = (peer.name, |case| format!("{version} {case}"));
    let mut cases = vec![
        Case::new(name, label("binary and large bodies"), messages::bodies(peer, version)),
        Case::new(name, label("escaped headers"), messages::escapes(peer, version)),
        Case::new(name, label("nack"), acks::nack(peer, version)),
        Case::new(name, label("discard"), acks::discard(peer, version)),
    ];
    if peer.confirms() {
        cases.push(Case::new(name, label("sends in transactions"), transactions::sends(peer, version)));
    }
    if peer.stores() {
        cases.push(Case::new(name, label("acks in transactions"), transactions::acks(peer, version)));
        cases.push(Case::new(name, label("cumulative ack"), acks::cumulative(peer, version)));
        cases.push(Case::new(name, label("unsubscribe hands back"), acks::hand_back(peer, version)));
    }
    if peer.is_main() && peer.broker == Broker::RabbitMq {
        cases.push(Case::new(name, label("headers across versions"), messages::across_versions(peer, version)));
    }
    cases
}

/// For the brokers that keep messages.
fn of_a_store(peer: Peer) -> Vec<Case> {
    let name = peer.name;
    let mut cases = vec![
        Case::new(name, "prefetch", headers::prefetch(peer)),
        Case::new(name, "reply queue", headers::reply(peer)),
        Case::new(name, "stale ack in a transaction", transactions::stale_ack(peer)),
        Case::new(name, "refusal in a transaction", transactions::refused_send(peer)),
        Case::new(name, "stored with no subscriber", storage::without_subscriber(peer)),
        Case::new(name, "refused send", storage::refused_send(peer)),
        Case::new(name, "refused subscription", subscriptions::refused(peer)),
    ];
    if peer.broker != Broker::StompBroker {
        let restart = Case::new(name, "stored over a restart", storage::over_a_restart(peer)).alone();
        cases.extend([
            Case::new(name, "wrong password", endings::wrong_password(peer)),
            Case::new(name, "durable subscription", headers::durable(peer)),
            Case::new(name, "forward", headers::forward(peer)),
            restart.skipped_if(!peer.can_restart(), "the broker is not ours to stop"),
        ]);
    }
    cases
}

fn of_one_broker(peer: Peer) -> Vec<Case> {
    let name = peer.name;
    let mut cases = match peer.broker {
        Broker::RabbitMq => vec![
            Case::new(name, "stream resumes", subscriptions::stream(peer)),
            Case::new(name, "refused replay", subscriptions::refused_replay(peer)).waiting(),
            Case::new(name, "exclusive queue's replay", subscriptions::exclusive_replay(peer)),
            Case::new(name, "oversized head and body", poison::oversized(peer)),
        ],
        Broker::ActiveMq => vec![Case::new(name, "poison from JMS", poison::from_jms(peer))],
        _ => return Vec::new(),
    };
    cases.extend([
        Case::new(name, "wrong port", endings::wrong_port(peer)),
        Case::new(name, "hello example", programs::hello(peer)),
        Case::new(name, "smol example", programs::smol(peer)),
    ]);
    cases
}

pub fn of_our_server() -> Vec<Case> {
    let peer = "tokio-server-ws";
    vec![
        Case::new(peer, "one frame a message", server::whole_frames()),
        Case::new(peer, "frames split and joined", server::split_and_joined()),
    ]
}
