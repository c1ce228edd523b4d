//! Just-in-time configs: a whole registration in one string.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigUint;
use serde_json::{Value, json};

use super::model::Model;

const EXPONENT: u32 = 65_537;
/// The runner refuses keys under 2048 bits.
const PRIME_BYTES: usize = 128;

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

/// An RSA key that protects nothing, made once per process, as .NET's `RSAParameters`.
pub fn throwaway_key() -> Value {
    static KEY: LazyLock<Value> = LazyLock::new(|| {
        let (p, q) = (prime(), prime());
        let (p_less, q_less) = (&p - 1u8, &q - 1u8);
        let d = BigUint::from(EXPONENT).modinv(&(&p_less * &q_less));
        let d = d.expect("the primes were chosen to suit the exponent");
        let padded = |number: &BigUint, length: usize| {
            let mut bytes = number.to_bytes_le();
            bytes.resize(length, 0);
            bytes.reverse();
            STANDARD.encode(bytes)
        };
        json!({
            "exponent": padded(&EXPONENT.into(), 3),
            "modulus": padded(&(&p * &q), 2 * PRIME_BYTES),
            "d": padded(&d, 2 * PRIME_BYTES),
            "p": padded(&p, PRIME_BYTES),
            "q": padded(&q, PRIME_BYTES),
            "dp": padded(&(&d % p_less), PRIME_BYTES),
            "dq": padded(&(&d % q_less), PRIME_BYTES),
            "inverseQ": padded(&q.modinv(&p).expect("distinct primes"), PRIME_BYTES),
        })
    });
    KEY.clone()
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
