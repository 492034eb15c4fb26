//! The client's own certificate and key.
//!
//! The errors are worded here, since rustls's blame the peer, and a parser's may quote a line of the key.

use pkcs8::der::Decode;
use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef, SecretDocument, pkcs5};
use tokio_rustls::rustls::Error;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::sign::CertifiedKey;
use x509_cert::Certificate;
use x509_cert::der::Encode;

use super::certificates;
use crate::BoxError;

const BEGIN_ENCRYPTED: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const END_ENCRYPTED: &str = "-----END ENCRYPTED PRIVATE KEY-----";
const OLD_ENCRYPTION: &str = "the client's key is encrypted in a way that is not supported: \
                              convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD -out NEW`";

pub(super) fn load(
    chain: &[u8],
    key: &[u8],
    passphrase: Option<&[u8]>,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, BoxError> {
    let key = provider.key_provider.load_private_key(read_key(key, passphrase)?).map_err(|_| {
        "the client's key is damaged, or of a kind that TLS cannot sign with here: \
         use RSA of 2,048 to 4,096 bits, ECDSA on P-256 or P-384, or Ed25519"
    })?;
    let identity = CertifiedKey::new(certificates(chain, "the client's chain")?, key);
    if !is_key_of_certificate(&identity)? {
        return Err("the client's key does not belong to the first certificate of the client's chain".into());
    }
    Ok(identity)
}

fn is_key_of_certificate(identity: &CertifiedKey) -> Result<bool, BoxError> {
    let Some(public_key) = identity.key.public_key() else { return Ok(true) };
    match identity.keys_match() {
        // rustls cannot read version 1, which `openssl x509 -req` writes. Only the server has to accept it.
        Err(Error::InvalidCertificate(_)) => {
            let certified = Certificate::from_der(identity.end_entity_cert()?)
                .and_then(|certificate| certificate.tbs_certificate().subject_public_key_info().to_der())
                .map_err(|cause| format!("the client's certificate is not valid X.509: {cause}"))?;
            Ok(certified == *public_key)
        }
        result => Ok(result.is_ok()),
    }
}

fn read_key(pem: &[u8], passphrase: Option<&[u8]>) -> Result<PrivateKeyDer<'static>, &'static str> {
    let text = String::from_utf8_lossy(pem);
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(OLD_ENCRYPTION);
    }
    if let Some(start) = text.find(BEGIN_ENCRYPTED) {
        // The same file may hold the certificates.
        let section = text[start..].split_inclusive(END_ENCRYPTED).next().unwrap_or_default();
        return decrypt(section, passphrase.ok_or("the client's key is encrypted, and no passphrase was given")?);
    }
    let key = PrivateKeyDer::from_pem_slice(pem).map_err(
        |_| "the client's key is no private key in PEM: if it is PKCS #12, convert it with `openssl pkcs12`",
    )?;
    passphrase.map_or(Ok(key), |_| Err("the passphrase would be ignored: the client's key is not encrypted"))
}

fn decrypt(section: &str, passphrase: &[u8]) -> Result<PrivateKeyDer<'static>, &'static str> {
    use pkcs5::Error::{NoPbes1CryptSupport, UnsupportedAlgorithm};
    let (_, encrypted) = SecretDocument::from_pem(section).map_err(|_| "the client's encrypted key is damaged")?;
    let encrypted = EncryptedPrivateKeyInfoRef::from_der(encrypted.as_bytes()).map_err(|_| OLD_ENCRYPTION)?;
    match encrypted.decrypt(passphrase) {
        Ok(key) if PrivateKeyInfoRef::from_der(key.as_bytes()).is_ok() => {
            Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
        }
        Err(pkcs8::Error::EncryptedPrivateKey(NoPbes1CryptSupport | UnsupportedAlgorithm { .. })) => {
            Err(OLD_ENCRYPTION)
        }
        _ => Err("the passphrase does not decrypt the client's key"),
    }
}
