#![allow(deprecated, reason = "the builders that pick the only provider are the shortest")]

use std::sync::Arc;

use pkcs8::der::{Any, Decode, Encode, Tag, Tagged};
use pkcs8::pkcs5::pbes2;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use stomp_broker::Broker;
use stomp_tokio::rustls::pki_types::PrivateKeyDer;
use stomp_tokio::rustls::server::WebPkiClientVerifier;
use stomp_tokio::rustls::server::danger::ClientCertVerifier;
use stomp_tokio::rustls::sign::{CertifiedKey, SingleCertAndKey};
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
        serve(&certificate, &key, verifier).await
    }
}

/// The key need not be that of the certificate.
async fn serve(certificate: &rcgen::Certificate, key: &KeyPair, verifier: Arc<dyn ClientCertVerifier>) -> String {
    let config = ServerConfig::builder().with_client_cert_verifier(verifier);
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let key = config.crypto_provider().key_provider.load_private_key(key).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.der().clone()], key));
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.with_cert_resolver(Arc::new(identity))));
    let ((listener, port), broker) = (listen().await, Broker::anonymous());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            match acceptor.accept(socket).into_fallible().await {
                Ok(stream) => _ = tokio::spawn(broker.serve_stream(stream)),
                // A close with unread input is a reset, which could overtake the alert.
                Err((_, mut socket)) => _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await,
            }
        }
    });
    format!("tls://127.0.0.1:{port}")
}

/// As `openssl req -x509 -subj /CN=NAME` makes it: a CA, with no alternative name.
fn self_signed(name: &str, change: impl FnOnce(&mut CertificateParams)) -> (rcgen::Certificate, KeyPair) {
    let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, name);
    change(&mut parameters);
    (parameters.self_signed(&key).unwrap(), key)
}

async fn trusting_itself((certificate, key): (rcgen::Certificate, KeyPair)) -> stomp_tokio::ClientBuilder {
    let url = serve(&certificate, &key, WebPkiClientVerifier::no_client_auth()).await;
    Client::builder([url]).root_certificates(certificate.pem())
}

fn pem(label: &str, der: &[u8]) -> String {
    pkcs8::der::pem::encode_string(label, pkcs8::LineEnding::LF, der).unwrap()
}

fn encrypted(key: &KeyPair, cipher: pbes2::EncryptionScheme) -> String {
    let mut parameters = pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(2048, b"saltsalt", [7; 16]).unwrap();
    parameters.encryption = cipher;
    let key = pkcs8::PrivateKeyInfoRef::from_der(key.serialized_der()).unwrap();
    pem("ENCRYPTED PRIVATE KEY", key.encrypt_with_params(parameters, "hunter2").unwrap().as_bytes())
}

