//! Checks each frame from the client and passes it to its handler.

use super::session::State;
use super::{Event, Message, Server};
use crate::connection::{Cause, Connection, Verdict, Violation};
use crate::wire::{Command, Frame, Text, Version};

impl Connection<Server> {
    #[inline(always)]
    pub(super) fn on_frame(&mut self, frame: Frame) -> Option<Event> {
        let cause = match (self.role.state, frame.command()) {
            (State::Open, Command::Send) => match required(&frame, "destination")
                .and_then(|_| self.named_transaction(&frame))
            {
                Ok(key) => {
                    let (transaction, receipt) = (key.map(|key| self.transaction_id(key)), self.note_receipt(&frame));
                    return Some(Event::Send { message: Message(frame), transaction, receipt });
                }
                Err(violation) => violation.into(),
            },
            (State::Open, Command::Ack) if frame.body().is_empty() => match self.on_verdict(Verdict::Ack, &frame) {
                Ok(event) => return event,
                Err(violation) => violation.into(),
            },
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
        if self.role.state == State::AwaitingConnect {
            return Ok(Some(self.on_connect(frame)?));
        }
        let command = frame.command();
        // 1.0 ignores such a body, and people who type frames leave blank lines in it.
        if !frame.body().trim_ascii().is_empty() && !command.has_body() && self.version() != Version::V1_0 {
            return Err(Violation::UnexpectedBody(command).into());
        }
        Ok(Some(match command {
            Command::Ack => return Ok(self.on_verdict(Verdict::Ack, frame)?),
            Command::Nack => return Ok(self.on_verdict(Verdict::Nack, frame)?),
            Command::Subscribe => self.on_subscribe(frame)?,
            Command::Unsubscribe => self.on_unsubscribe(frame)?,
            Command::Begin => self.on_begin(frame)?,
            Command::Commit | Command::Abort => self.on_transaction_end(frame)?,
            Command::Disconnect => self.on_disconnect(frame),
            _ => return Err(Violation::Unexpected(command).into()),
        }))
    }

    fn on_disconnect(&mut self, frame: &Frame) -> Event {
        let receipt = self.note_last_receipt(frame);
        self.drain(true);
        Event::Disconnect { receipt }
    }
}

#[inline(always)]
pub(super) fn required<'a>(frame: &'a Frame, name: &'static str) -> Result<Text<'a>, Violation> {
    frame.header(name).ok_or(Violation::MissingHeader(frame.command(), name))
}
