//! The certificate and key, checked first because tiny_http panics on a key that it cannot read.

use std::io;

/// A certificate chain and its private key, as PEM.
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(crate) struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Tls {
    #[cfg(feature = "tls")]
    pub(super) fn checked(self) -> io::Result<tiny_http::SslConfig> {
        use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

        let invalid = |cause: &str| io::Error::new(io::ErrorKind::InvalidData, cause);
        let without_bom = |pem: &[u8]| pem.strip_prefix(b"\xef\xbb\xbf").unwrap_or(pem).to_vec();
        let (certificate, private_key) = (without_bom(&self.certificate), without_bom(&self.key));

        let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| invalid("the TLS certificate is not a PEM certificate"))?;
        let key = match PrivateKeyDer::from_pem_slice(&private_key) {
            Ok(key @ (PrivateKeyDer::Pkcs1(_) | PrivateKeyDer::Pkcs8(_))) => key,
            _ => {
                return Err(invalid(
                    "the TLS key is not an unencrypted PEM key in PKCS#8 or PKCS#1 form; \
                     `openssl pkcs8 -topk8 -nocrypt -in KEY` converts an EC or an encrypted one",
                ));
            }
        };
        #[allow(deprecated, reason = "ring is the provider that tiny_http builds in")]
        let provider = rustls::crypto::ring::default_provider();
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
        Ok(tiny_http::SslConfig { certificate, private_key })
    }

    #[cfg(not(feature = "tls"))]
    pub(super) fn checked(self) -> io::Result<tiny_http::SslConfig> {
        let cause = "this build has no TLS; build tinacos with `--features tls`";
        Err(io::Error::new(io::ErrorKind::Unsupported, cause))
    }
}
