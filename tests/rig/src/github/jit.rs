//! Builds JIT configs. A JIT config holds all of a runner's registration files in one base64 string.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rsa::BoxedUint;
use rsa::traits::{PrivateKeyParts, PublicKeyParts};
use serde_json::{Value, json};

use super::Queue;
use super::model::Model;
use crate::keys::RsaKey;

pub fn config(model: &Model, id: u64, scope: &str, work_folder: &str) -> String {
    let (runner, base) = (model.runner(id), &model.base_url);
    // Unlike the `.runner` file that `configure` writes, these settings have PascalCase keys and only string values.
    let mut settings = json!({
        "AgentId": id.to_string(),
        "AgentName": runner.name,
        "DisableUpdate": "True",
        "Ephemeral": "True",
        "PoolId": runner.group_id.to_string(),
        "PoolName": model.knobs.runner_groups.get(runner.group_id as usize - 1),
        "ServerUrl": format!("{base}/pipelines/"),
        "WorkFolder": work_folder,
    });
    if model.knobs.queue == Queue::Broker {
        settings["ServerUrlV2"] = format!("{base}/broker/").into();
        settings["UseV2Flow"] = "True".into();
    }
    if model.knobs.jit_has_github_url {
        settings["GitHubUrl"] = format!("{}/{scope}", model.site_url).into();
    }
    let credentials = json!({"Scheme": "OAuth", "Data": {
        "ClientId": runner.client_id,
        "AuthorizationUrl": format!("{base}/oauth/token"),
    }});
    let encode = |value: &Value| STANDARD.encode(value.to_string());
    encode(&json!({
        ".runner": encode(&settings),
        ".credentials": encode(&credentials),
        ".credentials_rsaparams": encode(&model.jit_key),
    }))
}

/// The rig's shared RSA key, in the JSON form of .NET's `RSAParameters`.
pub fn throwaway_key() -> Value {
    let key = &RsaKey::shared().0;
    let padded = |number: Option<&BoxedUint>, length: usize| {
        let mut bytes = number.expect("a key of two primes").to_le_bytes().into_vec();
        bytes.resize(length, 0);
        bytes.reverse();
        STANDARD.encode(bytes)
    };
    let (whole, half) = (key.size(), key.size() / 2);
    json!({
        "exponent": padded(Some(key.e()), 3),
        "modulus": padded(Some(key.n()), whole),
        "d": padded(Some(key.d()), whole),
        "p": padded(Some(&key.primes()[0]), half),
        "q": padded(Some(&key.primes()[1]), half),
        "dp": padded(key.dp(), half),
        "dq": padded(key.dq(), half),
        "inverseQ": padded(key.crt_coefficient().as_ref(), half),
    })
}