/// Without the tagged fields, which are the version and the extensions. The signature no longer fits.
fn as_version_1(certificate: &rcgen::Certificate) -> String {
    let mut parts = Vec::<Any>::from_der(certificate.der()).unwrap();
    let mut fields = parts[0].decode_as::<Vec<Any>>().unwrap();
    fields.retain(|field| !matches!(field.tag(), Tag::ContextSpecific { .. }));
    parts[0] = Any::encode_from(&fields).unwrap();
    pem("CERTIFICATE", &parts.to_der().unwrap())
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

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_for_its_own_name() {
    let with_alternative = || {
        let name = rcgen::SanType::DnsName("broker.test".try_into().unwrap());
        self_signed("127.0.0.1", |parameters| parameters.subject_alt_names.push(name))
    };
    round_trip(&trusting_itself(self_signed("127.0.0.1", |_| ())).await.connect().await.unwrap(), b"hi").await;
    for identity in [self_signed("Broker.test", |_| ()), with_alternative()] {
        trusting_itself(identity).await.server_name("broker.test").connect().await.unwrap();
    }
    for identity in [self_signed("broker.test", |_| ()), self_signed("127.0.0.2", |_| ()), with_alternative()] {
        assert_fails(trusting_itself(identity).await.connect().await, ErrorKind::Connect, "not valid for name");
    }
    let builder = trusting_itself(self_signed("broker.test", |_| ())).await.server_name("other.test");
    assert_fails(builder.connect().await, ErrorKind::Connect, "not valid for name");
}

#[tokio::test]
async fn a_self_signed_certificate_needs_its_dates_its_purpose_and_its_key() {
    let (name, for_clients) = ("127.0.0.1", rcgen::ExtendedKeyUsagePurpose::ClientAuth);
    for (identity, words) in [
        (self_signed(name, |parameters| parameters.not_after = date_time_ymd(2001, 1, 1)), "expired"),
        (self_signed(name, |parameters| parameters.not_before = date_time_ymd(3001, 1, 1)), "not valid yet"),
        (self_signed(name, |parameters| parameters.extended_key_usages.push(for_clients)), "InvalidPurpose"),
        ((self_signed(name, |_| ()).0, KeyPair::generate().unwrap()), "BadSignature"),
    ] {
        assert_fails(trusting_itself(identity).await.connect().await, ErrorKind::Connect, words);
    }
    let lookalike = self_signed(name, |_| ()).0.pem();
    let builder = trusting_itself(self_signed(name, |_| ())).await.root_certificates(lookalike);
    assert_fails(builder.connect().await, ErrorKind::Connect, "trusted only if it is a root itself");
}

#[tokio::test]
async fn the_server_name_takes_the_place_of_the_host() {
    let authority = Authority::new();
    let url = authority.serve("broker.test", false).await;
    let builder = |url: &str| Client::builder([url]).root_certificates(authority.0.pem());
    round_trip(&builder(&url).server_name("broker.test").connect().await.unwrap(), b"hi").await;
    let config = ClientConfig::builder().with_root_certificates(authority.roots()).with_no_client_auth();
    Client::builder([&url]).tls(config).server_name("broker.test").connect().await.unwrap();
    let moved = url.replace("tls:", "stomp+nio+ssl:");
    let hooked = builder(&url).before_connect(move |attempt| std::future::ready(Ok(attempt.url(&moved))));
    hooked.server_name("broker.test").connect().await.unwrap();

    assert_fails(builder(&url).connect().await, ErrorKind::Connect, "set it as the server name");
    let by_address = builder(&authority.serve("127.0.0.1", false).await).server_name("broker.test");
    assert_fails(by_address.connect().await, ErrorKind::Connect, "not valid for name");
    assert_fails(builder(&url).server_name("broker.test:1").connect_lazily(), ErrorKind::Invalid, "no port");
}

#[tokio::test]
async fn an_encrypted_key_is_opened_with_its_passphrase() {
    let authority = Authority::new();
    let (url, (certificate, key)) = (authority.serve("127.0.0.1", true).await, authority.issue("client"));
    for cipher in
        [pbes2::EncryptionScheme::Aes256Cbc { iv: [7; 16] }, pbes2::EncryptionScheme::DesEde3Cbc { iv: [7; 8] }]
    {
        let both = format!("{}{}{}", certificate.pem(), encrypted(&key, cipher), authority.0.pem());
        let builder =
            || Client::builder([&url]).root_certificates(authority.0.pem()).client_certificate(&*both, &*both);
        round_trip(&builder().client_key_passphrase("hunter2").connect().await.unwrap(), b"hi").await;
        assert_fails(builder().connect_lazily(), ErrorKind::Invalid, "no passphrase was given");
        let wrong = builder().client_key_passphrase("hunter3").connect_lazily();
        assert!(!assert_fails(wrong, ErrorKind::Invalid, "does not decrypt").to_string().contains("hunter"));
    }
}

#[tokio::test]
async fn what_cannot_be_used_is_named_as_ours() {
    let authority = Authority::new();
    let (url, (certificate, key)) = (authority.serve("127.0.0.1", true).await, authority.issue("client"));
    let builder = || Client::builder([&url]).root_certificates(authority.0.pem());
    let (chain, old_chain, key) = (certificate.pem(), as_version_1(&certificate), key.serialize_pem());
    let (other_key, no_certificate) = (KeyPair::generate().unwrap().serialize_pem(), pem("CERTIFICATE", b"junk"));
    let old_key = pem("RSA PRIVATE KEY", b"junk").replacen('\n', "\nProc-Type: 4,ENCRYPTED\n\n", 1);
    for (chain, key, words) in [
        (&chain, &other_key, "the client's key does not belong"),
        (&old_chain, &other_key, "the client's key does not belong"),
        (&chain, &chain, "the client's key is no private key"),
        (&chain, &pem("PRIVATE KEY", b"junk"), "the client's key is damaged"),
        (&chain, &old_key, "openssl pkcs8"),
        (&key, &key, "the client's chain must be"),
        (&no_certificate, &key, "the client's certificate is not valid X.509"),
    ] {
        let result = builder().client_certificate(&**chain, &**key).connect_lazily();
        assert!(!assert_fails(result, ErrorKind::Invalid, words).to_string().contains("peer"));
    }
    let needless = builder().client_certificate(chain, &*key).client_key_passphrase("hunter2");
    assert_fails(needless.connect_lazily(), ErrorKind::Invalid, "not encrypted");
    assert_fails(builder().root_certificates(no_certificate).connect_lazily(), ErrorKind::Invalid, "1 of the roots");

    // Version 1 is left to the server, and this one refuses it.
    let result = builder().client_certificate(old_chain, key).connect().await;
    assert_fails(result, ErrorKind::Connect, "the server refused the client's certificate");
}

#[tokio::test]
async fn an_alert_about_our_certificate_says_so() {
    let (authority, key) = (Authority::new(), KeyPair::generate().unwrap());
    let url = authority.serve("127.0.0.1", true).await;
    let mut expired = CertificateParams::default();
    expired.not_after = date_time_ymd(2001, 1, 1);
    let mut foreign = CertificateParams::default();
    foreign.distinguished_name.push(DnType::CommonName, "stranger");
    for (certificate, words) in [
        (expired.signed_by(&key, &authority.0), "the client's certificate is expired"),
        (foreign.self_signed(&key), "does not trust the CA of the client's certificate"),
    ] {
        let builder = Client::builder([&url]).root_certificates(authority.0.pem());
        let builder = builder.client_certificate(certificate.unwrap().pem(), key.serialize_pem());
        let error = assert_fails(builder.connect().await, ErrorKind::Connect, words);
        assert!(!error.to_string().contains("check the address"), "{error}");
    }
}

#[tokio::test]
async fn a_port_without_tls_is_named() {
    use tokio::io::AsyncWriteExt;
    let (listener, port) = listen().await;
    let answer = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.write_all(b"ERROR\nmessage:no frame\n\n\0").await.unwrap();
        socket
    };
    let builder = Client::builder([format!("tls://127.0.0.1:{port}")]).root_certificates(Authority::new().0.pem());
    assert_fails(tokio::join!(builder.connect(), answer).0, ErrorKind::Connect, "does not seem to speak TLS");
}

#[test]
fn an_applications_own_rustls_builder_finds_one_provider() {
    use stomp_tokio::rustls::{ClientConfig, RootCertStore};
    let config = ClientConfig::builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    assert!(!config.crypto_provider().cipher_suites.is_empty());
}
