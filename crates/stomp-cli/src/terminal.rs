//! What is shown to a person: errors, frames and progress.

use std::fmt::Write as _;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stomp_proto::{Command, Direction, Frame};

const TRACED_BODY: usize = 200;

/// The bytes as one line without control characters, so that a message cannot give the terminal orders.
/// The escapes are JSON's, so a line of JSON stays valid.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\n' | '\r' | '\t' => text.extend(c.escape_default()),
                c if c.is_control() => _ = write!(text, "\\u{:04x}", u32::from(c)),
                c => text.push(c),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Prints an error or a warning, which may quote a peer.
pub fn report(text: &str) {
    print_line(&format!("stomp: {text}"));
}

pub fn trace(peer: &str, direction: Direction, frame: Frame<&[u8]>) {
    let mut line = format!("{peer}{} {frame:?}", if direction == Direction::Sent { '>' } else { '<' });
    match (frame.command(), frame.body()) {
        (_, []) => {}
        // An ERROR may quote the passcode, which its summary leaves out.
        (Command::Error, _) => _ = write!(line, " {}", frame.compact().summary()),
        (Command::Send | Command::Message, body) => {
            let (start, rest) = body.split_at(body.len().min(TRACED_BODY));
            _ = write!(line, " {}{}", escape(start), if rest.is_empty() { "" } else { "..." });
        }
        _ => {}
    }
    print_line(&line);
}

fn print_line(text: &str) {
    // One write, and no panic if standard error is closed.
    _ = io::stderr().write_all((escape(text.as_bytes()) + "\n").as_bytes());
}

/// A count of messages on standard error, if that is a terminal. It is wiped when dropped.
pub fn progress(verb: &'static str, is_wanted: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("{human_pos} {prefix} in {elapsed}").expect("the template is valid");
    let bar = if is_wanted { ProgressBar::no_length() } else { ProgressBar::hidden() };
    let bar = bar.with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    bar
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_control_character_reaches_the_terminal() {
        let message = ["ż \x1b[2J\u{9b}\x7f\r\n\0".as_bytes(), b"\x9b"].concat();
        assert_eq!(super::escape(&message), r"ż \u001b[2J\u009b\u007f\r\n\u0000\x9b");
    }
}
