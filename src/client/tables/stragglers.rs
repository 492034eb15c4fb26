//! Messages that were on their way at UNSUBSCRIBE, on a broker that then holds them for nobody.
//!
//! Such a message arrives as usual, or as an ERROR in its place. The broker numbers all deliveries
//! of a session in order, so counting them gives the number by which a NACK hands it back.

use alloc::vec::Vec;

use crate::client::brokers::HandBack;
use crate::wire::{self, Frame};

#[derive(Default)]
pub(crate) struct Stragglers {
    /// `None` if this session has none, or no safe way to hand them back.
    pub(crate) rules: Option<&'static HandBack>,
    pub(crate) deliveries: u64,
    /// The numbers of those that are to be handed back.
    pub(crate) due: Vec<u64>,
}

impl Stragglers {
    pub(crate) fn for_session(rules: Option<&'static HandBack>, connected: &Frame) -> Self {
        let release = connected.header("server").and_then(|server| release_in(server.as_wire()));
        Self { rules: rules.filter(|rules| release <= Some(rules.last_release)), ..Self::default() }
    }

    /// A second anchor would make the broker close, and the first one's deliveries may not count.
    pub(crate) fn note_subscribe(&mut self, id: &str, destination: &str) {
        self.rules.take_if(|rules| id == rules.anchor_id || destination == rules.anchor_destination);
    }
}

fn release_in(server: &[u8]) -> Option<(u64, u64)> {
    let (major, rest) = wire::leading_number(server.rsplit(|&byte| byte == b'/').next()?)?;
    Some((major, wire::leading_number(rest.strip_prefix(b".")?)?.0))
}
