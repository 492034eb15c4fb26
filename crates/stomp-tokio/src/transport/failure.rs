//! From a transport's error to the client's.

use std::{fmt, io};

use crate::{Error, ErrorKind};

/// Inside an `io::Error`, it says that the server was reached and said no. `PermissionDenied` can be a firewall's too.
#[derive(Debug)]
#[cfg_attr(not(feature = "websocket"), allow(dead_code))]
pub(super) struct Refusal(pub(super) String);

pub(super) fn dial_error(address: impl fmt::Display, cause: io::Error) -> Error {
    match cause.get_ref().is_some_and(|inner| inner.is::<Refusal>()) {
        true => Error::with_cause(ErrorKind::Refused, format_args!("{address} refused the client"), cause),
        false => transport_error(ErrorKind::Connect, format_args!("cannot reach {address}"), cause),
    }
}

/// This is for a connection's end too, since in TLS 1.3 a server refuses our certificate only after the dial.
pub(crate) fn transport_error(kind: ErrorKind, context: impl fmt::Display, cause: io::Error) -> Error {
    #[cfg(feature = "tls-no-provider")]
    if let Some(advice) = super::tls::advice(&cause) {
        return Error::with_cause(kind, format_args!("{context}: {advice}"), cause);
    }
    Error::with_cause(kind, context, cause)
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
