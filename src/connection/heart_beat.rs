use super::{Millis, Violation};
use crate::wire::{Text, Writer};

/// Heart-beat intervals from one end's point of view. Zero is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeartBeat {
    pub(crate) send: Millis,
    pub(crate) receive: Millis,
}

impl HeartBeat {
    pub(crate) const NONE: Self = Self { send: Millis::ZERO, receive: Millis::ZERO };

    /// What this offer and the peer's `heart-beat` header come to.
    pub(crate) fn agree(self, header: Option<Text<'_>>) -> Result<Self, Violation> {
        let Some(header) = header else {
            return Ok(Self::NONE);
        };
        let mut numbers = header.as_wire().split(|&byte| byte == b',').map(interval);
        let (Some(Some(sends)), Some(Some(wants)), None) = (numbers.next(), numbers.next(), numbers.next()) else {
            return Err(Violation::InvalidHeader("heart-beat"));
        };
        let slower = |ours: Millis, theirs: Millis| {
            if ours.min(theirs) == Millis::ZERO { Millis::ZERO } else { ours.max(theirs) }
        };
        Ok(Self { send: slower(self.send, wants), receive: slower(self.receive, sends) })
    }

    pub(crate) fn write(self, writer: &mut Writer<'_>) {
        writer.put_number("heart-beat:", self.send.0.into(), "");
        writer.put_number(",", self.receive.0.into(), "\n");
    }
}

fn interval(text: &[u8]) -> Option<Millis> {
    match crate::wire::leading_number(text.trim_ascii()) {
        Some((millis, [])) => Some(Millis::saturating(millis)),
        _ => None,
    }
}
