//! TLS settings for clients: which servers to trust, and which client certificate to present. The certificate files are
//! read when a client is built.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_native_certs::load_certs_from_paths;

use crate::os::files;

/// The name of webpki's error for a server certificate that is marked as a CA. rustls has no variant for this error, so
/// it is recognised by its text.
const MARKED_AS_A_CA: &str = "CaUsedAsEndEntity";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub trust: Trust,
    /// The paths of a client certificate and its key. As with the `docker` command, the files need not exist.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    Nobody,
    /// The system's store, and what `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    System {
        file: Option<PathBuf>,
        dirs: Vec<PathBuf>,
    },
    File(PathBuf),
    Anybody,
}

impl Tls {
    pub(super) fn config(&self) -> Result<ClientConfig, String> {
        // rustls deprecates the ring provider because it lacks post-quantum key exchange. The alternative, aws-lc, adds
        // 0.8 MB to the binary and as much to its memory use.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let schemes = provider.signature_verification_algorithms.supported_schemes();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let mut roots = RootCertStore::empty();
        let builder = match &self.trust {
            Trust::Nobody => builder.with_root_certificates(roots),
            Trust::File(path) => {
                roots.add_parsable_certificates(certificates(path)?);
                builder.with_root_certificates(roots)
            }
            Trust::System { file, dirs } => {
                let pins = file.as_deref().and_then(|file| certificates(file).ok()).unwrap_or_default();
                roots = system_roots(file.as_deref());
                roots.add_parsable_certificates(pins.iter().cloned());
                for dir in dirs {
                    roots.add_parsable_certificates(load_certs_from_paths(None, Some(dir)).certs);
                }
                let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
                let verifier = verifier.map_err(|error| error.to_string())?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(WithPins { verifier, pins }))
            }
            Trust::Anybody => builder.dangerous().with_custom_certificate_verifier(Arc::new(Unverified(schemes))),
        };
        let Some((certificate, key)) = self.identity.as_ref().filter(|(certificate, _)| certificate.exists()) else {
            return Ok(builder.with_no_client_auth());
        };
        let unusable = |error: &dyn std::fmt::Display| format!("cannot use {}: {error}", key.display());
        let key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|error| unusable(&error))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| unusable(&error))
    }
}

/// Loads the system's root certificates. `load_native_certs` is not used, because it leaves the system's store out once
/// `SSL_CERT_FILE` is set. OpenSSL, and therefore the runner, still uses the store then.
fn system_roots(own_file: Option<&Path>) -> RootCertStore {
    let mut bundle = openssl_probe::probe().cert_file.filter(|file| Some(file.as_path()) != own_file && file.is_file());
    let mut certificates = Vec::new();
    for dir in openssl_probe::candidate_cert_dirs() {
        certificates.extend(load_certs_from_paths(bundle.take().as_deref(), Some(dir)).certs);
    }
    certificates.extend(load_certs_from_paths(bundle.as_deref(), None).certs);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    // An image that holds only the binary, such as the one for `sweep`, has no store, so use the built-in roots.
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    roots
}

/// rustls's verifier, which also accepts a self-signed certificate that is byte for byte one of `pins`.
#[derive(Debug)]
struct WithPins {
    verifier: Arc<WebPkiServerVerifier>,
    pins: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for WithPins {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.verifier.verify_server_cert(certificate, intermediates, host, ocsp, now) {
            // `openssl req -x509` marks a certificate as a CA by default. webpki checks the dates before that mark and
            // the host name after it, so the name still has to be checked here.
            Err(error) if error.to_string().contains(MARKED_AS_A_CA) && self.pins.contains(certificate) => {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, host)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(&self, message: &[u8], by: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.verifier.verify_tls12_signature(message, by, signed)
    }

    fn verify_tls13_signature(&self, message: &[u8], by: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.verifier.verify_tls13_signature(message, by, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

type Signed = Result<HandshakeSignatureValid, Error>;

/// A verifier that accepts any certificate, for users who have told the runner or docker to do the same.
#[derive(Debug)]
struct Unverified(Vec<SignatureScheme>);

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}

/// Returns advice on how to fix a server certificate that rustls has rejected. Returns None if `cause` is any other
/// error.
pub fn remedy_for_certificate(cause: &str) -> Option<&'static str> {
    let refusal = cause.split_once("invalid peer certificate")?.1.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| refusal.contains(&word.to_lowercase()));
    Some(if says(&["not valid for name", "NotValidForName", "UnsupportedCertVersion"]) {
        "give the server a certificate of version 3 that has this host in its subjectAltName, since a common name does not count"
    } else if says(&["expired", "not valid yet", "NotValidYet"]) {
        "renew the server's certificate, or correct this machine's clock"
    } else if says(&[MARKED_AS_A_CA]) {
        "the server's certificate is marked as a CA's: name its own PEM file in SSL_CERT_FILE, in the container's \
         environment, or issue one with CA:FALSE"
    } else if says(&["UnknownIssuer", "BadSignature"]) {
        "name the PEM file of the private CA and its intermediates, or of the self-signed certificate, in SSL_CERT_FILE, \
         in the container's environment; a CA may also go in the system store (RUNNER_UPDATE_CA_CERTS)"
    } else {
        "give the server a certificate for serverAuth, from a CA that is in SSL_CERT_FILE or the system store and may \
         issue it for this host"
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let file = files::open_regular(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut text = BufReader::new(file.take(4 * files::SMALL_FILE_LIMIT));
    if text.fill_buf().is_ok_and(|start| start.starts_with(files::UTF8_BOM)) {
        text.consume(files::UTF8_BOM.len());
    }
    let found: Vec<_> = CertificateDer::pem_reader_iter(text).map_while(Result::ok).collect();
    if found.is_empty() { Err(format!("{} holds no PEM certificate", path.display())) } else { Ok(found) }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    files::read_small(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
