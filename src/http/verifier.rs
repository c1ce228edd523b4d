//! Judges GitHub's certificate as the runner does. rustls alone refuses what `openssl` makes by default: a server's
//! certificate that calls itself a CA, one of version 1, and one whose only name is its common name.

use std::time::{Duration, SystemTime};

use ring::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, has_signed};

/// Trusted certificates, sorted by what OpenSSL lets each do.
#[derive(Debug)]
pub struct Store {
    pub roots: RootCertStore,
    /// The digests of those that a server may show as its own.
    self_signed: Vec<Vec<u8>>,
    /// They fill a gap in a server's chain, which must still end at a root.
    intermediates: Vec<CertificateDer<'static>>,
}

impl Store {
    pub fn empty() -> Self {
        Self { roots: RootCertStore::empty(), self_signed: Vec::new(), intermediates: Vec::new() }
    }

    pub fn add(&mut self, der: CertificateDer<'static>) {
        let Some(certificate) = Certificate::parse(&der) else { return };
        if certificate.issuer != certificate.subject {
            return self.intermediates.push(der);
        }
        if certificate.may_sign_others() || !certificate.says_it_is_a_ca() {
            self.self_signed.push(fingerprint(&der));
        }
        if certificate.may_sign_others() && check_validity(&certificate, UnixTime::now()).is_ok() {
            self.roots.add_parsable_certificates([der]);
        }
    }

    /// A root that is limited to certain names does not count, since only rustls checks those limits.
    fn vouches_directly(&self, der: &[u8], server: &Certificate, algorithms: &WebPkiSupportedAlgorithms) -> bool {
        self.self_signed.contains(&fingerprint(der))
            || self.roots.roots.iter().any(|root| {
                *root.subject == *server.issuer
                    && root.name_constraints.is_none()
                    && server.is_signed_by(&root.subject_public_key_info, algorithms.all)
            })
    }

    /// Whether an issuer of this chain may be limited to certain names. rustls holds no common name to such a limit.
    fn may_constrain(&self, server: &CertificateDer, intermediates: &[CertificateDer]) -> bool {
        intermediates.iter().chain([server]).any(|der| {
            Certificate::parse(der).is_none_or(|link| {
                link.constrains_names()
                    || (self.roots.roots.iter())
                        .any(|root| *root.subject == *link.issuer && root.name_constraints.is_some())
            })
        })
    }
}

#[derive(Debug)]
pub struct Verifier {
    /// None accepts any certificate, for those who have told the runner or docker to do the same.
    pub store: Option<Store>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        sent: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(store) = &self.store else { return Ok(ServerCertVerified::assertion()) };
        let server = Certificate::parse(der).ok_or(CertificateError::BadEncoding)?;
        let parsed = (!server.is_v1).then(|| ParsedCertificate::try_from(der)).transpose()?;
        let intermediates = [sent, &store.intermediates].concat();
        check_validity(&server, now)?;
        if !server.may_serve() {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if !store.vouches_directly(der, &server, &self.algorithms) {
            // Of an unknown self-signed one, rustls would say that it is a CA's, which is not what is wrong with it.
            let parsed = parsed.as_ref().filter(|_| server.issuer != server.subject);
            let parsed = parsed.ok_or(CertificateError::UnknownIssuer)?;
            verify_server_cert_signed_by_trust_anchor(parsed, &store.roots, &intermediates, now, self.algorithms.all)?;
        }
        let common_name = server.only_name().filter(|_| !store.may_constrain(der, &intermediates));
        if !common_name.is_some_and(|name| covers(name, host)) {
            verify_server_name(&parsed.ok_or(CertificateError::NotValidForName)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(server) = Certificate::parse(der).filter(|server| server.is_v1) else {
            return verify_tls12_signature(message, der, signed, &self.algorithms);
        };
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        match has_signed(server.public_key.content, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match Certificate::parse(der).filter(|server| server.is_v1) {
            Some(server) => {
                verify_tls13_signature_with_raw_key(message, &server.public_key.whole.into(), signed, &self.algorithms)
            }
            None => verify_tls13_signature(message, der, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fingerprint(der: &[u8]) -> Vec<u8> {
    digest(&SHA256, der).as_ref().to_vec()
}

fn check_validity(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let now = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_secs()));
    let now = now.to_string().replace(['-', 'T', ':'], "").into_bytes();
    match certificate.validity() {
        [first, _] if now < first => Err(CertificateError::NotValidYet),
        [_, last] if now > last => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// A `*` stands for the first label alone.
fn covers(name: &str, host: &ServerName) -> bool {
    let text = host.to_str();
    match (name.strip_prefix("*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            domain.contains('.') && text.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => name.eq_ignore_ascii_case(&text),
    }
}
