//! The same benchmarks, built on an earlier commit and run in another process.
//!
//! The two processes go through the same rows and take turns round by round, so that whatever else
//! the machine is doing slows both alike.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

/// The argument that makes a process wait for its turns.
pub const FOLLOW: &str = "--follow";
const ROUND: &str = "round";

pub struct Earlier {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Earlier {
    pub fn start(program: &str, filters: &[String]) -> io::Result<Self> {
        let mut process =
            Command::new(program).arg(FOLLOW).args(filters).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(process.stdout.take().unwrap());
        Ok(Self { process, answers })
    }

    /// Has it run one round of the current row, and returns the library's time.
    pub fn round(&mut self) -> Duration {
        self.say(ROUND);
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        Duration::from_nanos(answer.trim().parse().expect("the earlier commit's benchmark has failed"))
    }

    pub fn end_row(&mut self) {
        self.say("next");
    }

    fn say(&mut self, word: &str) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{word}\n").as_bytes()).unwrap();
    }
}

impl Drop for Earlier {
    fn drop(&mut self) {
        _ = self.process.wait();
    }
}

/// The other end: runs a round each time that it is asked to, until the row ends.
pub fn follow(mut round: impl FnMut() -> Duration) {
    for _ in io::stdin().lines().map_while(Result::ok).take_while(|word| word == ROUND) {
        println!("{}", round().as_nanos());
    }
}
