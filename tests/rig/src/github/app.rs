//! The REST API for a GitHub App: its installations and their access tokens. The mock knows one App, whose key is
//! [`RsaKey::shared`].

use std::time::{Instant, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::GitHub;
use super::model::Model;
use super::rest::page;
use super::server::{Answer, not_found, refusal};
use crate::RsaKey;
use crate::http::{Request, Response};

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    check_jwt(request).map_err(|why| refusal(401, why))?;
    let accounts = &model.knobs.installations;
    let describe = |index: usize| match accounts[index].strip_prefix("enterprises/") {
        Some(slug) => json!({"id": index + 1, "account": {"slug": slug}, "target_type": "Enterprise"}),
        None => json!({"id": index + 1, "account": {"login": accounts[index]}, "target_type": "Organization"}),
    };
    match (request.method.as_str(), path) {
        ("GET", ["repos", owner, _, "installation"] | ["orgs", owner, "installation"]) => {
            let index = accounts.iter().position(|account| account == owner).ok_or_else(not_found)?;
            Ok(Response::with_json(200, describe(index)))
        }
        ("GET", ["app", "installations"]) => {
            Ok(page(request, None, &Vec::from_iter(0..accounts.len()), |i| describe(*i)))
        }
        ("POST", ["app", "installations", id, "access_tokens"]) => {
            let account = id.parse::<usize>().ok().and_then(|id| accounts.get(id.checked_sub(1)?));
            let token = format!("rig-installation-{:032x}", fastrand::u128(..));
            model.installation_tokens.insert(token.clone(), (account.ok_or_else(not_found)?.clone(), Instant::now()));
            Ok(Response::with_json(201, json!({"token": token})))
        }
        _ => Err(not_found()),
    }
}

fn check_jwt(request: &Request) -> Result<(), &'static str> {
    const UNREADABLE: &str = "A JSON web token could not be decoded";
    let (scheme, token) = request.authorization();
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part).map_err(|_| UNREADABLE);
    let parse = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).map_err(|_| UNREADABLE);
    let (signed, signature) = token.rsplit_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = signed.split_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = (parse(header)?, parse(claims)?);
    if scheme != "bearer"
        || header["alg"] != "RS256"
        || !RsaKey::shared().signed(signed.as_bytes(), &decode(signature)?)
    {
        return Err(UNREADABLE);
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if claims["iat"].as_u64().is_none_or(|issued| issued > now) {
        return Err("'Issued at' claim ('iat') must be an Integer representing a time in the past");
    }
    if claims["exp"].as_u64().is_none_or(|end| end <= now || end > now + 600) {
        return Err("'Expiration time' claim ('exp') must be in the next ten minutes");
    }
    (claims["iss"] == GitHub::APP_ID || claims["iss"] == GitHub::APP_CLIENT_ID).then_some(()).ok_or(UNREADABLE)
}
