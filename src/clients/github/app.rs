//! Parses a GitHub App's private key, and signs the JWT that authenticates the App.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ring::signature::RsaKeyPair;
use secrecy::{ExposeSecret, SecretString};

use super::jwt;
use crate::os::secret::Secret;

#[derive(Clone, Debug)]
pub struct App {
    /// The App's id or its client id.
    pub id: String,
    pub key: Secret,
    pub installation: Option<u64>,
}

impl App {
    pub(super) async fn jwt(&self) -> Result<SecretString, String> {
        let key = AppKey::parse(self.key.read().await?.expose_secret())?;
        // The token is backdated by a minute to allow for clock drift, and expires within the ten minutes that GitHub
        // allows.
        let issued = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(60);
        let issuer = self.id.parse::<u64>().map_or_else(|_| self.id.as_str().into(), serde_json::Value::from);
        let claims = serde_json::json!({"iat": issued, "exp": issued + 540, "iss": issuer});
        jwt::sign(&key.0, jwt::Algorithm::RS256, &claims)
    }
}

pub struct AppKey(RsaKeyPair);

impl AppKey {
    pub fn parse(text: &str) -> Result<Self, String> {
        let der = der(text)?;
        let key = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der));
        key.map(Self)
            .map_err(|_| "expected an RSA key of at least 2048 bits; this one is of another kind, or damaged".into())
    }
}

/// Decodes a PEM private key to DER. A PEM that was put into an environment variable may have a literal `\n` or a space
/// for each line end, or be base64-encoded as a whole, so those forms are accepted too.
fn der(text: &str) -> Result<Vec<u8>, String> {
    let text = text.replace("\\r", " ").replace("\\n", " ");
    let packed = |text: &str| text.split_whitespace().collect::<String>();
    let decoded = STANDARD.decode(packed(&text)).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let text = decoded.unwrap_or(text);
    let Some((label, rest)) = text.split_once("-----BEGIN ").and_then(|(_, rest)| rest.split_once("-----")) else {
        return Err("expected the contents of the App's .pem file, from -----BEGIN on; a path goes in GITHUB_APP_PRIVATE_KEY_FILE".into());
    };
    match (label, rest.split_once("-----END")) {
        _ if label.contains("ENCRYPTED") || rest.contains("ENCRYPTED") => {
            Err("the key has a passphrase; expected it as GitHub issued it".into())
        }
        ("RSA PRIVATE KEY" | "PRIVATE KEY", Some((body, _))) => {
            STANDARD_NO_PAD.decode(packed(body).trim_end_matches('=')).map_err(|_| "the key's base64 is damaged".into())
        }
        ("RSA PRIVATE KEY" | "PRIVATE KEY", None) => {
            Err("the key has no END line; it was probably cut at its first line break".into())
        }
        _ => Err("expected an RSA private key in PKCS#1 or PKCS#8; this is another kind of PEM".into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    #[test]
    fn each_fault_is_named() {
        for (text, cause) in [
            ("/secrets/app.pem", "GITHUB_APP_PRIVATE_KEY_FILE"),
            ("-----BEGIN RSA PRIVATE KEY-----", "no END line"),
            ("-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END", "passphrase"),
            ("-----BEGIN PUBLIC KEY-----\nAAAA\n-----END", "another kind of PEM"),
            ("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END", "expected an RSA key"),
        ] {
            assert!(AppKey::parse(text).err().unwrap().contains(cause), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_pem_survives_the_ways_of_typing_it(
            key in vec(any::<u8>(), 1..300),
            label in select(vec!["RSA PRIVATE KEY", "PRIVATE KEY"]),
            line_end in select(vec!["\n", "\r\n", "\\n", "\\r\\n", " ", "\n    "]),
            encoded_again: bool,
        ) {
            let body = STANDARD.encode(&key).as_bytes().chunks(64).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n");
            let pem = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
            let typed = if encoded_again { STANDARD.encode(pem) } else { pem.replace('\n', line_end) };
            prop_assert_eq!(der(&typed), Ok(key));
        }
    }
}
