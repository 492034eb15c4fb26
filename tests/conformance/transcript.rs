//! How a conversation is written down.

use std::fmt::Write;

use serde_json::Value;
use stomp_proto::{Error, Frame};

#[derive(Default)]
pub struct Transcript {
    pub now: u64,
    pub text: String,
}

impl Transcript {
    pub fn line(&mut self, mark: char, text: &str) {
        let line = format!("{:>6} ms  {mark}  {text}", self.now);
        writeln!(self.text, "{}", line.trim_end()).unwrap();
    }

    /// One line for each frame, of which only the first has the mark.
    pub fn buffer(&mut self, mark: char, bytes: &[u8]) {
        for (number, part) in bytes.split_inclusive(|&byte| byte == 0).enumerate() {
            if number > 0 && part == b"\n" {
                self.text.insert(self.text.len() - 1, '↵');
            } else {
                self.line(if number == 0 { mark } else { ' ' }, &show_bytes(part));
            }
        }
    }
}

pub fn show_text(text: &str) -> String {
    let show = |c| match c {
        '\n' => "↵".to_owned(),
        '\r' => "␍".to_owned(),
        '\0' => "␀".to_owned(),
        ' '..='~' => c.to_string(),
        _ => format!("‹{:02x}›", u32::from(c)),
    };
    text.chars().map(show).collect()
}

pub fn show_bytes(bytes: &[u8]) -> String {
    show_text(&bytes.iter().copied().map(char::from).collect::<String>())
}

pub fn show_value(value: &Value) -> String {
    match value {
        Value::String(text) => show_text(text),
        Value::Array(items) => items.iter().map(show_value).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| format!("{key}=({})", show_value(value))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// The headers as the caller sees them, unescaped, and then the body.
pub fn show_frame(frame: &Frame) -> String {
    let headers = frame
        .headers()
        .map(|(name, value)| format!("[{}={}]", show_bytes(&name.to_bytes()), show_bytes(&value.to_bytes())));
    format!("{} \"{}\"", headers.collect::<String>(), show_bytes(frame.body()))
}

pub fn show_result(result: Result<String, Error>) -> String {
    result.unwrap_or_else(|error| format!("{}: {error}", error.code()))
}
