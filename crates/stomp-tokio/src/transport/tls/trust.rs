//! Whether to trust a server's certificate.

use std::net::IpAddr;
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::pkix::{ExtendedKeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

use super::certificates;
use crate::BoxError;

/// rustls's own checks, except for a server whose certificate is one of the roots, byte for byte.
///
/// `openssl req -x509` marks its certificate as a CA and gives it only a common name, and rustls refuses both.
#[derive(Debug)]
pub(super) struct Verifier {
    roots: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl Verifier {
    /// `None` stands for the system's roots.
    pub(super) fn new(pem: Option<&[u8]>, provider: &Arc<CryptoProvider>) -> Result<Self, BoxError> {
        let mut store = RootCertStore::empty();
        let roots = if let Some(pem) = pem {
            let roots = certificates(pem, "the roots")?;
            for (number, root) in (1..).zip(&roots) {
                // rustls's error would blame the peer.
                store.add(root.clone()).map_err(|_| format!("certificate {number} of the roots is not valid X.509"))?;
            }
            roots
        } else {
            let found = rustls_native_certs::load_native_certs();
            store.add_parsable_certificates(found.certs.iter().cloned());
            if store.is_empty() {
                return Err(format!("the system has no root certificates: {:?}", found.errors).into());
            }
            found.certs
        };
        Ok(Self {
            roots,
            standard: WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build()?,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(root) = self.roots.iter().find(|root| *root == der).and_then(|root| Certificate::from_der(root).ok())
        else {
            return self.standard.verify_server_cert(der, intermediates, name, ocsp_response, now);
        };
        check_dates(root.tbs_certificate(), now)?;
        check_purpose(root.tbs_certificate())?;
        check_name(root.tbs_certificate(), der, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

fn check_dates(certificate: &TbsCertificate, time: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.validity();
    let [not_before, not_after] =
        [validity.not_before, validity.not_after].map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before });
    }
    if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after });
    }
    Ok(())
}

fn check_purpose(certificate: &TbsCertificate) -> Result<(), CertificateError> {
    match certificate.get_extension::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)? {
        Some((_, purposes)) if !purposes.0.contains(&ID_KP_SERVER_AUTH) => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

/// The common name counts only where there is no alternative name, as in RFC 6125.
fn check_name(certificate: &TbsCertificate, der: &CertificateDer<'_>, name: &ServerName<'_>) -> Result<(), Error> {
    if certificate.filter_extensions::<SubjectAltName>().next().is_some() {
        return verify_server_name(&ParsedCertificate::try_from(der)?, name);
    }
    let common_name = certificate.subject().common_name().ok().flatten().map(String::from);
    let is_named = common_name.as_deref().is_some_and(|common_name| match name {
        ServerName::IpAddress(address) => common_name.parse() == Ok(IpAddr::from(*address)),
        _ => common_name.eq_ignore_ascii_case(name.to_str().trim_end_matches('.')),
    });
    if is_named {
        return Ok(());
    }
    let presented = Vec::from_iter(common_name.map(|common_name| format!("CommonName({common_name:?})")));
    Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }.into())
}
