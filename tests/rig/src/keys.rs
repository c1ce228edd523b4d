//! Keys and certificates that protect nothing, made at run time so that none is committed.

use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigUint;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

const EXPONENT: u32 = 65_537;
/// The runner refuses keys under 2048 bits.
pub(crate) const PRIME_BYTES: usize = 128;

const BOOLEAN: u8 = 1;
const INTEGER: u8 = 2;
const BITS: u8 = 3;
const OCTETS: u8 = 4;
const NULL: u8 = 5;
const OID: u8 = 6;
const TEXT: u8 = 0x0c;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

pub struct RsaKey {
    /// In the order of PKCS#1: n, e, d, p, q, d mod (p-1), d mod (q-1), and the inverse of q.
    pub(crate) numbers: [BigUint; 8],
}

impl RsaKey {
    /// One for each process, since finding primes takes a second or two.
    pub fn shared() -> &'static Self {
        static KEY: LazyLock<RsaKey> = LazyLock::new(|| {
            let (p, q) = (prime(), prime());
            let (p_less, q_less) = (&p - 1u8, &q - 1u8);
            let d = BigUint::from(EXPONENT).modinv(&(&p_less * &q_less)).expect("the primes suit the exponent");
            let (dp, dq, inverse) = (&d % p_less, &d % q_less, q.modinv(&p).expect("distinct primes"));
            RsaKey { numbers: [&p * &q, EXPONENT.into(), d, p, q, dp, dq, inverse] }
        });
        &KEY
    }

    /// As GitHub issues an App's key.
    pub fn pkcs1_pem(&self) -> String {
        pem("RSA PRIVATE KEY", &self.pkcs1())
    }

    pub fn pkcs8_pem(&self) -> String {
        let rsa = der(SEQUENCE, &[&der(OID, &[b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01"]), &der(NULL, &[])]);
        pem("PRIVATE KEY", &der(SEQUENCE, &[&der(INTEGER, &[&[0]]), &rsa, &der(OCTETS, &[&self.pkcs1()])]))
    }

    /// RS256.
    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let public = RsaPublicKeyComponents { n: self.numbers[0].to_bytes_be(), e: self.numbers[1].to_bytes_be() };
        public.verify(&RSA_PKCS1_2048_8192_SHA256, message, signature).is_ok()
    }

    fn pkcs1(&self) -> Vec<u8> {
        let integer = |number: &BigUint| {
            let bytes = number.to_bytes_be();
            der(INTEGER, &[if bytes[0] >= 0x80 { &[0] } else { &[] }, &bytes])
        };
        der(SEQUENCE, &[&der(INTEGER, &[&[0]]), &self.numbers.iter().flat_map(integer).collect::<Vec<_>>()])
    }
}

/// Sieves a window above a random start, since exponentiation is slow in a debug build.
fn prime() -> BigUint {
    const WINDOW: usize = 4096;
    loop {
        let mut bytes = [0; PRIME_BYTES];
        fastrand::fill(&mut bytes);
        // With its top two bits set in both primes, the modulus has its full length.
        bytes[0] |= 0xc0;
        let start = BigUint::from_bytes_be(&bytes);
        let mut composite = [false; WINDOW];
        for divisor in 2..30_000usize {
            let remainder = usize::try_from(&start % divisor).expect("below the divisor");
            for offset in ((divisor - remainder) % divisor..WINDOW).step_by(divisor) {
                composite[offset] = true;
            }
        }
        let one = BigUint::from(1u8);
        let found = (0..WINDOW)
            .filter(|offset| !composite[*offset])
            .map(|offset| &start + offset)
            .find(|n| n % EXPONENT != one && BigUint::from(2u8).modpow(&(n - 1u8), n) == one);
        if let Some(prime) = found {
            return prime;
        }
    }
}

/// A private CA.
pub struct Authority {
    signer: Holder,
    certificate: Vec<u8>,
}

impl Authority {
    pub fn generate() -> Self {
        let signer = Holder::named("rig CA");
        let is_ca = extension(0x13, &der(SEQUENCE, &[&der(BOOLEAN, &[&[0xff]])]));
        Self { certificate: signer.certify(&signer, &is_ca), signer }
    }

    pub fn pem(&self) -> String {
        pem("CERTIFICATE", &self.certificate)
    }

    /// A client's certificate and key, as PEM.
    pub fn client(&self) -> (String, String) {
        let (certificate, key) = self.issue("client.test");
        (pem("CERTIFICATE", &certificate), pem("PRIVATE KEY", &key))
    }

    /// For a host name or an IPv4 address.
    pub fn server(&self, host: &str, wants_client_certificate: bool) -> Arc<ServerConfig> {
        // The provider that the supervisor has compiled anyway.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone().into()).expect("a well-formed CA");
        let clients = match wants_client_certificate {
            true => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().expect("a root")
            }
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue(host);
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("ring has them").with_client_cert_verifier(clients);
        let config = builder.with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into());
        config.expect("a matching key").into()
    }

    fn issue(&self, host: &str) -> (Vec<u8>, Vec<u8>) {
        let holder = Holder::named(host);
        let name = match host.parse::<Ipv4Addr>() {
            Ok(address) => der(0x87, &[&address.octets()]),
            Err(_) => der(0x82, &[host.as_bytes()]),
        };
        (self.signer.certify(&holder, &extension(0x11, &der(SEQUENCE, &[&name]))), holder.pkcs8)
    }
}

/// A name and a P-256 key.
struct Holder {
    name: Vec<u8>,
    pkcs8: Vec<u8>,
    key: EcdsaKeyPair,
}

impl Holder {
    fn named(name: &str) -> Self {
        let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(algorithm, &random).expect("randomness").as_ref().to_vec();
        let common_name = der(SEQUENCE, &[&der(OID, &[b"\x55\x04\x03"]), &der(TEXT, &[name.as_bytes()])]);
        Self {
            name: der(SEQUENCE, &[&der(SET, &[&common_name])]),
            key: EcdsaKeyPair::from_pkcs8(algorithm, &pkcs8, &random).expect("just made"),
            pkcs8,
        }
    }

    /// An X.509 v3 certificate with one extension.
    fn certify(&self, subject: &Self, extension: &[u8]) -> Vec<u8> {
        let ecdsa_sha256 = der(SEQUENCE, &[&der(OID, &[b"\x2a\x86\x48\xce\x3d\x04\x03\x02"])]);
        let p256 = [der(OID, &[b"\x2a\x86\x48\xce\x3d\x02\x01"]), der(OID, &[b"\x2a\x86\x48\xce\x3d\x03\x01\x07"])];
        let public_key = der(BITS, &[&[0], subject.key.public_key().as_ref()]);
        let body = der(
            SEQUENCE,
            &[
                &der(0xa0, &[&der(INTEGER, &[&[2]])]),
                &der(INTEGER, &[&[1], &fastrand::u64(..).to_be_bytes()]),
                &ecdsa_sha256,
                &self.name,
                &der(SEQUENCE, &[&der(0x17, &[b"200101000000Z"]), &der(0x18, &[b"21000101000000Z"])]),
                &subject.name,
                &der(SEQUENCE, &[&der(SEQUENCE, &[&p256.concat()]), &public_key]),
                &der(0xa3, &[&der(SEQUENCE, &[extension])]),
            ],
        );
        let signature = self.key.sign(&SystemRandom::new(), &body).expect("randomness");
        der(SEQUENCE, &[&body, &ecdsa_sha256, &der(BITS, &[&[0], signature.as_ref()])])
    }
}

/// `id` is the last part of 2.5.29.
fn extension(id: u8, value: &[u8]) -> Vec<u8> {
    der(SEQUENCE, &[&der(OID, &[&[0x55, 0x1d, id]]), &der(OCTETS, &[value])])
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let head = match u16::try_from(content.len()).expect("a small structure").to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, long] => vec![tag, 0x81, long],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|chunk| STANDARD.encode(chunk)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}
