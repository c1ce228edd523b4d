//! Keys and certificates for tests. They are generated at run time, so that none is committed.

use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rsa::pkcs1::EncodeRsaPrivateKey;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use rsa::sha2::Sha256;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};

/// The runner refuses shorter keys.
const RSA_BITS: usize = 2048;

pub struct RsaKey(pub(crate) rsa::PrivateKey);

impl RsaKey {
    /// Returns a key that is generated only once in each process, since finding primes is slow.
    pub fn shared() -> &'static Self {
        static KEY: LazyLock<RsaKey> =
            LazyLock::new(|| RsaKey(rsa::PrivateKey::new(&mut getrandom::SysRng, RSA_BITS).expect("randomness")));
        &KEY
    }

    /// Returns the key in the format in which GitHub issues an App's key.
    pub fn pkcs1_pem(&self) -> String {
        self.0.to_pkcs1_pem(LineEnding::LF).expect("a key of two primes").to_string()
    }

    pub fn pkcs8_pem(&self) -> String {
        self.0.to_pkcs8_pem(LineEnding::LF).expect("a key of two primes").to_string()
    }

    /// Whether `signature` is this key's RS256 signature of `message`.
    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.as_public_key().pkcs1v15_verify::<Sha256>(message, signature).is_ok()
    }
}

/// Returns the configuration of a TLS server that presents `chain` and signs with `key`, both in PEM. The certificates
/// are not validated, so a test can serve faulty ones.
pub fn tls_server(chain: &str, key: &str, only_tls12: bool) -> Arc<ServerConfig> {
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>().expect("certificates");
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("a key"));
    let shown = SingleCertAndKey::from(CertifiedKey::new(chain, key.expect("a key that ring knows")));
    let version = if only_tls12 { &rustls::version::TLS12 } else { &rustls::version::TLS13 };
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
    builder.expect("ring has both").with_no_client_auth().with_cert_resolver(Arc::new(shown)).into()
}

/// A private CA.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "rig CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().expect("randomness")).expect("randomness"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Issues a client certificate, and returns it and its key in PEM.
    pub fn client(&self) -> (String, String) {
        let (certificate, key) = self.issue("client.test");
        (certificate.pem(), key.serialize_pem())
    }

    /// Returns the configuration of a TLS server with a certificate for `host`, which is a host name or an IP address.
    pub fn server(&self, host: &str, wants_client_certificate: bool) -> Arc<ServerConfig> {
        // The supervisor uses this provider, so it is compiled anyway.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).expect("a well-formed CA");
        let clients = match wants_client_certificate {
            true => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().expect("a root")
            }
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue(host);
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("ring has them").with_client_cert_verifier(clients);
        builder.with_single_cert(vec![certificate.into()], key.into()).expect("a matching key").into()
    }

    fn issue(&self, host: &str) -> (Certificate, KeyPair) {
        let mut params = CertificateParams::new([host.to_owned()]).expect("an ASCII name");
        params.distinguished_name.push(DnType::CommonName, host);
        let key = KeyPair::generate().expect("randomness");
        (params.signed_by(&key, &self.0).expect("randomness"), key)
    }
}
