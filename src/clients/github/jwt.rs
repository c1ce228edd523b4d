//! Signs the JSON Web Tokens with which an App or a runner proves that it holds its private key.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RSA_PSS_SHA256, RsaEncoding, RsaKeyPair};
use secrecy::SecretString;
use serde_json::{Value, json};

pub enum Algorithm {
    RS256,
    PS256,
}

pub fn sign(key: &RsaKeyPair, algorithm: Algorithm, claims: &Value) -> Result<SecretString, String> {
    let (name, padding): (_, &dyn RsaEncoding) = match algorithm {
        Algorithm::RS256 => ("RS256", &RSA_PKCS1_SHA256),
        Algorithm::PS256 => ("PS256", &RSA_PSS_SHA256),
    };
    let text =
        [&json!({"alg": name, "typ": "JWT"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(padding, &SystemRandom::new(), text.as_bytes(), &mut signature).map_err(|_| "cannot sign with the key")?;
    Ok(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
}
