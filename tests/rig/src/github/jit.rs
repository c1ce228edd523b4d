//! Just-in-time configs: a whole registration in one string.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigUint;
use serde_json::{Value, json};

use super::model::Model;
use crate::keys::{PRIME_BYTES, RsaKey};

pub fn config(model: &Model, id: u64, scope: &str, work_folder: &str) -> String {
    let (runner, base) = (model.runner(id), &model.base_url);
    // Unlike the file that `configure` writes, this has PascalCase keys and only strings.
    let mut settings = json!({
        "AgentId": id.to_string(),
        "AgentName": runner.name,
        "DisableUpdate": "True",
        "Ephemeral": "True",
        "PoolId": runner.group_id.to_string(),
        "PoolName": model.knobs.runner_groups.get(runner.group_id as usize - 1),
        "ServerUrl": format!("{base}/pipelines/"),
        "ServerUrlV2": format!("{base}/broker/"),
        "UseV2Flow": "True",
        "WorkFolder": work_folder,
    });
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

pub fn placeholder_key() -> Value {
    json!({"exponent": "AQAB"})
}

/// As .NET's `RSAParameters`.
pub fn throwaway_key() -> Value {
    let padded = |number: &BigUint, length: usize| {
        let mut bytes = number.to_bytes_le();
        bytes.resize(length, 0);
        bytes.reverse();
        STANDARD.encode(bytes)
    };
    let [modulus, exponent, d, p, q, dp, dq, inverse] = &RsaKey::shared().numbers;
    json!({
        "exponent": padded(exponent, 3),
        "modulus": padded(modulus, 2 * PRIME_BYTES),
        "d": padded(d, 2 * PRIME_BYTES),
        "p": padded(p, PRIME_BYTES),
        "q": padded(q, PRIME_BYTES),
        "dp": padded(dp, PRIME_BYTES),
        "dq": padded(dq, PRIME_BYTES),
        "inverseQ": padded(inverse, PRIME_BYTES),
    })
}
