//! Tokens shaped as JWTs, since the runner parses them. Nobody checks a signature.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

pub fn for_subject(subject: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH);
    let now = now.unwrap_or_default().as_secs();
    let header = json!({"typ": "JWT", "alg": "HS256"});
    let claims = json!({"iss": "rig", "aud": "rig", "sub": subject, "nbf": now - 60, "exp": now + 86_400});
    [header.to_string(), claims.to_string(), "unsigned".into()].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")
}

pub fn subject(token: &str) -> Option<String> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    claims["sub"].as_str().map(String::from)
}

/// A random id in the form that .NET's `Guid` accepts.
pub fn guid() -> String {
    [8, 4, 4, 4, 12].map(|digits| (0..digits).map(|_| fastrand::digit(16)).collect::<String>()).join("-")
}
