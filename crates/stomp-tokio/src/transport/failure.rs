//! From a transport's error to the client's.

use std::{fmt, io};

use crate::{Error, ErrorKind};

/// Inside an `io::Error`, it says that the server was reached and said no. `PermissionDenied` can be a firewall's too.
#[derive(Debug)]
#[cfg_attr(not(feature = "websocket"), allow(dead_code))]
pub(super) struct Refusal(pub(super) String);

pub(super) fn dial_error(address: impl fmt::Display, cause: io::Error) -> Error {
    if cause.get_ref().is_some_and(|inner| inner.is::<Refusal>()) {
        return Error::with_cause(ErrorKind::Refused, format_args!("{address} refused the client"), cause);
    }
    let advice = tls_advice(&cause).map(|advice| format!(": {advice}")).unwrap_or_default();
    Error::with_cause(ErrorKind::Connect, format_args!("cannot reach {address}{advice}"), cause)
}

/// This is for a connection's end too, since in TLS 1.3 a server refuses our certificate only after the dial.
#[cfg_attr(not(feature = "tls-no-provider"), allow(unused_variables))]
pub(crate) fn tls_advice(cause: &io::Error) -> Option<&'static str> {
    #[cfg(feature = "tls-no-provider")]
    return super::tls::advice(cause);
    #[cfg(not(feature = "tls-no-provider"))]
    None
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
