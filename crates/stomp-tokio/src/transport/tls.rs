use std::io;
use std::sync::Arc;

use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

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
}

impl TlsOptions {
    /// `None` stands for a connector.
    pub(crate) fn apply<'a>(&self, endpoints: impl Iterator<Item = Option<&'a mut Endpoint>>) -> Result<(), Error> {
        if self.roots.is_none() && self.identity.is_none() && self.config.is_none() {
            return Ok(());
        }
        let connector = self.connector().map_err(|cause| Error::with_cause(ErrorKind::Invalid, "TLS", cause));
        for endpoint in endpoints {
            match endpoint {
                Some(endpoint) if endpoint.is_tls => endpoint.tls = Some(connector.clone()?),
                Some(endpoint) => {
                    let why = "has no TLS, so the certificates would be ignored and the login sent as plain text";
                    return Err(Error::invalid(format_args!("{endpoint} {why}: use tls:// or wss://")));
                }
                None => return Err(Error::invalid("the certificates would be ignored: a connector does its own TLS")),
            }
        }
        Ok(())
    }

    fn connector(&self) -> Result<TlsConnector, BoxError> {
        if let Some(config) = &self.config {
            return Ok(config.clone().into());
        }
        let builder = ClientConfig::builder_with_provider(provider()?);
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(self.roots()?);
        let config = match &self.identity {
            Some((chain, key)) => {
                // The parser's error may quote a line of the key.
                let key =
                    PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client's key is no private key in PEM")?;
                builder.with_client_auth_cert(certificates(chain, "the client's chain")?, key)?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Arc::new(config).into())
    }

    fn roots(&self) -> Result<RootCertStore, BoxError> {
        let mut roots = RootCertStore::empty();
        if let Some(pem) = &self.roots {
            certificates(pem, "the roots")?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
            return Ok(roots);
        }
        let found = rustls_native_certs::load_native_certs();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            return Err(format!("the system has no root certificates: {:?}", found.errors).into());
        }
        Ok(roots)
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

pub(super) async fn connect(
    connector: Option<&TlsConnector>,
    host: &str,
    socket: TcpStream,
) -> io::Result<TlsStream<BufReader<TcpStream>>> {
    let connector = match connector {
        Some(connector) => connector.clone(),
        // Reading them for each attempt picks up a renewed root.
        None => spawn_blocking(|| TlsOptions::default().connector()).await?.map_err(io::Error::other)?,
    };
    // rustls asks for only 4 KiB at a time.
    let socket = BufReader::with_capacity(64 << 10, socket);
    connector.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket).await
}
