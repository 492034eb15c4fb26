#![allow(deprecated, reason = "the builders that pick the only provider are the shortest")]

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use stomp_broker::Broker;
use stomp_tokio::rustls::pki_types::PrivateKeyDer;
use stomp_tokio::rustls::server::WebPkiClientVerifier;
use stomp_tokio::rustls::{ClientConfig, RootCertStore, ServerConfig};
use stomp_tokio::{Client, ErrorKind};

use crate::support::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots.into()
    }

    /// Starts a broker whose certificate is for `name`, and returns its URL.
    async fn serve(&self, name: &str, wants_certificate: bool) -> String {
        let verifier = match wants_certificate {
            true => WebPkiClientVerifier::builder(self.roots()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue(name);
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let config = ServerConfig::builder().with_client_cert_verifier(verifier);
        let acceptor =
            tokio_rustls::TlsAcceptor::from(Arc::new(config.with_single_cert(vec![certificate.into()], key).unwrap()));
        let ((listener, port), broker) = (listen().await, Broker::anonymous());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                if let Ok(stream) = acceptor.accept(socket).await {
                    tokio::spawn(broker.serve_stream(stream));
                }
            }
        });
        format!("tls://127.0.0.1:{port}")
    }
}

#[tokio::test]
async fn the_server_is_verified_against_the_chosen_roots() {
    let authority = Authority::new();
    let url = authority.serve("127.0.0.1", false).await;
    let trusting =
        |url: &str, authority: &Authority| Client::builder([url]).root_certificates(authority.0.pem()).connect();
    round_trip(&trusting(&url, &authority).await.unwrap(), &vec![7; 300_000]).await;
    let config = ClientConfig::builder().with_root_certificates(authority.roots()).with_no_client_auth();
    Client::builder([&url]).tls(config).connect().await.unwrap().shutdown().await.unwrap();

    assert_fails(Client::connect(&url).await, ErrorKind::Connect, "certificate");
    assert_fails(trusting(&url, &Authority::new()).await, ErrorKind::Connect, "invalid peer certificate");
    let impostor = authority.serve("other.test", false).await;
    assert_fails(trusting(&impostor, &authority).await, ErrorKind::Connect, "not valid for name");
    assert_fails(Client::builder([&url]).root_certificates("ca.pem").connect().await, ErrorKind::Invalid, "in PEM");
}

#[tokio::test]
async fn a_client_certificate_is_shown() {
    let authority = Authority::new();
    let (url, (certificate, key)) = (authority.serve("127.0.0.1", true).await, authority.issue("client"));
    let builder = || Client::builder([&url]).root_certificates(authority.0.pem());
    round_trip(&builder().client_certificate(certificate.pem(), key.serialize_pem()).connect().await.unwrap(), b"hi")
        .await;
    assert_fails(builder().connect().await, ErrorKind::Connect, "CertificateRequired");
}

#[test]
fn an_applications_own_rustls_builder_finds_one_provider() {
    use stomp_tokio::rustls::{ClientConfig, RootCertStore};
    let config = ClientConfig::builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    assert!(!config.crypto_provider().cipher_suites.is_empty());
}
