//! Subscriptions to a stream, which a broker does not resume by itself.

use super::Subscription;
use crate::client::brokers::Profile;
use crate::wire::{self, Frame};

/// How far a subscription has read, if its queue is a stream.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum StreamPosition {
    /// The first message will tell whether it is one.
    #[default]
    Unknown,
    NoStream,
    /// The offset to resume at.
    Next(u64),
}

impl StreamPosition {
    pub(crate) fn has_offsets(self) -> bool {
        matches!(self, Self::Next(_))
    }

    /// Moves past a message, and returns its offset.
    #[inline(always)]
    pub(crate) fn advance(&mut self, message: &Frame<&[u8]>, profile: &Profile) -> u64 {
        if *self == Self::NoStream { 0 } else { self.read_offset(message, profile) }
    }

    #[inline(never)]
    fn read_offset(&mut self, message: &Frame<&[u8]>, profile: &Profile) -> u64 {
        match (offset_of(message, profile), *self) {
            (Some(offset), _) => {
                *self = Self::Next(offset + 1);
                offset
            }
            // The head of an oversized message is read only in part.
            (_, Self::Next(offset)) if message.body().is_empty() => offset,
            _ => {
                *self = Self::NoStream;
                0
            }
        }
    }
}

pub(crate) fn offset_of(message: &Frame<&[u8]>, profile: &Profile) -> Option<u64> {
    let (offset, rest) = wire::leading_number(message.header(profile.destinations.stream?.header)?.as_wire())?;
    rest.is_empty().then_some(offset)
}

impl Subscription {
    /// Whether the caller has said that it is a stream. A publisher can put an offset on any message.
    pub(crate) fn is_declared_stream(&self, profile: &Profile) -> bool {
        profile.destinations.stream.is_some_and(|stream| {
            let mut headers = self.headers.0.iter();
            headers.any(|(name, value)| name == stream.header || (&**name, &**value) == stream.declaration)
        })
    }

    /// Stops giving an offset that only the messages spoke of, if the broker's refusal names it.
    pub(crate) fn doubt_stream(&mut self, profile: &Profile, refusal: &Frame) {
        let names = |header: &str| refusal.as_wire().windows(header.len()).any(|text| text == header.as_bytes());
        if profile.destinations.stream.is_some_and(|stream| names(stream.header)) && !self.is_declared_stream(profile) {
            self.stream = StreamPosition::Unknown;
        }
    }
}
