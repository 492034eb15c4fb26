//! Why the command fails, as one sentence and an exit code.

use std::fmt::Display;
use std::io;

use stomp_tokio::ErrorKind;

/// The library's errors name its methods, where a user of the command needs a flag.
const REMEDIES: [(&str, &str); 6] = [
    ("set spring_relay", "pass --spring-relay"),
    ("set client_id", "pass --client-id"),
    ("no passphrase was given", "no --identity-passphrase was given"),
    ("`unconfirmed()`", "--unconfirmed"),
    ("`Config::host`", "--vhost"),
    ("UnknownIssuer", "its issuer is not trusted (--ca-file names a private CA)"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// Input, output or a message could not be read or written.
    Local = 1,
    /// The code that clap uses too.
    Usage = 2,
    NoConnection = 3,
    Refused = 4,
    Unknown = 5,
    Interrupted = 130,
}

pub struct Failure {
    pub code: Code,
    pub text: String,
}

impl Failure {
    pub fn new(code: Code, text: impl Display) -> Self {
        Self { code, text: text.to_string() }
    }

    pub fn local(context: impl Display, cause: impl Display) -> Self {
        Self::new(Code::Local, format_args!("{context}: {cause}"))
    }

    pub fn output(cause: io::Error) -> Self {
        Self::local("cannot write to standard output", cause)
    }

    pub fn interrupted() -> Self {
        Self::new(Code::Interrupted, "interrupted")
    }

    /// Adds what had been done by then.
    pub fn after(self, progress: impl Display) -> Self {
        Self::new(self.code, format_args!("{}; {progress}", self.text))
    }
}

impl From<stomp_tokio::Error> for Failure {
    fn from(error: stomp_tokio::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Invalid | ErrorKind::Unsupported => Code::Usage,
            ErrorKind::Connect | ErrorKind::NotSent => Code::NoConnection,
            ErrorKind::Refused => Code::Refused,
            ErrorKind::Unknown | ErrorKind::NoReply => Code::Unknown,
            _ => Code::Local,
        };
        Self::new(code, REMEDIES.iter().fold(error.to_string(), |text, (theirs, ours)| text.replace(theirs, ours)))
    }
}

/// "1 message was" or "2 messages were".
pub fn messages_were(count: u64) -> String {
    if count == 1 { "1 message was".into() } else { format!("{count} messages were") }
}
