//! Subscriptions to a stream, which a broker does not resume by itself.

use super::profile::Profile;
use super::subscriptions::Subscription;
use crate::wire::{self, Frame};

/// How far a subscription has read, if its queue is a stream.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StreamPosition {
    /// The first message will tell whether it is one.
    #[default]
    Unknown,
    NoStream,
    /// The offset to resume at.
    Next(u64),
}

impl StreamPosition {
    pub(super) fn has_offsets(self) -> bool {
        matches!(self, Self::Next(_))
    }

    /// Moves past a message, and returns its offset.
    #[inline(always)]
    pub(super) fn advance(&mut self, message: &Frame<&[u8]>, profile: &Profile) -> u64 {
        if *self == Self::NoStream { 0 } else { self.read_offset(message, profile) }
    }

    #[inline(never)]
    fn read_offset(&mut self, message: &Frame<&[u8]>, profile: &Profile) -> u64 {
        let header = profile.stream.and_then(|stream| message.header(stream.header));
        match (header.and_then(|offset| wire::leading_number(offset.as_wire())), *self) {
            (Some((offset, [])), _) => {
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

impl Subscription {
    /// Whether the caller has said that it is a stream. A publisher can put an offset on any message.
    pub(super) fn is_declared_stream(&self, profile: &Profile) -> bool {
        profile.stream.is_some_and(|stream| {
            let mut headers = self.headers.0.iter();
            headers.any(|(name, value)| name == stream.header || (&**name, &**value) == stream.declaration)
        })
    }

    /// Stops giving an offset that only the messages spoke of, if the broker's refusal names it.
    pub(super) fn doubt_stream(&mut self, profile: &Profile, refusal: &Frame) {
        let names = |header: &str| refusal.as_wire().windows(header.len()).any(|text| text == header.as_bytes());
        if profile.stream.is_some_and(|stream| names(stream.header)) && !self.is_declared_stream(profile) {
            self.stream = StreamPosition::Unknown;
        }
    }
}
