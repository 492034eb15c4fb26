//! TLS on rustls, from what operators are given: files in PEM.

mod advice;
mod identity;
mod trust;

use std::io;
use std::sync::Arc;

use tokio::io::BufReader;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::sign::SingleCertAndKey;

pub(super) use self::advice::advice;
use self::trust::Verifier;
use super::socket::Socket;
use crate::{BoxError, Endpoint, Error, ErrorKind};

/// Whom to trust and how to identify ourselves, in PEM.
#[derive(Default)]
pub(crate) struct TlsOptions {
    /// `None` for the system's.
    pub(crate) roots: Option<Vec<u8>>,
    /// A chain of certificates and its key.
    pub(crate) identity: Option<(Vec<u8>, Vec<u8>)>,
    /// Takes the place of both.
    pub(crate) config: Option<Arc<ClientConfig>>,
    pub(crate) passphrase: Option<Vec<u8>>,
    pub(crate) server_name: Option<String>,
}

/// The options, checked and ready for a handshake.
#[derive(Clone, Default)]
pub(super) struct Tls {
    /// `None` for the system's roots.
    connector: Option<TlsConnector>,
    /// `None` for the URL's host.
    server_name: Option<ServerName<'static>>,
}

impl TlsOptions {
    /// `None` stands for a connector.
    pub(crate) fn apply<'a>(&self, endpoints: impl Iterator<Item = Option<&'a mut Endpoint>>) -> Result<(), Error> {
        if !self.has_certificates() && self.passphrase.is_none() && self.server_name.is_none() {
            return Ok(());
        }
        let tls = self.prepare().map_err(|cause| Error::with_cause(ErrorKind::Invalid, "TLS", cause));
        for endpoint in endpoints {
            match endpoint {
                Some(endpoint) if endpoint.is_tls => endpoint.tls = tls.clone()?,
                Some(endpoint) => {
                    let why = "has no TLS, so the TLS options would be ignored and the login sent as plain text";
                    return Err(Error::invalid(format_args!("{endpoint} {why}: use tls:// or wss://")));
                }
                None => return Err(Error::invalid("the TLS options would be ignored: a connector does its own TLS")),
            }
        }
        Ok(())
    }

    fn has_certificates(&self) -> bool {
        self.roots.is_some() || self.identity.is_some() || self.config.is_some()
    }

    fn prepare(&self) -> Result<Tls, BoxError> {
        if self.passphrase.is_some() && (self.identity.is_none() || self.config.is_some()) {
            return Err("the passphrase would be ignored: it is only for the key of a client certificate".into());
        }
        let server_name = self.server_name.clone().map(ServerName::try_from).transpose();
        Ok(Tls {
            server_name: server_name
                .map_err(|_| "the server name must be a DNS name or an IP address, with no port")?,
            connector: self.has_certificates().then(|| self.connector()).transpose()?,
        })
    }

    fn connector(&self) -> Result<TlsConnector, BoxError> {
        if let Some(config) = &self.config {
            return Ok(config.clone().into());
        }
        let provider = provider()?;
        let verifier = Arc::new(Verifier::new(self.roots.as_deref(), &provider)?);
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let config = match &self.identity {
            Some((chain, key)) => {
                let identity = identity::load(chain, key, self.passphrase.as_deref(), &provider)?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Arc::new(config).into())
    }
}

impl Tls {
    pub(super) async fn connect(&self, host: &str, socket: Socket) -> io::Result<TlsStream<BufReader<Socket>>> {
        let connector = match &self.connector {
            Some(connector) => connector.clone(),
            // Reading them for each attempt picks up a renewed root.
            None => spawn_blocking(|| TlsOptions::default().connector()).await?.map_err(io::Error::other)?,
        };
        let name = self.server_name.clone().map_or_else(|| ServerName::try_from(host.to_owned()), Ok);
        // rustls asks for only 4 KiB at a time.
        connector.connect(name.map_err(io::Error::other)?, BufReader::with_capacity(64 << 10, socket)).await
    }
}

/// The application's own goes first. `ClientConfig::builder` would panic if a build had none, or two.
fn provider() -> Result<Arc<CryptoProvider>, BoxError> {
    #[allow(deprecated, reason = "ring is a feature that the application has to ask for")]
    let built_in: &[fn() -> CryptoProvider] = &[
        #[cfg(feature = "ring")]
        crate::rustls::crypto::ring::default_provider,
        #[cfg(feature = "tls")]
        crate::rustls::crypto::aws_lc_rs::default_provider,
    ];
    let provider = CryptoProvider::get_default().cloned().or_else(|| built_in.first().map(|make| Arc::new(make())));
    Ok(provider.ok_or("rustls has no provider: install one, or turn on the feature `tls` or `ring`")?)
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    Ok(found.filter(|found| !found.is_empty()).ok_or_else(|| format!("{what} must be certificates in PEM"))?)
}
