//! Checks each frame from the client and passes it to its handler.

use super::acks::Verdict;
use super::session::Departure;
use super::{Event, Message, Server};
use crate::connection::{Cause, Connection, State, Violation};
use crate::wire::{Command, Frame, Text, Version};

impl Connection<Server> {
    #[inline(always)]
    pub(super) fn on_frame(&mut self, len: usize) -> Option<Event> {
        let frame = self.link.decoder.peek(len);
        if frame.command() == Command::Ack && self.link.state != State::Connecting && frame.body().is_empty() {
            return self.on_plain_ack(len);
        }
        let frame = self.link.decoder.take(len);
        let cause = match frame.command() {
            Command::Send if self.link.state != State::Connecting => {
                match (
                    required(&frame, "destination").and_then(|_| self.named_transaction(&frame)),
                    self.receipt_id(&frame),
                ) {
                    (Ok(key), Ok(receipt)) => {
                        let (transaction, receipt) =
                            (key.map(|key| self.transaction_id(key)), self.note_receipt(receipt));
                        return Some(Event::Send { message: Message(frame), transaction, receipt });
                    }
                    (Err(violation), _) => violation.into(),
                    (_, Err(limit)) => limit.into(),
                }
            }
            _ => match self.on_other_frame(&frame) {
                Ok(event) => return event,
                Err(cause) => cause,
            },
        };
        self.refuse_frame(cause, &frame)
    }

    /// No event holds an ACK's frame, so it is read in place.
    #[inline(always)]
    fn on_plain_ack(&mut self, len: usize) -> Option<Event> {
        let loan = self.link.decoder.lend();
        let settled = self.on_verdict(Verdict::Ack, &loan.frame(len));
        self.link.decoder.give_back(loan);
        match settled {
            Ok(settled) => {
                self.link.decoder.skip(len);
                settled.map(|(tags, receipt)| Event::Ack { tags, receipt })
            }
            Err(cause) => {
                let frame = self.link.decoder.take(len);
                self.refuse_frame(cause, &frame)
            }
        }
    }

    #[cold]
    fn refuse_frame(&mut self, cause: Cause, frame: &Frame) -> Option<Event> {
        self.refuse(cause, frame.header("receipt").map(|id| id.as_wire()));
        None
    }

    #[inline(never)]
    fn on_other_frame(&mut self, frame: &Frame) -> Result<Option<Event>, Cause> {
        if self.link.state == State::Connecting {
            return Ok(Some(self.on_connect(frame)?));
        }
        let (command, receipt) = (frame.command(), self.receipt_id(frame)?);
        // 1.0 ignores such a body, and people who type frames leave blank lines in it.
        if !frame.body().trim_ascii().is_empty() && !command.has_body() && self.version() != Version::V1_0 {
            return Err(Violation::UnexpectedBody(command).into());
        }
        Ok(Some(match command {
            Command::Ack | Command::Nack => {
                let is_discard = || frame.header("requeue").is_some_and(|requeue| requeue == "false");
                let is_ack = command == Command::Ack || self.role.settings.discards_as_acks && is_discard();
                let verdict = if is_ack { Verdict::Ack } else { Verdict::Nack };
                return Ok(self.on_verdict(verdict, &frame.as_borrowed())?.map(|(tags, receipt)| match verdict {
                    Verdict::Ack => Event::Ack { tags, receipt },
                    Verdict::Nack => Event::Nack { tags, frame: frame.clone(), receipt },
                }));
            }
            Command::Subscribe => self.on_subscribe(frame, receipt)?,
            Command::Unsubscribe => return Ok(self.on_unsubscribe(frame, receipt)?),
            Command::Begin => self.on_begin(frame, receipt)?,
            Command::Commit | Command::Abort => self.on_transaction_end(frame, receipt)?,
            Command::Disconnect => self.on_disconnect(receipt),
            _ => return Err(Violation::Unexpected(command).into()),
        }))
    }

    fn on_disconnect(&mut self, receipt: Option<Text<'_>>) -> Event {
        let receipt = self.note_last_receipt(receipt);
        self.drain(Departure::Disconnect);
        Event::Disconnect { receipt }
    }
}

#[inline(always)]
pub(super) fn required<'a>(frame: &'a Frame<impl AsRef<[u8]>>, name: &'static str) -> Result<Text<'a>, Violation> {
    frame.get(name).ok_or(Violation::MissingHeader(frame.command(), name))
}
