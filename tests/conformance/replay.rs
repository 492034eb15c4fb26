//! The steps that both roles have.

use serde_json::Value;
use stomp_proto::{Connection, Error, Role, Stats, Timestamp};

use super::settings::{bytes, number, text};
use super::transcript::{Transcript, show_result, show_value};

/// A role's calls and events.
pub trait Player: Default {
    type Role: Role;

    fn connect(&mut self, config: &Value) -> Result<Connection<Self::Role>, Error>;
    fn call(&mut self, connection: &mut Connection<Self::Role>, step: &Value) -> Result<String, Error>;
    /// The event's line, unless it is to be joined with the next one.
    fn event(&mut self, connection: &mut Connection<Self::Role>, event: <Self::Role as Role>::Event) -> Option<String>;
}

#[derive(Clone, Copy)]
pub enum Feed {
    AsWritten,
    ByteByByte,
}

pub fn replay<P: Player>(scenario: &Value, feed: Feed) -> String {
    let (mut player, mut transcript) = (P::default(), Transcript::default());
    let connection = match player.connect(&scenario["config"]) {
        Ok(connection) => connection,
        Err(error) => {
            transcript.line('*', &format!("new → {}", show_result(Err(error))));
            return transcript.text;
        }
    };
    let mut run = Run { player, connection, transcript, feed, holds_events: false, holds_output: false };
    for step in scenario["steps"].as_array().unwrap() {
        run.step(step);
        run.poll_events();
        run.poll_output();
    }
    run.transcript.text
}

struct Run<P: Player> {
    player: P,
    connection: Connection<P::Role>,
    transcript: Transcript,
    feed: Feed,
    holds_events: bool,
    holds_output: bool,
}

impl<P: Player> Run<P> {
    fn step(&mut self, step: &Value) {
        match text(&step[0]) {
            "receive" => self.receive(&bytes(&step[1])),
            "eof" => {
                self.transcript.line('<', "EOF");
                self.connection.receive_eof();
            }
            "tick" => {
                self.tick(number(&step[1]));
                self.transcript.line('.', "tick");
            }
            "run" => self.run_until(number(&step[1])),
            name @ ("hold" | "release") => {
                let held = if step[1] == "events" { &mut self.holds_events } else { &mut self.holds_output };
                *held = name == "hold";
                self.transcript.line('.', &show_value(step));
            }
            "transmit" => _ = self.transmit_one(),
            "status" => self.status(),
            "state" => self.transcript.line('*', &format!("state → {}", self.connection.state().code())),
            "stats" => {
                let Stats { frames_received, frames_sent, bytes_received, bytes_sent, .. } = self.connection.stats();
                self.transcript
                    .line('*', &format!("stats → {frames_received} {frames_sent} {bytes_received} {bytes_sent}"));
            }
            "receive_progress" => {
                self.connection.receive_progress();
                self.transcript.line('*', "receive_progress → ok");
            }
            "close" => {
                self.connection.close();
                self.transcript.line('*', "close → ok");
            }
            _ => {
                let result = show_result(self.player.call(&mut self.connection, step));
                self.transcript.line('*', &format!("{} → {result}", show_value(step)));
            }
        }
    }

    fn receive(&mut self, input: &[u8]) {
        self.transcript.buffer('<', input);
        match self.feed {
            Feed::AsWritten => self.connection.receive_bytes(input),
            Feed::ByteByByte => input.chunks(1).for_each(|byte| {
                self.connection.receive_bytes(byte);
                self.poll_events();
            }),
        }
    }

    fn tick(&mut self, now: u64) {
        self.transcript.now = now;
        self.connection.tick(Timestamp::from_millis(now));
    }

    /// Ticks now, at each deadline and at `end`, as a driver would.
    fn run_until(&mut self, end: u64) {
        let mut now = self.transcript.now;
        loop {
            self.tick(now);
            self.poll_events();
            self.poll_output();
            if now >= end {
                return;
            }
            let deadline = self.connection.next_deadline().map_or(end, Timestamp::as_millis);
            assert!(deadline > now, "the driver would spin after\n{}", self.transcript.text);
            now = deadline.min(end);
        }
    }

    fn status(&mut self) {
        let connection = &self.connection;
        let deadline = connection.next_deadline().map_or("none".to_owned(), |due| due.as_millis().to_string());
        let status =
            format!("deadline={deadline} wants_read={} finished={}", connection.wants_read(), connection.is_finished());
        self.transcript.line('?', &status);
    }

    fn poll_events(&mut self) {
        while !self.holds_events
            && let Some(event) = self.connection.poll_event()
        {
            if let Some(line) = self.player.event(&mut self.connection, event) {
                self.transcript.line('!', &line);
            }
        }
    }

    fn poll_output(&mut self) {
        while !self.holds_output && self.transmit_one() {}
    }

    fn transmit_one(&mut self) -> bool {
        self.connection.poll_transmit().map(|buffer| self.transcript.buffer('>', &buffer)).is_some()
    }
}
