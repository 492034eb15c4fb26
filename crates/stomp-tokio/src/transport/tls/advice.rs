//! Whose certificate a failed handshake is about, and what to do.

use std::io;

use tokio_rustls::rustls::{AlertDescription as Alert, CertificateError, Error};

pub(in crate::transport) fn advice(error: &io::Error) -> Option<&'static str> {
    Some(match error.get_ref()?.downcast_ref()? {
        Error::AlertReceived(alert) => match alert {
            Alert::CertificateRequired => "the server requires a client certificate from a CA that it trusts",
            Alert::UnknownCA => "the server does not trust the CA of the client's certificate",
            Alert::CertificateExpired => "the server says that the client's certificate is expired or not yet valid",
            Alert::CertificateRevoked => "the server says that the client's certificate is revoked",
            Alert::BadCertificate | Alert::UnsupportedCertificate | Alert::CertificateUnknown => {
                "the server refused the client's certificate, or the lack of one"
            }
            Alert::HandshakeFailure => "the server may require a client certificate, or share no cipher with us",
            _ => return None,
        },
        Error::InvalidCertificate(fault) => match fault {
            CertificateError::UnknownIssuer => "the server's CA is not among the root certificates",
            CertificateError::NotValidForNameContext { .. } => {
                "the server's certificate is for another name, so dial that or set it as the server name"
            }
            // rustls has no variants for these, and passes on those of its verifier.
            CertificateError::Other(other) => match &*other.to_string() {
                "CaUsedAsEndEntity" => {
                    "the server shows a CA's certificate, which is trusted only if it is a root itself"
                }
                "UnsupportedCertVersion" => "the server's certificate must be X.509 version 3",
                _ => return None,
            },
            _ => return None,
        },
        Error::InvalidMessage(_) => "the server does not seem to speak TLS on this port",
        _ => return None,
    })
}
