//! Checks a runner's own RSA key with GitHub, to learn whether the registration still belongs to that runner.
//!
//! `configure --replace` keeps a runner's id and name and changes only its key, so the REST API does not show that a
//! runner was replaced. GitHub's token service does: it refuses the old key, as it refuses the key of a removed runner.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rsa::{KeyPair, KeyPairComponents, PublicKeyComponents};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;

use super::jwt;
use super::route::Route;
use crate::clients::http;
use crate::os::files;

/// The timeout for the token service, after which the list of runners is consulted instead. It is short so that a
/// silent token service cannot use up the time for a stop.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);
/// The lifetime of the signed assertion, the same as in the runner. The token service refuses a longer lifetime.
const ASSERTION_SECONDS: u64 = 300;

/// The contents of `.credentials` and `.credentials_rsaparams`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RunnerKey(Arc<[Vec<u8>; 2]>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    Accepted,
    /// The runner was removed, or another has replaced it.
    Refused,
    Unknown(String),
}

impl RunnerKey {
    pub fn new(credentials: Vec<u8>, parameters: Vec<u8>) -> Self {
        Self(Arc::new([credentials, parameters]))
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.join(&0)
    }

    /// Checks the key by requesting an access token, as the Listener does. The token is discarded.
    pub async fn status(&self, route: &Route) -> KeyStatus {
        self.ask(route).await.unwrap_or_else(KeyStatus::Unknown)
    }

    async fn ask(&self, route: &Route) -> Result<KeyStatus, String> {
        let (url, form) = self.request().ok_or("its key cannot be read")?;
        let request = route.client().await.map_err(|error| error.to_string())?.post(url).timeout(ANSWER_LIMIT);
        let request = request.header("Accept", "application/json");
        let sent = request.header("Content-Type", "application/x-www-form-urlencoded").body(form).send().await;
        let response = sent.map_err(|error| route.unreachable("the token service", error).to_string())?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
        // The runner recognises clock skew by the same words.
        let clock_is_off =
            answer["error_description"].as_str().is_some_and(|text| text.contains("Current server time"));
        match answer["error"].as_str() {
            None if answer["access_token"].is_string() => Ok(KeyStatus::Accepted),
            _ if clock_is_off => Err("this machine's clock is off".into()),
            Some(error) if error.eq_ignore_ascii_case("invalid_client") => Ok(KeyStatus::Refused),
            _ => Err(format!("the token service answered {status}")),
        }
    }

    /// Returns the URL and the form body for OAuth's client credentials grant.
    fn request(&self) -> Option<(String, String)> {
        let [credentials, parameters] =
            self.0.each_ref().map(|bytes| serde_json::from_str(&files::decode(bytes)?).ok());
        let (credentials, key) = (credentials?, key_pair(&parameters?)?);
        let text = |name| field(field(&credentials, "data")?, name)?.as_str();
        let (client, audience) = (text("clientId")?, text("authorizationUrl")?);
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let id = [8, 4, 4, 4, 12].map(|digits| String::from_iter((0..digits).map(|_| fastrand::digit(16)))).join("-");
        let claims = json!({"sub": client, "iss": client, "aud": audience, "jti": id, "nbf": now, "exp": now + ASSERTION_SECONDS});
        let algorithm = match text("requireFipsCryptography").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            true => jwt::Algorithm::PS256,
            false => jwt::Algorithm::RS256,
        };
        let form = Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
            .append_pair("client_assertion", jwt::sign(&key, algorithm, &claims).ok()?.expose_secret())
            .finish();
        Some((text("oauthEndpointUrl").unwrap_or(audience).into(), form))
    }
}

impl std::fmt::Debug for RunnerKey {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("RunnerKey")
    }
}

/// Builds a key pair from .NET's `RSAParameters`. .NET pads the numbers with leading zeros, which ring refuses, so the
/// zeros are stripped.
fn key_pair(parameters: &Value) -> Option<KeyPair> {
    let number = |name| {
        let bytes = STANDARD.decode(field(parameters, name)?.as_str()?).ok()?;
        Some(Vec::from_iter(bytes.into_iter().skip_while(|&byte| byte == 0)))
    };
    let components = KeyPairComponents {
        public_key: PublicKeyComponents { n: number("modulus")?, e: number("exponent")? },
        d: number("d")?,
        p: number("p")?,
        q: number("q")?,
        dP: number("dp")?,
        dQ: number("dq")?,
        qInv: number("inverseQ")?,
    };
    KeyPair::from_components(&components).ok()
}

/// Looks a field up regardless of case, because `configure` writes camelCase and a JIT config has PascalCase.
fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
