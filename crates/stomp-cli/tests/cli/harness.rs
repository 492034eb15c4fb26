use std::io::{BufRead, BufReader, Write};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs, thread};

use stomp_tokio::blocking::Client;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stomp");

/// A child that does not outlive its test.
pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.stdout.take().unwrap()).lines().map(Result::unwrap)
    }

    pub fn interrupt(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", self.id())]).status().unwrap().success());
    }

    /// Its exit code, and what it wrote to standard error.
    pub fn end(mut self) -> (i32, String) {
        let errors = std::io::read_to_string(self.stderr.take().unwrap()).unwrap();
        (self.wait().unwrap().code().expect("a signal ended it"), errors)
    }

    /// The most that it has had resident. Only Linux tells.
    pub fn peak_kib(&self) -> Option<usize> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.kill();
        _ = self.wait();
    }
}

pub fn stomp(url: &str, args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args).env("STOMP_URL", url).env_remove("STOMP_SERVE_LOGIN");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn run(mut command: Command, input: &[u8]) -> Output {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        // A command that fails stops reading.
        scope.spawn(move || _ = stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

/// It has to fail with this code and one line that holds each of the phrases.
#[track_caller]
pub fn assert_fails(output: &Output, code: i32, phrases: &[&str]) {
    let text = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), text.lines().count()), (Some(code), 1), "{text}");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

pub struct Broker {
    pub url: String,
    pub process: Option<Process>,
}

impl Broker {
    pub fn serve(args: &[&str]) -> Self {
        Self::serve_in(args, &[])
    }

    pub fn serve_in(args: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut process = Process::spawn(stomp("", &["serve", "127.0.0.1:0"]).args(args).envs(environment.to_vec()));
        let url = process.lines().next().unwrap().replace("listening on ", "tcp://");
        Self { url, process: Some(process) }
    }

    pub fn any() -> Self {
        env::var("STOMP_TEST_URL").map_or_else(|_| Self::serve(&[]), |url| Self { url, process: None })
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.url).unwrap()
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(&mut stomp(&self.url, args))
    }

    pub fn run(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        run(stomp(&self.url, args), input.as_ref())
    }

    /// Runs a command that has to succeed without a word, and gives its output.
    #[track_caller]
    pub fn ok(&self, args: &[&str], input: impl AsRef<[u8]>) -> String {
        let Output { status, stdout, stderr } = self.run(args, input);
        assert!(status.success() && stderr.is_empty(), "{status}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// A new queue with these lines in it.
    pub fn queue_of(&self, lines: &str) -> String {
        let queue = new_queue();
        self.ok(&["send", &queue, "--lines"], lines);
        queue
    }

    /// Takes all that the queue holds, which has to be these lines. A last message shows that there are no more.
    #[track_caller]
    pub fn assert_holds(&self, queue: &str, lines: &str) {
        self.ok(&["send", queue, "end"], "");
        let count = (lines.lines().count() + 1).to_string();
        let found = self.ok(&["listen", queue, "--count", &count, "--idle", "30s"], "");
        assert!(found == format!("{lines}end\n"), "{} lines: {found:.300}", found.lines().count());
    }
}

pub fn new_queue() -> String {
    format!("/queue/cli-{}", fastrand::u64(..))
}

pub fn numbers(range: std::ops::Range<usize>) -> String {
    range.map(|number| format!("{number:09}\n")).collect()
}
