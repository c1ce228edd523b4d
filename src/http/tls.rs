//! Whom a client trusts, and who it says it is. Files are read at each use, since they may appear late.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::verifier::{Store, Verifier};
use crate::files;

/// Where distributions keep their bundle: Debian and Alpine, Red Hat, SUSE, and OpenSSL's own default.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const SYSTEM_DIR: &str = "/etc/ssl/certs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub trust: Trust,
    /// The files of a certificate and its key. As for the docker command, they need not exist.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    Nobody,
    /// The system's store, and the files and directories that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    System {
        extra: Vec<PathBuf>,
    },
    File(PathBuf),
    Anybody,
}

impl Tls {
    pub(super) fn config(&self) -> Result<ClientConfig, String> {
        // Deprecated for its lack of post-quantum key exchange. The alternative, aws-lc,
        // adds 0.8 MB to the binary and as much to its memory.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let verifier = |store| Arc::new(Verifier { store, algorithms });
        let mut roots = RootCertStore::empty();
        let builder = match &self.trust {
            Trust::Nobody => builder.with_root_certificates(roots),
            Trust::File(path) => {
                roots.add_parsable_certificates(certificates(path)?);
                builder.with_root_certificates(roots)
            }
            Trust::System { extra } => {
                builder.dangerous().with_custom_certificate_verifier(verifier(Some(system_store(extra))))
            }
            Trust::Anybody => builder.dangerous().with_custom_certificate_verifier(verifier(None)),
        };
        let Some((certificate, key)) = self.identity.as_ref().filter(|(certificate, _)| certificate.exists()) else {
            return Ok(builder.with_no_client_auth());
        };
        let unusable = |error: &dyn std::fmt::Display| format!("cannot use {}: {error}", key.display());
        let key = PrivateKeyDer::from_pem_slice(&read(key)?).map_err(|error| unusable(&error))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| unusable(&error))
    }
}

fn system_store(extra: &[PathBuf]) -> Store {
    let mut store = Store::empty();
    let bundle = SYSTEM_BUNDLES.iter().map(PathBuf::from).find(|path| path.is_file());
    // OpenSSL, which the runner uses, also finds a certificate that was only mounted into this
    // directory. The links in it lead to what the bundle has already.
    let mounted = entries(Path::new(SYSTEM_DIR)).filter(|path| !path.is_symlink() && Some(path) != bundle.as_ref());
    let named = extra.iter().flat_map(|path| entries(path).chain([path.clone()]));
    for path in bundle.iter().cloned().chain(mounted).chain(named) {
        each_certificate(&path).into_iter().flatten().for_each(|certificate| store.add(certificate));
    }
    // An image with nothing but the binary, as for `sweep`, has no store.
    if bundle.is_none() {
        store.roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    store
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// One at a time, since the heap that a whole bundle has taken stays resident.
fn each_certificate(path: &Path) -> Result<impl Iterator<Item = CertificateDer<'static>>, String> {
    let file = files::open_regular(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut text = BufReader::new(file.take(4 * files::SMALL_FILE_LIMIT));
    if text.fill_buf().is_ok_and(|start| start.starts_with(files::UTF8_BOM)) {
        text.consume(files::UTF8_BOM.len());
    }
    Ok(CertificateDer::pem_reader_iter(text).map_while(Result::ok))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> = each_certificate(path)?.collect();
    if found.is_empty() { Err(format!("{} holds no PEM certificate", path.display())) } else { Ok(found) }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    files::read_small(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
