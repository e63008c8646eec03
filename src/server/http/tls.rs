//! The certificate and key, checked first because tiny_http panics on a key that it cannot read.

use std::io;

/// A certificate chain and its private key, as PEM.
pub(crate) struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Tls {
    /// The same pair, in the form that tiny_http reads.
    #[cfg(feature = "tls")]
    pub fn checked(self) -> io::Result<Self> {
        use base64::prelude::{BASE64_STANDARD, Engine};
        use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

        let invalid = |cause: &str| io::Error::new(io::ErrorKind::InvalidData, cause);
        let without_bom = |pem: &[u8]| pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(pem).to_vec();
        let certificate = without_bom(&self.certificate);
        let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| invalid("the TLS certificate is not a PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&without_bom(&self.key)).map_err(|_| {
            invalid(
                "the TLS key is not an unencrypted PEM key; `openssl pkey -in KEY` decrypts one",
            )
        })?;

        #[allow(deprecated, reason = "ring is the provider that tiny_http builds in")]
        let provider = rustls::crypto::ring::default_provider();
        let loads =
            |key: &PrivateKeyDer| provider.key_provider.load_private_key(key.clone_key()).is_ok();
        let key = match &key {
            PrivateKeyDer::Sec1(sec1) => CURVES
                .into_iter()
                .filter_map(|curve| pkcs8(curve, sec1.secret_sec1_der()))
                .map(|der| PrivateKeyDer::Pkcs8(der.into()))
                .find(loads)
                .ok_or_else(|| invalid("the TLS key is not on the named curve P-256 or P-384"))?,
            _ => key,
        };
        let kind = if matches!(key, PrivateKeyDer::Pkcs1(_)) { "RSA " } else { "" };
        let text = BASE64_STANDARD.encode(key.secret_der());
        let pem =
            format!("-----BEGIN {kind}PRIVATE KEY-----\n{text}\n-----END {kind}PRIVATE KEY-----\n");
        rustls::sign::CertifiedKey::from_der(chain, key, &provider).map_err(
            |error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    invalid("the TLS key is not the certificate's")
                }
                error => invalid(&format!("the TLS certificate or key cannot be used: {error}")),
            },
        )?;
        // tiny_http takes the process's default, and panics if two are built in and none is chosen.
        let _ = provider.install_default();
        Ok(Self { certificate, key: pem.into_bytes() })
    }

    #[cfg(not(feature = "tls"))]
    pub fn checked(self) -> io::Result<Self> {
        let cause = "this build has no TLS; build tinacos with `--features tls`";
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }
}

#[cfg(feature = "tls")]
const CURVES: [rustls::pki_types::AlgorithmIdentifier; 2] =
    [rustls::pki_types::alg_id::ECDSA_P256, rustls::pki_types::alg_id::ECDSA_P384];

/// Wraps an `EC PRIVATE KEY`, which tiny_http does not read, as version 0 of PKCS#8.
#[cfg(feature = "tls")]
fn pkcs8(curve: rustls::pki_types::AlgorithmIdentifier, sec1: &[u8]) -> Option<Vec<u8>> {
    const SEQUENCE: u8 = 0x30;
    const OCTETS: u8 = 0x04;
    let der = |tag, content: &[u8]| match u8::try_from(content.len()).ok()? {
        length @ ..0x80 => Some([&[tag, length], content].concat()),
        length => Some([&[tag, 0x81, length], content].concat()),
    };
    der(SEQUENCE, &[vec![2, 1, 0], der(SEQUENCE, &curve)?, der(OCTETS, sec1)?].concat())
}
