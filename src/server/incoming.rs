//! Checks each frame from the client and passes it to its handler.

use super::acks::Verdict;
use super::session::Departure;
use super::{Event, Message, Server};
use crate::connection::{Cause, Connection, State, Violation};
use crate::wire::{Command, Frame, Text, Version};

impl Connection<Server> {
    #[inline(always)]
    pub(super) fn on_frame(&mut self, frame: Frame) -> Option<Event> {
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
            Command::Ack if self.link.state != State::Connecting && frame.body().is_empty() => {
                match self.on_verdict(Verdict::Ack, &frame) {
                    Ok(event) => return event,
                    Err(cause) => cause,
                }
            }
            _ => match self.on_other_frame(&frame) {
                Ok(event) => return event,
                Err(cause) => cause,
            },
        };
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
            Command::Ack => return self.on_verdict(Verdict::Ack, frame),
            Command::Nack => return self.on_verdict(Verdict::Nack, frame),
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
pub(super) fn required<'a>(frame: &'a Frame, name: &'static str) -> Result<Text<'a>, Violation> {
    frame.header(name).ok_or(Violation::MissingHeader(frame.command(), name))
}
